"""What the policy sees, from what a robot can sense. The simulator compiles this; the pilot runs it as it is."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trundle.control.guard import Limits, make_limits
from trundle.core.geometry import clip, norm, to_frame, wrap
from trundle.core.portable import Array, Numbers, portable

CLASSIC_BEAMS, CLASSIC_ROWS = 128, 4
CLASSIC_HALF_FIELD, CLASSIC_RANGE = math.radians(64.0), 2.5
CLASSIC_SPEEDS = (0.05, 0.2)
CLASSIC_SPAN = math.hypot(20.0, 20.0)
CLASSIC_ACCELERATION, CLASSIC_SWERVE = 9.8 * 0.02, 9.8 * math.tan(0.005)
"""Along and across the track at full action, m/s²."""

STATE_INPUTS = 9
"""What follows the sectors in a differential drive's observation."""
LEFTWARD = (1, 3, 6, 8)
"""Those of them that change sign in a mirror."""
_NEAR = 0.4  # A gap of this many metres reads 0.5, so the input is most sensitive close to the body.
_SHORT_RUN = 1.0  # A free run of this many metres reads 0.5.
_FAR_GOAL = 5.0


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
    """The constants of a differential drive's observation. An exported policy holds them."""

    body: Array
    """(beams,) metres from the lidar to the body's edge, along each beam."""
    rays: Array
    """(2, sectors + beams) cosines and sines in the robot's frame, of each sector's middle and then of each beam."""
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


def make_senses(settings: Mapping[str, Any], angles: Array, body: Array) -> Senses:
    """From the task's `settings`, and the `angles` of the beams in the robot's frame."""
    robot, lidar = settings["robot"], settings["lidar"]
    sectors, spacing = lidar["sectors"], angles[1] - angles[0]
    angle = float(spacing * len(angles) / sectors)
    every = np.concatenate([angles[0] - spacing / 2 + (np.arange(sectors) + 0.5) * angle, angles])
    rays, (x, y, _) = np.array([np.cos(every), np.sin(every)]), lidar["mount"]
    limits = lidar["max_range"], settings["lookahead"], robot["max_speed"], robot["max_turn"]
    edge = float(angles[0] - spacing / 2)
    return Senses(body, rays, (x, y), sectors, angle, edge, robot["footprint"][-1] / 2, *limits)


def guard_limits(settings: Mapping[str, Any]) -> Limits:
    robot, lidar = settings["robot"], settings["lidar"]
    size = robot["footprint"]
    body = (0.0, 0.0, size[0] / 2) if len(size) == 1 else (size[0] / 2, size[1] / 2, 0.0)
    accelerations, ranges = (
        (robot["acceleration"], robot["turn_acceleration"]),
        (lidar["min_range"], lidar["max_range"]),
    )
    return make_limits(body, robot["max_speed"], accelerations, lidar["mount"][:2], ranges)


def speed_blur(settings: Mapping[str, Any]) -> tuple[float, float]:
    """The most by which odometry's m/s and rad/s are out."""
    robot = settings["robot"]
    share = math.sqrt(3.0) * robot["odometry_noise"][-1]
    return share * robot["max_speed"], share * robot["max_turn"]


@portable
def shift(senses: Senses, ranges: Array, pose: tuple[float, float, float], out: Array) -> None:
    """The same returns as the lidar would get from `pose`, which is x, y and heading in the robot's frame."""
    beams, sectors, (origin_x, origin_y) = len(ranges), senses.sectors, senses.origin
    cosines, sines, reach = senses.rays[0], senses.rays[1], senses.max_range
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    from_x = origin_x - pose[0] - cos * origin_x + sin * origin_y
    from_y = origin_y - pose[1] - sin * origin_x - cos * origin_y
    edge, per_radian = senses.first_edge + pose[2], beams / (sectors * senses.sector_angle)
    for beam in range(beams):
        out[beam] = reach
    for beam in range(beams):
        if ranges[beam] < reach - 1e-3:
            x, y = from_x + ranges[beam] * cosines[sectors + beam], from_y + ranges[beam] * sines[sectors + beam]
            turns = (math.atan2(y, x) - edge) / math.tau
            new = int((turns - math.floor(turns)) * math.tau * per_radian)
            if new < beams:
                out[new] = min(out[new], math.sqrt(x * x + y * y))


@portable
def _look(senses: Senses, ranges: Array, out: Array) -> None:
    """For each sector, how near its nearest return is; then for each, how far the body could drive that way."""
    body, cosines, sines, (origin_x, origin_y) = senses.body, senses.rays[0], senses.rays[1], senses.origin
    beams, sectors, radius, reach = len(ranges), senses.sectors, senses.half_width, senses.max_range
    for sector in range(sectors, 2 * sectors):
        out[sector] = reach
    for sector in range(sectors):
        gap, nearest = 1e9, 0
        for beam in range(sector * beams // sectors, (sector + 1) * beams // sectors):
            spare = ranges[beam] - body[beam]
            if spare < gap:
                gap, nearest = spare, beam
        out[sector] = _NEAR / (_NEAR + gap) if gap > 0.0 else 1.0
        distance = ranges[nearest]
        if distance > reach - 1e-3:
            continue
        x, y = origin_x + distance * cosines[sectors + nearest], origin_y + distance * sines[sectors + nearest]
        # The return blocks the directions round it. A network is slow to learn which gaps the body fits.
        covers = math.asin(radius / distance if distance > radius else 1.0)
        spread = min(int(covers / senses.sector_angle) + 1, sectors // 2)
        for neighbour in range(sector - spread, sector + spread + 1):
            way = neighbour + sectors if neighbour < 0 else neighbour - sectors if neighbour >= sectors else neighbour
            aside = y * cosines[way] - x * sines[way]
            if -radius < aside < radius:
                along = x * cosines[way] + y * sines[way]
                run = along - math.sqrt((radius - aside) * (radius + aside))
                if along > 0.0 and run < out[sectors + way]:
                    out[sectors + way] = run
    for sector in range(sectors, 2 * sectors):
        out[sector] = _SHORT_RUN / (_SHORT_RUN + out[sector]) if out[sector] > 0.0 else 1.0


@portable
def observe(
    senses: Senses,
    ranges: Array,
    path: Numbers,
    at: float,
    pose: tuple[float, float, float],
    speeds: tuple[float, float],
    last_action: Array,
    out: Numbers,
) -> None:
    """Write a differential drive's observation to `out`, (2 sectors + STATE_INPUTS,).

    `path` is (n, 2) and ends at the goal; with no global path it is the goal alone. `pose` is x, y and
    heading in the path's frame, and `speeds` are m/s and rad/s.
    """
    _look(senses, ranges, out)
    first, (x, y, heading) = 2 * senses.sectors, pose
    cos, sin = math.cos(heading), math.sin(heading)
    to_go = norm(path[-1, 0] - x, path[-1, 1] - y)
    for slot, distance in enumerate((senses.lookahead / 3.0, senses.lookahead)):
        aim_x, aim_y = ahead(path, at, distance)
        forward, left = to_frame(aim_x - x, aim_y - y, cos, sin)
        scale = max(norm(forward, left), distance)
        out[first + 2 * slot], out[first + 2 * slot + 1] = forward / scale, left / scale
        to_go = max(to_go, norm(forward, left))  # A loop ends where it starts.
    out[first + 4] = min(to_go / _FAR_GOAL, 1.0)
    out[first + 5] = clip(speeds[0] / senses.max_speed, -1.0, 1.0)
    out[first + 6] = clip(speeds[1] / senses.max_turn, -1.0, 1.0)
    out[first + 7], out[first + 8] = last_action[0], last_action[1]


@portable
def command(action: Array, reverse_speed: float, max_speed: float, max_turn: float) -> tuple[float, float]:
    """A differential drive's action as speed (m/s) and turn rate (rad/s)."""
    return 0.5 * (action[0] + 1.0) * (max_speed + reverse_speed) - reverse_speed, action[1] * max_turn


@portable
def forget_classic(vector: Array, points: Array, scaled: bool) -> None:
    """Fill the classic vehicle's history, (4, 3) and (4, 128), as at the start of an episode."""
    points[:, :] = 0.0 if scaled else -1.0
    vector[:, :] = 0.0
    if not scaled:
        vector[:, 1], vector[:, 2] = CLASSIC_SPEEDS[0], -math.pi


@portable
def observe_classic(
    ranges: Array,
    aim: tuple[float, float],
    pose: tuple[float, float, float],
    speed: float,
    signed: bool,
    scaled: bool,
    far: bool,
    vector: Array,
    points: Array,
) -> None:
    """Add a row to the classic vehicle's history. `ranges` run left to right; a miss is the full range."""
    for row in range(CLASSIC_ROWS - 1):
        for column in range(3):
            vector[row, column] = vector[row + 1, column]
        older, newer = points[row], points[row + 1]
        for beam in range(len(older)):
            older[beam] = newer[beam]
    miss, offset, gain = (0.0, 0.1, 0.9 / CLASSIC_RANGE) if scaled else (-1.0, 0.0, 1.0)
    miss = offset + gain * CLASSIC_RANGE if far else miss
    newest = points[CLASSIC_ROWS - 1]
    for beam in range(len(newest)):
        hit = np.float32(offset) + np.float32(gain) * ranges[beam]
        newest[beam] = hit if ranges[beam] < np.float32(CLASSIC_RANGE) else np.float32(miss)
    dx, dy = aim[0] - pose[0], aim[1] - pose[1]
    distance, bearing = min(norm(dx, dy), CLASSIC_SPAN), wrap(math.atan2(dy, dx) - pose[2])
    if not signed:
        bearing = min(abs(bearing), 0.5 * math.pi)
    if scaled:
        distance, bearing = distance / CLASSIC_SPAN, bearing / math.tau + 0.5
        speed = (speed - CLASSIC_SPEEDS[0]) / (CLASSIC_SPEEDS[1] - CLASSIC_SPEEDS[0])
    vector[3, 0], vector[3, 1], vector[3, 2] = distance, speed, bearing
