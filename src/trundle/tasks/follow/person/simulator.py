"""The batched simulator of `follow` behind a person."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trundle.control import outline
from trundle.control import rig as rigs
from trundle.core import records, threads
from trundle.core.layout import DRIVE, Reflection
from trundle.core.portable import Array
from trundle.robots.spec import RobotSpec
from trundle.sensors.spec import LidarSpec
from trundle.tasks.follow.person import drawing, senses, step, suites
from trundle.tasks.follow.person.config import PersonConfig
from trundle.tasks.follow.person.scenes import Course, Maker
from trundle.tasks.follow.person.senses import NARROWEST_FIELD, RANGES, TOP_SPEED, TOP_TURN, Following
from trundle.tasks.follow.person.state import COLLISION, OUTCOMES, STEERED, WALL, Batch, Rules, World
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Split, Suite
from trundle.worlds import shapes
from trundle.worlds.crowds.batch import Crowds, Surroundings, Watcher

_DRAWN_ROBOTS = 256
_HIT = ("wall", "person", "bystander")


def _draw_models(robot: RobotSpec, lidar: LidarSpec, guarded: bool, count: int) -> Array:
    """The config's robot, then `count` others from `RANGES` with its errors."""
    random, pairs = np.random.default_rng(0), [(robot, lidar)]
    for _ in range(count):
        drawn = {name: random.uniform(*span) for name, span in RANGES.items() if name != "distance"}
        length, width = drawn.pop("length"), drawn.pop("width")
        footprint = (min(length, width),) if random.random() < 0.15 else (length, min(width, length))
        skid = (0.0, 0.14 * (random.random() < 0.3))
        errors = {name: getattr(robot, name) for name in ("delay", "gain", "odometry_noise")}
        mount = (random.uniform(0.0, 0.4 * footprint[0]) * (random.random() < 0.6), 0.0, 0.0)
        pairs.append((RobotSpec.of(footprint, **drawn, **errors, skid=skid), dataclasses.replace(lidar, mount=mount)))
    models = [rigs.make_model(*pair, guarded) for pair in pairs]
    return np.concatenate(models, dtype=models[0].dtype).view(np.recarray)


class PersonSimulator(Simulator[PersonConfig]):
    outcomes = OUTCOMES
    truncations = ("success", "timeout")  # Ending on success would forfeit the running reward.

    def __init__(
        self, config: PersonConfig, num_worlds: int, seed: int = 0, split: Split = "train", suite: Suite | None = None
    ) -> None:
        super().__init__(config, num_worlds, seed, split, suite)
        robot, lidar = self.robot, self.lidar = config.robot.spec(), config.lidar.spec()
        self.step_s, variety = config.dt, config.variety if split == "train" else 0.0
        self.maker, self._pool = Maker(config, split), records.zeros(Course, self.pool_size)
        watcher = Watcher(robot.reach, lidar.max_range, config.lidar.height)
        self.crowds = Crowds(config, num_worlds, self.maker.grid, np.zeros((0, shapes.COLUMNS)), watcher, STEERED)
        self.state = records.zeros(World, num_worlds)
        self.layouts, self.observation_space = {"observation": senses.LAYOUT}, senses.LAYOUT.space()
        self.obs = np.zeros((num_worlds, senses.LAYOUT.size), np.float32)
        self.ranges = np.zeros((num_worlds, lidar.beams), np.float32)
        self._parts = np.zeros((num_worlds, self.crowds.rows, shapes.COLUMNS))
        self._routes, self._points = np.zeros(self.state.course.route.shape), np.zeros(num_worlds, np.int64)
        self.rig = rigs.make_rig(robot, lidar, True, num_worlds)._replace(
            models=_draw_models(robot, lidar, config.guard, _DRAWN_ROBOTS if variety else 0)
        )
        self.rig.models["outlined"] = True
        masked = int(np.count_nonzero(lidar.angles() > NARROWEST_FIELD / 2))
        slices = outline.slice_beams(lidar.bearings())
        kept = (slices.beam >= masked) & (slices.beam < lidar.beams - masked)
        self.rules = records.one(
            Rules,
            **dict(config) | dict(config.person) | {"variety": variety},
            radius=config.crowd.radius,
            distances=RANGES["distance"],
            slices=rigs.slices_in_step(robot, config.dt, sweep=0.08),
            blind_back=senses.has_blind_back(lidar.field),
            masked=masked,
        )
        crowds = self.crowds
        held = self.state, crowds.people, crowds.states, crowds.robots, self._parts, self.ranges, self.obs
        narrow = outline.by_sector(outline.Slices(*(part[kept] for part in slices)))
        self._arguments = Batch(*map(np.asarray, held)), step.Setup(self.rules, self.maker.grid, self.rig, narrow)
        needed = dataclasses.replace(lidar, field=min(lidar.field, NARROWEST_FIELD)) if config.variety else lidar
        following = Following(config.distance, config.patience, RANGES if config.variety else {})
        self.specs = {"robot": robot, "lidar": needed, "following": following}

    @classmethod
    def read_suite(cls, path: Path, config: Any) -> Suite:
        return suites.read_suite(path.as_posix())

    def _surroundings(self) -> Surroundings:
        return Surroundings(self._routes, self._points, self._parts, np.full(self.num_worlds, self.crowds.rows))

    def _make(self, slots: Array, keys: Array) -> None:
        for slot, key in zip(slots, keys, strict=True):
            self.maker.make(self._pool[slot], key)

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        courses = self.state.course
        if self.suite is None:
            courses[worlds] = self._pool[self.pool_slots(ids, self._make)]
        else:
            for world, number, key in zip(worlds, ids, keys, strict=True):
                self.maker.make(courses[world], key, *self.suite.episodes[number])
        self._routes[worlds], self.crowds.robots[worlds] = courses.route[worlds], courses.start[worlds]
        self._points[worlds] = courses.ends[worlds, courses.legs[worlds]] + 1
        self.crowds.people.present[worlds] = False
        self.crowds.populate(worlds, keys, self._surroundings())
        self._run(np.ascontiguousarray(worlds, np.int64), keys, np.zeros((self.num_worlds, 2), np.float32))

    def _advance(self, actions: Array) -> None:
        self.crowds.step(self.outcome, self.step_s, self._surroundings())
        self._run(np.flatnonzero(self.outcome == RUNNING), np.zeros(0, np.uint64), actions)

    def _run(self, worlds: Array, keys: Array, actions: Array) -> None:
        threads.split(
            step.run, len(worlds), worlds, keys, actions, *self._arguments, self.terms, self.outcome, grain=32
        )

    def arrays(self) -> dict[str, Array]:
        own = {"parts": self._parts, "routes": self._routes, "points": self._points, "robots": self.crowds.robots}
        return super().arrays() | records.fields("rig", self.rig.states) | self.crowds.arrays() | own

    def draw(self, world: int) -> Array:
        return drawing.draw(self, world)

    def readout(self, world: int) -> str:
        state, person = self.state[world], self.crowds.people[world, 0]
        return (
            f"robot {state.speed:.2f} m/s   person {math.hypot(person.vx, person.vy):.2f} m/s   {state.distance:.1f} m"
        )

    def _what_was_hit(self) -> Array:
        """An index into `_HIT` for each world, or -1."""
        return np.where(self.outcome == COLLISION, np.minimum(self.state.hit - WALL, 2), -1)

    def explain(self, world: int) -> str:
        if (hit := self._what_was_hit()[world]) < 0:
            return ""
        return f"drove into a {_HIT[hit]}" if self.state.drove_into[world] else f"a {_HIT[hit]} walked into it"

    def measures(self) -> dict[str, Array]:
        summed = {name: self.state[name] for name in ("steps", "total_distance", "personal", "hidden", "turning")}
        guarded = {"guarded": self.rig.states["guarded"]} if self.config.guard else {}
        return summed | guarded | {"hit": self._what_was_hit(), "drove_into": self.state.drove_into}

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        names = {"mean_distance_m": "total_distance", "personal_zone_share": "personal", "hidden_share": "hidden"}
        summary: dict[str, float | None] = {
            name: float(np.mean(measures[summed] / measures["steps"])) for name, summed in names.items()
        }
        summary["turn_change"] = float(np.mean(measures["turning"] / measures["steps"]) / 2)
        summary |= {f"collisions_{name}": int((measures["hit"] == index).sum()) for index, name in enumerate(_HIT)}
        summary["collisions_moving"] = int((measures["drove_into"] & (measures["hit"] >= 0)).sum())
        return summary | rigs.guard_share(measures)

    def mirror(self) -> dict[str, Reflection] | None:
        reflections = {"action": DRIVE.reflection(), "observation": senses.LAYOUT.reflection()}
        return None if any(self.lidar.mount[1:]) else reflections

    def action_for(self, speed: Array, turn: Array) -> Array:
        """The action that commands these m/s and rad/s."""
        return np.clip(np.stack([speed / TOP_SPEED, turn / TOP_TURN], axis=-1), -1.0, 1.0).astype(np.float32)

    def steer(self, forward: float, left: float) -> Array:
        return np.array([0.75 * forward, 0.6 * left], np.float32)

    def metadata(self) -> dict[str, Any]:
        top = [TOP_SPEED, TOP_TURN]
        scales = {"action_low": [-limit for limit in top], "action_high": top, "action_units": ["m/s", "rad/s"]}
        return {"beam_angles": self.lidar.bearings().tolist(), "max_range": self.lidar.max_range, **scales}
