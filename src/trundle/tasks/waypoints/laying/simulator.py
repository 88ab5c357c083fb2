"""The batched simulator. An action cannot touch an obstacle or turn sharply, so a policy learns only where to go."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trundle.core import canvas, records, threads
from trundle.core.geometry import norm, wrap
from trundle.core.jit import device, kernel
from trundle.core.layout import Layout, Part, Reflection, fan, vectors
from trundle.core.portable import Array
from trundle.formats import polyline
from trundle.sensors import rays
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Split, Suite
from trundle.tasks.waypoints.laying.config import LayingConfig
from trundle.tasks.waypoints.laying.courses import Course, Maker
from trundle.worlds import occupancy, scenery
from trundle.worlds.occupancy import Grid

SUCCESS, OUT_OF_POINTS = 1, 2
NEARLY = 0.995
"""The share of the sharpest turn, and of the way to an obstacle, that an action of 1 takes."""
_SPARE_M = 1e-3
_RAYS, _BEAMS_IN_A_RAY = 48, 3
_REACH, _LONGEST, _LEAST = 1.3, 0.3, 0.002  # Of the distance from the start to the goal.

ACTION = Layout(
    Part("length", 1, "From none to as far as is free, or 0.3 of the way from the start to the goal"),
    Part("turn", 1, "To the left", leftward=[0]),
)
LAYOUT = Layout(
    fan("ranges", _RAYS, "All round: r / (r + d), for r metres that are free and d to the goal"),
    fan("gains", _RAYS, "The share of d that going that way could gain, at best"),
    vectors("goal", 1, "Its direction"),
    Part(
        "progress",
        3,
        "d over its value at the start, at most 2; the share of the points used; 1 for the first",
        bounds=(0, 2),
    ),
)
_AT = LAYOUT.offsets()


class Path(records.Record):
    x: float
    y: float
    heading: float
    """The newest point, and the direction of the segment to it; at the start, toward the goal."""
    length: float
    steps: int
    shortest: float
    """Metres. It is not worked out in training."""
    course: Course


class _Batch(NamedTuple):
    state: Array
    points: Array
    """(worlds, points + 2, 2), from the start on."""
    obs: Array
    shared: Array
    grid: Grid
    beams: Array
    ahead: Array
    """Two `rays.fan`s: all round, and one beam."""
    max_turn: float


@device
def _scan(world: Path, batch: _Batch, heading: float, beams: Array, ranges: Array) -> None:
    course = world.course
    reach = _REACH * norm(course.ends[1, 0] - course.ends[0, 0], course.ends[1, 1] - course.ends[0, 1])
    reach = max(reach, 1.01 * norm(course.ends[1, 0] - world.x, course.ends[1, 1] - world.y))
    ranges[:] = reach
    rays.scan_shapes(batch.shared, world.x, world.y, heading, beams, reach, ranges)
    rays.scan_shapes(course.parts[: course.rows], world.x, world.y, heading, beams, reach, ranges)
    if course.on_map:
        rays.scan_grid(batch.grid, world.x, world.y, heading, beams, ranges)


@device
def _free(world: Path, batch: _Batch, heading: float) -> float:
    ranges = np.empty(1, np.float32)
    _scan(world, batch, heading, batch.ahead, ranges)
    return float(ranges[0])


@device
def _usable(free: float, apart: float) -> float:
    """The longest segment where so many metres are free. Any nearer to an obstacle, rounding could put it inside."""
    return NEARLY * min(free - _SPARE_M, _LONGEST * apart) if free > 2.0 * _SPARE_M else 0.0


@device
def _to_goal(world: Path) -> tuple[float, float]:
    """Its distance, and its bearing from the heading."""
    x, y = world.course.ends[1, 0] - world.x, world.course.ends[1, 1] - world.y
    return norm(x, y) + 1e-12, wrap(math.atan2(y, x) - world.heading)


@device
def _observe(world: Path, batch: _Batch, apart: float, ranges: Array, out: Array) -> None:
    _scan(world, batch, world.heading, batch.beams, ranges)
    distance, bearing = _to_goal(world)
    cos, sin = math.cos(bearing), math.sin(bearing)
    for ray in range(_RAYS):
        free, nearest = 0.0, 1.0
        for beam in range(ray * _BEAMS_IN_A_RAY, (ray + 1) * _BEAMS_IN_A_RAY):
            toward = cos * batch.beams[0, beam] + sin * batch.beams[1, beam]
            run = min(ranges[beam] / distance, max(toward, 0.0))
            free, nearest = max(free, ranges[beam]), min(nearest, 1.0 + run * (run - 2.0 * toward))
        out[_AT.ranges + ray], out[_AT.gains + ray] = free / (free + distance), 1.0 - math.sqrt(max(nearest, 0.0))
    out[_AT.goal], out[_AT.goal + 1], out[_AT.progress] = cos, sin, min(distance / apart, 2.0)
    out[_AT.progress + 1], out[_AT.progress + 2] = world.steps / (batch.points.shape[1] - 2), world.steps == 0


@device
def _extend(world: Path, points: Array, heading: float, length: float) -> None:
    world.x, world.y, world.heading = (
        world.x + length * math.cos(heading),
        world.y + length * math.sin(heading),
        heading,
    )
    world.length, world.steps = world.length + length, world.steps + 1
    for point in range(world.steps, len(points)):
        points[point, 0], points[point, 1] = world.x, world.y


@kernel
def _run(first: int, stop: int, worlds: Array, batch: _Batch, actions: Array, terms: Array, outcomes: Array) -> None:
    """Begin episodes in `worlds` if there are no `actions`, and else step them."""
    ranges = np.empty(batch.beams.shape[1], np.float32)
    for index in worlds[first:stop]:
        world, points, term = batch.state[index], batch.points[index], terms[index]
        ends = world.course.ends
        apart = norm(ends[1, 0] - ends[0, 0], ends[1, 1] - ends[0, 1])
        if not len(actions):
            world.x, world.y, world.heading, world.length, world.steps = ends[0, 0], ends[0, 1], 0.0, 0.0, -1
            _extend(world, points, _to_goal(world)[1], 0.0)
        else:
            before = _to_goal(world)[0]
            heading = world.heading + actions[index, 1] * (NEARLY * batch.max_turn if world.steps else math.pi)
            free = _usable(_free(world, batch, heading), apart)
            length = max(0.5 * (actions[index, 0] + 1.0) * free, min(_LEAST * apart, 0.5 * free))
            heading = heading if length else world.heading  # With no room, the point is wasted.
            _extend(world, points, heading, length)
            distance, bearing = _to_goal(world)
            term.step, term.detour = 1.0, (length + distance - before) / apart
            term.progress = (before - distance) / apart
            if abs(bearing) < batch.max_turn and _free(world, batch, heading + bearing) > distance:
                _extend(world, points, heading + bearing, distance)
                term.progress, term.success, outcomes[index] = before / apart, 1.0, SUCCESS
            elif world.steps == len(points) - 2:
                outcomes[index] = OUT_OF_POINTS
        _observe(world, batch, apart, ranges, batch.obs[index])


class LayingSimulator(Simulator[LayingConfig]):
    outcomes = ("success", "out of points")
    truncations = ()
    step_s = 0.5  # Nothing moves in time here: this paces a video.

    def __init__(
        self, config: LayingConfig, num_worlds: int, seed: int = 0, split: Split = "train", suite: Suite | None = None
    ) -> None:
        super().__init__(config, num_worlds, seed, split, suite)
        self.maker, self._pool = Maker(config, split), records.zeros(Course, self.pool_size)
        self.state, self.points = records.zeros(Path, num_worlds), np.zeros((num_worlds, config.points + 2, 2))
        self.layouts, self.observation_space = {"observation": LAYOUT}, LAYOUT.space()
        self.obs = np.zeros((num_worlds, LAYOUT.size), np.float32)
        angles = (np.arange(_RAYS * _BEAMS_IN_A_RAY) + 0.5) * math.tau / (_RAYS * _BEAMS_IN_A_RAY) - math.pi
        world, fans = (self.maker.shared, self.maker.grid), (rays.fan(angles), rays.fan(np.zeros(1)))
        self._batch = _Batch(
            np.asarray(self.state), self.points, self.obs, *world, *fans, math.radians(config.max_turn)
        )

    def _make(self, slots: Array, keys: Array) -> None:
        for slot, key in zip(slots, keys.tolist(), strict=True):
            self.maker.make(self._pool[slot], key)

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        self.state.course[worlds] = self._pool[self.pool_slots(ids, self._make)]
        for world in worlds if self.split != "train" else ():
            self.state.shortest[world] = polyline.length(self.maker.shortest(self.state.course[world]))
        self._call(np.ascontiguousarray(worlds, np.int64), np.zeros((0, 2), np.float32))

    def _advance(self, actions: Array) -> None:
        self._call(np.flatnonzero(self.outcome == RUNNING), actions)

    def _call(self, worlds: Array, actions: Array) -> None:
        threads.split(_run, len(worlds), worlds, self._batch, actions, self.terms, self.outcome)

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"points": self.points}

    def path(self, world: int) -> Array:
        """(n, 2) x and y, from the start to the newest point, which after a success is the goal."""
        points = self.points[world]
        return points[np.r_[True, np.diff(points, axis=0).any(axis=1)]]

    def action_toward(self, world: int, point: Array) -> tuple[float, float]:
        """The action that lays the next point there, or as near as the rules allow."""
        state: Path = self.state[world]
        x, y = point - (state.x, state.y)
        length, most = math.hypot(x, y), NEARLY * self._batch.max_turn if state.steps else math.pi
        apart = math.dist(*state.course.ends)
        for heading in math.atan2(y, x) + np.array([0.0, 1e-3, -1e-3]):  # Rounding may catch a corner that it grazes.
            free = _usable(min(_free(state, self._batch, heading + off) for off in (-1e-5, 1e-5)), apart)
            if free >= min(length, _usable(math.inf, apart)):
                break
        return 2.0 * length / (free + 1e-12) - 1.0, wrap(heading - state.heading) / most

    def mirror(self) -> dict[str, Reflection] | None:
        return {"action": ACTION.reflection(), "observation": LAYOUT.reflection()}

    def draw(self, world: int) -> Array:
        course, path = self.state.course[world], self.path(world)
        route = self.maker.shortest(course)
        middle, half = 0.5 * (route.min(axis=0) + route.max(axis=0)), 0.7 * np.ptp(route, axis=0).max()
        picture = canvas.Canvas(middle - half, middle + half, 720)
        scenery.draw_grid(picture, self.maker.plain_grid if course.on_map else occupancy.no_grid())
        scenery.draw_parts(picture, self.maker.scene(course).parts, canvas.OBSTACLE)
        picture.line(route, canvas.PLAN, 1)
        picture.line(path, canvas.DANGER if self.outcome[world] == OUT_OF_POINTS else canvas.ROBOT, 2)
        for point in path[1:]:
            picture.circle(point, 4 / picture.scale, canvas.ROBOT)
        picture.circle(route[0], 8 / picture.scale, canvas.INK)
        picture.circle(route[-1], 8 / picture.scale, canvas.GOAL)
        return picture.image

    def readout(self, world: int) -> str:
        return f"{self.state.length[world]:.2f} m"

    def explain(self, world: int) -> str:
        return (
            "" if self.outcome[world] == SUCCESS else "on a map" if self.state.course.on_map[world] else "among shapes"
        )

    def measures(self) -> dict[str, Array]:
        return {name: self.state[name] for name in ("length", "shortest", "steps")}

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        length, shortest = measures["length"][success], measures["shortest"][success]
        figures = {"mean_length_m": length, "shortest_length_m": shortest, "length_ratio": length / shortest}
        figures["mean_points"] = measures["steps"][success] - 1
        return {name: float(values.mean()) if success.any() else None for name, values in figures.items()}

    def metadata(self) -> dict[str, Any]:
        most = NEARLY * self._batch.max_turn
        return {"action_low": [0.0, -most], "action_high": [1.0, most], "action_units": ["of the free way", "rad"]}
