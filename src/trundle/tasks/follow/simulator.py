"""The batched `follow` simulator."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from trundle.core.portable import Array
from trundle.core.settings import Layer
from trundle.core.threads import split as in_parallel
from trundle.tasks.follow import full_sensors, given, guarding, judge, mirror, paper_sensors, scene, senses, step
from trundle.tasks.follow.config import FollowConfig
from trundle.tasks.follow.state import COLLISION, LEADER_CRASH, OUTCOMES, empty_layouts, make_rules
from trundle.tasks.follow.worlds import Worlds
from trundle.tasks.reflections import Reflection
from trundle.tasks.simulator import RUNNING, Simulator, fields
from trundle.tasks.task import Split, Suite
from trundle.worlds.shapes import fan

_BOUND = 1e4  # Of observations in metres.
_HIT = ("leader", "mover", "border", "obstacle")  # As `scene.touching` numbers them.


class FollowSimulator(Simulator[FollowConfig]):
    outcomes = OUTCOMES
    # Ending on success forfeits the running reward, and a crash of the leader is not the follower's doing.
    truncations = ("success", "timeout", "leader_crash")

    def __init__(
        self, config: FollowConfig, num_worlds: int, seed: int = 0, split: Split = "train", suite: Suite | None = None
    ) -> None:
        config = config.for_split(split)
        super().__init__(config, num_worlds, seed, split, suite)
        self.step_s = config.frame_s * sum(config.frames) / 2
        self.rules = make_rules(config)
        self.worlds = Worlds(config, self.rules, suite)
        self._pool = empty_layouts(self.pool_size if self.worlds.given is None else 0, *self.worlds.capacity)
        self.live = empty_layouts(num_worlds, *self.worlds.capacity)
        self.state = self.live.state
        longest = config.seconds * config.leader.max_speed + max(config.start_gap[1], 2 * config.zone.max_d)
        self.trails = np.zeros((num_worlds, 2, math.ceil(min(longest, 5000) / judge.SPACING) + 2), np.float32)
        self.guard = guarding.make_kit(config, num_worlds) if config.guard else None
        self.angles = paper_sensors.beam_angles(config)
        if config.sensors == "full":
            self.memories = np.zeros(num_worlds, senses.MEMORY)
            self.ranges, self.fan = np.zeros((num_worlds, len(self.angles)), np.float32), fan(self.angles)
            self._shape_obs(senses.FEATURES + len(self.angles), -_BOUND, _BOUND)
        else:
            self.kit, size = paper_sensors.make_kit(config, num_worlds)
            self._shape_obs(size, -1.0 if config.lidar.returns == "points" else 0.0, 1.0)

    def _shape_obs(self, size: int, low: float, high: float) -> None:
        if self.config.foresight == "actor":
            size, low, high = size + full_sensors.FORESIGHT, -_BOUND, _BOUND
        self.observation_space = own = spaces.Box(low, high, (size,), np.float32)
        self.obs = self.sensed = self._foreseen = np.zeros((self.num_worlds, size), np.float32)
        if self.config.foresight == "critic":
            extra = spaces.Box(-_BOUND, _BOUND, (full_sensors.FORESIGHT,), np.float32)
            self.observation_space = spaces.Dict([("observation", own), ("critic", extra)])
            self._foreseen = np.zeros((self.num_worlds, full_sensors.FORESIGHT), np.float32)
            self.obs = {"observation": self.sensed, "critic": self._foreseen}

    @classmethod
    def read_suite(cls, path: Path, config: Any) -> Suite:
        return given.read_suite(path)

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        if self.worlds.given is None:
            ahead = min(self.num_worlds // 8, 16)
            source, rows = self._pool, self.pool_slots(ids, partial(self.worlds.generate, self._pool), ahead)
        else:
            source, rows = self.worlds.take(ids, keys), np.arange(len(ids))
        step.begin(worlds, rows, keys, source, self.live, self.trails, self.worlds.grid, self.rules)
        self._sense(0, len(worlds), worlds)

    def _advance(self, actions: Array) -> None:
        running = (self.outcome == RUNNING).nonzero()[0]
        in_parallel(self._advance_share, len(running), running, actions, grain=96)

    def _advance_share(self, first: int, stop: int, worlds: Array, actions: Array) -> None:
        batch = self.live, self.trails, self.worlds.grid, self.rules
        if self.guard:
            guarding.cut(first, stop, worlds, self.live, self.worlds.grid, self.rules, self.guard, actions)
        allowed = self.guard.allowed if self.guard else actions
        step.advance(first, stop, worlds, *batch, actions, allowed, self.terms, self.outcome)
        self._sense(first, stop, worlds)

    def _sense(self, first: int, stop: int, worlds: Array) -> None:
        share = first, stop, worlds, self.live
        if self.config.sensors == "full":
            full_sensors.read(*share, self.worlds.grid, self.rules, self.fan, self.memories, self.ranges, self.sensed)
        else:
            paper_sensors.read(*share, self.worlds.grid, self.rules, self.kit, self.sensed)
        if self.config.foresight != "none":
            full_sensors.foresee(*share, self.rules, self._foreseen)

    def arrays(self) -> dict[str, Array]:
        arrays = super().arrays() | {"boxes": self.live.boxes, "route": self.live.route, "trails": self.trails}
        if self.guard:
            arrays |= fields("guard", self.guard.state)
        if self.config.sensors != "full":
            return arrays | {"history": self.kit.history, "posts": self.kit.posts}
        return arrays | fields("memory", self.memories) | {"ranges": self.ranges}

    def draw(self, world: int) -> Array:
        from trundle.tasks.follow.drawing import draw

        return draw(self, world)

    def readout(self, world: int) -> str:
        state = self.state[world]
        speeds = state["follower"]["speed"], state["leader"]["speed"]
        return f"follower {speeds[0]:.2f} m/s   leader {speeds[1]:.2f} m/s   gap {state['distance']:.1f} m"

    def explain(self, world: int) -> str:
        """What the leader was doing."""
        state, arena = self.state.view(np.recarray)[world], self.config.arena
        leader, recent = state.leader, round(2 * self.config.zone.max_d / judge.SPACING)
        steps = np.diff(self.trails[world, :, max(state.trail_points - recent, 0) : state.trail_points])
        if (np.array([leader.cos, leader.sin]) @ steps < -0.3 * judge.SPACING).any():
            return "turning back"
        if leader.speed == 0.0:
            return "standing"
        near = arena.approach_x[0] <= leader.x <= arena.approach_x[1]
        near = near and arena.approach_y[0] <= leader.y <= arena.approach_y[1]
        return "on the bridge" if near and not (self.config.map or self.config.route) else "in the open"

    def measures(self) -> dict[str, Array]:
        hit = [self._what_was_hit(world) if crashed else "" for world, crashed in enumerate(self.outcome == COLLISION)]
        measures = {"leader_crash": self.outcome == LEADER_CRASH, "hit": np.array(hit), "steps": self.state["steps"]}
        return measures | ({"guarded": self.guard.state["guarded"]} if self.guard else {})

    def _what_was_hit(self, world: int) -> str:
        return _HIT[scene.touching(self.state, self.rules, world)]

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        fair = success[~measures["leader_crash"]]
        summary: dict[str, float | None] = {f"collisions_{name}": int((measures["hit"] == name).sum()) for name in _HIT}
        if self.guard:
            summary["guard_share"] = float(measures["guarded"].sum() / measures["steps"].sum())
        if len(fair) < len(success):
            summary["success_rate_without_leader_crashes"] = float(fair.mean()) if len(fair) else None
        return summary

    def mirror(self) -> dict[str, Reflection]:
        return mirror.reflections(self.config)

    def metadata(self) -> dict[str, Any]:
        limits, config = self.config.follower, self.config
        reach = {"full": config.scanner.range, "lidar": config.lidar.range, "rays": config.rays.range}
        return {
            "beam_angles": self.angles.tolist(),
            "max_range": reach.get(config.sensors),
            "action_low": [0.0, -limits.max_turn],
            "action_high": [limits.max_speed, limits.max_turn],
            "action_units": ["m/s", "rad/s"],
        }

    def policy_settings(self) -> Layer:
        return {"drills": 0.0, "stride": 1, "foresight": "actor" if self.config.foresight == "actor" else "none"}
