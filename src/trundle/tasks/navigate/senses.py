"""What the policy sees, from what a robot can sense. The simulator compiles this; the pilot runs it as it is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trundle.control.runs import directions, free_runs
from trundle.core.geometry import clip, cos_sin, norm, to_frame
from trundle.core.lanes import angles_of, lanes, local, pick, spread, truncate
from trundle.core.layout import Layout, Part, fan, vectors
from trundle.core.portable import Array, Numbers, portable
from trundle.robots.spec import RobotSpec
from trundle.sensors.extras import parts as extra_parts
from trundle.sensors.spec import LidarSpec
from trundle.tasks.navigate import people_senses

_STATE = Layout(
    vectors(
        "subgoals",
        2,
        "Forward and left of the near and the far subgoal, at most of length 1. With no map, both are the goal",
    ),
    Part("distance", 1, "To the goal, over 5 m and at most 1"),
    vectors("speeds", 1, "Speed and turn rate, over their limits"),
    vectors("action", 1, "The last one"),
)
f32 = np.float32
_AT = _STATE.offsets()
_NEAR = 0.4  # A gap of this many metres reads 0.5, so the input is most sensitive close to the body.
_SHORT_RUN = 1.0  # A free run of this many metres reads 0.5.
_FAR_GOAL, _NOWHERE = 5.0, 1e4


@portable
def track(path: Numbers, at: float, x: float, y: float, window: float) -> float:
    """The place on `path`, (n, 2), nearest to (x, y) within about `window` metres beyond the place `at`.

    A place is a segment's index plus the share of that segment already passed.
    """
    best, nearest, least = at, 1e18, at - int(at)
    next_x, next_y = path[int(at), 0], path[int(at), 1]
    for index in range(int(at), len(path) - 1):
        here_x, here_y, next_x, next_y = next_x, next_y, path[index + 1, 0], path[index + 1, 1]
        from_x, from_y, dx, dy = here_x - x, here_y - y, next_x - here_x, next_y - here_y
        length = (dx * dx + dy * dy) ** 0.5 + 1e-12
        # No calls here: the pilot runs this in Python, on paths with a point every few centimetres.
        share, most = -(from_x * dx + from_y * dy) / length**2, least + window / length
        most = most if most < 1.0 else 1.0
        share = least if share < least else most if share > most else share
        distance = (from_x + share * dx) ** 2 + (from_y + share * dy) ** 2
        if distance < nearest:
            best, nearest = index + share, distance
        window -= (1.0 - least) * length
        least = 0.0
        if window <= 0.0:
            break
    return best


@portable
def ahead(path: Array, at: float, distance: float) -> tuple[float, float]:
    """The point `distance` metres along `path` from the place `at`, or the path's end."""
    passed, next_x, next_y = at - int(at), path[int(at), 0], path[int(at), 1]
    for index in range(int(at) + 1, len(path)):
        x, y, next_x, next_y = next_x, next_y, path[index, 0], path[index, 1]
        dx, dy = next_x - x, next_y - y
        length = math.sqrt(dx * dx + dy * dy) + 1e-12
        share = passed + distance / length
        if share <= 1.0:
            return x + share * dx, y + share * dy
        distance -= (1.0 - passed) * length
        passed = 0.0
    return next_x, next_y


class Senses(NamedTuple):
    """The constants of a differential drive's observation."""

    body: Array
    """(beams,) metres from the lidar to the body's edge, along each beam."""
    rays: Array
    """(2, beams) cosines and sines in the robot's frame."""
    ways: Array
    """The `runs.directions` of the sectors' middles."""
    members: Array
    """(most, sectors) int32: the beams of each sector, of which the last may be repeated."""
    origin: tuple[float, float]
    """The lidar's place in the robot's frame."""
    sectors: int
    sector_angle: float
    first_edge: float
    """Radians from the robot's heading to the right edge of the first beam."""
    half_width: float
    max_range: float
    lookahead: float
    max_speed: float
    max_turn: float


@dataclass(frozen=True)
class Guidance:
    """As in the config."""

    goal_radius: float
    lookahead: float
    tracks_people: bool = False
    least_acceleration: tuple[float, float] | None = None


def layout(lidar: LidarSpec, extras: Mapping[str, Any], tracks_people: bool = False) -> Layout:
    return Layout(
        fan("gaps", lidar.sectors, "0.4 / (0.4 + g), for g metres from the body's edge to the sector's nearest return"),
        fan("runs", lidar.sectors, "1 / (1 + r), for r metres that a disc as wide as the body could drive that way"),
        *_STATE.parts,
        *(people_senses.LAYOUT.parts if tracks_people else ()),
        *extra_parts(extras),
    )


def make_senses(robot: RobotSpec, lidar: LidarSpec, lookahead: float) -> Senses:
    bearings, angle = lidar.bearings(), min(lidar.field, math.tau) / lidar.sectors
    edge = lidar.mount[2] - 0.5 * angle * lidar.sectors
    ways = directions(edge + (np.arange(lidar.sectors) + 0.5) * angle)
    rays, origin = directions(bearings), (float(lidar.mount[0]), float(lidar.mount[1]))
    limits = robot.half_width + robot.radius, lidar.max_range, lookahead, robot.max_speed, robot.max_turn
    firsts = np.arange(lidar.sectors + 1) * lidar.beams // lidar.sectors
    members = np.minimum(firsts[:-1] + np.arange(np.diff(firsts).max())[:, None], firsts[1:] - 1).astype(np.int32)
    return Senses(
        lidar.within(robot).astype(f32), rays, ways, members, origin, lidar.sectors, angle, edge, *map(float, limits)
    )


@portable
def shift(senses: Senses, ranges: Array, pose: tuple[float, float, float], out: Array) -> None:
    """The same returns as the lidar would get from `pose`, which is x, y and heading in the robot's frame."""
    beams, (origin_x, origin_y), reach, (cos, sin) = len(ranges), senses.origin, senses.max_range, cos_sin(pose[2])
    from_x = origin_x - pose[0] - cos * origin_x + sin * origin_y
    from_y = origin_y - pose[1] - sin * origin_x - cos * origin_y
    edge, per_turn = senses.first_edge + pose[2], math.tau * beams / (senses.sectors * senses.sector_angle)
    places, distances, nearest = local(beams, np.uint32), local(beams, f32), local(beams + 1, f32)
    for at in lanes(beams):
        x, y = from_x + ranges[at] * senses.rays[0, at], from_y + ranges[at] * senses.rays[1, at]
        turns = (angles_of(x, y) - edge) / math.tau
        place = np.minimum(truncate((turns - np.floor(turns)) * per_turn), beams)
        places[at], distances[at], nearest[at] = (
            pick(ranges[at] < reach - 1e-3, place, beams),
            np.sqrt(x * x + y * y),
            reach,
        )
    for beam in range(beams):
        nearest[places[beam]] = min(nearest[places[beam]], distances[beam])
    for at in lanes(beams):
        out[at] = nearest[at]


@portable
def _look(senses: Senses, ranges: Array, out: Array) -> None:
    """For each sector, how near its nearest return is; then for each, how far the body could drive that way."""
    sectors, reach, (origin_x, origin_y) = senses.sectors, senses.max_range, senses.origin
    points, runs, cosines, sines = local((2, sectors), f32), out[sectors:], senses.rays[0], senses.rays[1]
    for at in lanes(sectors):
        gap, nearest = spread(1e9), senses.members[0, at]
        for member in range(len(senses.members)):
            beam = senses.members[member, at]
            spare = ranges[beam] - senses.body[beam]
            gap, nearest = np.minimum(gap, spare), pick(spare < gap, beam, nearest)
        out[at], distance = _NEAR / (_NEAR + np.maximum(gap, 0.0)), ranges[nearest]
        distance = pick(distance <= reach - 1e-3, distance, _NOWHERE)
        points[0, at], points[1, at] = origin_x + distance * cosines[nearest], origin_y + distance * sines[nearest]
    free_runs(points, sectors, senses.ways, senses.half_width, reach, runs)
    for at in lanes(sectors):
        runs[at] = _SHORT_RUN / (_SHORT_RUN + np.maximum(runs[at], 0.0))


@portable
def observe(
    senses: Senses,
    ranges: Array,
    path: Numbers,
    at: float,
    pose: tuple[float, float, float],
    speeds: tuple[float, float],
    last_action: Array,
    out: Array,
) -> None:
    """Write the `layout`, up to any people and extra sensors, to `out`.

    `path` is (n, 2) and ends at the goal; with no global path it is the goal alone. `pose` is x, y and
    heading in the path's frame, and `speeds` are m/s and rad/s.
    """
    _look(senses, ranges, out)
    first, (x, y, heading) = 2 * senses.sectors, pose
    cos, sin = cos_sin(heading)
    to_go = norm(path[-1, 0] - x, path[-1, 1] - y)
    for slot, distance in enumerate((senses.lookahead / 3.0, senses.lookahead)):
        aim_x, aim_y = ahead(path, at, distance)
        forward, left = to_frame(aim_x - x, aim_y - y, cos, sin)
        scale = max(norm(forward, left), distance)
        out[first + _AT.subgoals + 2 * slot], out[first + _AT.subgoals + 2 * slot + 1] = forward / scale, left / scale
        to_go = max(to_go, norm(forward, left))  # A loop ends where it starts.
    out[first + _AT.distance] = min(to_go / _FAR_GOAL, 1.0)
    out[first + _AT.speeds] = clip(speeds[0] / senses.max_speed, -1.0, 1.0)
    out[first + _AT.speeds + 1] = clip(speeds[1] / senses.max_turn, -1.0, 1.0)
    out[first + _AT.action], out[first + _AT.action + 1] = last_action[0], last_action[1]
