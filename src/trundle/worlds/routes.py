"""Routes on a map, for every task: ends that have a way between them, and a path that keeps off the walls."""

import math

import cv2
import numpy as np

from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.worlds import occupancy, search, shapes
from trundle.worlds.maps import find_room
from trundle.worlds.occupancy import Grid, Places

MOST_POINTS = 256
_WALL_COST = 8


@kernel
def _cell_at(grid: Grid, x: float, y: float) -> tuple[int, int]:
    return occupancy.cell_at(grid, x, y)


@kernel
def _draw_ends(
    grid: Grid, places: Places, shared: Array, stream: Array, ends: Array, limits: Array, blind: bool
) -> bool:
    least, most, to_stand = limits
    first = int(math.isnan(ends[0, 0]) and not math.isnan(ends[1, 0]))
    fixed = not math.isnan(ends[first, 0])
    for attempt in range(600):
        x, y = (ends[first, 0], ends[first, 1]) if fixed else occupancy.draw_place(grid, places, stream)
        found, far_x, far_y = occupancy.draw_place_near(grid, places, stream, x, y, least, most, to_stand)
        # An open hall has no blind route, so after enough tries any route will do.
        if not found or (blind and attempt < 300 and occupancy.sees(grid, x, y, far_x, far_y)):
            continue
        if shapes.clearance(shared, far_x, far_y) > to_stand and (fixed or shapes.clearance(shared, x, y) > to_stand):
            ends[first, 0], ends[first, 1], ends[1 - first, 0], ends[1 - first, 1] = x, y, far_x, far_y
            return True
    return False


class Router:
    """For a body that needs `to_pass` metres of clearance, and `to_stand` at an end.

    A step costs up to 8 times more within `comfort` metres of the tightest fit. Ends are drawn only from regions
    `span` metres across.
    """

    def __init__(self, grid: Grid, name: object, to_pass: float, to_stand: float, comfort: float, span: float) -> None:
        self.grid, self._to_stand = grid, to_stand
        self.places = find_room(grid, name, to_pass, to_stand, span)
        tightness = np.clip(1.0 - (grid.clearance - to_pass) / np.float32(comfort), 0.0, 1.0)
        self._costs = (1.5 + (_WALL_COST - 1) * tightness**2).astype(np.uint8)
        self._costs[self.places.region == 0] = 0
        self._workspaces: list[Array] = []  # Those that no thread is using.

    def draw_ends(self, ends: Array, apart: tuple[float, float], stream: Array, avoid: Array, blind: bool) -> bool:
        """Fill in the rows of `ends`, (2, 2) start and goal, that are NaN; or return False.

        They keep clear of the shapes in `avoid`, and if `blind` have no line of sight, where the map allows.
        """
        return _draw_ends(self.grid, self.places, avoid, stream, ends, np.array([*apart, self._to_stand]), blind)

    def plan(self, start: tuple[float, ...], goal: tuple[float, ...]) -> Array | None:
        """(n, 2) corners of the path, at most `MOST_POINTS`; None if there is no way."""
        here, there = _cell_at(self.grid, *start[:2]), _cell_at(self.grid, *goal[:2])
        if not self.places.region[here] or self.places.region[here] != self.places.region[there]:
            return None
        try:
            nodes = self._workspaces.pop()
        except IndexError:
            nodes = search.workspace(self._costs.size)
        cells = search.shortest_path(self._costs, here, there, False, math.inf, nodes).astype(np.int32)
        self._workspaces.append(nodes)
        tolerance = min(0.75, 0.05 / self.grid.resolution)
        while len(corners := cv2.approxPolyDP(cells, tolerance, closed=False)[:, 0]) > MOST_POINTS:
            tolerance *= 1.5
        path = np.column_stack(occupancy.centre_of.py_func(self.grid, *corners.T))  # type: ignore[attr-defined]
        path[0], path[-1] = start[:2], goal[:2]
        return path
