"""A local costmap in the robot's frame: how far each cell is from the scan, and how far it has to go along a path."""

import numpy as np

from trundle.core.geometry import norm
from trundle.core.jit import device, whole
from trundle.core.portable import Array
from trundle.core.records import Record, array

CELLS = 128
"""Along each side. The robot stands a third of the way along x, and in the middle of y."""
MARKED = 15
"""Cells from a point to which its distance is known."""
_STAMP, _COARSE = 2 * MARKED + 2, CELLS // 2
_COLUMN, _ROW = 42.0, 64.0
_BLOCKED = 40.0  # Times the cost of open floor. It is finite, so that the way out of a margin has a slope.
_PAD = 8
_SIDE = _COARSE + 2 * _PAD
_ROUNDS = 2  # Of sweeps in all four directions: enough for a way that doubles back twice.

f32 = np.float32


class Costmap(Record):
    squares: Array = array(CELLS * CELLS, "f4")
    """Squared cells to the nearest point."""
    ways: Array = array(2 * _SIDE * _SIDE, "f4")
    """Metres to go from cells twice as large, with a border; then the same, transposed."""
    tolls: Array = array(2 * _SIDE * _SIDE, "f4")
    """What it costs to cross each of those."""
    across: Array = array(_STAMP, "f4")
    line: Array = array(_SIDE, "f4")


@device
def least(a: f32, b: f32) -> f32:
    """Unlike `min`, this vectorises."""
    return a if a < b else b


@device
def clamp(value: f32, low: f32, high: f32) -> f32:
    return least(value if value > low else low, high)


@device
def _unknown(count: int, cell: float) -> int:
    """`count`, hidden from the compiler, which unrolls a short loop of known length and then cannot vectorise it."""
    return count - (cell < 0.0)


@device
def cell_at(x: f32, y: f32, scale: f32) -> np.uint32:
    """An index into `squares`, for `scale` cells in a metre."""
    column = np.int32(clamp(x * scale + f32(_COLUMN), f32(0), f32(CELLS - 1)))
    return np.uint32(np.int32(clamp(y * scale + f32(_ROW), f32(0), f32(CELLS - 1))) * CELLS + column)


@device
def mark(costmap: Costmap, points: Array, cell: float) -> None:
    """Fill `squares` from (n, 2) points."""
    for at in range(CELLS * CELLS):
        costmap.squares[at] = f32(1e6)
    last_u = last_v = -9.0
    columns = _unknown(_STAMP, cell)
    for point in range(len(points)):
        u, v = points[point, 0] / cell + _COLUMN - 0.5, points[point, 1] / cell + _ROW - 0.5
        if not (0.0 < u < CELLS and 0.0 < v < CELLS) or (u - last_u) ** 2 + (v - last_v) ** 2 < 0.5:
            continue
        last_u, last_v = u, v
        left, low = min(max(int(u) - MARKED, 0), CELLS - _STAMP), min(max(int(v) - MARKED, 0), CELLS - _STAMP)
        for column in range(_STAMP):
            costmap.across[column] = (left + column - u) ** 2
        for row in range(low, low + _STAMP):
            up, first = f32((row - v) ** 2), np.uint64(row * CELLS + left)
            for column in range(columns):
                place = first + np.uint64(column)
                costmap.squares[place] = least(costmap.across[column] + up, costmap.squares[place])


@device
def _sweep(costmap: Costmap, plane: int, columns: int) -> None:
    """Carry the least cost up the rows of one plane, and down again."""
    ways, tolls = costmap.ways, costmap.tolls
    for turn in range(2 * _COARSE):
        row, back = (turn, -_SIDE) if turn < _COARSE else (2 * _COARSE - 1 - turn, _SIDE)
        here = (plane * _SIDE + _PAD + row) * _SIDE + _PAD
        now, before, one, two = np.uint64(here), np.uint64(here + back - 1), np.uint64(1), np.uint64(2)
        for column in range(columns):
            at, toll = before + np.uint64(column), tolls[now + np.uint64(column)]
            costmap.line[column] = least(ways[at + one] + toll, least(ways[at], ways[at + two]) + f32(1.4142) * toll)
        for column in range(columns):
            ways[now + np.uint64(column)] = least(costmap.line[column], ways[now + np.uint64(column)])


@device
def _transpose(values: Array, source: int) -> None:
    """Copy one plane onto the other."""
    old, new = np.uint64(source * _SIDE * _SIDE), np.uint64((1 - source) * _SIDE * _SIDE)
    for row in range(_PAD, _PAD + _COARSE):
        for column in range(_PAD, _PAD + _COARSE):
            values[new + np.uint64(column * _SIDE + row)] = values[old + np.uint64(row * _SIDE + column)]


@device
def spread(costmap: Costmap, path: Array, cell: float, radius: float, comfort: float, detour: float) -> None:
    """After `mark`, find the way to go from everywhere: round the points to the `path`, and along it.

    `path` is (n, 3): x, y and the metres to go from there. A disc of `radius` must fit, and would rather have `comfort`
    more. A metre off the path counts as `detour` metres.
    """
    ways, tolls, squares, size = costmap.ways, costmap.tolls, costmap.squares, 2.0 * cell
    for at in range(2 * _SIDE * _SIDE):
        ways[at] = f32(1e3)
    for row in range(_COARSE):
        for column in range(_COARSE):
            fine = np.uint64(2 * row * CELLS + 2 * column)
            costmap.line[column] = -least(-squares[fine], -squares[fine + np.uint64(CELLS + 1)])
        first = np.uint64((_PAD + row) * _SIDE + _PAD)
        for column in range(_COARSE):
            gap = np.sqrt(costmap.line[column]) * f32(cell) - f32(radius)
            near = f32(1) - least(gap * f32(1.0 / comfort), f32(1))
            toll = f32(_BLOCKED) if gap < f32(0) else f32(1) + near * near
            tolls[first + np.uint64(column)] = f32(size * detour) * toll
    _transpose(tolls, whole(0))
    seeded = False
    for point in range(len(path)):
        u, v = path[point, 0] / size + 0.5 * _COLUMN, path[point, 1] / size + 0.5 * _ROW
        if 0.0 <= u < _COARSE and 0.0 <= v < _COARSE:
            at, seeded = (_PAD + int(v)) * _SIDE + _PAD + int(u), True
            ways[at] = min(ways[at], path[point, 2] - path[-1, 2])
    beyond = norm(path[0, 0], path[0, 1]) - CELLS * cell
    for place in range(0 if seeded else 4 * _COARSE):  # What lies beyond the edge is taken to be open.
        along, side = place % _COARSE, place // _COARSE
        column, row = (along, (_COARSE - 1) * side) if side < 2 else ((_COARSE - 1) * (side - 2), along)
        x, y = (column + 0.5 - 0.5 * _COLUMN) * size, (row + 0.5 - 0.5 * _ROW) * size
        ways[(_PAD + row) * _SIDE + _PAD + column] = detour * (norm(path[0, 0] - x, path[0, 1] - y) - beyond)
    for turn in range(2 * _ROUNDS):
        _sweep(costmap, turn % 2, _unknown(_COARSE, cell))
        _transpose(ways, turn % 2)


@device
def way_to_go(costmap: Costmap, x: f32, y: f32, scale: f32) -> f32:
    """After `spread`, between the four cells round a point."""
    u = clamp(f32(0.5) * x * scale + f32(0.5 * _COLUMN - 0.5), f32(0), f32(_COARSE - 1.001))
    v = clamp(f32(0.5) * y * scale + f32(0.5 * _ROW - 0.5), f32(0), f32(_COARSE - 1.001))
    column, row, ways = np.int32(u), np.int32(v), costmap.ways
    at, right, one = np.uint64((_PAD + row) * _SIDE + _PAD + column), u - f32(column), np.uint64(1)
    above = at + np.uint64(_SIDE)
    low, high = ways[at] + right * (ways[at + one] - ways[at]), ways[above] + right * (ways[above + one] - ways[above])
    return low + (v - f32(row)) * (high - low)
