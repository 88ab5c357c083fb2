"""The `full` observation, from what a robot can sense. The simulator compiles this; the robot runs it as it is.

The follower remembers the leader's *track* in its odometry frame. A place on the track is named by how many
metres it lies *back* from the leader. `rule` has the config's `follower`, `zone`, `table`, `faults` and `frame_s`.
"""

import math
from collections.abc import Mapping

import numpy as np

from trundle.control.guard import Limits, make_limits
from trundle.core.geometry import clip, norm, to_frame
from trundle.core.portable import Array, Numbers, Record, portable

TRACK_POINTS = 128
TRACK_SPACING = 0.25
FEATURES = 41
"""Entries of the observation before the beams."""
LEFTWARD = (1, 3, 5, 8, 10, 12, 14, *range(18, 29, 2), 32, 34, 37, 39)
"""Those of them that change sign in a mirror."""

MEMORY = np.dtype(
    [
        *((name, "f8") for name in ("x", "y", "vx", "vy")),  # The leader as estimated: m and m/s.
        *((name, "f8") for name in ("cos", "sin")),  # Its heading when it last moved.
        *((name, "f8") for name in ("position_variance", "covariance", "speed_variance")),  # For each axis.
        ("time", "f8"),  # s, of the last reading.
        ("unseen", "f8"),  # s since the last sighting.
        ("penalty", "f8"),  # The follower's own guess at it.
        ("head", "f8"),  # m from the newest point of the track to the leader.
        ("points", "i8"),  # Ever added; 0 is an empty memory.
        ("track", "f8", (TRACK_POINTS, 2)),  # A ring.
    ],
    align=True,
)

_BACKS = (0.5, 1.0, 2.0, 3.0, 4.0, 5.0)
_WANDER = 0.03  # m²/s³: how fast the leader's velocity is taken to change.
_COAST_S = 1.5


def guard_limits(follower: Mapping[str, float], max_range: float) -> Limits:
    """From the settings in `env.follower`."""
    body, accelerations = (
        (follower["length"] / 2, follower["width"] / 2, 0.0),
        (follower["acceleration"], follower["turn_change"]),
    )
    return make_limits(body, follower["max_speed"], accelerations, (0.0, 0.0), (0.0, max_range))


@portable
def command(action: Numbers, limits: Record) -> tuple[float, float]:
    """An action in [-1, 1] as m/s and rad/s."""
    return 0.5 * (action[0] + 1.0) * limits.max_speed, action[1] * limits.max_turn


@portable
def _lay_track(memory: Record) -> None:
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
def _filter(memory: Record, dt: float, seen: bool, x: float, y: float, variance: float) -> None:
    """A Kalman filter for constant velocity. A leader that stays unseen is taken to slow to a stop."""
    memory.x += memory.vx * dt
    memory.y += memory.vy * dt
    memory.position_variance += dt * (2.0 * memory.covariance + dt * (memory.speed_variance + _WANDER * dt / 3.0))
    memory.covariance += dt * (memory.speed_variance + 0.5 * _WANDER * dt)
    memory.speed_variance += _WANDER * dt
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
    memory: Record, rule: Record, time: float, pose: Array, seen: bool, sighting: tuple[float, float]
) -> float:
    """Take in a reading, and return the seconds since the last. The first must have the leader in sight.

    `pose` is the odometry's x, y and heading; `sighting` is the leader's (forward, left) from the follower.
    """
    x, y = to_frame(sighting[0], sighting[1], math.cos(pose[2]), -math.sin(pose[2]))
    variance = max(rule.faults.leader_noise, 0.01) ** 2
    if memory.points == 0:
        memory.x, memory.y, memory.time, memory.points = pose[0] + x, pose[1] + y, time, 1
        memory.cos, memory.sin = x / (norm(x, y) + 1e-9), y / (norm(x, y) + 1e-9)
        memory.vx = memory.vy = memory.covariance = memory.penalty = 0.0
        memory.position_variance, memory.speed_variance = variance, 0.05
        memory.track[0, 0], memory.track[0, 1] = pose[0], pose[1]
    dt, memory.time = time - memory.time, time
    _filter(memory, dt, seen, pose[0] + x, pose[1] + y, variance)
    speed = norm(memory.vx, memory.vy)
    if speed > 0.05 + rule.faults.leader_noise:
        memory.cos, memory.sin = memory.vx / speed, memory.vy / speed
    if seen:
        _lay_track(memory)
    return dt


@portable
def track_length(memory: Record) -> float:
    return memory.head + (min(memory.points, TRACK_POINTS) - 1) * TRACK_SPACING


@portable
def track_at(memory: Record, back: float) -> tuple[float, float]:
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
def nearest_place(memory: Record, x: float, y: float, least: float, most: float) -> float:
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
def _put_place(memory: Record, back: float, frame: tuple[float, float, float, float], out: Array, at: int) -> float:
    """Write a place on the track in the follower's frame (x, y, cos, sin), and return its distance."""
    x, y = track_at(memory, back)
    x, y = to_frame(x - frame[0], y - frame[1], frame[2], frame[3])
    out[at], out[at + 1] = x, y
    return norm(x, y)


@portable
def observe(
    memory: Record,
    rule: Record,
    dt: float,
    pose: Array,
    rates: tuple[float, float],
    action: Array,
    ranges: Array,
    out: Array,
) -> None:
    """After `remember`, write the `FEATURES` and then a nearness for each beam. Vectors are (forward, left) m.

    `rates` are the measured m/s and rad/s, `action` is the last one, and `ranges` go anticlockwise from behind.
    """
    frame = x, y, cos, sin = pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2])
    zone, table = rule.zone, rule.table
    out[0], out[1], out[2], out[3] = rates[0], rates[1], action[0], action[1]

    ahead, left = to_frame(memory.x - x, memory.y - y, cos, sin)
    distance = norm(ahead, left) + 1e-6
    out[4], out[5], out[6], out[7], out[8] = ahead, left, distance, ahead / distance, left / distance
    out[9], out[10] = to_frame(memory.vx, memory.vy, cos, sin)
    out[11], out[12] = to_frame(memory.cos, memory.sin, cos, sin)
    out[13], out[14] = to_frame(x - memory.x, y - memory.y, memory.cos, memory.sin)
    out[15], out[16] = norm(memory.vx, memory.vy), min(memory.unseen, 3.0)
    for index in range(len(_BACKS)):
        _put_place(memory, _BACKS[index], frame, out, 17 + 2 * index)

    out[29] = in_zone = nearest_place(memory, x, y, 0.0, zone.max_d)
    out[30] = from_zone = _put_place(memory, in_zone, frame, out, 31)
    _put_place(memory, in_zone - 1.0, frame, out, 33)
    older = nearest_place(memory, x, y, zone.max_d, 1e9)
    out[35] = from_older = _put_place(memory, older, frame, out, 36)
    _put_place(memory, older - 1.0, frame, out, 38)

    astray = from_zone > zone.dev and from_older > zone.eps
    cost = table.too_close if distance <= zone.min_d else table.astray if astray else 0.0
    memory.penalty = memory.penalty + cost * dt / rule.frame_s if cost < 0.0 else 0.0
    out[40] = min(memory.penalty / (zone.penalty - 1e-9), 1.0)
    for beam in range(len(ranges)):
        out[FEATURES + beam] = 1.0 / (0.5 + ranges[beam])
