"""Clearance and overlap tests on circles and polygons.

Obstacles are one (n, 6) float64 array of *parts*. A part is a circle (both ends at its centre, and a
radius) or one edge of a polygon (radius 0) with the inside on its left. `OWNER` numbers the obstacle that
a part belongs to; the parts of one obstacle are adjacent. Metres, in the world frame.
"""

import math

from trundle.core.jit import device
from trundle.core.portable import Array

X, Y, END_X, END_Y, RADIUS, OWNER = range(6)
COLUMNS = 6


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
def squared_gap(ax: float, ay: float, bx: float, by: float) -> float:
    """Squared distance from the origin to the segment a-b."""
    dx, dy = bx - ax, by - ay
    along = min(max(-(ax * dx + ay * dy) / (dx * dx + dy * dy + 1e-30), 0.0), 1.0)
    return (ax + along * dx) ** 2 + (ay + along * dy) ** 2


@device
def winds(ax: float, ay: float, bx: float, by: float) -> int:
    """What the edge a-b adds to the number of times that an outline winds round the origin."""
    if (ay <= 0.0) == (by <= 0.0):
        return 0
    left = ax * by - ay * bx
    return int(left > 0.0) if ay <= 0.0 else -int(left < 0.0)


@device
def ends(parts: Array, row: int, x: float, y: float) -> tuple[float, float, float, float]:
    return parts[row, X] - x, parts[row, Y] - y, parts[row, END_X] - x, parts[row, END_Y] - y


@device
def clearance(parts: Array, x: float, y: float) -> float:
    """Distance from a point to the nearest obstacle: 0 inside one, and 1e9 if there are none."""
    nearest, winding = 1e9, 0
    for row in range(len(parts)):
        ax, ay, bx, by = ends(parts, row, x, y)
        nearest = min(nearest, math.sqrt(squared_gap(ax, ay, bx, by)) - parts[row, RADIUS])
        winding += winds(ax, ay, bx, by)
    return 0.0 if winding else max(nearest, 0.0)


@device
def _segment_gap(ax: float, ay: float, bx: float, by: float, dx: float, dy: float) -> float:
    """Distance between the segment a-b and the segment from the origin to d."""
    straddles = (dx * ay - dy * ax) * (dx * by - dy * bx) < 0.0
    if straddles and (ax * by - ay * bx) * ((ax - dx) * (by - dy) - (ay - dy) * (bx - dx)) < 0.0:
        return 0.0
    from_ends = min(squared_gap(ax, ay, bx, by), squared_gap(ax - dx, ay - dy, bx - dx, by - dy))
    to_ends = min(squared_gap(-ax, -ay, dx - ax, dy - ay), squared_gap(-bx, -by, dx - bx, dy - by))
    return math.sqrt(min(from_ends, to_ends))


@device
def touches(parts: Array, x: float, y: float, end_x: float, end_y: float, margin: float) -> int:
    """How many obstacles come within `margin` of a segment. One that holds all of it counts too."""
    count, winding, touched = 0, 0, False
    margin += 1e-12  # Or rounding lets a segment slip through a corner.
    for row in range(len(parts)):
        ax, ay, bx, by = ends(parts, row, x, y)
        touched = touched or _segment_gap(ax, ay, bx, by, end_x - x, end_y - y) <= parts[row, RADIUS] + margin
        winding += winds(ax, ay, bx, by)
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
        ax, ay, bx, by = ends(parts, row, x, y)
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
