"""Ray casting, for every task: a fan of beams against each kind of obstacle.

Each `scan_` function shortens `ranges`, (beams,) float32 metres, to where the beams first meet its obstacles.
"""

import math
from typing import Any

import numpy as np

from trundle.core.geometry import FAR, angle_of, cos_sin, to_frame
from trundle.core.jit import device, inline, lowest_bit, whole
from trundle.core.lanes import WIDTH, lanes, local, pick, truncate
from trundle.core.portable import Array
from trundle.core.vectors import bits, block, lanes_from
from trundle.worlds import boxes as upright
from trundle.worlds.occupancy import Grid, cell_at, clearance, to_cells
from trundle.worlds.shapes import RADIUS, ends, squared_gap, winds

f32 = np.float32


def fan(angles: Array) -> Array:
    """Evenly spaced beams as the scans take them: (3, n) float32 rows of cosine, sine and angle.

    The angles are radians from the sensor's heading, within ±π, rising or falling.
    """
    return np.array([np.cos(angles), np.sin(angles), angles], np.float32)


@inline
def scan_circle(beams: Array, first: int, stop: int, x: float, y: float, radius: float, ranges: Array) -> None:
    """Some of the beams against a circle at (x, y) in the sensor's frame."""
    for beam in range(first, stop, WIDTH):
        at = lanes_from(beam, len(ranges))
        along, across = beams[0, at] * x + beams[1, at] * y, beams[0, at] * y - beams[1, at] * x
        depth = radius * radius - across * across
        ranges[at] = np.minimum(ranges[at], pick((depth >= 0) & (along > 0), along - np.sqrt(abs(depth)), FAR))


@inline
def _scan_edge(beams: Array, ax: float, ay: float, bx: float, by: float, ranges: Array) -> None:
    """The edge must face the sensor, which then sees a to the left of b."""
    for at in lanes(len(ranges)):
        left, right = beams[0, at] * ay - beams[1, at] * ax, beams[1, at] * bx - beams[0, at] * by
        hit = (ay * bx - ax * by) / (left + right)
        ranges[at] = np.minimum(ranges[at], pick((left >= 0) & (right >= 0), hit, FAR))


@device
def scan_shapes(parts: Array, x: float, y: float, heading: float, beams: Array, reach: float, ranges: Array) -> bool:
    """Against the `worlds.shapes` within `reach`. Returns whether the sensor is inside one."""
    cos, sin = cos_sin(heading)
    count, winding, inside = len(ranges), 0, False
    per_radian = (count - 1) / (beams[2, count - 1] - beams[2, 0]) if count > 1 else 0.0
    for row in range(len(parts)):
        ax, ay, bx, by = ends(parts, row, x, y)
        radius = parts[row, RADIUS]
        if radius == 0.0:
            winding += winds(ax, ay, bx, by)
            if ay * bx > ax * by and squared_gap(ax, ay, bx, by) < reach * reach:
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
            bearing, spread = angle_of(ax, ay), 1.02 * radius / math.sqrt(squared) + 0.005
            if abs(bearing) + spread < math.pi:
                middle, half = (bearing - beams[2, 0]) * per_radian, spread * abs(per_radian)
                first, stop = max(math.ceil(middle - half), 0), min(math.floor(middle + half) + 1, count)
                first -= first % WIDTH  # A load that straddles two stores would wait for both.
        scan_circle(beams, first, stop, ax, ay, radius, ranges)
    return inside or winding != 0


@inline
def _leap(start: Any, way: Any, cell: Any, side: Any) -> tuple[Any, Any, Any]:
    """Where rays leave the free squares that have a corner in each `cell`: how far along them, and the next cells.

    All is in cells, from the one that the rays start in, and mirrored so that they go up and to the right.
    """
    right, top = cell[0] + side, cell[1] + side
    across, up = (right - start[0]) * way[2], (top - start[1]) * way[3]
    along, sideways = np.minimum(across, up), across < up
    column = np.maximum(np.minimum(truncate(start[0] + along * way[0]), right - 1), cell[0])
    row = np.maximum(np.minimum(truncate(start[1] + along * way[1]), top - 1), cell[1])
    return along, pick(sideways, right, column), pick(sideways, row, top)


@device
def scan_grid(grid: Grid, x: float, y: float, heading: float, beams: Array, ranges: Array) -> None:
    if grid.room.size == 0:
        return
    if grid.room[cell_at(grid, x, y)] == 0:
        ranges[:] = 0.0
        return
    (u, v), (rows, columns), (east, north) = to_cells(grid, x, y), grid.room.shape, cos_sin(heading)
    (cos, sin), squares = to_frame(east, north, grid.cos, grid.sin), grid.squares.reshape(-1)
    flying, origin = -(-len(ranges) // WIDTH), int(v) * columns + int(u)
    rays, cells, firsts = local((8, flying * WIDTH), f32), local((5, flying * WIDTH), np.int32), local(flying, np.int64)
    for order in range(flying):
        firsts[order], beam, at = order * WIDTH, lanes_from(order * WIDTH, len(ranges)), block(order * WIDTH)
        du, dv = to_frame(beams[0, beam], beams[1, beam], cos, -sin)
        rays[0, at], rays[1, at] = pick(du < 0, int(u) + 1 - u, u - int(u)), pick(dv < 0, int(v) + 1 - v, v - int(v))
        rays[2, at], rays[3, at] = abs(du), abs(dv)
        rays[4, at], rays[5, at] = 1 / (abs(du) + 1e-12), 1 / (abs(dv) + 1e-12)
        rays[6, at], rays[7, at] = ranges[beam] / grid.resolution, 0
        cells[0, at] = cells[1, at] = 0
        cells[2, at] = origin + pick(du < 0, rows * columns, 0) + pick(dv < 0, 2 * rows * columns, 0)
        cells[3, at], cells[4, at] = pick(du < 0, -1, 1), pick(dv < 0, -columns, columns)
    while flying:  # Each vector of rays leaps in turn, so that the processor can overlap their look-ups.
        kept = np.uint64(0)
        for order in range(np.uint64(flying)):
            at = block(firsts[order])
            column, row, way = cells[0, at], cells[1, at], (rays[2, at], rays[3, at], rays[4, at], rays[5, at])
            side = squares[cells[2, at] + column * cells[3, at] + row * cells[4, at]]
            along, next_column, next_row = _leap((rays[0, at], rays[1, at]), way, (column, row), side)
            free = side > 0
            cells[0, at], cells[1, at] = pick(free, next_column, column), pick(free, next_row, row)
            rays[7, at], firsts[kept] = pick(free, along, rays[7, at]), firsts[order]
            kept += np.uint64(bits(free & (along < rays[6, at])) != 0)
        flying = whole(kept)
    for at in lanes(len(ranges)):
        ranges[at] = pick(rays[7, at] < rays[6, at], rays[7, at] * grid.resolution, ranges[at])


@inline
def aim(beams: Array, cos: float, sin: float, inverses: Array) -> None:
    """Write (2, beams) float32 reciprocals of the beams' x and y, for a sensor with this heading."""
    for at in lanes(beams.shape[1]):
        dx, dy = to_frame(beams[0, at], beams[1, at], cos, -sin)
        inverses[0, at], inverses[1, at] = 1 / pick(abs(dx) > 1e-9, dx, 1e-9), 1 / pick(abs(dy) > 1e-9, dy, 1e-9)


@inline
def _meet_box(inverse_x: Any, inverse_y: Any, x: float, y: float, half_x: float, half_y: float) -> Any:
    along_x, slack_x, along_y, slack_y = x * inverse_x, half_x * abs(inverse_x), y * inverse_y, half_y * abs(inverse_y)
    enter = np.maximum(np.maximum(along_x - slack_x, along_y - slack_y), 0)
    return pick(enter <= np.minimum(along_x + slack_x, along_y + slack_y), enter, FAR)


@inline
def scan_box(inverses: Array, x: float, y: float, half_x: float, half_y: float, ranges: Array) -> None:
    """After `aim`, against an upright box at (x, y) from the sensor."""
    for at in lanes(len(ranges)):
        ranges[at] = np.minimum(ranges[at], _meet_box(inverses[0, at], inverses[1, at], x, y, half_x, half_y))


@inline
def scan_boxes(boxes: Array, count: int, x: float, y: float, inverses: Array, reach: float, ranges: Array) -> None:
    """After `aim`, against the first `count` of some `worlds.boxes`."""
    for first in range(0, count, 56):
        near, stop = 0, min(first + 56, count)  # A bit for each box: a branch for each would often be mispredicted.
        for box in range(first, stop, WIDTH):
            near |= bits(upright.gaps(boxes, lanes_from(box, stop), x, y) < reach) << (box - first)
        for at in lanes(len(ranges)):
            left, least, inverse_x, inverse_y = (
                near & ((1 << (stop - first)) - 1),
                ranges[at],
                inverses[0, at],
                inverses[1, at],
            )
            while left:
                one, left = np.uint64(first + lowest_bit(left)), left & (left - 1)
                dx, dy = boxes[0, one] - f32(x), boxes[1, one] - f32(y)
                least = np.minimum(least, _meet_box(inverse_x, inverse_y, dx, dy, boxes[2, one], boxes[3, one]))
            ranges[at] = least


@inline
def scan_border(border: Array, x: float, y: float, inverses: Array, ranges: Array) -> None:
    """After `aim`, from inside a rectangle: least x and y, greatest x and y."""
    west, south, east, north = border[0] - x, border[1] - y, border[2] - x, border[3] - y
    for at in lanes(len(ranges)):
        across = np.maximum(west * inverses[0, at], east * inverses[0, at])
        up = np.maximum(south * inverses[1, at], north * inverses[1, at])
        ranges[at] = np.maximum(np.minimum(ranges[at], np.minimum(across, up)), 0)


@device
def scan(
    grid: Grid, shared: Array, own: Array, pose: tuple[float, float, float], beams: Array, reach: float, ranges: Array
) -> None:
    """Exact ranges to a map and two sets of shapes: `reach` for a miss, and all 0 from inside an obstacle."""
    x, y, heading = pose
    for at in lanes(len(ranges)):
        ranges[at] = reach
    inside = len(shared) > 0 and scan_shapes(shared, x, y, heading, beams, reach, ranges)
    if inside or (len(own) > 0 and scan_shapes(own, x, y, heading, beams, reach, ranges)):
        ranges[:] = 0.0
    elif clearance(grid, x, y) < reach + 2.0 * grid.resolution:
        scan_grid(grid, x, y, heading, beams, ranges)
