"""`follow` behind a person, with Gazebo's physics and lidar: the whole chain from legs in a scan to the wheels."""

import logging
import math
from collections.abc import Mapping

import numpy as np

from trundle.backends.gazebo import walls
from trundle.backends.gazebo.config import GazeboSettings
from trundle.backends.gazebo.robot import GazeboRobot
from trundle.core.geometry import compose
from trundle.core.portable import Array
from trundle.deploy.follow import FollowPilot
from trundle.deploy.leader import Leader
from trundle.deploy.messages import STOP
from trundle.tasks.follow.person.config import PersonConfig
from trundle.tasks.follow.person.simulator import PersonSimulator
from trundle.tasks.follow.person.state import COLLISION, RUNNING, WALL
from trundle.tasks.task import Driver, Split, Suite
from trundle.worlds.crowds import bodies

_LOG = logging.getLogger("trundle.progress")
_CREEP = 0.1  # m/s. A robot that closes more slowly was walked into.
_ASTRAY_M, _ASTRAY_S = 0.6, 1.0  # Sightings this far from the person, for this long, are of someone else.


class GazeboFollow(PersonSimulator):
    """One world at a time, each in a fresh Gazebo. Step it with `driven_by`."""

    gazebo: GazeboRobot

    def __init__(
        self, config: PersonConfig, settings: GazeboSettings, seed: int, split: Split, suite: Suite | None
    ) -> None:
        super().__init__(config, 1, seed, split, suite)
        self._settings, self.rules.slices = settings, 1

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        super()._start(worlds, ids, keys)
        self.close()
        world, random = self.state[0], np.random.default_rng(keys[0])
        start, edges = (
            (float(world.x), float(world.y), float(world.heading)),
            walls.grid_edges(self.maker.grid, world.x, world.y),
        )
        self.gazebo = GazeboRobot(self.config, self._settings, edges, start, random, legs=self._parts[0])
        self.gazebo.delay = float(self.rig.states["delay"][0])  # As in trundle's simulator, so that episodes pair.
        self._leader, self._command, self._shown = Leader(), STOP, False
        self._turn = self._astray = 0.0

    def driven_by(self, pilot: FollowPilot) -> Driver:
        """For one episode. The robot is shown once whom to follow, and then has only its scans and odometry."""

        def drive(_: object) -> Array:
            assert pilot.people is not None
            scan, odometry, leader = self.gazebo.scan, self.gazebo.odometry, self._leader
            tracks = pilot.people.update(scan, compose(odometry[1:4], self.lidar.mount))
            sighting, person = leader.update(tracks, scan.time, odometry[1:4]), self.crowds.people[0, 0]
            if not self._shown and leader.lock((person.x, person.y)):
                self._shown, sighting = True, leader.update(tracks, scan.time, odometry[1:4])
            if sighting and self._astray < _ASTRAY_S:
                x, y, _ = compose(self.gazebo.truth[:3], (sighting.x, sighting.y, 0.0))
                self._astray = (self._astray + self.step_s) * (math.dist((x, y), (person.x, person.y)) > _ASTRAY_M)
            if leader.must_stop:
                self._command = pilot.step(None, None, None, self.gazebo.now)
            else:
                self._command = pilot.step(scan, odometry, sighting, self.gazebo.now)
            self.rig.states["guarded"] += pilot.guarded
            return pilot.action[None]

        return drive

    def _advance(self, actions: Array) -> None:
        """The task's own step referees a robot that is told to stand where Gazebo has put it."""
        world, people = self.state[0], self.crowds.people[0]
        self.crowds.step(self.outcome, self.step_s, self._surroundings())
        self.gazebo.step(*self._command, self._parts[0])
        truth, turning = self.gazebo.truth, world.turning + abs(actions[0, 1] - self._turn)
        world.x, world.y, world.heading, world.speed, world.turn_rate = *truth[:3], 0.0, 0.0
        world.cos, world.sin = math.cos(truth.heading), math.sin(truth.heading)
        self._run(np.zeros(1, np.int64), np.zeros(0, np.uint64), np.zeros_like(actions))
        world.speed, world.turn_rate, world.turning, self._turn = truth.speed, truth.turn_rate, turning, actions[0, 1]
        if truth.touched:
            self.outcome[0], world.hit, world.drove_into, self.terms.collision[0] = COLLISION, WALL, True, 1.0
        elif self.outcome[0] == COLLISION and world.hit != WALL:
            pose = truth.x, truth.y, world.cos, world.sin
            closing = bodies.closing.py_func(people[world.hit], pose, self.robot.body, truth.speed, truth.turn_rate)  # type: ignore[attr-defined]
            world.drove_into = closing > _CREEP
        if self.outcome[0] != RUNNING:
            _LOG.info("Episode %d in Gazebo: %s after %.1f s", self.episode[0], self.outcome_name(0), self.gazebo.now)

    def explain(self, world: int) -> str:
        if self._astray >= _ASTRAY_S:
            return "followed a stranger"
        return super().explain(world) or (self._leader.status if self._leader.must_stop else "")

    def measures(self) -> dict[str, Array]:
        return super().measures() | {"astray": np.array([self._astray >= _ASTRAY_S])}

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        return super().summarise(measures, success) | {"followed_a_stranger": int(measures["astray"].sum())}

    def close(self) -> None:
        if hasattr(self, "gazebo"):
            self.gazebo.close()
