"""Courses on a map: a global path, and clutter that it knows nothing of."""

import collections
import dataclasses
import functools
import math
from typing import get_args

import cv2
import numpy as np

from trundle.core import rng, threads
from trundle.core.errors import UserError
from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.formats import polyline
from trundle.tasks.navigate.config import DifferentialConfig, NavigateConfig
from trundle.tasks.navigate.courses import Course, Courses, Maker
from trundle.tasks.task import Split
from trundle.worlds import buildings, occupancy
from trundle.worlds.maps import find_room, load_grid
from trundle.worlds.occupancy import Grid, Places
from trundle.worlds.routes import MOST_POINTS, Router

_USUAL_DISTANCE = 5.0
_TURTLEBOT_PASSAGE = 0.24  # Buildings are drawn for a robot that needs this clearance, and grow for others.
_COMFORT = 0.3


@functools.lru_cache(maxsize=3)
def _generated(split: Split, scale: float, halls: int) -> Grid:
    random = np.random.default_rng(get_args(Split).index(split))
    return occupancy.make_grid(buildings.make_buildings(random, halls), buildings.RESOLUTION * scale)


@kernel
def _drop_clutter(grid: Grid, path: Array, stream: Array, tries: int, to_pass: float) -> Array:
    """(n, 3) circles on or beside the middle of a path, each with room to pass on every side."""
    circles, count = np.zeros((tries, 3)), 0
    for _ in range(tries if len(path) > 1 else 0):
        index, share = rng.integer(stream, 0, len(path) - 2), rng.uniform(stream, 0.0, 1.0)
        x = path[index, 0] + share * (path[index + 1, 0] - path[index, 0]) + to_pass * rng.normal(stream)
        y = path[index, 1] + share * (path[index + 1, 1] - path[index, 1]) + to_pass * rng.normal(stream)
        radius = rng.uniform(stream, 0.2, 1.2) * to_pass
        room = occupancy.clearance(grid, x, y) + 0.0
        for end in (0, len(path) - 1):
            room = min(room, math.hypot(path[end, 0] - x, path[end, 1] - y))
        for other in range(count):
            room = min(room, math.hypot(circles[other, 0] - x, circles[other, 1] - y) - circles[other, 2])
        if room > radius + 2.0 * to_pass:
            circles[count, 0], circles[count, 1], circles[count, 2] = x, y, radius
            count += 1
    return circles[:count]


class MapMaker(Maker):
    """Courses on the user's map or in generated buildings. Every second one has no line of sight."""

    points = MOST_POINTS

    def __init__(self, config: NavigateConfig, split: Split, suite: bool) -> None:
        super().__init__(config)
        name = config.map or "of generated buildings"
        if config.map:
            self.grid = load_grid(config)
        else:
            halls = config.randomise.halls if isinstance(config, DifferentialConfig) and split != "test" else 0
            self.grid = _generated(split, max(1.0, self.to_pass / _TURTLEBOT_PASSAGE), halls)
        self.own_parts = config.clutter
        self.check_fixed_ends()
        least = config.min_distance
        if least is None:
            widest = self._widest(find_room(self.grid, name, self.to_pass, self.to_stand))
            least = min(_USUAL_DISTANCE, 0.5 * widest, 0.5 * config.max_distance)
        self._apart = least, config.max_distance
        self._router = Router(self.grid, name, self.to_pass, self.to_stand, _COMFORT, 0.0 if suite else least)
        self._fixed = None
        if config.start and config.goal and not suite:
            self._fixed = self.plan(Course(config.start, config.goal))

    def _widest(self, places: Places) -> float:
        """Metres from corner to corner of the region with the most room."""
        largest = np.bincount(places.region.ravel()[places.cells]).argmax()
        _, _, width, height = cv2.boundingRect((places.region == largest).view(np.uint8))
        return math.hypot(width, height) * self.grid.resolution

    def fill(self, courses: Courses, slots: Array, keys: Array, ids: Array) -> None:
        due = collections.deque(zip(slots, keys.copy()[:, None], ids, strict=True))

        def make(first: int, stop: int) -> None:
            while True:  # Routes differ widely in their cost, so each thread takes the next.
                try:
                    slot, stream, number = due.pop()
                except IndexError:
                    return
                self.put(courses, slot, self.clutter(self._fixed or self._draw(stream, number % 2 == 0), stream))

        threads.split(make, len(due), grain=1)

    def _draw(self, stream: Array, blind: bool) -> Course:
        start, goal = self.config.start or (math.nan, math.nan), self.config.goal or (math.nan, math.nan)
        ends = np.array([start[:2], goal])
        if not self._router.draw_ends(ends, self._apart, stream, self.shared, bool(blind)):
            raise UserError(
                f"The map {self.config.map} has no route for the robot between places {self._apart[0]:.1f} m "
                "apart; lower min_distance or margin, or move a fixed start or goal into the open."
            )
        return self.plan(Course((*ends[0], *start[2:]), tuple(ends[1])))

    def clutter(self, course: Course, stream: Array) -> Course:
        """A planned course with obstacles that its path knows nothing of."""
        if not self.own_parts or course.path is None:
            return course
        circles = _drop_clutter(self.grid, course.path, stream, self.own_parts, self.to_pass)
        return dataclasses.replace(course, circles=circles)

    def plan(self, course: Course) -> Course:
        """The course with a global path."""
        if (path := self._router.plan(course.start, course.goal)) is None:
            raise UserError(
                f"No route from ({course.start[0]:g}, {course.start[1]:g}) to ({course.goal[0]:g}, "
                f"{course.goal[1]:g}) on {self.config.map} keeps the {self.to_pass:.2f} m of clearance that "
                "the robot needs; move them, or lower margin (on a MovingAI grid, raise cell_m)."
            )
        return dataclasses.replace(course, path=path, length=polyline.length(path))
