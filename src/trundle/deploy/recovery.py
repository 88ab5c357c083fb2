"""Creeping out of a place where the guard holds a robot, and its policy only asks for the same again."""

import math

from trundle.deploy.odometer import Pose
from trundle.robots.spec import RobotSpec

_HELD_S = 0.9
_MOVED_M, _MOVED_RAD = 0.05, 0.3
_SAME_PLACE_M = 1.0
_CREEP = 0.2  # m/s.
_TRIES = (-2.0, 1.0, -3.0)  # Seconds forward or back. Mostly a thing beside the body keeps it from turning.


class Recovery:
    """For a robot that can reverse. It tries three times in one place, and then leaves it to be `blocked`."""

    def __init__(self, robot: RobotSpec) -> None:
        self._speed, self._tries = min(robot.reverse_speed, _CREEP), 0
        self._since = self._until = self._last = -math.inf
        self._still = self._place = (math.inf, math.inf, 0.0)

    def steer(self, asked: tuple[float, float], pose: Pose, now: float) -> tuple[float, float]:
        """The m/s and rad/s to send through the guard."""
        if math.dist(pose[:2], self._place[:2]) > _SAME_PLACE_M:
            self._tries, self._until = 0, -math.inf
        paused, self._last = not 0.0 <= now - self._last < _HELD_S, now
        if paused or math.dist(pose[:2], self._still[:2]) > _MOVED_M or abs(pose[2] - self._still[2]) > _MOVED_RAD:
            self._still, self._since, self._until = pose, now, -math.inf if paused else self._until
        elif now - self._since >= _HELD_S:  # A try that the guard refuses gives way to the next.
            self._since, self._until = now, -math.inf
            if self._speed and self._tries < len(_TRIES):
                self._place = self._place if self._tries else pose
                self._tries, self._until = self._tries + 1, now + abs(_TRIES[self._tries])
        return (math.copysign(self._speed, _TRIES[self._tries - 1]), 0.0) if now < self._until else asked
