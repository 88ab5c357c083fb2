"""What `navigate` is, whatever the vehicle: courses, suites and what an evaluation reports."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from trundle.core import records, rng
from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.sensors import rays
from trundle.tasks.navigate import barn, drawing, episode, suites
from trundle.tasks.navigate.config import NavigateConfig
from trundle.tasks.navigate.courses import BarnMaker, CrossingMaker, Maker, OpenMaker
from trundle.tasks.navigate.routes import MapMaker
from trundle.tasks.simulator import Simulator
from trundle.tasks.task import Split, Suite
from trundle.worlds import occupancy, shapes
from trundle.worlds.crowds.batch import Crowds, Surroundings, Watcher
from trundle.worlds.crowds.recorded import Replays
from trundle.worlds.crowds.state import Person

C = TypeVar("C", bound=NavigateConfig)
TIMEOUT_KINDS = ("stood", "circled", "under way")
_MOVING = 0.05  # The m/s toward a person above which touching them is the robot's doing.
_FENCE_M = 0.5  # Beside a square that it is to cross, the robot has gone round the crowd.


def _choose_maker(config: NavigateConfig, split: Split, suite: Suite | None) -> Maker:
    if config.place in ("map", "buildings"):
        return MapMaker(config, split, suite is not None)
    if config.place == "crossing":
        return CrossingMaker(config)
    maker = BarnMaker(config, split) if config.place == "barn" else OpenMaker(config)
    if suite is not None:
        maker.own_parts = max(len(course.circles) for course in suite.episodes)
        maker.points = max(maker.points, 2)
    return maker


class NavigateSimulator(Simulator[C]):
    outcomes = episode.OUTCOMES
    truncations = ("timeout", "strayed")

    max_speed: float
    body: tuple[float, float, float] = (0.0, 0.0, 0.5)
    """What collides: half length, half width and radius."""
    mount: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The lidar's forward, left and yaw in the robot's frame."""

    def lay_out(self, world: type[episode.World], angles: Array, watcher: Watcher) -> None:
        """Allocate a batch of these records, for a lidar with these beams."""
        self.step_s = self.config.dt
        self.maker = _choose_maker(self.config, self.split, self.suite)
        self.crowds = self._make_crowds(watcher)
        self.maker.people_rows = self.crowds.rows if self.crowds else 0
        self._courses = self.maker.allocate(self.num_worlds)
        self._pool = self.maker.allocate(self.pool_size)
        self.state = records.zeros(world, self.num_worlds)
        people = self.crowds.people if self.crowds else records.zeros(Person, 0).reshape(self.num_worlds, 0)
        self.batch = episode.make_batch(np.asarray(self.state), self._courses, np.asarray(people), len(angles))
        held = self._courses
        self._surroundings = Surroundings(held.paths, held.records["points"], held.parts, held.records["parts"])
        self.scene = episode.Scene(self.maker.grid, self.maker.shared, rays.fan(angles))

    def _make_crowds(self, watcher: Watcher) -> Crowds | Replays | None:
        config, maker, walks = self.config, self.maker, self.suite.episodes[0].walks if self.suite else None
        if walks is not None and config.most_people:
            raise UserError("A recorded crowd has its own people; leave env.people and env.crowd.density out.")
        if walks is not None:
            return Replays(walks, self.num_worlds, watcher)
        if config.most_people:
            return Crowds(config, self.num_worlds, maker.grid, maker.shared, watcher, square=maker.square)
        return None

    def _move_people(self) -> None:
        """Before the robot's own step."""
        if self.crowds:
            self.crowds.robots[:, 0], self.crowds.robots[:, 1] = self.batch.state["x"], self.batch.state["y"]
            self.crowds.step(self.outcome, self.config.dt, self._surroundings)

    def common_rules(self) -> dict[str, Any]:
        """The constants that `episode` reads."""
        config = self.config
        return {
            **dict(config),
            "steps_per_metre": config.patience / (self.max_speed * config.dt),
            "crawl": self.max_speed / 4,
            "fence": self.maker.square[2] + _FENCE_M if self.maker.square else math.inf,
            "stray": math.inf,
        }

    @abstractmethod
    def _begin(self, worlds: Array, keys: Array) -> None:
        """Put the vehicle at the start of the course that each of `worlds` now holds."""

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        if self.suite is not None:
            for world, number, stream in zip(worlds, ids, rng.keys(keys)[:, None], strict=True):
                course = self.suite.episodes[number]
                if isinstance(self.maker, MapMaker):
                    course = self.maker.clutter(self.maker.plan(course), stream)
                self.maker.put(self._courses, world, course)
                if isinstance(self.crowds, Replays):
                    self.crowds.times[world] = course.walks_at
        else:
            ahead = min(self.num_worlds // 8, 32) if isinstance(self.maker, MapMaker) else 0
            slots = self.pool_slots(ids, lambda slots, keys: self._make(slots, keys, ids), ahead)
            for held, pooled in zip(self._courses, self._pool, strict=True):
                held[worlds] = pooled[slots]
        if self.crowds:
            self.crowds.robots[worlds] = self.batch.courses["start"][worlds, :2]
            self.crowds.populate(worlds, keys, self._surroundings)
        self._begin(worlds, keys)

    def _make(self, slots: Array, keys: Array, ids: Array) -> None:
        first = self._oldest if self.split == "train" else ids.min()
        self.maker.fill(self._pool, slots, keys, first + (slots - first) % self.pool_size)

    @classmethod
    def read_suite(cls, path: Path, config: Any) -> Suite:
        return suites.read_suite(path, config)

    def arrays(self) -> dict[str, Array]:
        return {
            **super().arrays(),
            **records.fields("course", self.batch.courses),
            **{name: getattr(self.batch, name) for name in ("paths", "parts", "flows", "trails", "ranges")},
            **(self.crowds.arrays() if self.crowds else {}),
        }

    def draw(self, world: int) -> Array:
        return drawing.draw(self.config, self.scene, self.batch, world, self.mount, self.outcome_name(world))

    def readout(self, world: int) -> str:
        state = self.state[world]
        return f"{state.speed:.2f} m/s, {state.turn_rate:+.2f} rad/s, {state.distance:.1f} m from the goal"

    def _timeout_kinds(self) -> Array:
        """An index into `TIMEOUT_KINDS` for each world, from the last quarter of its time."""
        state = self.state
        driven = state.driven - state.late[:, 2]
        gained = np.hypot(state.x - state.late[:, 0], state.y - state.late[:, 1])
        stood = driven < 0.1 * self.max_speed * self.config.dt * state.limit / 4
        return np.where(stood, 0, np.where(gained < 0.3 * driven, 1, 2))

    def explain(self, world: int) -> str:
        if self.outcome[world] == episode.TIMEOUT:
            return TIMEOUT_KINDS[self._timeout_kinds()[world]]
        if self.outcome[world] != episode.COLLISION:
            return ""
        state, parts = self.state[world], self.batch.parts[world, : self.batch.courses["parts"][world]]
        body = state.x, state.y, state.heading, *self.body
        if state.least_person <= 0.0:
            return "person" if state.closing > _MOVING else "walked into"
        if self.scene.grid.room.size and occupancy.overlaps(self.scene.grid, *body):
            return "wall"
        on_map = isinstance(self.maker, MapMaker)
        return "clutter" if on_map and shapes.overlaps(parts[self.maker.people_rows :], *body) else "obstacle"

    def measures(self) -> dict[str, Array]:
        steps, least = np.maximum(self.state.steps, 1), self.state.least_person
        near = {"least_person_m": np.where(least < 1e8, np.maximum(least, 0.0), np.nan)} if self.crowds else {}
        return near | {
            "jerk": self.state.jerks / steps,
            "turn_change": self.state.turn_changes / steps,
            "seconds": self.state.steps * self.config.dt,
            "driven_m": self.state.driven.copy(),
            "route_m": self.batch.courses["length"].copy(),
            "timeout_kind": np.where(self.outcome == episode.TIMEOUT, self._timeout_kinds(), -1),
        }

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        summary: dict[str, float | None] = {
            "mean_time_s": float(measures["seconds"][success].mean()) if success.any() else None,
            "mean_length_m": float(measures["driven_m"][success].mean()) if success.any() else None,
        }
        summary["mean_jerk"] = float(measures["jerk"].mean())
        summary["mean_turn_change"] = float(measures["turn_change"].mean())
        if "least_person_m" in measures:
            met = measures["least_person_m"][success & np.isfinite(measures["least_person_m"])]
            summary["mean_least_person_m"] = float(met.mean()) if len(met) else None
        for index, kind in enumerate(TIMEOUT_KINDS):
            summary[f"timeouts_{kind.replace(' ', '_')}"] = int((measures["timeout_kind"] == index).sum())
        if self.config.place == "barn" and self.suite is not None:
            summary["barn_score"] = float(barn.score(success, measures["seconds"], measures["route_m"]).mean())
        return summary
