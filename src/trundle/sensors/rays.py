"""Ray casting, for every task: a fan of beams against each kind of obstacle.

Each `scan_` function shortens `ranges`, (beams,) float32 metres, to where the beams first meet its obstacles.
"""

import math

import numpy as np

from trundle.core.geometry import angle_of
from trundle.core.jit import borrow, device, inline, lowest_bit, whole
from trundle.core.portable import Array
from trundle.worlds import boxes as upright
from trundle.worlds.occupancy import Grid, cell_at, clearance, to_cells
from trundle.worlds.shapes import RADIUS, ends, squared_gap, winds

f32 = np.float32
_LANES = 16  # A whole vector of beams is quicker than the few that are needed, one by one.
_LEAPS = 3  # That a scan takes between sorting out the rays that have ended.


def fan(angles: Array) -> Array:
    """Evenly spaced beams as the scans take them: (3, n) float32 rows of cosine, sine and angle.

    The angles are radians from the sensor's heading, within ±π, rising or falling.
    """
    return np.array([np.cos(angles), np.sin(angles), angles], np.float32)


@device
def scan_circle(beams: Array, first: int, stop: int, x: float, y: float, radius: float, ranges: Array) -> None:
    """Some of the beams against a circle at (x, y) in the sensor's frame."""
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
def scan_shapes(parts: Array, x: float, y: float, heading: float, beams: Array, reach: float, ranges: Array) -> bool:
    """Against the `worlds.shapes` within `reach`. Returns whether the sensor is inside one."""
    cos, sin = math.cos(heading), math.sin(heading)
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
                if middle + half < 0.0 or middle - half > count - 1.0:
                    continue
                width = min((int(2.0 * half) // _LANES + 1) * _LANES, count)
                first = min(max(math.ceil(middle - half), 0), count - width)
                stop = first + width
        scan_circle(beams, first, stop, ax, ay, radius, ranges)
    return inside or winding != 0


@inline
def _leap(side: f32, start: tuple[f32, f32], way: tuple[f32, f32], cell: tuple[f32, f32]) -> tuple[f32, f32, f32]:
    """Where a ray leaves the free square that has its corner in `cell`: how far along it, and the next cell.

    All is in cells, from the one that the ray starts in, and mirrored so that it goes up and to the right.
    """
    right, top = cell[0] + side, cell[1] + side
    sideways = (right - start[0]) * way[1] < (top - start[1]) * way[0]
    along = ((right - start[0]) if sideways else (top - start[1])) / (way[0] if sideways else way[1])
    column = max(min(np.floor(start[0] + along * way[0]), right - f32(1)), cell[0])
    row = max(min(np.floor(start[1] + along * way[1]), top - f32(1)), cell[1])
    return along, right if sideways else column, row if sideways else top


@device
def scan_grid(grid: Grid, x: float, y: float, heading: float, beams: Array, ranges: Array) -> None:
    if grid.room.size == 0:
        return
    if grid.room[cell_at(grid, x, y)] == 0:
        ranges[:] = 0.0
        return
    (u, v), (rows, columns), count = to_cells(grid, x, y), grid.room.shape, len(ranges)
    origin, squares, metres = int(v) * columns + int(u), borrow(grid.squares).reshape(-1), f32(grid.resolution)
    east, north = math.cos(heading), math.sin(heading)
    cos, sin = f32(grid.cos * east + grid.sin * north), f32(grid.cos * north - grid.sin * east)
    start_u, start_v, zero, one = f32(u - int(u)), f32(v - int(v)), f32(0), f32(1)
    memory = np.empty((7, count + _LANES), f32)
    floats = borrow(memory)
    du, dv, column, row, travelled = floats[0], floats[1], floats[2], floats[3], floats[4]
    beam, cell = floats[5].view(np.uint32), floats[6].view(np.uint32)
    for ray in range(count):
        du[ray], dv[ray] = cos * beams[0, ray] - sin * beams[1, ray], sin * beams[0, ray] + cos * beams[1, ray]
    for ray in range(count):
        beam[ray], column[ray], row[ray] = ray, zero, zero
    # All rays leap together. The look-up has its own loop so that the two round it vectorise.
    while count:
        padded = (count + _LANES - 1) // _LANES * _LANES
        for ray in range(count, padded):
            du[ray], dv[ray], column[ray], row[ray] = du[0], dv[0], column[0], row[0]
        for _ in range(_LEAPS):
            for ray in range(padded):
                right, up = np.int32(column[ray]), np.int32(row[ray]) * columns
                right, up = (
                    rows * columns - right if du[ray] < zero else right,
                    2 * rows * columns - up if dv[ray] < zero else up,
                )
                cell[ray] = origin + right + up
            for ray in range(padded):
                cell[ray] = squares[cell[ray]]
            for ray in range(padded):
                start = one - start_u if du[ray] < zero else start_u, one - start_v if dv[ray] < zero else start_v
                way, free = (abs(du[ray]) + f32(1e-12), abs(dv[ray]) + f32(1e-12)), f32(np.int32(cell[ray]))
                along, next_column, next_row = _leap(free, start, way, (column[ray], row[ray]))
                travelled[ray] = along * metres if free > zero else travelled[ray]
                column[ray], row[ray] = (
                    next_column if free > zero else column[ray],
                    next_row if free > zero else row[ray],
                )
        kept = np.uint64(0)
        for ray in range(count):
            limit, so_far = ranges[beam[ray]], travelled[ray]
            flying = (cell[ray] > 0) & (so_far < limit)
            ranges[beam[ray]] = limit if flying else min(so_far, limit)
            beam[kept], du[kept], dv[kept] = beam[ray], du[ray], dv[ray]
            column[kept], row[kept], travelled[kept] = column[ray], row[ray], so_far
            kept += np.uint64(flying)
        count = int(np.int64(kept))
    memory[0, 0] = zero  # Keeps the borrowed rows alive until here.


@inline
def aim(beams: Array, cos: float, sin: float, inverses: Array) -> None:
    """Write (2, beams) float32 reciprocals of the beams' x and y, for a sensor with this heading."""
    for beam in range(beams.shape[1]):
        dx = beams[0, beam] * f32(cos) - beams[1, beam] * f32(sin)
        dy = beams[0, beam] * f32(sin) + beams[1, beam] * f32(cos)
        inverses[0, beam] = f32(1) / (dx if abs(dx) > f32(1e-9) else f32(1e-9))
        inverses[1, beam] = f32(1) / (dy if abs(dy) > f32(1e-9) else f32(1e-9))


@inline
def scan_box(inverses: Array, x: float, y: float, half_x: float, half_y: float, ranges: Array) -> None:
    """After `aim`, against an upright box at (x, y) from the sensor."""
    for beam in range(len(ranges)):
        along_x, slack_x = f32(x) * inverses[0, beam], f32(half_x) * abs(inverses[0, beam])
        along_y, slack_y = f32(y) * inverses[1, beam], f32(half_y) * abs(inverses[1, beam])
        enter = max(along_x - slack_x, along_y - slack_y, f32(0))
        leave = min(along_x + slack_x, along_y + slack_y, ranges[beam])
        ranges[beam] = enter if enter <= leave else ranges[beam]


@inline
def scan_boxes(boxes: Array, count: int, x: float, y: float, inverses: Array, reach: float, ranges: Array) -> None:
    """After `aim`, against the first `count` of some `worlds.boxes`."""
    for first in range(0, count, 63):
        near = 0  # A bit for each box: that vectorises, where a branch for each would often be mispredicted.
        for bit in range(min(count - first, 63)):
            near |= whole(upright.gap(boxes, np.uint64(first + bit), x, y) < f32(reach)) << bit
        while near:
            box, near = first + lowest_bit(near), near & (near - 1)
            half_x, half_y = np.float64(boxes[2, box]), np.float64(boxes[3, box])
            scan_box(inverses, boxes[0, box] - x, boxes[1, box] - y, half_x, half_y, ranges)


@device
def scan_border(border: Array, x: float, y: float, inverses: Array, ranges: Array) -> None:
    """After `aim`, from inside a rectangle: least x and y, greatest x and y."""
    west, south, east, north = f32(border[0] - x), f32(border[1] - y), f32(border[2] - x), f32(border[3] - y)
    for beam in range(len(ranges)):
        across = max(west * inverses[0, beam], east * inverses[0, beam])
        up = max(south * inverses[1, beam], north * inverses[1, beam])
        ranges[beam] = max(min(ranges[beam], across, up), f32(0))


@device
def scan(
    grid: Grid, shared: Array, own: Array, pose: tuple[float, float, float], beams: Array, reach: float, ranges: Array
) -> None:
    """Exact ranges to a map and two sets of shapes: `reach` for a miss, and all 0 from inside an obstacle."""
    x, y, heading = pose
    for beam in range(len(ranges)):
        ranges[beam] = reach
    inside = scan_shapes(shared, x, y, heading, beams, reach, ranges)
    if scan_shapes(own, x, y, heading, beams, reach, ranges) or inside:
        ranges[:] = 0.0
    elif clearance(grid, x, y) < reach + 2.0 * grid.resolution:
        scan_grid(grid, x, y, heading, beams, ranges)
