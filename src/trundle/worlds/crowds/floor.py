"""Where people can walk: the room round a point, straight lines, and ways from room to room."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from trundle.core.geometry import clip, norm
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.worlds import occupancy, shapes
from trundle.worlds.crowds.state import WAY_POINTS
from trundle.worlds.occupancy import Grid

_TILE_M = 1.2
_COARSE_M = 0.12  # In larger cells the clearance field would let a body cut a corner.
_MOST_VISITED, _TABLE = 200, 512
_GATE_M = 0.3
_GREED = 1.3  # Weighs A*'s estimate: a slightly longer way, for a fraction of the search.


class Around(NamedTuple):
    """What stands still in one world: a map, and two sets of `worlds.shapes`."""

    grid: Grid
    shared: Array
    own: Array


class Roadmap(NamedTuple):
    """A map's floor, cut into square tiles. A *region* is a connected piece of a tile, and a *gate* joins two."""

    region: Array
    """(rows, columns) int32: 0 where nobody fits."""
    first: Array
    """(regions + 1,) int32: a region's gates are those from its entry to the next one's."""
    beyond: Array
    """(gates,) int32: the region that each leads to."""
    gates: Array
    """(gates, 3) float32: x, y and clearance of the middle of each."""
    part: Array
    """(regions,) int32: regions with the same number have a way between them."""


def make_roadmap(grid: Grid, radius: float) -> Roadmap:
    if not grid.room.size:
        none = np.zeros(0, np.int32)
        return Roadmap(np.zeros((0, 0), np.int32), none, none, np.zeros((0, 3), np.float32), none)
    # The middle of a gap may lie between the cells' centres.
    fits = (grid.clearance > max(radius - 0.25 * grid.resolution, 0.0)).view(np.uint8)
    side = max(round(_TILE_M / grid.resolution), 1)
    spread = np.ix_(*(np.arange(size) + np.arange(size) // side for size in fits.shape))  # A gap after each tile.
    tiles = np.zeros((spread[0].max() + 1, spread[1].max() + 1), np.uint8)
    tiles[spread] = fits
    count, labels = cv2.connectedComponents(tiles, connectivity=4)
    region = np.ascontiguousarray(labels[spread], np.int32)
    found: list[Array] = []
    for down, across in (1, 0), (0, 1):
        cuts = tuple(slice(side, None, side) if step else slice(None) for step in (down, across))
        row, column = np.nonzero(region[cuts])
        row, column = (row + 1) * side if down else row, (column + 1) * side if across else column
        found.append(np.array([region[row, column], region[row - down, column - across], row, column]))
    one, other, row, column = np.hstack(found)[:, np.hstack(found)[1] > 0]
    # A gate is where there is most room, or in the open, the middle of a side.
    off_centre = np.abs(row % side - side / 2) + np.abs(column % side - side / 2)
    order = np.lexsort((off_centre, -np.minimum(grid.clearance[row, column], radius + 0.5)))
    best = order[np.unique((one * count + other)[order], return_index=True)[1]]
    one, other, row, column = one[best], other[best], row[best], column[best]
    gates = np.column_stack([*occupancy.centre_of.py_func(grid, row, column), grid.clearance[row, column]])  # type: ignore[attr-defined]
    part = np.zeros(count, np.int32)
    part[one] = part[other] = cv2.connectedComponents(fits, connectivity=4)[1][row, column]
    order = np.argsort(source := np.r_[one, other], kind="stable")
    first = np.searchsorted(source[order], np.arange(count + 1)).astype(np.int32)
    beyond = np.r_[other, one][order].astype(np.int32)
    return Roadmap(region, first, beyond, np.vstack([gates, gates])[order].astype(np.float32), part)


@device
def _nearest_cell(grid: Grid, u: float, v: float) -> tuple[float, float, float]:
    """From the nearest blocked cell to a point, in cells: the distance, up to a metre or so, and the vector."""
    reach, (rows, columns) = int(0.6 / grid.resolution) + 1, grid.room.shape
    nearest, away_u, away_v = float(reach), 0.0, 0.0
    for row in range(max(int(v) - reach, 0), min(int(v) + reach + 1, rows)):
        for column in range(max(int(u) - reach, 0), min(int(u) + reach + 1, columns)):
            du, dv = u - clip(u, column, column + 1.0), v - clip(v, row, row + 1.0)
            if grid.room[row, column] == 0 and norm(du, dv) < nearest:
                nearest, away_u, away_v = norm(du, dv), du, dv
    return nearest, away_u, away_v


@device
def room(around: Around, x: float, y: float) -> tuple[float, float, float]:
    """Metres from a point outside every shape to the nearest obstacle, and a vector, of any length, away from it."""
    grid, nearest, away_x, away_y = around.grid, 1e9, 0.0, 0.0
    if grid.room.size:
        (u, v), (rows, columns) = occupancy.to_cells(grid, x, y), grid.room.shape
        u, v = clip(u, 0.5, columns - 0.501), clip(v, 0.5, rows - 0.501)
        row, column = int(v - 0.5), int(u - 0.5)
        right, up, field = u - 0.5 - column, v - 0.5 - row, grid.clearance
        a, b, c, d = field[row, column], field[row, column + 1], field[row + 1, column], field[row + 1, column + 1]
        du, dv = (b - a) * (1.0 - up) + (d - c) * up, (c - a) * (1.0 - right) + (d - b) * right
        nearest = a + (b - a) * right + dv * up - 0.25 * grid.resolution  # The field is that far out by a corner.
        if grid.resolution > _COARSE_M and nearest < 0.5 + 0.25 * grid.resolution:
            nearest, du, dv = _nearest_cell(grid, u, v)
            nearest *= grid.resolution
        away_x, away_y = grid.cos * du - grid.sin * dv, grid.sin * du + grid.cos * dv
    for parts in (around.shared, around.own):
        for row in range(len(parts)):
            ax, ay, bx, by = shapes.ends(parts, row, x, y)
            radius = parts[row, shapes.RADIUS]
            if radius == 0.0:
                dx, dy = bx - ax, by - ay
                along = clip(-(ax * dx + ay * dy) / (dx * dx + dy * dy + 1e-30), 0.0, 1.0)
                ax, ay = ax + along * dx, ay + along * dy
            if ax * ax + ay * ay < (nearest + radius) ** 2:
                nearest, away_x, away_y = norm(ax, ay) - radius, -ax, -ay
    return nearest, away_x, away_y


@device
def _off_shapes(around: Around, x: float, y: float) -> float:
    return min(shapes.clearance(around.shared, x, y), shapes.clearance(around.own, x, y))


@device
def fits(around: Around, x: float, y: float, radius: float) -> bool:
    """Whether a disc is clear of everything, and inside no shape."""
    return room(around, x, y)[0] > radius and _off_shapes(around, x, y) > 0.0


@device
def is_clear(around: Around, x: float, y: float, end_x: float, end_y: float, radius: float) -> bool:
    """Whether a disc can go straight to a place where it fits."""
    length = norm(end_x - x, end_y - y) + 1e-9
    dx, dy, along = (end_x - x) / length, (end_y - y) / length, 0.15
    while along < length:
        spare = room(around, x + along * dx, y + along * dy)[0] - radius
        if spare < 0.0:
            return False
        along += max(spare, 0.15)
    return True


@device
def region_at(roadmap: Roadmap, around: Around, x: float, y: float) -> int:
    """The region under a point, or beside it if that is against a wall; else 0."""
    region = roadmap.region[occupancy.cell_at(around.grid, x, y)]
    if region == 0:
        _, away_x, away_y = room(around, x, y)
        scale = 0.2 / (norm(away_x, away_y) + 1e-9)
        region = roadmap.region[occupancy.cell_at(around.grid, x + scale * away_x, y + scale * away_y)]
    return region


_NODE = np.dtype([("cost", "f8"), ("rank", "f8"), ("region", "i8"), ("gate", "i8"), ("parent", "i8")])


@device
def find_way(roadmap: Roadmap, around: Around, x: float, y: float, way: Array, longest: float) -> int:
    """Search from (x, y) to `way[0]`, over `longest` metres at most. Returns the rows that `way` then has, or 0.

    `way` is (WAY_POINTS, 3) as `Roadmap.gates`, from the destination backward. It keeps off gates that a shape covers.
    """
    end_x, end_y = np.float64(way[0, 0]), np.float64(way[0, 1])
    start, end = region_at(roadmap, around, x, y), region_at(roadmap, around, end_x, end_y)
    if roadmap.part[start] == 0 or roadmap.part[start] != roadmap.part[end]:
        return 0
    nodes, table = np.empty(_MOST_VISITED, _NODE), np.zeros(_TABLE + _MOST_VISITED, np.int16)
    frontier, count, size, best = table[_TABLE:], 1, 0, 0
    nodes[0].cost, nodes[0].region = 0.0, start
    while nodes[best].region != end:
        node = nodes[best]
        if best:
            x, y = roadmap.gates[node.gate, 0], roadmap.gates[node.gate, 1]
        for gate in range(roadmap.first[node.region], roadmap.first[node.region + 1]):
            region, gate_x, gate_y = roadmap.beyond[gate], roadmap.gates[gate, 0], roadmap.gates[gate, 1]
            slot = region * 37 % _TABLE
            while table[slot] and nodes[table[slot]].region != region:
                slot = (slot + 1) % _TABLE
            if table[slot] or region == start or count == _MOST_VISITED:
                continue
            cost, to_go = node.cost + norm(gate_x - x, gate_y - y), norm(end_x - gate_x, end_y - gate_y)
            if cost + to_go < longest and _off_shapes(around, gate_x + 0.0, gate_y + 0.0) > _GATE_M:
                new = nodes[count]
                new.cost, new.rank, new.region, new.gate, new.parent = cost, cost + _GREED * to_go, region, gate, best
                table[slot] = frontier[size] = count
                count, size = count + 1, size + 1
        if size == 0:
            return 0
        at, least = 0, math.inf
        for place in range(size):
            if nodes[frontier[place]].rank < least:
                at, least = place, nodes[frontier[place]].rank
        best, size = frontier[at], size - 1
        frontier[at] = frontier[size]
    rows = 1
    while best:
        if rows == WAY_POINTS:
            return 0
        for column in range(3):
            way[rows, column] = roadmap.gates[nodes[best].gate, column]
        best, rows = nodes[best].parent, rows + 1
    return rows
