"""The `follow` pilot: a scan, odometry and the leader's position go in, and a speed and a turn rate come out."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trundle.control.outline import SECTORS
from trundle.core import records
from trundle.core.errors import UserError
from trundle.core.geometry import compose, relative, to_frame
from trundle.deploy.messages import Command, Odometry, Scan, stale
from trundle.deploy.odometer import Pose
from trundle.deploy.own_robot import with_robot
from trundle.deploy.people import PeopleTracker
from trundle.deploy.pilot import LidarPilot
from trundle.deploy.policy import Policy, load_policy
from trundle.sensors.people.tracks import Tracks
from trundle.tasks.follow import senses
from trundle.tasks.follow.person import senses as person

__all__ = ["Command", "FollowPilot", "Odometry", "Scan", "Sighting"]

_PATIENCE_S, _SEARCH_S = 3.0, 10.0
_JUMP_M = 20.0  # Odometry or a sighting that leaps this far makes the remembered track worthless.
_SLACK_M = 1.0  # Within this of the set distance, a robot has no need to move.
_STILL = 0.05  # m/s and rad/s.


class Sighting(NamedTuple):
    """Where the leader's centre was measured: metres forward and left of the robot's centre."""

    time: float
    x: float
    y: float


class FollowPilot(LidarPilot):
    """Runs a `follow` policy, for a person or with `full` sensors. Call `step` about every `period` seconds."""

    people: PeopleTracker | None = None
    """Behind a person, the tracker that finds the bystanders. A caller may share it, or put their own here."""

    def __init__(
        self,
        policy: str | Path | Policy,
        mount: tuple[float, float, float] | None = None,
        upside_down: bool = False,
        timeout: float = 0.5,
        patience: float | None = None,
        delay: float | None = None,
        robot: str | Mapping[str, Any] | None = None,
        distance: float | None = None,
    ) -> None:
        """`mount` is the scanner's x, y and yaw on the robot; by default its centre, facing forward.

        A scan or odometry older than `timeout` seconds stops the robot, as does a leader unseen for `patience`:
        by default 10 s behind a person, 3 s for another policy that was trained to lose sight of it, and otherwise
        `timeout`. `delay` is the seconds from a command to the wheels, which the pilot otherwise measures.

        A policy that trained on many robots takes the `robot` to drive, as "jackal" or the keys of `[env.robot]`,
        and the `distance` to keep in metres.
        """
        self._policy = policy if isinstance(policy, Policy) else load_policy(policy, threads=1)
        card = self._policy.card
        self._tracking, ranges = card.tracking, card.following.ranges if card.following else {}
        if (robot is not None or distance is not None) and not ranges:
            raise UserError(
                f"The policy {self._policy.path} knows only its own robot and distance; leave those out, "
                "or give pretrained:follow-person."
            )
        if distance is not None and not ranges["distance"][0] <= distance <= ranges["distance"][1]:
            raise UserError("The distance cannot be {}; give {:g} to {:g} m.".format(distance, *ranges["distance"]))
        if card.following:
            self._rest, usual = (0.0, 0.0), max(card.following.patience, _SEARCH_S)
            self.people, self._view = PeopleTracker(upside_down=upside_down), records.plain(person.View)
            self._view.distance = distance or card.following.distance
            self._far = self._view.distance + _SLACK_M
        elif card.tracking:
            self._rest, usual = (-1.0, 0.0), _PATIENCE_S if card.tracking.loses_sight else timeout
            self._far = card.tracking.max_d
        else:
            raise UserError(
                f"The policy {self._policy.path} is not one for follow behind a person, or with the full sensors and "
                "no foresight; give one that is, such as pretrained:follow-person."
            )
        super().__init__(card if robot is None else with_robot(card, robot, ranges), mount, upside_down, timeout, delay)
        self._mount = self._scanner.x, self._scanner.y, 0.0 if mount is None else float(mount[2])
        self._seen_at: float | None = None
        self.patience = usual if patience is None else patience
        self._stop("no leader")

    def _restart(self) -> None:
        super()._restart()
        self._memory = records.plain(senses.Memory)
        self._memory.track = np.array(self._memory.track)
        if self.people:
            self.people.reset()

    def step(self, scan: Scan | None, odometry: Odometry | None, leader: Sighting | None, now: float) -> Command:
        """The command to send. It is a stop whenever `status` is not "driving".

        `leader` is the latest sighting, or None. A sighting counts once. A person's is placed by its stamp, and a
        vehicle's as if made from the present pose.
        """
        if problem := self._sense(scan, odometry, now):
            if problem == "faulty odometry":  # The leader's track was laid in the frame that has gone wrong.
                self._memory.points = 0
            return self._stop(problem)
        assert scan is not None and odometry is not None
        memory, pose = self._memory, odometry[1:4]
        if self.people:  # A caller who shares the tracker may have given it this scan already, in another frame.
            self.people.update(scan, compose(self._scan_pose, self._mount))
            pose = compose(self.people.pose, relative((0.0, 0.0, 0.0), self._mount))
        if memory.points and math.dist(pose[:2], (memory.x, memory.y)) > 2 * _JUMP_M:
            memory.points = 0
        if leader := self._if_new(leader, now):
            if self.people and stale(leader.time, self.patience, last=self._seen_at):
                memory.points = 0  # Where they were so long ago says nothing of the way to them.
            self._seen_at = leader.time
        if problem := stale(now, self.patience, leader=self._seen_at if leader or memory.points else None):
            return self._stop(problem)
        if self.people:
            command = self._follow_person(self.people.tracks, pose, scan.time, leader)
        else:
            command = self._follow_vehicle(odometry, leader, now)
        self._behind = math.dist(pose[:2], (memory.x, memory.y))
        return self._drive(*command)

    def _follow_vehicle(self, odometry: Odometry, leader: Sighting | None, now: float) -> tuple[float, float]:
        assert self._tracking is not None
        memory, pose, lidar = self._memory, np.array(odometry[1:4]), self._lidar
        sighting = leader[1:] if leader else (0.0, 0.0)
        dt = senses.remember(memory, self._tracking.leader_noise, now, pose, leader is not None, sighting)
        ranges, obs = self._scanner.beams(self._sweep, (0.0, 0.0, 0.0)), np.zeros(senses.FEATURES.size + lidar.sectors)
        nearest = np.minimum.reduceat(ranges, np.arange(lidar.sectors) * lidar.beams // lidar.sectors)
        senses.observe(memory, self._tracking, dt, pose, odometry[4:], self.action, nearest, obs)
        return self._act(self._policy, obs, odometry[1:], ranges)

    def _follow_person(self, tracks: Tracks, pose: Pose, time: float, leader: Sighting | None) -> tuple[float, float]:
        """All is worked out for the `time` of the scan, when the robot had this `pose` among the `tracks`."""
        assert self._outline is not None
        memory, view, sighting = self._memory, self._view, (0.0, 0.0)
        if leader:
            x, y, _ = relative(compose(self._odometer.pose_at(leader.time), (*leader[1:], 0.0)), self._scan_pose)
            age = time - leader.time if memory.points else 0.0
            forward, left = to_frame(age * memory.vx, age * memory.vy, math.cos(pose[2]), math.sin(pose[2]))
            sighting = x + forward, y + left
        person.remember(memory, max(time, memory.time) if memory.points else time, pose, leader is not None, sighting)
        view.delay, view.action = max(self._now - time, 0.0) + self.delay, self.action.tolist()
        view.blind_back = person.has_blind_back(math.tau * np.count_nonzero(self._scanner.field) / SECTORS)
        obs = [0.0] * person.LAYOUT.size
        person.observe(view, self._robot, memory, tracks, self._outline, pose, self._since_scan, obs)
        self._act(self._policy, obs, (), np.zeros(0))
        return person.to_command(self.action.tolist(), self._robot)

    def _is_cornered(self) -> bool:
        """A follower that is near its leader has no need to move."""
        return self._behind > self._far and super()._is_cornered()

    def _allow(self, command: tuple[float, float]) -> tuple[float, float]:
        self._allowed = super()._allow(command)
        return self._allowed

    def _is_blocked(self, speed: float, held: bool) -> bool:
        """Among people, only a robot that stands anyway is called blocked: one that is kept still is walked into."""
        blocked = super()._is_blocked(speed, held)
        return blocked and (not self.people or (self._behind > self._far and max(map(abs, self._allowed)) < _STILL))

    def _if_new(self, leader: Sighting | None, now: float) -> Sighting | None:
        """The sighting, unless it has been counted, is stale or cannot be true."""
        if leader is None or leader.time == self._seen_at or stale(now, self.timeout, leader=leader.time):
            return None
        return leader if math.hypot(leader.x, leader.y) < _JUMP_M else None
