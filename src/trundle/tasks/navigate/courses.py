"""Courses: the start, goal, global path and obstacles of an episode, and what makes them."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely

from trundle.core import rng
from trundle.core.errors import UserError
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.core.records import Record, array, dtype, one
from trundle.formats.barn import GOAL, START
from trundle.tasks.navigate import barn
from trundle.tasks.navigate.config import DifferentialConfig, NavigateConfig
from trundle.tasks.task import Split
from trundle.worlds import occupancy, shapes
from trundle.worlds.crowds.recorded import Walks
from trundle.worlds.fields import FIELD_PARTS, draw_field
from trundle.worlds.obstacles import CLASSIC
from trundle.worlds.occupancy import Grid


class CourseRecord(Record):
    start: Array = array(3)
    """The heading is NaN where each episode draws its own."""
    goal: Array = array(2)
    length: float
    """Metres along the global path, or BARN's reference path, or a straight line."""
    points: int
    parts: int


class _OpenParams(Record):
    fields: bool
    people_rows: int
    bounds: Array = array(4)
    passage: float
    to_stand: float
    min_distance: float
    start: Array = array(3)
    goal: Array = array(2)


class Courses(NamedTuple):
    """Several courses. `records` says how many rows of `paths` and `parts` each one uses."""

    records: Array
    paths: Array
    """(courses, points, 2) global paths that end at the goal. Without a map, the goal alone."""
    parts: Array
    """(courses, rows, 6) as in `worlds.shapes`: two rows for each person, then the course's own obstacles."""
    flows: Array
    """(courses, rows, columns) as `barn.make_flow` gives them, or empty. Only the reward reads them."""


@dataclass(frozen=True)
class Course:
    """One course. A suite's episodes are these."""

    start: tuple[float, ...]
    goal: tuple[float, ...]
    length: float | None = None
    circles: Array = field(default_factory=lambda: np.zeros((0, 3)))
    """(n, 3) x, y and radius."""
    path: Array | None = None
    walks: Walks | None = None
    walks_at: float = 0.0
    """A recorded crowd, and the time on its clock at the start."""


@kernel
def _clearance(grid: Grid, parts: Array, x: float, y: float) -> float:
    return min(shapes.clearance(parts, x, y), occupancy.clearance(grid, x, y))


class Maker:
    """Makes the courses of one kind of world, each from a random key alone."""

    points, own_parts = 1, 0
    """The most rows that a course needs."""
    flow_shape = (0, 0)
    square: tuple[float, float, float, float] | None = None
    """Least x and y and greatest x and y of what people cross, if they do not keep to the route."""

    def __init__(self, config: NavigateConfig) -> None:
        self.config = config
        self.grid, self.shared = occupancy.no_grid(), config.obstacles.parts()
        """What every course has: a map, and obstacles as in `worlds.shapes`."""
        self.people_rows = 2 * config.most_people
        classic = config.vehicle == "classic"
        self.reach = config.robot.spec().reach if isinstance(config, DifferentialConfig) else 0.5
        self.to_pass = self.reach + config.margin
        self.to_stand = max(1.0 if classic else 0.0, self.to_pass + 0.05)
        """Metres of clearance that a route needs, and that a start or goal needs."""

    def allocate(self, count: int) -> Courses:
        parts = np.zeros((count, self.people_rows + self.own_parts, shapes.COLUMNS))
        flows = np.zeros((count, *self.flow_shape), np.int8)
        return Courses(np.zeros(count, dtype(CourseRecord)), np.zeros((count, self.points, 2)), parts, flows)

    def fill(self, courses: Courses, slots: Array, keys: Array, ids: Array) -> None:
        raise NotImplementedError

    def put(self, courses: Courses, slot: int, course: Course) -> None:
        path = np.array([course.goal]) if course.path is None else course.path
        length = math.dist(course.start[:2], course.goal) if course.length is None else course.length
        rows = self.people_rows + len(course.circles)
        courses.records[slot] = (*course.start, math.nan)[:3], course.goal, length, len(path), rows
        courses.paths[slot, : len(path)] = path
        own = courses.parts[slot, self.people_rows : rows]
        own[:, : shapes.OWNER], own[:, shapes.OWNER] = course.circles[:, [0, 1, 0, 1, 2]], np.arange(len(own))

    def check_fixed_ends(self) -> None:
        """Refuse a start or goal of the user's that the robot cannot stand at."""
        for name, point in (("start", self.config.start), ("goal", self.config.goal)):
            if point is None:
                continue
            x, y = point[:2]
            gap = _clearance(self.grid, self.shared, x, y)
            if gap <= (self.reach if name == "start" else 0.0):
                where = "inside an obstacle or off the map" if gap <= 0 else f"only {gap:.2f} m from an obstacle"
                raise UserError(f"The {name} ({x:g}, {y:g}) is {where}; move it into free space.")


class BarnMaker(Maker):
    """Every BARN run starts alike, so training has other starts too, and some courses on an open floor."""

    points, own_parts, flow_shape = 3, barn.MAX_CYLINDERS, barn.FLOW_SHAPE

    def __init__(self, config: NavigateConfig, split: Split) -> None:
        super().__init__(config)
        self._varied = split == "train"

    def put(self, courses: Courses, slot: int, course: Course) -> None:
        super().put(courses, slot, course)
        if course.path is None:
            courses.flows[slot] = barn.make_flow(course.circles, course.goal)

    def fill(self, courses: Courses, slots: Array, keys: Array, ids: Array) -> None:
        for slot, key in zip(slots, keys, strict=True):
            random, kind = np.random.default_rng(key), int(key) % 4 if self._varied else 2
            if kind == 0:
                path, circles = barn.make_open_floor(random)
                self.put(courses, slot, Course(tuple(path[0]), tuple(path[-1]), None, circles, path))
            else:
                self.put(
                    courses, slot, Course(START[:2] if kind == 1 else START, GOAL, circles=barn.make_cylinders(random))
                )


class CrossingMaker(Maker):
    """Across an open square of 12 m, from a metre inside one edge to a metre inside the other."""

    points, square = 2, (-6.0, -6.0, 6.0, 6.0)

    def fill(self, courses: Courses, slots: Array, keys: Array, ids: Array) -> None:
        for slot, key in zip(slots, keys, strict=True):
            start, goal = np.random.default_rng(key).uniform(-3.0, 3.0, 2)
            path = np.array([(-5.0, start), (5.0, goal)])
            self.put(courses, slot, Course((*path[0], math.atan2(goal - start, 10.0)), tuple(path[1]), path=path))


@device
def _draw_end(stream: Array, parts: Array, x: float, y: float, params: _OpenParams) -> tuple[float, float, bool]:
    """The fixed end (x, y), or a random one if that is NaN; and whether the robot fits there."""
    if not math.isnan(x):
        return x, y, True
    x = rng.uniform(stream, params.bounds[0], params.bounds[2])
    y = rng.uniform(stream, params.bounds[1], params.bounds[3])
    return x, y, shapes.clearance(parts, x, y) >= params.to_stand


@kernel
def _draw_open(courses: Courses, slots: Array, keys: Array, shared: Array, rules: Array) -> bool:
    """Draw a start and a goal for each slot, after a random field if the rules ask. False if none fit."""
    params = rules[0]
    for index, slot in enumerate(slots):
        stream, record, parts = keys[index : index + 1], courses.records[slot], shared
        for attempt in range(20_001):
            if attempt == 20_000:
                return False
            if params.fields and attempt % 100 == 0:
                parts = courses.parts[slot, params.people_rows :]
                parts = parts[: draw_field(stream, params.bounds, params.passage, parts)]
            x, y, start_fits = _draw_end(stream, parts, params.start[0], params.start[1], params)
            goal_x, goal_y, goal_fits = _draw_end(stream, parts, params.goal[0], params.goal[1], params)
            record.start[0], record.start[1], record.goal[0], record.goal[1] = x, y, goal_x, goal_y
            record.length = math.hypot(goal_x - x, goal_y - y)
            fits = start_fits and goal_fits and record.length >= params.min_distance
            if fits and (not params.fields or shapes.touches(parts, x, y, goal_x, goal_y, 0.0) > 0):
                break
        record.start[2], record.points = params.start[2], 1
        record.parts = params.people_rows + (len(parts) if params.fields else 0)
        courses.paths[slot, 0, 0], courses.paths[slot, 0, 1] = record.goal[0], record.goal[1]
    return True


class OpenMaker(Maker):
    """Courses among circles and polygons."""

    def __init__(self, config: NavigateConfig) -> None:
        super().__init__(config)
        fields = config.place == "fields"
        self.own_parts = FIELD_PARTS * fields
        if config.place == "classic":
            self.shared = CLASSIC.parts()
        self.check_fixed_ends()
        apart = (8.0 if fields else 1.0) if config.min_distance is None else config.min_distance
        unset = (math.nan,) * 3
        self._rules = one(
            _OpenParams,
            fields=fields,
            people_rows=self.people_rows,
            bounds=np.array(config.bounds, float),
            passage=2 * self.to_pass + 0.25,
            to_stand=self.to_stand,
            min_distance=0.0 if config.start and config.goal else apart,
            start=(*(config.start or ()), *unset)[:3],
            goal=(*(config.goal or ()), *unset)[:2],
        )
        grown = shapely.union_all(shapely.buffer(config.obstacles.geometry(), self.reach))
        self._pockets = [shapely.Polygon(ring) for part in shapely.get_parts(grown) for ring in part.interiors]

    def fill(self, courses: Courses, slots: Array, keys: Array, ids: Array) -> None:
        streams = keys.copy()
        for _ in range(200):
            if not _draw_open(courses, slots, streams, self.shared, self._rules):
                raise UserError(
                    f"There is no free space for a start and a goal {self._rules.min_distance[0]:g} m apart and "
                    f"{self.to_stand:g} m from every obstacle; widen bounds, or remove obstacles."
                )
            cut_off = np.zeros(len(slots), bool)
            for pocket in self._pockets:
                start, goal = courses.records["start"][slots, :2], courses.records["goal"][slots]
                cut_off |= shapely.contains_xy(pocket, start) != shapely.contains_xy(pocket, goal)
            if not cut_off.any():
                return
            slots, streams = slots[cut_off], streams[cut_off]
        raise UserError("Obstacles wall the goal off from the start; open a gap, or move one of them.")
