"""What the policy sees, from what a robot can sense. The simulator compiles this; the pilot runs it as it is."""

import math
from typing import NamedTuple

import numpy as np

from trundle.sim.geometry import clip, norm, to_frame, wrap
from trundle.sim.portable import Array, portable

CLASSIC_BEAMS, CLASSIC_ROWS = 128, 4
CLASSIC_HALF_FIELD, CLASSIC_RANGE = math.radians(64.0), 2.5
CLASSIC_SPEEDS = (0.05, 0.2)
CLASSIC_SPAN = math.hypot(20.0, 20.0)
CLASSIC_ACCELERATION, CLASSIC_SWERVE = 9.8 * 0.02, 9.8 * math.tan(0.005)
"""Along and across the track at full action, m/s²."""

STATE_INPUTS = 9
"""What follows the sectors in a differential drive's observation."""
_NEAR = 0.4  # A gap of this many metres reads 0.5, so the input is most sensitive close to the body.
_FAR_GOAL = 5.0


@portable
def track(path: Array, at: float, x: float, y: float, window: float) -> float:
    """The place on `path`, (n, 2), nearest to (x, y) within about `window` metres beyond the place `at`.

    A place is a segment's index plus the share of that segment already passed.
    """
    best, nearest, least = at, 1e18, at - int(at)
    for index in range(int(at), len(path) - 1):
        from_x, from_y = path[index, 0] - x, path[index, 1] - y
        dx, dy = path[index + 1, 0] - path[index, 0], path[index + 1, 1] - path[index, 1]
        length = norm(dx, dy) + 1e-12
        share = clip(-(from_x * dx + from_y * dy) / length**2, least, min(least + window / length, 1.0))
        distance = norm(from_x + share * dx, from_y + share * dy)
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
    passed = at - int(at)
    for index in range(int(at), len(path) - 1):
        dx, dy = path[index + 1, 0] - path[index, 0], path[index + 1, 1] - path[index, 1]
        length = norm(dx, dy) + 1e-12
        share = passed + distance / length
        if share <= 1.0:
            return path[index, 0] + share * dx, path[index, 1] + share * dy
        distance -= (1.0 - passed) * length
        passed = 0.0
    return path[-1, 0], path[-1, 1]


class Senses(NamedTuple):
    """The constants of a differential drive's observation. An exported policy holds them."""

    body: Array
    """(beams,) metres from the lidar to the body's edge, along each beam."""
    sectors: int
    lookahead: float
    max_speed: float
    max_turn: float


@portable
def observe(
    senses: Senses,
    ranges: Array,
    path: Array,
    at: float,
    pose: tuple[float, float, float],
    speeds: tuple[float, float],
    last_action: Array,
    out: Array,
) -> None:
    """Write a differential drive's observation to `out`, (sectors + STATE_INPUTS,).

    `path` is (n, 2) and ends at the goal; with no global path it is the goal alone. `pose` is x, y and
    heading in the path's frame, and `speeds` are m/s and rad/s.
    """
    body, sectors = senses.body, senses.sectors
    for sector in range(sectors):
        gap = 1e9
        for beam in range(sector * len(ranges) // sectors, (sector + 1) * len(ranges) // sectors):
            gap = min(gap, ranges[beam] - body[beam])
        out[sector] = _NEAR / (_NEAR + max(gap, 0.0))
    x, y, heading = pose
    cos, sin = math.cos(heading), math.sin(heading)
    for slot, distance in enumerate((senses.lookahead / 3.0, senses.lookahead)):
        aim_x, aim_y = ahead(path, at, distance)
        forward, left = to_frame(aim_x - x, aim_y - y, cos, sin)
        scale = max(norm(forward, left), distance)
        out[sectors + 2 * slot], out[sectors + 2 * slot + 1] = forward / scale, left / scale
    out[sectors + 4] = min(norm(path[-1, 0] - x, path[-1, 1] - y) / _FAR_GOAL, 1.0)
    out[sectors + 5] = clip(speeds[0] / senses.max_speed, -1.0, 1.0)
    out[sectors + 6] = clip(speeds[1] / senses.max_turn, -1.0, 1.0)
    out[sectors + 7], out[sectors + 8] = last_action[0], last_action[1]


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
