"""Rays, clearance and overlap tests on circles and polygons.

Obstacles are one (n, 6) float64 array of *parts*. A part is a circle (both ends at its centre, and a
radius) or one edge of a polygon (radius 0) with the inside on its left. `OWNER` numbers the obstacle that
a part belongs to; the parts of one obstacle are adjacent. Metres, in the world frame.
"""

import math

import numpy as np

from trundle.core.jit import device
from trundle.core.portable import Array

X, Y, END_X, END_Y, RADIUS, OWNER = range(6)
COLUMNS = 6
_LANES = 16  # A whole vector of beams is quicker than the few that are needed, one by one.


@device
def put_circle(parts: Array, row: int, x: float, y: float, radius: float, owner: int) -> None:
    parts[row, X], parts[row, Y], parts[row, END_X], parts[row, END_Y] = x, y, x, y
    parts[row, RADIUS], parts[row, OWNER] = radius, owner


@device
def put_box(parts: Array, row: int, x: float, y: float, half_x: float, half_y: float, owner: int) -> None:
    """Write the four edges of an upright box, from `row` on."""
    east, north = 1.0, -1.0
    for edge in range(row, row + 4):
        parts[edge, X], parts[edge, Y] = x + east * half_x, y + north * half_y
        east, north = -north, east
        parts[edge, END_X], parts[edge, END_Y] = x + east * half_x, y + north * half_y
        parts[edge, RADIUS], parts[edge, OWNER] = 0.0, owner


@device
def _squared_gap(ax: float, ay: float, bx: float, by: float) -> float:
    """Squared distance from the origin to the segment a-b."""
    dx, dy = bx - ax, by - ay
    along = min(max(-(ax * dx + ay * dy) / (dx * dx + dy * dy + 1e-30), 0.0), 1.0)
    return (ax + along * dx) ** 2 + (ay + along * dy) ** 2


@device
def _winding(ax: float, ay: float, bx: float, by: float) -> int:
    """What the edge a-b adds to the number of times that an outline winds round the origin."""
    if (ay <= 0.0) == (by <= 0.0):
        return 0
    left = ax * by - ay * bx
    return int(left > 0.0) if ay <= 0.0 else -int(left < 0.0)


@device
def _ends(parts: Array, row: int, x: float, y: float) -> tuple[float, float, float, float]:
    return parts[row, X] - x, parts[row, Y] - y, parts[row, END_X] - x, parts[row, END_Y] - y


@device
def clearance(parts: Array, x: float, y: float) -> float:
    """Distance from a point to the nearest obstacle: 0 inside one, and 1e9 if there are none."""
    nearest, winding = 1e9, 0
    for row in range(len(parts)):
        ax, ay, bx, by = _ends(parts, row, x, y)
        nearest = min(nearest, math.sqrt(_squared_gap(ax, ay, bx, by)) - parts[row, RADIUS])
        winding += _winding(ax, ay, bx, by)
    return 0.0 if winding else max(nearest, 0.0)


@device
def _segment_gap(ax: float, ay: float, bx: float, by: float, dx: float, dy: float) -> float:
    """Distance between the segment a-b and the segment from the origin to d."""
    straddles = (dx * ay - dy * ax) * (dx * by - dy * bx) < 0.0
    if straddles and (ax * by - ay * bx) * ((ax - dx) * (by - dy) - (ay - dy) * (bx - dx)) < 0.0:
        return 0.0
    from_ends = min(_squared_gap(ax, ay, bx, by), _squared_gap(ax - dx, ay - dy, bx - dx, by - dy))
    to_ends = min(_squared_gap(-ax, -ay, dx - ax, dy - ay), _squared_gap(-bx, -by, dx - bx, dy - by))
    return math.sqrt(min(from_ends, to_ends))


@device
def touches(parts: Array, x: float, y: float, end_x: float, end_y: float, margin: float) -> int:
    """How many obstacles come within `margin` of a segment. One that holds all of it counts too."""
    count, winding, touched = 0, 0, False
    for row in range(len(parts)):
        ax, ay, bx, by = _ends(parts, row, x, y)
        touched = touched or _segment_gap(ax, ay, bx, by, end_x - x, end_y - y) <= parts[row, RADIUS] + margin
        winding += _winding(ax, ay, bx, by)
        if row + 1 == len(parts) or parts[row + 1, OWNER] != parts[row, OWNER]:
            count += touched or winding != 0
            winding, touched = 0, False
    return count


@device
def _box_gap(x: float, y: float, half_length: float, half_width: float) -> float:
    """Squared distance from a point to an upright box round the origin."""
    return max(abs(x) - half_length, 0.0) ** 2 + max(abs(y) - half_width, 0.0) ** 2


@device
def overlaps(
    parts: Array, x: float, y: float, heading: float, half_length: float, half_width: float, radius: float
) -> bool:
    """Whether a body touches an outline. The body is a box grown by `radius`, so it may be a disc."""
    cos, sin = math.cos(heading), math.sin(heading)
    reach = half_length + half_width + radius
    for row in range(len(parts)):
        ax, ay, bx, by = _ends(parts, row, x, y)
        grown = radius + parts[row, RADIUS]
        near = reach + parts[row, RADIUS]
        if (min(ax, bx) > near) | (max(ax, bx) < -near) | (min(ay, by) > near) | (max(ay, by) < -near):
            continue
        ax, ay, bx, by = cos * ax + sin * ay, cos * ay - sin * ax, cos * bx + sin * by, cos * by - sin * bx
        if min(_box_gap(ax, ay, half_length, half_width), _box_gap(bx, by, half_length, half_width)) <= grown**2:
            return True
        if parts[row, RADIUS] > 0.0:
            continue
        # With both ends outside, an edge that enters the box crosses a diagonal; else a corner is nearest.
        for side in (-half_width, half_width):
            cx, cy = half_length, side
            if _segment_gap(ax + cx, ay + cy, bx + cx, by + cy, 2.0 * cx, 2.0 * cy) <= grown:
                return True
    return False


def fan(angles: Array) -> Array:
    """Evenly spaced beams as `scan` takes them: (3, n) float32 rows of cosine, sine and angle.

    The angles are radians from the sensor's heading, within ±π, rising or falling.
    """
    return np.array([np.cos(angles), np.sin(angles), angles], np.float32)


@device
def _rough_angle(x: float, y: float) -> float:
    """atan2(y, x) within 0.005 rad, several times faster."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + 1e-30)
    angle = ratio * (0.25 * math.pi + 0.273 * (1.0 - ratio))
    angle = 0.5 * math.pi - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0.0 else angle, y)


@device
def _scan_circle(beams: Array, first: int, stop: int, x: float, y: float, radius: float, ranges: Array) -> None:
    cx, cy, squared = np.float32(x), np.float32(y), np.float32(radius * radius)
    for beam in range(np.uint64(first), np.uint64(stop)):  # Unsigned indices let the loop vectorise.
        along, across = beams[0, beam] * cx + beams[1, beam] * cy, beams[0, beam] * cy - beams[1, beam] * cx
        depth = squared - across * across
        hit = along - np.sqrt(abs(depth))
        ranges[beam] = hit if (depth >= 0) & (along > 0) & (hit < ranges[beam]) else ranges[beam]


@device
def _scan_edge(beams: Array, ax: float, ay: float, bx: float, by: float, ranges: Array) -> None:
    """The edge must face the sensor, which then sees a to the left of b."""
    area, zero = np.float32(ay * bx - ax * by), np.float32(0.0)
    left_x, left_y, right_x, right_y = np.float32(ax), np.float32(ay), np.float32(bx), np.float32(by)
    for beam in range(len(ranges)):
        left = beams[0, beam] * left_y - beams[1, beam] * left_x
        right = beams[1, beam] * right_x - beams[0, beam] * right_y
        hit = area / (left + right)
        ranges[beam] = hit if (left >= zero) & (right >= zero) & (hit < ranges[beam]) else ranges[beam]


@device
def scan(parts: Array, x: float, y: float, heading: float, beams: Array, reach: float, ranges: Array) -> bool:
    """Shorten `ranges`, (n,) float32, to where each beam of a `fan` first meets a part within `reach`.

    Returns whether the sensor is inside an obstacle, where the ranges mean nothing.
    """
    cos, sin = math.cos(heading), math.sin(heading)
    count, winding, inside = len(ranges), 0, False
    per_radian = (count - 1) / (beams[2, count - 1] - beams[2, 0]) if count > 1 else 0.0
    for row in range(len(parts)):
        ax, ay, bx, by = _ends(parts, row, x, y)
        radius = parts[row, RADIUS]
        if radius == 0.0:
            winding += _winding(ax, ay, bx, by)
            if ay * bx > ax * by and _squared_gap(ax, ay, bx, by) < reach * reach:
                ax, ay = cos * ax + sin * ay, cos * ay - sin * ax
                _scan_edge(beams, ax, ay, cos * bx + sin * by, cos * by - sin * bx, ranges)
            continue
        squared = ax * ax + ay * ay
        if squared > (reach + radius) ** 2:
            continue
        inside |= squared < radius * radius
        ax, ay = cos * ax + sin * ay, cos * ay - sin * ax
        first, stop = 0, count
        if squared > 16.0 * radius * radius:  # Looks small: try only the beams that point at it.
            bearing, spread = _rough_angle(ax, ay), 1.02 * radius / math.sqrt(squared) + 0.005
            if abs(bearing) + spread < math.pi:
                middle, half = (bearing - beams[2, 0]) * per_radian, spread * abs(per_radian)
                if middle + half < 0.0 or middle - half > count - 1.0:
                    continue
                width = min((int(2.0 * half) // _LANES + 1) * _LANES, count)
                first = min(max(math.ceil(middle - half), 0), count - width)
                stop = first + width
        _scan_circle(beams, first, stop, ax, ay, radius, ranges)
    return inside or winding != 0
