"""A course for each episode, and the shortest way through it."""

import functools
import math
from typing import get_args

import numpy as np
import shapely

from trundle.core import rng
from trundle.core.errors import UserError
from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.tasks.task import Split
from trundle.tasks.waypoints import planner
from trundle.tasks.waypoints.course import MAP_MARGIN, Floor, check_ends
from trundle.tasks.waypoints.laying.config import LayingConfig
from trundle.tasks.waypoints.paths import Scene, touches
from trundle.worlds import buildings, occupancy, shapes
from trundle.worlds.fields import FIELD_PARTS, draw_field
from trundle.worlds.maps import load_grid
from trundle.worlds.obstacles import Obstacles
from trundle.worlds.occupancy import Grid
from trundle.worlds.routes import Router

_APART_M = (4.0, 20.0)  # Of drawn ends on a map.
_PASSAGE_M, _ROOM_M = 0.5, 0.1
_TRIES = 2000
_NO_SHAPES = np.zeros((0, shapes.COLUMNS))
_ANYWHERE = np.array([-math.inf, -math.inf, math.inf, math.inf])


class Course(Record):
    ends: Array = array((2, 2))
    """The start and the goal."""
    on_map: bool
    rows: int
    parts: Array = array((FIELD_PARTS, shapes.COLUMNS))
    """`rows` of them are a random field."""


@functools.lru_cache(maxsize=3)
def _generated(split: Split) -> Grid:
    return occupancy.make_grid(
        buildings.make_buildings(np.random.default_rng(get_args(Split).index(split))), buildings.RESOLUTION
    )


@kernel
def _draw_among_shapes(course: Course, stream: Array, shared: Array, bounds: Array) -> bool:
    """Fill in the ends that are NaN, far apart and if possible out of sight. Without `shared` shapes, draw a field."""
    if not len(shared):
        course.rows = draw_field(stream, bounds, _PASSAGE_M, course.parts)
    parts, ends, given = shared if len(shared) else course.parts[: course.rows].copy(), course.ends, course.ends.copy()
    for attempt in range(_TRIES):
        fits = True
        for end in range(2):
            if math.isnan(given[end, 0]):
                ends[end, 0], ends[end, 1] = (
                    rng.uniform(stream, bounds[0], bounds[2]),
                    rng.uniform(stream, bounds[1], bounds[3]),
                )
                fits &= shapes.clearance(parts, ends[end, 0], ends[end, 1]) > _ROOM_M
        far = math.hypot(ends[1, 0] - ends[0, 0], ends[1, 1] - ends[0, 1]) > 0.4 * (bounds[2] - bounds[0])
        if fits and (
            attempt > _TRIES // 2
            or (far and shapes.touches(parts, ends[0, 0], ends[0, 1], ends[1, 0], ends[1, 1], 0.0))
        ):
            return True
    return False


class Maker:
    """Makes each course from a random key alone. Its `shared` shapes and its `grid` have grown by the margin."""

    def __init__(self, config: LayingConfig, split: Split) -> None:
        self._config, self._floor, self._obstacles = config, None, config.obstacles
        self.grid = self.plain_grid = occupancy.no_grid()
        if config.obstacles and config.margin:  # Shapely's rounded corners have their points on the true curve.
            grown = shapely.buffer(config.obstacles.geometry(), 1.02 * config.margin, quad_segs=8)
            self._obstacles = Obstacles.model_validate(list(grown))
        self.shared = self._obstacles.parts()
        if config.map or not (config.obstacles or config.world == "fields"):
            self.plain_grid = load_grid(config) if config.map else _generated(split)
            name, margin = (
                config.map or "of generated buildings",
                MAP_MARGIN if config.margin is None else config.margin,
            )
            self._floor = Floor(self.plain_grid, name, margin)
            self.grid = self._floor.scene.grid
            # Ends and the ways between them have a cell to spare.
            roomy = margin + 1.5 * self.grid.resolution
            self._router = Router(self.plain_grid, name, roomy, roomy + _ROOM_M, 1.0, _APART_M[0])
        given = [None if end is None else np.array(end) for end in (config.start, config.goal)]
        check_ends(Scene(self.shared, 0.0, self.grid), *given)

    def make(self, course: Course, key: int) -> None:
        config, stream = self._config, np.array([key], np.uint64)
        course.on_map = bool(config.map) or (self._floor is not None and (config.world == "buildings" or key % 2 == 0))
        course.rows, course.ends = 0, np.array([end or (math.nan, math.nan) for end in (config.start, config.goal)])
        if config.start and config.goal:
            return
        if course.on_map:
            found = self._router.draw_ends(course.ends, _APART_M, stream, _NO_SHAPES, True)
        else:
            found = _draw_among_shapes(course, stream, self.shared, np.array(config.bounds, float))
        if not found:
            raise UserError("There is no room to draw a start and a goal some metres apart; give both.")

    def scene(self, course: Course) -> Scene:
        parts = np.array(course.parts[: course.rows]) if course.rows else self.shared
        return Scene(parts, 0.0, self.grid if course.on_map else occupancy.no_grid())

    def shortest(self, course: Course) -> Array:
        """(n, 2): the shortest route by A*, pulled tight, however sharp its turns."""
        start, goal, scene = *course.ends, self.scene(course)
        if self._floor and course.on_map:
            return self._floor.route(start, goal)
        if not touches(scene, *start, *goal):
            return np.array(course.ends)
        obstacles = _as_obstacles(scene.parts) if course.rows else self._obstacles
        route = planner.shortest_route(scene, start, goal, planner.corners(obstacles, 0.0, _ANYWHERE))
        if route is None:
            raise UserError("Obstacles wall the goal off from the start; open a gap, or lower margin.")
        return route


def _as_obstacles(field: Array) -> Obstacles:
    is_circle = field[:, shapes.RADIUS] > 0
    corners = field[~is_circle, :2].reshape(-1, 4, 2)
    circles = field[is_circle][:, [shapes.X, shapes.Y, shapes.RADIUS]]
    return Obstacles.model_validate({"circles": circles.tolist(), "boxes": corners[:, ::2].reshape(-1, 4).tolist()})
