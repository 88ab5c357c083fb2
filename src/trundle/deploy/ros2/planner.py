"""Routes on a map, in NumPy alone.

The work is a generator that yields every millisecond or so, and the node runs it between its commands. A thread would
hold them up, as it competes for the interpreter.
"""

import math
from collections.abc import Generator, Iterator

import numpy as np

from trundle.core.geometry import relative
from trundle.core.portable import Array
from trundle.deploy.mask import Mask, place

# As for the routes that policies train on: a step costs up to 8 times more within 0.3 m of the tightest fit.
_COMFORT_M, _WALL_COST = 0.3, 8
_LEEWAY_M = 0.25  # By which an end of the route may lie too near a wall, or inside it.
_SPACING_M = 0.2
_BAND = 100_000  # Cells to work on between yields.
_STRAIGHT, _DIAGONAL = 5, 7
_FULL = 2**30

Point = tuple[float, float]


class NoRouteError(Exception):
    pass


def plan(
    walls: Mask, start: Point, goal: Point, clearance: float, keep_out: Mask | None = None, seen: Array | None = None
) -> Generator[None, None, Array]:
    """Returns (n, 2) points from `start` to `goal` that keep `clearance` metres from everything.

    `seen` is (n, 2) points of things that are not on the map. All are in the frame of `walls`.
    """
    blocked = np.pad(walls.cells, 1, constant_values=True)
    size = walls.resolution
    to_grid = relative((0.0, 0.0, 0.0), walls.origin)

    def cells_of(points: Array) -> tuple[Array, Array]:
        """Rows and columns. What is off the map falls on the wall round it."""
        columns, rows = (place(points, to_grid) / size + 1.0).T
        return rows.clip(0, blocked.shape[0] - 1).astype(int), columns.clip(0, blocked.shape[1] - 1).astype(int)

    for points in _points_of(keep_out, size) if keep_out else ():
        blocked[cells_of(points)] = True
        yield
    if seen is not None:
        blocked[cells_of(seen)] = True
    costs = yield from _costs(blocked, clearance / size, _COMFORT_M / size)
    first, last = zip(*cells_of(np.array([start, goal])), strict=True)
    within = math.ceil((clearance + _LEEWAY_M) / size)
    if blocked[last] or (end := _nearest_open(costs, blocked, last, within)) is None:
        raise NoRouteError("the goal is off the map's free space, in a keep-out zone, or where the robot does not fit")
    on_map = all(0 < index < count - 1 for index, count in zip(first, blocked.shape, strict=True))
    if not on_map or (begin := _nearest_open(costs, blocked, first, within)) is None:
        raise NoRouteError("the robot is off the map's free space, or where it does not fit; check its localisation")
    cells = yield from _search(costs, begin, end)
    rows, columns = np.divmod(cells[:: max(round(_SPACING_M / size), 1)][1:], costs.shape[1])
    return np.vstack([start, place((np.column_stack([columns, rows]) - 0.5) * size, walls.origin), goal])


def _points_of(mask: Mask, spacing: float) -> Iterator[Array]:
    """(n, 2) points that fill the forbidden cells, a few rows at a time."""
    across = math.ceil(mask.resolution / spacing - 0.01)
    shares = (np.argwhere(np.ones((across, across))) + 0.5) / across
    rows = max(_BAND // 4 // (mask.cells.shape[1] * across**2), 1)
    for first in range(0, len(mask.cells), rows):
        corners = np.argwhere(mask.cells[first : first + rows])[:, ::-1] + (0, first)
        yield place((corners[:, None] + shares).reshape(-1, 2) * mask.resolution, mask.origin)


def _costs(blocked: Array, clearance: float, comfort: float) -> Generator[None, None, Array]:
    """uint8: 0 where the robot does not fit, and else what a step costs. Lengths are in cells."""
    far = min(math.ceil(clearance + comfort) + 1, 180)
    to_side = np.sqrt(np.arange(far * far + 1)) - 0.5
    tightness = np.clip(1.0 - (to_side - clearance) / comfort, 0.0, 1.0)
    by_square = np.where(to_side > clearance, 1.5 + (_WALL_COST - 1) * tightness**2, 0).astype(np.uint8)
    costs, rows = np.zeros(blocked.shape, np.uint8), max(_BAND // blocked.shape[1], far)
    for first in range(0, len(blocked), rows):
        # The squared distance to the nearest blocked cell: first along columns, and then along rows.
        low = max(first - far, 0)
        squares = (~blocked[low : first + rows + far]).astype(np.uint16) * np.uint16(far * far)
        squares = _spread(squares, far)[first - low : first - low + rows]
        costs[first : first + rows] = by_square.take(_spread(squares.T, far).T)
        yield
    return costs


def _spread(squares: Array, far: int) -> Array:
    least = squares.copy(order="K")
    for shift in range(1, far):
        np.minimum(least[shift:], squares[:-shift] + np.uint16(shift * shift), out=least[shift:])
        np.minimum(least[:-shift], squares[shift:] + np.uint16(shift * shift), out=least[:-shift])
    return least


def _nearest_open(costs: Array, blocked: Array, cell: tuple[int, int], within: int) -> int | None:
    """The flat index of the nearest cell where the robot fits, and which is not behind a wall."""
    corner = np.maximum(np.subtract(cell, within), 0)
    offsets = np.argwhere(costs[corner[0] : cell[0] + within + 1, corner[1] : cell[1] + within + 1]) + corner - cell
    lines = np.rint(cell + offsets[:, None] * np.linspace(0.0, 1.0, 2 * within)[:, None]).astype(int)
    walled = blocked[lines[..., 0], lines[..., 1]]
    offsets = offsets[~(walled[:, 1:] & ~walled[:, :-1]).any(axis=1)]  # Out of a wall is allowed, but not into one.
    if not len(offsets):
        return None
    row, column = cell + offsets[(offsets**2).sum(axis=1).argmin()]
    return int(row * costs.shape[1] + column)


def _search(costs: Array, start: int, goal: int) -> Generator[None, None, Array]:
    """The flat indices of the cheapest way. Dijkstra's search from the goal, a whole wavefront at a time."""
    width, flat = costs.shape[1], costs.ravel()
    moves = np.array([1, -1, width, -width, width + 1, width - 1, 1 - width, -1 - width])
    lengths = np.array([_STRAIGHT] * 4 + [_DIAGONAL] * 4, np.int32)
    # Costs count down from `_FULL`, so that zero is "not reached", and untouched memory is never paid for.
    left, front = np.zeros(flat.size, np.int32), np.array([goal])
    left[goal] = _FULL
    while len(front) and (best := (values := left[front]).max()) > left[start]:
        ripe = values > best - 2 * _STRAIGHT  # The few that later prove to have a cheaper way come round again.
        cells = front[ripe]
        around, offers = cells[:, None] + moves, values[ripe, None] - flat[cells, None] * lengths
        better = (offers > left[around]) & (flat[around] > 0)
        around, offers = around[better], offers[better]
        order = offers.argsort()
        left[around[order]] = offers[order]  # Of several offers for a cell, the last and best stands.
        front = np.unique(np.concatenate([front[~ripe], around]))
        yield
    if not left[start]:
        raise NoRouteError("no way to the goal is wide enough for the robot")
    way = [start]
    while way[-1] != goal:
        around = way[-1] + moves
        way.append(around[(left[around] - flat[around] * lengths).argmax()])
        yield
    return np.array(way)
