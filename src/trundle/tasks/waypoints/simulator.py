"""The `waypoints` simulator."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from trundle.core import canvas, records, rng, threads
from trundle.core.geometry import clip
from trundle.core.jit import device, kernel
from trundle.core.layout import Layout, Part
from trundle.core.portable import Array
from trundle.core.settings import Layer
from trundle.formats import polyline
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Split, Suite
from trundle.tasks.waypoints import paths
from trundle.tasks.waypoints.config import WaypointsConfig
from trundle.tasks.waypoints.course import make_course
from trundle.tasks.waypoints.paths import Scene
from trundle.worlds import scenery

SUCCESS, TIMEOUT = 1, 2
Batch = tuple[Array, Scene, Array, Array, Array]


class PathState(records.Record):
    points: Array  # (n, 2) x and y in metres, whatever the observation's axes; each simulator sets n
    length: float
    turning: float  # the sum of the turns, in radians
    sharp_turns: int
    touches: int
    steps: int


class Params(records.Record):
    bounds: Array = records.array(4)
    signs: Array = records.array(2)  # of x and y in the observation
    stride: Array = records.array(2)
    max_turn: float  # rad
    max_steps: int


@device
def _observe(world: PathState, scene: Scene, params: Params, path: Array, obs: Array) -> None:
    """Measure a world's path and write its observation, as (n, 2). `path` is scratch that holds the two ends."""
    for point in range(len(path) - 2):
        for axis in range(2):
            path[point + 1, axis] = world.points[point, axis]
            obs[point, axis] = world.points[point, axis] * params.signs[axis]
    world.length, world.turning, world.sharp_turns, _ = paths.measure(path, params.max_turn)
    world.touches = paths.count_touches(scene, path)


@kernel
def _step(first: int, stop: int, batch: Batch, actions: Array, terms: Array, outcomes: Array) -> None:
    state, scene, packed, straight, obs = batch
    params: Params = packed[0]
    path = straight.copy()
    for index in range(first, stop):
        if outcomes[index] != RUNNING:
            continue
        world: PathState = state[index]
        term = terms[index]
        for point in range(len(path) - 2):
            for axis in range(2):
                low, high = params.bounds[axis], params.bounds[axis + 2]
                moved = world.points[point, axis] + params.stride[axis] * actions[index, 2 * point + axis]
                world.points[point, axis] = clip(moved, low, high)
                term.at_bound += moved <= low or moved >= high
        world.steps += 1
        _observe(world, scene, params, path, obs[index])
        term.length, term.turning = world.length, world.turning / (len(path) - 2)
        term.sharp_turns, term.touches = world.sharp_turns, world.touches
        if world.sharp_turns == 0 and world.touches == 0:
            term.success = 1.0
            outcomes[index] = SUCCESS
        elif world.steps >= params.max_steps:
            outcomes[index] = TIMEOUT


@kernel
def _begin(worlds: Array, keys: Array, batch: Batch) -> None:
    state, scene, packed, straight, obs = batch
    params: Params = packed[0]
    path = straight.copy()
    for order in range(len(worlds)):
        world: PathState = state[worlds[order]]
        key = keys[order : order + 1]
        for point in range(len(path) - 2):
            for axis in range(2):
                world.points[point, axis] = rng.uniform(key, params.bounds[axis], params.bounds[axis + 2])
        world.steps = 0
        _observe(world, scene, params, path, obs[worlds[order]])


class WaypointsSimulator(Simulator[WaypointsConfig]):
    outcomes = ("success", "timeout")
    step_s = 0.25  # Nothing moves in time here: this paces a video.

    def __init__(
        self,
        config: WaypointsConfig,
        num_worlds: int,
        seed: int = 0,
        split: Split = "train",
        suite: Suite | None = None,
    ) -> None:
        super().__init__(config, num_worlds, seed, split, suite)
        self.course = make_course(config)
        bounds, (start, goal) = self.course.bounds, self.course.route[[0, -1]]
        self.axes = config.axes or ("xz" if config.classic else "xy")
        signs = np.array([1.0, -1.0 if self.axes == "xz" else 1.0])
        self.stride = signs * (config.step_bound or (bounds[2:] - bounds[:2]) / 10)
        """Metres in x and y for an action of 1."""
        spans = dict(zip(self.axes, np.sort(bounds.reshape(2, 2) * signs, axis=0).T, strict=True))
        parts = (Part(f"{axis}{n}", 1, "m", bounds=tuple(spans[axis])) for n in range(config.points) for axis in spans)
        self.layouts = {"observation": (layout := Layout(*parts))}
        self.observation_space = layout.space()
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, layout.shape, np.float32)

        class Sized(PathState):
            points: Array = records.array((config.points, 2))

        self.state = records.zeros(Sized, num_worlds)
        self.obs = np.zeros((num_worlds, layout.size), np.float32)
        limits = {"max_turn": math.radians(config.max_turn), "max_steps": config.max_steps}
        packed = records.one(Params, bounds=bounds, signs=signs, stride=self.stride, **limits)
        straight, obs = np.linspace(start, goal, config.points + 2), self.obs.reshape(num_worlds, -1, 2)
        self._batch = (np.asarray(self.state), self.course.scene, np.asarray(packed), straight, obs)

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        _begin(worlds, keys, self._batch)

    def _advance(self, actions: Array) -> None:
        threads.split(_step, self.num_worlds, self._batch, actions, self.terms, self.outcome, grain=256)

    def path(self, world: int) -> Array:
        """(points + 2, 2) x and y, from the start to the goal."""
        return np.vstack([self.course.route[0], self.state.points[world], self.course.route[-1]])

    def draw(self, world: int) -> Array:
        course, path = self.course, self.path(world)
        seen = np.vstack([course.bounds.reshape(2, 2), course.route])
        border = 0.03 * np.ptp(seen, axis=0).max()
        picture = canvas.Canvas(seen.min(axis=0) - border, seen.max(axis=0) + border, 720)
        scenery.draw_grid(picture, course.grid)
        scenery.draw_parts(picture, course.scene.parts, canvas.OBSTACLE)
        picture.line(course.route, canvas.PLAN, 1)
        for index in range(1, len(path)):
            touched = paths.touches(course.scene, *path[index - 1], *path[index])
            picture.line(path[index - 1 : index + 1], canvas.DANGER if touched else canvas.ROBOT, 2)
        headings = np.unwrap(np.arctan2(*np.diff(path, axis=0).T[::-1]))
        for point, turn in zip(path[1:-1], np.degrees(np.abs(np.diff(headings))), strict=True):
            picture.circle(point, 5 / picture.scale, canvas.DANGER if turn >= self.config.max_turn else canvas.ROBOT)
        picture.circle(path[0], 8 / picture.scale, canvas.INK)
        picture.circle(path[-1], 8 / picture.scale, canvas.GOAL)
        return picture.image

    def readout(self, world: int) -> str:
        state: PathState = self.state[world]
        return f"{state.length:.2f} m, {state.touches} touches, {state.sharp_turns} sharp turns"

    def explain(self, world: int) -> str:
        state: PathState = self.state[world]
        return " and ".join(["touching"] * bool(state.touches) + ["sharp turn"] * bool(state.sharp_turns))

    def measures(self) -> dict[str, Array]:
        return {"length": self.state["length"], "steps": self.state["steps"]}

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        return {
            "mean_length_m": float(measures["length"][success].mean()) if success.any() else None,
            "shortest_length_m": polyline.length(self.course.route),
            "mean_steps": float(measures["steps"][success].mean()) if success.any() else None,
        }

    def steer(self, forward: float, left: float) -> Array:
        return np.zeros(0, np.float32)  # Arrow keys cannot move n points.

    def metadata(self) -> dict[str, Any]:
        most = np.tile(np.abs(self.stride), self.config.points)
        scales = {"action_low": (-most).tolist(), "action_high": most.tolist(), "action_units": ["m"] * len(most)}
        return {"axes": self.axes, **scales, **self._ends()}

    def _ends(self) -> dict[str, Any]:
        route, bounds = self.course.route, self.course.bounds
        return {"start": route[0].tolist(), "goal": route[-1].tolist(), "bounds": bounds.tolist()}

    def policy_settings(self) -> Layer:
        return self._ends() if self.config.map else {}  # A policy knows one course, so what was drawn is kept.

    def foreign_policy_warning(self) -> str | None:
        if self.config.step_bound == 1:
            return None
        return (
            "This policy has no trundle metadata. If SAC-for-Path-Planning exported it, add "
            "--env.step_bound 1: it was trained on steps of at most 1 m."
        )
