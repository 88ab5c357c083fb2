"""Plane geometry on scalars, shared by collisions, range sensors and the robot. Metres and radians.

A ray has the unit direction (dx, dy). A miss is `FAR`, which is finite.
"""

import math
from typing import Any

import numpy as np

from trundle.core.portable import compiled_as, portable

FAR = 1e9


@portable
def wrap(angle: float) -> float:
    """The same angle in (-π, π]."""
    return angle - math.tau * math.ceil(angle / math.tau - 0.5)


@portable
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@portable
def norm(x: float, y: float) -> float:
    """Several times quicker than `math.hypot` once compiled."""
    return math.sqrt(x * x + y * y)


@portable
def arctan(ratio: Any) -> Any:
    """Within 2e-5 rad, from 0 to 1."""
    square = ratio * ratio
    return ratio * (0.999866 + square * (-0.3302995 + square * (0.180141 + square * (-0.085133 + square * 0.0208351))))


@portable
def angle_of(x: float, y: float) -> float:
    """`atan2(y, x)` within 2e-5 rad. Compiled, it is ten times quicker."""
    long, short = abs(x), abs(y)
    steep = short > long
    angle = arctan((long if steep else short) / ((short if steep else long) + 1e-30))
    angle = 0.5 * math.pi - angle if steep else angle
    angle = math.pi - angle if x < 0.0 else angle
    return -angle if y < 0.0 else angle


def _cos_sin(angle: float) -> tuple[float, float]:
    halves = np.floor(angle / math.pi + 0.5)
    x, sign = angle - math.pi * halves, 1.0 - 2.0 * (int(halves) & 1)
    s = x * x
    cos = 1 / 40320 - s * (1 / 3628800 - s * (1 / 479001600 - s * (1 / 87178291200 - s * (1 / 20922789888000))))
    sin = 1 / 362880 - s * (1 / 39916800 - s * (1 / 6227020800 - s * (1 / 1307674368000 - s * (1 / 355687428096000))))
    cos = 1.0 - s * (1 / 2 - s * (1 / 24 - s * (1 / 720))) + (s * s) * (s * s) * cos
    sin = 1.0 - s * (1 / 6 - s * (1 / 120 - s * (1 / 5040))) + (s * s) * (s * s) * sin
    return sign * cos, sign * x * sin


@compiled_as(_cos_sin)
def cos_sin(angle: float) -> tuple[float, float]:
    """Kernels use Taylor's series, which is within 1e-12 and saves a call to the library."""
    return math.cos(angle), math.sin(angle)


@portable
def to_frame(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    """A vector as (forward, left), for a body whose heading has this cosine and sine."""
    return x * cos + y * sin, y * cos - x * sin


@portable
def compose(pose: tuple[float, float, float], move: tuple[float, float, float]) -> tuple[float, float, float]:
    """The x, y and heading reached from `pose` by a `move` given in its own frame."""
    cos, sin = cos_sin(pose[2])
    x, y = to_frame(move[0], move[1], cos, -sin)
    return pose[0] + x, pose[1] + y, pose[2] + move[2]


@portable
def relative(pose: tuple[float, float, float], origin: tuple[float, float, float]) -> tuple[float, float, float]:
    """A pose in the frame of another: the move that `compose` would take."""
    cos, sin = cos_sin(origin[2])
    x, y = to_frame(pose[0] - origin[0], pose[1] - origin[1], cos, sin)
    return x, y, wrap(pose[2] - origin[2])


@portable
def ray_segment(dx: float, dy: float, ax: float, ay: float, bx: float, by: float) -> float:
    """Distance from the origin to the segment from a to b."""
    side_a, side_b = dx * ay - dy * ax, dx * by - dy * bx
    if side_a * side_b > 0.0 or side_a == side_b:
        return FAR
    distance = (ax * by - ay * bx) / (side_b - side_a)
    return distance if distance >= 0.0 else FAR


@portable
def segment_distance(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> float:
    """From a point to the segment from a to b."""
    ex, ey = bx - ax, by - ay
    share = clip(((x - ax) * ex + (y - ay) * ey) / (ex * ex + ey * ey + 1e-18), 0.0, 1.0)
    return norm(x - ax - share * ex, y - ay - share * ey)


@portable
def box_distance(x: float, y: float, half_x: float, half_y: float) -> float:
    """From a point to the axis-aligned box centred on the origin; 0 from inside."""
    return norm(max(abs(x) - half_x, 0.0), max(abs(y) - half_y, 0.0))


@portable
def bounds(half_length: float, half_width: float, cos: float, sin: float) -> tuple[float, float]:
    """Half the sides of the axis-aligned box round a turned rectangle."""
    return half_length * abs(cos) + half_width * abs(sin), half_length * abs(sin) + half_width * abs(cos)


@portable
def rectangle_meets_box(
    x: float,
    y: float,
    cos: float,
    sin: float,
    half_length: float,
    half_width: float,
    half_x: float,
    half_y: float,
) -> bool:
    """Whether a turned rectangle at (x, y) overlaps the axis-aligned box centred on the origin."""
    reach_x, reach_y = bounds(half_length, half_width, cos, sin)
    if abs(x) >= reach_x + half_x or abs(y) >= reach_y + half_y:
        return False
    forward, left = to_frame(x, y, cos, sin)
    reach_forward, reach_left = bounds(half_x, half_y, cos, sin)
    return abs(forward) < reach_forward + half_length and abs(left) < reach_left + half_width
