"""The `follow` pilot: a scan, odometry and the leader's position go in, and a speed and a turn rate come out."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trundle.core import records
from trundle.core.errors import UserError
from trundle.deploy.messages import Command, Odometry, Scan, stale
from trundle.deploy.pilot import LidarPilot
from trundle.deploy.policy import Policy, load_policy
from trundle.tasks.follow import senses

__all__ = ["Command", "FollowPilot", "Odometry", "Scan", "Sighting"]

_PATIENCE_S = 3.0
_JUMP_M = 20.0  # Odometry or a sighting that leaps this far makes the remembered track worthless.


class Sighting(NamedTuple):
    """Where the leader's centre was measured: metres forward and left of the robot's centre."""

    time: float
    x: float
    y: float


class FollowPilot(LidarPilot):
    """Runs a `follow` policy with `full` sensors on a robot. Call `step` about every `period` seconds."""

    _rest = (-1.0, 0.0)

    def __init__(
        self,
        policy: str | Path | Policy,
        mount: tuple[float, float, float] | None = None,
        upside_down: bool = False,
        timeout: float = 0.5,
        patience: float | None = None,
        delay: float | None = None,
    ) -> None:
        """`mount` is the scanner's x, y and yaw on the robot; by default its centre, facing forward.

        A scan or odometry older than `timeout` seconds stops the robot, as does a leader unseen for `patience`:
        by default 3 s for a policy that was trained to lose sight of it, and otherwise `timeout`. `delay` is the
        seconds from a command to the wheels, which the pilot otherwise measures.
        """
        self._policy = policy if isinstance(policy, Policy) else load_policy(policy, threads=1)
        card = self._policy.card
        if card.tracking is None:
            raise UserError(
                f"The policy {self._policy.path} is not one for follow with the full sensors and no foresight; "
                "give one that is, such as pretrained:follow-field."
            )
        super().__init__(card, mount, upside_down, timeout, delay)
        self._tracking, self._memory = card.tracking, records.plain(senses.Memory)
        self._memory.track = np.array(self._memory.track)
        self._obs = np.zeros(senses.layout(self._lidar, {}).size, np.float32)
        self._sectors = np.arange(self._lidar.sectors) * self._lidar.beams // self._lidar.sectors
        self._seen_at: float | None = None
        self.patience = (_PATIENCE_S if card.tracking.loses_sight else timeout) if patience is None else patience
        self._stop("no leader")

    def step(self, scan: Scan | None, odometry: Odometry | None, leader: Sighting | None, now: float) -> Command:
        """The command to send. It is a stop whenever `status` is not "driving".

        `leader` is the latest sighting, or None. A sighting counts once, as if made from the present pose.
        """
        if problem := self._sense(scan, odometry, now):
            if problem == "faulty odometry":  # The leader's track was laid in the frame that has gone wrong.
                self._memory.points = 0
            return self._stop(problem)
        assert odometry is not None
        memory, pose = self._memory, np.array([odometry.x, odometry.y, odometry.heading])
        if memory.points and (now < memory.time or math.dist(pose[:2], (memory.x, memory.y)) > 2 * _JUMP_M):
            memory.points = 0
        if leader := self._if_new(leader, now):
            self._seen_at = leader.time
        if problem := stale(now, self.patience, leader=self._seen_at if leader or memory.points else None):
            return self._stop(problem)
        dt = senses.remember(
            memory, self._tracking, now, pose, leader is not None, leader[1:] if leader else (0.0, 0.0)
        )
        rates, ranges = (odometry.speed, odometry.turn_rate), self._scanner.beams(self._sweep, (0.0, 0.0, 0.0))
        self._behind = math.dist(pose[:2], (memory.x, memory.y))
        nearest = np.minimum.reduceat(ranges, self._sectors)
        senses.observe(memory, self._tracking, dt, pose, rates, self.action, nearest, self._obs)
        return self._drive(*self._act(self._policy, self._obs, odometry[1:], ranges))

    def _is_cornered(self) -> bool:
        """A follower that is near its leader has no need to move."""
        return self._behind > self._tracking.max_d and super()._is_cornered()

    def _if_new(self, leader: Sighting | None, now: float) -> Sighting | None:
        """The sighting, unless it has been counted, is stale or cannot be true."""
        if leader is None or leader.time == self._seen_at or stale(now, self.timeout, leader=leader.time):
            return None
        return leader if math.hypot(leader.x, leader.y) < _JUMP_M else None
