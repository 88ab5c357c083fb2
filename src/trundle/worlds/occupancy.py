"""Occupancy grids: rays, collisions and free places, at a cost that does not grow with the map."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from trundle.core import rng
from trundle.core.jit import device, kernel
from trundle.core.portable import Array

_HAIR = 1e-6  # Of a cell: takes a ray over the side that it has reached.


class Grid(NamedTuple):
    """A map that kernels can take as one argument. Row 0 has the least y; the outermost cells are blocked."""

    room: Array
    """(rows, columns) uint8: king's moves to the nearest blocked cell, so 0 is blocked. At most 255."""
    clearance: Array
    """(rows, columns) float32: metres from a cell's centre to the side of the nearest blocked cell."""
    squares: Array
    """(4, rows, columns) uint8: the side of the largest free square that has its corner in each cell, for rays to leap.
    It lies toward greater columns and rows, then lesser columns, then lesser rows, then both lesser."""
    resolution: float
    """Metres along a cell's side."""
    x: float
    y: float
    cos: float
    sin: float
    """The outer corner of cell (0, 0) in the world, and the direction of a row."""


@kernel
def _grow_squares(squares: Array, right: int, up: int) -> None:
    """From ones for the free cells, toward the neighbours at these offsets."""
    for row in range(1, squares.shape[0] - 1):
        row = squares.shape[0] - 1 - row if up > 0 else row
        for column in range(1, squares.shape[1] - 1):
            column = squares.shape[1] - 1 - column if right > 0 else column
            beyond = min(squares[row + up, column], squares[row, column + right], squares[row + up, column + right])
            squares[row, column] *= min(beyond + 1, 255)


def make_grid(blocked: Array, resolution: float, origin: tuple[float, float, float] = (0.0, 0.0, 0.0)) -> Grid:
    """A grid from (rows, columns) bools with their corner at `origin` (x, y, yaw). Adds a wall round them."""
    free = np.pad(~blocked, 1).view(np.uint8)
    room = np.minimum(cv2.distanceTransform(free, cv2.DIST_C, 3), 255).astype(np.uint8)
    clearance: Array = cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    clearance -= 0.5 * free.astype(np.float16)
    clearance *= resolution
    squares = np.stack([free] * 4)
    for quadrant, offsets in zip(squares, ((1, 1), (-1, 1), (1, -1), (-1, -1)), strict=True):
        _grow_squares(quadrant, *offsets)
    cos, sin = math.cos(origin[2]), math.sin(origin[2])
    x, y = origin[0] - resolution * (cos - sin), origin[1] - resolution * (sin + cos)
    return Grid(room, clearance, squares, float(resolution), float(x), float(y), cos, sin)


def no_grid() -> Grid:
    """The grid of a world without a map: it has no cells and stops nothing."""
    squares = np.zeros((4, 0, 0), np.uint8)
    return Grid(squares[0], np.zeros((0, 0), np.float32), squares, 1.0, 0.0, 0.0, 1.0, 0.0)


@device
def to_cells(grid: Grid, x: float, y: float) -> tuple[float, float]:
    """A point of the world as (column, row), with fractions: cell (0, 0) spans 0..1."""
    dx, dy = (x - grid.x) / grid.resolution, (y - grid.y) / grid.resolution
    return grid.cos * dx + grid.sin * dy, grid.cos * dy - grid.sin * dx


@device
def cell_at(grid: Grid, x: float, y: float) -> tuple[int, int]:
    """The (row, column) under a point; for a point off the map, the nearest cell of the wall round it."""
    column, row = to_cells(grid, x, y)
    rows, columns = grid.room.shape
    return int(min(max(row, 0.0), rows - 1.0)), int(min(max(column, 0.0), columns - 1.0))


@device
def centre_of(grid: Grid, row: float, column: float) -> tuple[float, float]:
    """The (x, y) of a cell's centre."""
    along, up = (column + 0.5) * grid.resolution, (row + 0.5) * grid.resolution
    return grid.x + grid.cos * along - grid.sin * up, grid.y + grid.sin * along + grid.cos * up


@device
def clearance(grid: Grid, x: float, y: float) -> float:
    """Distance to the nearest blocked cell, good to about a cell."""
    return grid.clearance[cell_at(grid, x, y)] if grid.room.size else 1e9


@device
def _leap(room: float, u: float, v: float, du: float, dv: float) -> float:
    """How far along a ray, in cells, the free square round a cell with this `room` ends, and a hair more.

    The ray starts at (u, v) from that cell's corner, and (du, dv) is its direction.
    """
    across = (0.5 + math.copysign(room - 0.5, du) - u) / du
    up = (0.5 + math.copysign(room - 0.5, dv) - v) / dv
    return min(across, up) + _HAIR


@device
def direction(grid: Grid, cos: float, sin: float) -> tuple[float, float]:
    """A direction of the world in the grid's axes, nudged off them so that it can be divided by."""
    du, dv = grid.cos * cos + grid.sin * sin, grid.cos * sin - grid.sin * cos
    return du if abs(du) > 1e-6 else 1e-6, dv if abs(dv) > 1e-6 else 1e-6


@device
def cast(grid: Grid, x: float, y: float, cos: float, sin: float, reach: float) -> float:
    """Distance along a ray to the first blocked cell, or `reach`. Exact, though it leaps over open space."""
    if grid.room.size == 0:
        return reach
    if grid.room[cell_at(grid, x, y)] == 0:
        return 0.0
    u, v = to_cells(grid, x, y)
    du, dv = direction(grid, cos, sin)
    travelled, limit = 0.0, reach / grid.resolution
    while travelled < limit:
        column, row = int(u + travelled * du), int(v + travelled * dv)
        if grid.room[row, column] == 0:
            return travelled * grid.resolution
        travelled = max(_leap(grid.room[row, column], u - column, v - row, du, dv), travelled + _HAIR)
    return reach


@device
def sees(grid: Grid, x: float, y: float, end_x: float, end_y: float) -> bool:
    """Whether the segment between two points crosses no blocked cell."""
    length = math.hypot(end_x - x, end_y - y) + 1e-12
    return cast(grid, x, y, (end_x - x) / length, (end_y - y) / length, length) >= length


@device
def _touches_cell(du: float, dv: float, cos: float, sin: float, long: float, wide: float, radius: float) -> bool:
    """Whether a body at the origin touches the unit square centred at (du, dv). Lengths are in cells."""
    along, across, square = cos * du + sin * dv, cos * dv - sin * du, 0.5 * (abs(cos) + abs(sin))
    apart_u = abs(du) - 0.5 - long * abs(cos) - wide * abs(sin)
    apart_v = abs(dv) - 0.5 - long * abs(sin) - wide * abs(cos)
    apart = max(apart_u, apart_v, abs(along) - square - long, abs(across) - square - wide)
    if apart <= 0.0 or apart > radius:
        return apart <= 0.0
    for first in (-1.0, 1.0):  # Two boxes that are apart are nearest at a corner of one of them.
        for second in (-1.0, 1.0):
            u, v = (
                cos * first * long - sin * second * wide - du,
                sin * first * long + cos * second * wide - dv,
            )
            if max(abs(u) - 0.5, 0.0) ** 2 + max(abs(v) - 0.5, 0.0) ** 2 <= radius * radius:
                return True
            u, v = along + 0.5 * (cos * first + sin * second), across + 0.5 * (cos * second - sin * first)
            if max(abs(u) - long, 0.0) ** 2 + max(abs(v) - wide, 0.0) ** 2 <= radius * radius:
                return True
    return False


@device
def overlaps(
    grid: Grid, x: float, y: float, heading: float, half_length: float, half_width: float, radius: float
) -> bool:
    """Whether a body touches a blocked cell. The body is a box grown by `radius`, so it may be a disc."""
    size = grid.resolution
    reach = math.sqrt(half_length**2 + half_width**2) + radius
    if clearance(grid, x, y) > reach + size:
        return False
    if grid.room[cell_at(grid, x, y)] == 0:
        return True
    u, v = to_cells(grid, x, y)
    cos, sin = direction(grid, math.cos(heading), math.sin(heading))
    rows, columns = grid.room.shape
    for row in range(max(int(v - reach / size), 0), min(int(v + reach / size) + 1, rows)):
        for column in range(max(int(u - reach / size), 0), min(int(u + reach / size) + 1, columns)):
            if grid.room[row, column] == 0 and _touches_cell(
                column + 0.5 - u,
                row + 0.5 - v,
                cos,
                sin,
                half_length / size,
                half_width / size,
                radius / size,
            ):
                return True
    return False


class Places(NamedTuple):
    """Where a body fits on a grid."""

    region: Array
    """(rows, columns) int32: 0 where it does not fit; cells with the same other number have a route."""
    cells: Array
    """(n,) int32: the cells to draw from, as `row * columns + column`."""


def find_places(grid: Grid, to_pass: float, to_stand: float, span: float = 0.0) -> Places:
    """Cells with `to_stand` metres of clearance, in regions that a body needing `to_pass` can travel.

    Regions whose bounding box is under `span` metres from corner to corner are not drawn from.
    """
    _, region, boxes, _ = cv2.connectedComponentsWithStats((grid.clearance > to_pass).view(np.uint8), connectivity=4)
    large: Any = np.hypot(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]) * grid.resolution >= span
    large[0] = False
    return Places(region, np.flatnonzero(large[region] & (grid.clearance > to_stand)).astype(np.int32))


@device
def draw_place(grid: Grid, places: Places, stream: Array) -> tuple[float, float]:
    """The (x, y) of a cell drawn uniformly from `places`, which must hold one."""
    cell = places.cells[rng.integer(stream, 0, len(places.cells) - 1)]
    return centre_of(grid, cell // grid.room.shape[1], cell % grid.room.shape[1])


@device
def draw_place_near(
    grid: Grid, places: Places, stream: Array, x: float, y: float, least: float, most: float, to_stand: float
) -> tuple[bool, float, float]:
    """Try for a place `least` to `most` metres from (x, y) that has a route to it: (found, x, y)."""
    region = places.region[cell_at(grid, x, y)]
    most = min(most, math.hypot(grid.room.shape[0], grid.room.shape[1]) * grid.resolution)
    for _ in range(200):
        distance, angle = rng.uniform(stream, least, max(most, least)), rng.uniform(stream, 0.0, math.tau)
        row, column = cell_at(grid, x + distance * math.cos(angle), y + distance * math.sin(angle))
        if region != 0 and places.region[row, column] == region and grid.clearance[row, column] > to_stand:
            far_x, far_y = centre_of(grid, row, column)
            if math.hypot(far_x - x, far_y - y) >= least:
                return True, far_x, far_y
    return False, x, y
