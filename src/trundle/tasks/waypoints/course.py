"""The one course that all episodes share: obstacles, start, goal and bounds."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.formats import polyline
from trundle.tasks.waypoints import planner
from trundle.tasks.waypoints.config import WaypointsConfig
from trundle.tasks.waypoints.paths import Scene, touches
from trundle.worlds import occupancy, search
from trundle.worlds.maps import find_room, load_grid
from trundle.worlds.obstacles import CLASSIC, CLASSIC_BOUNDS, CLASSIC_GOAL, CLASSIC_START, Obstacles
from trundle.worlds.occupancy import Grid, Places

MAP_MARGIN = 0.2
_DRAWN_REACH = 20.0
"""The most metres between ends drawn on a map: about the size of the classic course."""
_DRAWS = 30


class Course(NamedTuple):
    scene: Scene
    grid: Grid
    """The map as it was read."""
    route: Array
    """(points, 2): the shortest way from the start to the goal, however sharp its turns."""
    bounds: Array
    """Least x, least y, greatest x, greatest y."""


def make_course(config: WaypointsConfig) -> Course:
    if config.map:
        return _OnMap(config).course()
    obstacles = CLASSIC if config.classic else config.obstacles
    scene = Scene(obstacles.parts(), config.margin or 0.0, occupancy.no_grid())
    start, goal = np.array([config.start or CLASSIC_START, config.goal or CLASSIC_GOAL])
    check_ends(scene, start, goal)
    bounds = np.array(config.bounds or CLASSIC_BOUNDS)
    route = planner.shortest_route(scene, start, goal, planner.corners(obstacles, scene.margin, bounds))
    if route is None:
        raise UserError("Obstacles wall the goal off from the start; open a gap, widen bounds or lower margin.")
    return Course(scene, scene.grid, route, bounds)


def check_ends(scene: Scene, start: Array | None, goal: Array | None) -> None:
    for name, point in (("start", start), ("goal", goal)):
        if point is not None and touches(scene, *point, *point):
            near = f", or within the margin of {scene.margin:g} m" if scene.margin else ""
            raise UserError(
                f"The {name} ({point[0]:g}, {point[1]:g}) is inside an obstacle{near}; "
                f"set {name} to a point in free space."
            )
    if start is not None and goal is not None and math.dist(start, goal) < 1e-3:
        raise UserError("The start and the goal are the same point; move one of them.")


def _cell(grid: Grid, point: Array) -> tuple[int, int]:
    column, row = occupancy.to_cells.py_func(grid, *point)  # type: ignore[attr-defined]
    return int(row), int(column)


def _centres(grid: Grid, rows: Array, columns: Array) -> Array:
    return np.column_stack(occupancy.centre_of.py_func(grid, rows, columns))  # type: ignore[attr-defined]


class Floor:
    """A map whose walls have grown by a margin."""

    def __init__(self, grid: Grid, name: object, margin: float) -> None:
        self.grid, self._name = grid, name
        self.places: Places = find_room(grid, name, margin, margin)
        grown = occupancy.make_grid(self.places.region[1:-1, 1:-1] == 0, grid.resolution)
        self.scene = Scene(Obstacles().parts(), margin, grid._replace(room=grown.room, squares=grown.squares))
        self._free, self._nodes = (grown.room > 0).view(np.uint8), search.workspace(grown.room.size)

    def route(self, start: Array, goal: Array) -> Array:
        ends = _cell(self.grid, start), _cell(self.grid, goal)
        if self.places.region[ends[0]] != self.places.region[ends[1]]:
            raise UserError(
                f"No route on {self._name} keeps {self.scene.margin:g} m from the walls between the start "
                "and the goal; move one of them, or lower margin."
            )
        # A map has too many corners for a graph, so the nodes are the cells of a grid search's path.
        cells = search.shortest_path(self._free, *ends, False, math.inf, self._nodes)
        route = planner.shortest_route(self.scene, start, goal, _centres(self.grid, *cells.T)[:, None].repeat(3, 1))
        assert route is not None
        return route


class _OnMap(Floor):
    def __init__(self, config: WaypointsConfig) -> None:
        super().__init__(load_grid(config), config.map, MAP_MARGIN if config.margin is None else config.margin)
        self.config = config

    def course(self) -> Course:
        """Between the given ends. Missing ones are drawn so that `points` can join them, with no line of sight."""
        config = self.config
        start, goal = (None if end is None else np.array(end) for end in (config.start, config.goal))
        check_ends(self.scene, start, goal)
        if start is not None and goal is not None:
            return self._between(start, goal)
        rng = np.random.default_rng(config.route)
        for draw in range(2 * _DRAWS):
            first = start if goal is None else goal
            if first is None:
                first = _centres(self.grid, *np.divmod(rng.choice(self.places.cells), self._free.shape[1]))[0]
            second = self._far_from(first, rng)
            # An open hall has no blind route, so after enough draws any route will do.
            if math.dist(first, second) < 1e-3 or (draw < _DRAWS and not touches(self.scene, *first, *second)):
                continue
            found = self._between(first, second) if goal is None else self._between(second, first)
            if planner.fit(self.scene, found.route, config.points, found.bounds, math.radians(config.max_turn))[1]:
                return found
        raise UserError(
            f"No route was found on {config.map} that {config.points} points can follow with turns under "
            f"{config.max_turn:g} degrees; raise points or max_turn, or set start and goal."
        )

    def _far_from(self, point: Array, rng: np.random.Generator) -> Array:
        """A place in the same region, from the further half of what is within reach."""
        cell, reach = _cell(self.grid, point), math.ceil(_DRAWN_REACH / self.grid.resolution)
        top, left = (max(index - reach, 0) for index in cell)
        window = self.places.region[top : cell[0] + reach + 1, left : cell[1] + reach + 1]
        rows, columns = np.nonzero(window == self.places.region[cell])
        apart = np.hypot(rows + top - cell[0], columns + left - cell[1])
        pick = rng.choice(np.flatnonzero((apart <= reach) & (apart >= min(apart.max(), reach) / 2)))
        return _centres(self.grid, rows[pick] + top, columns[pick] + left)[0]

    def _between(self, start: Array, goal: Array) -> Course:
        route = self.route(start, goal)
        room = max(2.0, 0.1 * polyline.length(route))
        bounds = self.config.bounds or (*route.min(axis=0) - room, *route.max(axis=0) + room)
        return Course(self.scene, self.grid, route, np.array(bounds))
