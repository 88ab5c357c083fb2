"""The `full` observation, from what a robot can sense. The simulator compiles this; the robot runs it as it is.

The follower remembers the leader's *track* in its odometry frame. A place on the track is named by how many
metres it lies *back* from the leader.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trundle.core.geometry import clip, norm, to_frame
from trundle.core.layout import Layout, Part, vectors
from trundle.core.portable import Array, Numbers, portable
from trundle.core.records import Record, array
from trundle.robots.spec import RobotSpec
from trundle.sensors.extras import parts as extra_parts
from trundle.sensors.spec import LidarSpec

TRACK_POINTS = 128
TRACK_SPACING = 0.25
_ANY = (-1e4, 1e4)
FEATURES = Layout(
    vectors("speeds", 1, "Its own m/s and rad/s", _ANY),
    vectors("action", 1, "The last one", _ANY),
    vectors("leader", 1, "The leader's filtered position", _ANY),
    Part("distance", 1, "To the leader", bounds=_ANY),
    vectors("bearing", 1, "The leader's direction", _ANY),
    vectors("velocity", 1, "The leader's", _ANY),
    vectors("heading", 1, "The leader's, when it last moved", _ANY),
    vectors("place", 1, "The follower's, in the leader's frame", _ANY),
    Part("pace", 1, "The leader's speed", bounds=_ANY),
    Part("unseen", 1, "Seconds since it was seen, at most 3", bounds=_ANY),
    vectors("track", 6, "Points of its remembered track, 0.5 to 5 m back", _ANY),
    Part(
        "zone",
        6,
        "The nearest place in the zone: how far back and away it is, then it and the place 1 m on",
        (3, 5),
        bounds=_ANY,
    ),
    Part(
        "older",
        5,
        "The nearest place on older track: how far away it is, then it and the place 1 m on",
        (2, 4),
        bounds=_ANY,
    ),
    Part("penalty", 1, "A guess at the share of the penalty that is used up", bounds=_ANY),
)
"""What comes before the beams. Vectors are (forward, left) from the follower, in metres."""
_AT, _BEAMS_AT = FEATURES.offsets(), FEATURES.size


class Memory(Record):
    x: float
    y: float
    vx: float
    vy: float
    """The leader as estimated: m and m/s."""
    cos: float
    sin: float
    """Its heading when it last moved."""
    position_variance: float
    covariance: float
    speed_variance: float
    time: float
    unseen: float
    """Seconds since the last sighting."""
    penalty: float
    """The follower's own guess at it."""
    head: float
    """Metres from the newest point of the track to the leader."""
    points: int
    """Ever added; 0 is an empty memory."""
    track: Array = array((TRACK_POINTS, 2))
    """A ring."""


@dataclass(frozen=True)
class Tracking(Record):
    """What the observation needs of the config's `zone`, `table` and `faults`."""

    min_d: float
    max_d: float
    dev: float
    eps: float
    penalty: float
    too_close: float
    astray: float
    frame_s: float
    leader_noise: float
    loses_sight: bool

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Tracking":
        zone, table, faults = settings["zone"], settings["table"], settings["faults"]
        sizes = (zone[name] for name in ("min_d", "max_d", "dev", "eps", "penalty"))
        seeing = faults["leader_noise"], bool(faults["missed"] or faults["line_of_sight"])
        return cls(*sizes, table["too_close"], table["astray"], settings["frame_s"], *seeing)  # type: ignore[call-arg]


_BACKS = (0.5, 1.0, 2.0, 3.0, 4.0, 5.0)
_WANDER = 0.03  # m²/s³: how fast the leader's velocity is taken to change.
_COAST_S = 1.5


def paper_vehicle(settings: Mapping[str, Any]) -> RobotSpec:
    """The config's `follower` and its lag, as the shared robot."""
    own = settings["follower"]
    rates = own["max_speed"], 0.0, own["max_turn"], own["acceleration"], own["turn_change"]
    return RobotSpec(own["length"] / 2, own["width"] / 2, 0.0, *rates, tuple(settings["faults"]["lag"]))


def paper_scanner(settings: Mapping[str, Any]) -> LidarSpec:
    """The config's `scanner`, as the shared lidar. One beam points straight ahead."""
    beams = settings["scanner"]["beams"]
    yaw = 0.0 if beams % 2 else -math.pi / beams
    return LidarSpec(beams, math.tau, 0.0, settings["scanner"]["range"], (0.0, 0.0, yaw), beams)


def layout(lidar: LidarSpec, extras: Mapping[str, Any]) -> Layout:
    # The paper's scanner may have a beam straight behind, which is its own mirror image.
    order = (lidar.sectors - 1 + bool(lidar.mount[2]) - np.arange(lidar.sectors)) % lidar.sectors
    beams = Part("beams", lidar.sectors, "1 / (0.5 + range), from right to left", (), order.tolist(), _ANY)
    return Layout(*FEATURES.parts, beams, *extra_parts(extras))


@portable
def _lay_track(memory: Memory) -> None:
    """Add points from the newest toward the leader."""
    track = memory.track
    while True:
        newest = (memory.points - 1) % TRACK_POINTS
        x, y = track[newest, 0], track[newest, 1]
        memory.head = norm(memory.x - x, memory.y - y)
        if memory.head < TRACK_SPACING:
            return
        slot = memory.points % TRACK_POINTS
        track[slot, 0] = x + (memory.x - x) * TRACK_SPACING / memory.head
        track[slot, 1] = y + (memory.y - y) * TRACK_SPACING / memory.head
        memory.points += 1


@portable
def _filter(memory: Memory, dt: float, seen: bool, x: float, y: float, variance: float, wander: float) -> None:
    """A Kalman filter for constant velocity. A leader that stays unseen is taken to slow to a stop."""
    memory.x += memory.vx * dt
    memory.y += memory.vy * dt
    memory.position_variance += dt * (2.0 * memory.covariance + dt * (memory.speed_variance + wander * dt / 3.0))
    memory.covariance += dt * (memory.speed_variance + 0.5 * wander * dt)
    memory.speed_variance += wander * dt
    memory.unseen = 0.0 if seen else memory.unseen + dt
    if seen:
        total = memory.position_variance + variance
        gain, speed_gain = memory.position_variance / total, memory.covariance / total
        miss_x, miss_y = x - memory.x, y - memory.y
        memory.x, memory.y = memory.x + gain * miss_x, memory.y + gain * miss_y
        memory.vx, memory.vy = memory.vx + speed_gain * miss_x, memory.vy + speed_gain * miss_y
        memory.speed_variance -= speed_gain * memory.covariance
        memory.covariance *= 1.0 - gain
        memory.position_variance *= 1.0 - gain
    elif memory.unseen > _COAST_S:
        memory.vx, memory.vy = memory.vx * math.exp(-dt), memory.vy * math.exp(-dt)


@portable
def remember(
    memory: Memory,
    noise: float,
    time: float,
    pose: Numbers,
    seen: bool,
    sighting: tuple[float, float],
    wander: float = _WANDER,
) -> float:
    """Take in a reading, and return the seconds since the last. The first must have the leader in sight.

    `pose` is the odometry's x, y and heading; `sighting` is the leader's (forward, left) from the follower, good
    to `noise` metres.
    """
    x, y = to_frame(sighting[0], sighting[1], math.cos(pose[2]), -math.sin(pose[2]))
    variance = max(noise, 0.01) ** 2
    if memory.points == 0:
        memory.x, memory.y, memory.time, memory.points = pose[0] + x, pose[1] + y, time, 1
        memory.cos, memory.sin = x / (norm(x, y) + 1e-9), y / (norm(x, y) + 1e-9)
        memory.vx = memory.vy = memory.covariance = memory.penalty = 0.0
        memory.position_variance, memory.speed_variance = variance, 0.05
        memory.track[0, 0], memory.track[0, 1] = pose[0], pose[1]
    dt, memory.time = time - memory.time, time
    _filter(memory, dt, seen, pose[0] + x, pose[1] + y, variance, wander)
    speed = norm(memory.vx, memory.vy)
    if speed > 0.05 + noise:
        memory.cos, memory.sin = memory.vx / speed, memory.vy / speed
    if seen:
        _lay_track(memory)
    return dt


@portable
def track_length(memory: Memory) -> float:
    return memory.head + (min(memory.points, TRACK_POINTS) - 1) * TRACK_SPACING


@portable
def track_at(memory: Memory, back: float) -> tuple[float, float]:
    """The (x, y) of a place on the track, or of its nearer end."""
    track, newest = memory.track, memory.points - 1
    if back < memory.head:
        slot, share = newest % TRACK_POINTS, max(back, 0.0) / (memory.head + 1e-9)
        return memory.x + share * (track[slot, 0] - memory.x), memory.y + share * (track[slot, 1] - memory.y)
    steps = (min(back, track_length(memory)) - memory.head) / TRACK_SPACING
    newer, share = (newest - int(steps)) % TRACK_POINTS, steps - int(steps)
    older = (newer - 1) % TRACK_POINTS
    x, y = track[newer, 0], track[newer, 1]
    return x + share * (track[older, 0] - x), y + share * (track[older, 1] - y)


@portable
def nearest_place(memory: Memory, x: float, y: float, least: float, most: float) -> float:
    """The place on the track, between `least` and `most` metres back, that is nearest to a point."""
    track, newest, head = memory.track, memory.points - 1, memory.head
    most = min(most, track_length(memory))
    best, closest = 0, 1e18
    for step in range(max(int((least - head) / TRACK_SPACING), 0), int((most - head) / TRACK_SPACING) + 1):
        slot = (newest - step) % TRACK_POINTS
        dx, dy = track[slot, 0] - x, track[slot, 1] - y
        if dx * dx + dy * dy < closest:
            best, closest = step, dx * dx + dy * dy
    near, far = max(head + (best - 1) * TRACK_SPACING, least), min(head + (best + 1) * TRACK_SPACING, most)
    near = min(near, far)
    (ax, ay), (bx, by) = track_at(memory, near), track_at(memory, far)
    along = ((x - ax) * (bx - ax) + (y - ay) * (by - ay)) / ((bx - ax) ** 2 + (by - ay) ** 2 + 1e-12)
    return near + clip(along, 0.0, 1.0) * (far - near)


@portable
def _put(vector: tuple[float, float], out: Array, at: int) -> None:
    out[at], out[at + 1] = vector


@portable
def _put_place(memory: Memory, back: float, frame: tuple[float, float, float, float], out: Array, at: int) -> float:
    """Write a place on the track in the follower's frame (x, y, cos, sin), and return its distance."""
    x, y = track_at(memory, back)
    x, y = to_frame(x - frame[0], y - frame[1], frame[2], frame[3])
    out[at], out[at + 1] = x, y
    return norm(x, y)


@portable
def observe(
    memory: Memory,
    tracking: Tracking,
    dt: float,
    pose: Array,
    rates: tuple[float, float],
    action: Array,
    ranges: Array,
    out: Array,
) -> None:
    """After `remember`, write the `layout`, up to any extra sensors.

    `rates` are the measured m/s and rad/s, `action` is the last one, and `ranges` the nearest in each sector.
    """
    frame = x, y, cos, sin = pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2])
    ahead, left = to_frame(memory.x - x, memory.y - y, cos, sin)
    distance = norm(ahead, left) + 1e-6
    _put(rates, out, _AT.speeds)
    _put((action[0], action[1]), out, _AT.action)
    _put((ahead, left), out, _AT.leader)
    _put((ahead / distance, left / distance), out, _AT.bearing)
    _put(to_frame(memory.vx, memory.vy, cos, sin), out, _AT.velocity)
    _put(to_frame(memory.cos, memory.sin, cos, sin), out, _AT.heading)
    _put(to_frame(x - memory.x, y - memory.y, memory.cos, memory.sin), out, _AT.place)
    out[_AT.distance], out[_AT.pace], out[_AT.unseen] = distance, norm(memory.vx, memory.vy), min(memory.unseen, 3.0)
    for index in range(len(_BACKS)):
        _put_place(memory, _BACKS[index], frame, out, _AT.track + 2 * index)

    out[_AT.zone] = in_zone = nearest_place(memory, x, y, 0.0, tracking.max_d)
    out[_AT.zone + 1] = from_zone = _put_place(memory, in_zone, frame, out, _AT.zone + 2)
    _put_place(memory, in_zone - 1.0, frame, out, _AT.zone + 4)
    older = nearest_place(memory, x, y, tracking.max_d, 1e9)
    out[_AT.older] = from_older = _put_place(memory, older, frame, out, _AT.older + 1)
    _put_place(memory, older - 1.0, frame, out, _AT.older + 3)

    astray = from_zone > tracking.dev and from_older > tracking.eps
    cost = tracking.too_close if distance <= tracking.min_d else tracking.astray if astray else 0.0
    memory.penalty = memory.penalty + cost * dt / tracking.frame_s if cost < 0.0 else 0.0
    out[_AT.penalty] = min(memory.penalty / (tracking.penalty - 1e-9), 1.0)
    for beam in range(len(ranges)):
        out[_BEAMS_AT + beam] = 1.0 / (0.5 + ranges[beam])
