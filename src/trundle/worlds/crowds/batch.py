"""The crowds of a batch of worlds. They have kernels of their own, which a task calls before its step."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core import records, rng, threads
from trundle.core.jit import device, kernel, prefetch, whole
from trundle.core.lanes import local
from trundle.core.portable import Array
from trundle.worlds import occupancy
from trundle.worlds.crowds import bodies, floor, placing, walking
from trundle.worlds.crowds.config import CrowdSettings
from trundle.worlds.crowds.floor import Around, Roadmap
from trundle.worlds.crowds.state import DECISION_S, WAY_POINTS, CrowdState, Person, Rules
from trundle.worlds.occupancy import Grid

_MODELS = ("orca", "social", "mix")
_RECOUNT_S = 0.7


class Watcher(NamedTuple):
    """The robot, as a crowd needs to know it. Metres."""

    radius: float
    """Of a disc round its body."""
    sight: float
    """Nobody appears or vanishes in its view within this range."""
    height: tuple[float, ...]
    """The least and the most of its lidar's."""


class Surroundings(NamedTuple):
    """What each world has of its own, with one row for a world."""

    routes: Array
    """(worlds, n, 2) float64: the way that the robot will take, from where it starts."""
    points: Array
    """(worlds,) int64: how many of them there are."""
    parts: Array
    """(worlds, rows, 6) as in `worlds.shapes`. The crowd writes the first `Crowds.rows`; obstacles follow."""
    used: Array
    """(worlds,) int64: the row at which those end."""


class _Arrays(NamedTuple):
    people: Array
    ways: Array
    states: Array
    robots: Array
    rules: Array
    shared: Array


@device
def _fetch(world: int, arrays: _Arrays, courses: Surroundings) -> None:
    """Start to load a world's records."""
    prefetch(arrays.people[world], 0, min(arrays.people.strides[0], 8192))
    prefetch(arrays.states, world, arrays.states.itemsize)
    prefetch(courses.parts[world], 0, min(courses.parts.strides[0], 4096))


@device
def _fetch_near(world: int, arrays: _Arrays, grid: Grid) -> None:
    """Once those are there, start to load its people's ways and the floor under them."""
    for index in range(arrays.states[world].slots):
        person = arrays.people[world, index]
        prefetch(arrays.ways[world, index], 3 * max(person.left - 1, 0), 1)
        if grid.room.size:
            row, column = occupancy.cell_at(grid, person.x, person.y)
            prefetch(grid.clearance, row * grid.room.shape[1] + column, 1)


@kernel
def _run(
    first: int,
    stop: int,
    worlds: Array,
    keys: Array,
    dt: float,
    arrays: _Arrays,
    courses: Surroundings,
    grid: Grid,
    roadmap: Roadmap,
) -> None:
    """Populate `worlds` if there are `keys`, and else step them. As two kernels it would compile twice."""
    rules, places = arrays.rules[0], local((2, arrays.people.shape[1]), np.float32)
    moves = math.ceil(dt / walking.LONGEST_MOVE_S)
    for order in range(first, stop):
        world = worlds[order]
        _fetch(worlds[min(order + 2, stop - 1)], arrays, courses)
        people, ways, state, parts = (
            arrays.people[world],
            arrays.ways[world],
            arrays.states[world],
            courses.parts[world],
        )
        around = Around(grid, arrays.shared, parts[2 * len(people) : courses.used[world]])
        x, y, route = arrays.robots[world, 0], arrays.robots[world, 1], courses.routes[world, : courses.points[world]]
        if len(keys):
            placing.draw(state, rules, keys[order], x, y)
            placing.clear(people, state, rules, around, route)
            recount, front = True, whole(-1)
        else:
            state.robot[2], state.robot[3] = (x - state.robot[0]) / dt, (y - state.robot[1]) / dt
            state.robot[0], state.robot[1], state.due = x, y, state.due - dt
            recount = state.due <= 0.0 and not rules.crossing
            front = placing.keep_up(people, state, rules, around, route) if recount else 0
        if recount:
            state.due = _RECOUNT_S
            placing.bring(people, ways, state, rules, around, roadmap, front)
        _fetch_near(worlds[min(order + 1, stop - 1)], arrays, grid)
        for _ in range(moves):
            for index in range(state.slots):
                walking.note_place(people[index], index, state, places)
            for index in range(state.slots):
                if people[index].present and people[index].due <= 1e-9:
                    people[index].due += DECISION_S
                    hurry = walking.plan(people, index, ways[index], state, rules, around, roadmap)
                    walking.decide(people, index, hurry, state, rules, around, places)
            for index in range(state.slots):
                if people[index].present:
                    walking.move(people[index], around, dt / moves)
        bodies.outline(people[: len(people) if len(keys) else state.slots], state.height, parts)


class Crowds:
    def __init__(
        self,
        settings: CrowdSettings,
        worlds: int,
        grid: Grid,
        shared: Array,
        watcher: Watcher,
        steered: int = 0,
        square: tuple[float, float, float, float] | None = None,
    ) -> None:
        """The first `steered` people are the caller's to place and steer. With a `square`, which is its least x and y
        and greatest x and y, the others cross it and do not keep to the route."""
        count = steered + settings.most_people
        self.people = records.zeros(Person, worlds * count).reshape(worlds, count)
        self.states = records.zeros(CrowdState, worlds)
        self.robots = np.zeros((worlds, 2))
        """Each robot's x and y, which the caller writes before `populate` and `step`."""
        self.rows = 2 * count
        self._watcher, self._steered, self._square = watcher, steered, square
        self._ways = np.zeros((worlds, count, WAY_POINTS, 3), np.float32)
        self.rules = self.make_rules(settings)
        held = np.asarray(self.people), self._ways, np.asarray(self.states), self.robots, np.asarray(self.rules)
        self._arrays = _Arrays(*held, shared)
        self._floor = grid, floor.make_roadmap(grid, settings.crowd.radius[1])

    def make_rules(self, settings: CrowdSettings) -> Array:
        """What `rules` would hold under other settings. Assigned into it, they act from the next episode on."""
        return records.one(
            Rules,
            **dict(settings.crowd) | {"model": _MODELS.index(settings.crowd.model)},
            people=settings.people,
            people_speed=settings.people_speed,
            steered=self._steered,
            crossing=self._square is not None,
            square=self._square or (0.0,) * 4,
            robot_radius=self._watcher.radius,
            sight=self._watcher.sight,
            height=self._watcher.height,
        )

    def populate(self, worlds: Array, keys: Array, courses: Surroundings) -> None:
        """Begin episodes. `keys` may be those of the task's own streams: the crowd's are derived from them."""
        if len(worlds):
            self._call(np.ascontiguousarray(worlds, np.int64), rng.keys(keys, 1), 0.0, courses)

    def step(self, outcomes: Array, dt: float, courses: Surroundings) -> None:
        """Move the people of the worlds whose outcome is 0."""
        self._call(np.flatnonzero(outcomes == 0), np.zeros(0, np.uint64), float(dt), courses)

    def _call(self, worlds: Array, keys: Array, dt: float, courses: Surroundings) -> None:
        routes, points, parts, used = courses
        courses = Surroundings(routes, np.ascontiguousarray(points), parts, np.ascontiguousarray(used))
        threads.split(_run, len(worlds), worlds, keys, dt, self._arrays, courses, *self._floor, grain=32)

    def arrays(self) -> dict[str, Array]:
        """Everything that changes, for a snapshot."""
        return (
            records.fields("people", self.people) | records.fields("crowd", self.states) | {"people.ways": self._ways}
        )
