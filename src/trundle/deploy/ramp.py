"""Keeps a robot that may be quicker than its pilot assumes from running ahead of the forecast."""

import math

from trundle.core.geometry import clip
from trundle.deploy.messages import STOP, Command
from trundle.robots.spec import RobotSpec


class Ramp:
    """Commands speed up no faster than `robot` can. They slow at once, which only ends the same arc sooner."""

    def __init__(self, robot: RobotSpec) -> None:
        self._limits = robot.acceleration, robot.turn_acceleration
        self._rates, self._asked, self._time = [0.0, 0.0], STOP, math.inf

    def limit(self, asked: Command, now: float, hold: float) -> Command:
        """What to send for the next `hold` seconds."""
        sent, elapsed = [], now - self._time if now > self._time else 0.0
        for axis, limit in enumerate(self._limits):
            rate = self._rates[axis]
            rate = self._rates[axis] = clip(self._asked[axis], rate - limit * elapsed, rate + limit * elapsed)
            sent.append(clip(asked[axis], min(rate - limit * hold, 0.0), max(rate + limit * hold, 0.0)))
        self._asked, self._time = asked, now if math.isfinite(now) else self._time
        return Command(*sent)
