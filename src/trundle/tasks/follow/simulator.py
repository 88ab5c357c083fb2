"""The batched `follow` simulator."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from trundle.control.rig import guard_share
from trundle.core.layout import DRIVE, Layout, Reflection
from trundle.core.portable import Array
from trundle.core.settings import Layer
from trundle.core.threads import split as in_parallel
from trundle.sensors import extras
from trundle.tasks.follow import full_sensors, given, guarding, judge, paper_sensors, scene, senses, step
from trundle.tasks.follow.config import FollowConfig, RobotFollowConfig
from trundle.tasks.follow.state import COLLISION, LEADER_CRASH, OUTCOMES, empty_layouts, make_rules
from trundle.tasks.follow.worlds import Worlds
from trundle.tasks.simulator import RUNNING, Simulator, fields
from trundle.tasks.task import Split, Suite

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
        self.rig, self._is_robot = guarding.make_rig(config, num_worlds), isinstance(config, RobotFollowConfig)
        self._extras = {name: setting for name, setting in config.extras.model_dump().items() if setting}
        self.specs: dict[str, Any] = {}
        if config.sensors == "full":
            lidar = config.beams()
            self.angles, self.full = lidar.bearings(), full_sensors.make_kit(lidar, num_worlds)
            self._lay_out(senses.layout(lidar, self._extras))
            if config.foresight != "actor":
                tracking = senses.Tracking.of(config.model_dump())
                self.specs = {"robot": config.vehicle(), "lidar": lidar, "extras": self._extras, "tracking": tracking}
        else:
            self.angles, self.kit = paper_sensors.beam_angles(config), paper_sensors.make_kit(config, num_worlds)
            self._lay_out(paper_sensors.make_layout(config))

    def _lay_out(self, sensed: Layout) -> None:
        foresight, self._sensed_size = self.config.foresight, sensed.size
        own = Layout(*sensed.parts, *full_sensors.FORESIGHT.parts) if foresight == "actor" else sensed
        self.layouts, self.observation_space = {"observation": own}, own.space()
        self.obs = self.sensed = self._foreseen = np.zeros((self.num_worlds, own.size), np.float32)
        if foresight == "critic":
            self.observation_space = spaces.Dict(
                [("observation", own.space()), ("critic", full_sensors.FORESIGHT.space())]
            )
            self._foreseen = np.zeros((self.num_worlds, full_sensors.FORESIGHT.size), np.float32)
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
        step.begin(worlds, rows, keys, source, self.live, self.trails, self.worlds.grid, self.rules, self.rig)
        self._sense(0, len(worlds), worlds)
        self._read_extras()

    def _advance(self, actions: Array) -> None:
        running = (self.outcome == RUNNING).nonzero()[0]
        in_parallel(self._advance_share, len(running), running, actions, grain=96)
        self._read_extras()

    def _advance_share(self, first: int, stop: int, worlds: Array, actions: Array) -> None:
        share, grid = (first, stop, worlds, self.live), self.worlds.grid
        if self.rig:
            guarding.send(*share, grid, self.rules, self.rig, actions, self._is_robot)
        step.advance(*share, self.trails, grid, self.rules, actions, self.rig, self.terms, self.outcome)
        self._sense(first, stop, worlds)

    def _sense(self, first: int, stop: int, worlds: Array) -> None:
        share = first, stop, worlds, self.live
        if self.config.sensors == "full":
            rig = self.rig if self._is_robot else None
            full_sensors.read(*share, self.worlds.grid, self.rules, self.full, rig, self.sensed)
        else:
            paper_sensors.read(*share, self.worlds.grid, self.rules, self.kit, self.sensed)
        if self.config.foresight != "none":
            full_sensors.foresee(*share, self.rules, self._foreseen)

    def compile_share(self) -> None:
        """The sensors', since the step has most of its functions in common with the start."""
        self._sense(0, 0, np.zeros(0, np.intp))

    def _read_extras(self) -> None:
        if self._extras and self.config.sensors == "full":
            values = extras.read(
                self._extras, extras.Readings(self.full.odometry, self.full.ranges, self.config.beams())
            )
            self.sensed[:, self._sensed_size - values.shape[1] : self._sensed_size] = values

    def arrays(self) -> dict[str, Array]:
        arrays = super().arrays() | {"boxes": self.live.boxes, "route": self.live.route, "trails": self.trails}
        if self.rig:
            arrays |= fields("rig", self.rig.states)
        if self.config.sensors != "full":
            return arrays | {"history": self.kit.history, "posts": self.kit.posts}
        arrays |= fields("memory", self.full.memories) | {"ranges": self.full.ranges}
        return arrays | ({"odometry": self.full.odometry} if self._extras else {})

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
        return measures | ({"guarded": self.rig.states["guarded"]} if self.rig and self.config.guard else {})

    def _what_was_hit(self, world: int) -> str:
        return _HIT[scene.touching(self.state, self.rules, world)]

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        fair = success[~measures["leader_crash"]]
        summary: dict[str, float | None] = {f"collisions_{name}": int((measures["hit"] == name).sum()) for name in _HIT}
        summary |= guard_share(measures)
        if len(fair) < len(success):
            summary["success_rate_without_leader_crashes"] = float(fair.mean()) if len(fair) else None
        return summary

    def mirror(self) -> dict[str, Reflection] | None:
        if self._is_robot and any(self.config.beams().mount[1:]):
            return None
        critic = {"critic": full_sensors.FORESIGHT} if self.config.foresight == "critic" else {}
        return {name: layout.reflection() for name, layout in (self.layouts | critic | {"action": DRIVE}).items()}

    def metadata(self) -> dict[str, Any]:
        config = self.config
        reach = (
            config.beams().max_range
            if config.sensors == "full"
            else getattr(getattr(config, config.sensors), "range", None)
        )
        return {"beam_angles": self.angles.tolist(), "max_range": reach, **config.vehicle().action_scales()}

    def policy_settings(self) -> Layer:
        return {"stride": 1, "foresight": "actor" if self.config.foresight == "actor" else "none"}
