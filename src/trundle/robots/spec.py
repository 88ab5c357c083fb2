"""A differential drive as plain numbers, for kernels, the policy card and pilots alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from trundle.core.portable import Numbers, portable
from trundle.core.records import Record

UNIT_SPREAD = math.sqrt(3.0)
"""Uniform noise within ± this has a standard deviation of 1."""


@dataclass(frozen=True)
class RobotSpec(Record):
    """The body is a box grown by `radius`, centred between the wheels. The rest are as in `config.Robot`."""

    half_length: float
    half_width: float
    radius: float
    max_speed: float
    reverse_speed: float
    max_turn: float
    acceleration: float
    turn_acceleration: float
    delay: tuple[float, float]
    gain: tuple[float, float] = (1.0, 1.0)
    odometry_noise: tuple[float, float] = (0.0, 0.0)
    pose_noise: tuple[float, float] = (0.0, 0.0)
    skid: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def of(cls, footprint: tuple[float, ...], **limits: Any) -> "RobotSpec":
        if len(footprint) == 1:
            return cls(0.0, 0.0, footprint[0] / 2, **limits)
        return cls(footprint[0] / 2, footprint[1] / 2, 0.0, **limits)

    @property
    def body(self) -> tuple[float, float, float]:
        return self.half_length, self.half_width, self.radius

    @property
    def reach(self) -> float:
        """The radius that the body sweeps when it turns on the spot."""
        return math.hypot(self.half_length, self.half_width) + self.radius

    def slowed(self, least: tuple[float, float], share: float = 1.0) -> "RobotSpec":
        """With its accelerations this `share` of the way down to the `least` m/s² and rad/s²."""
        own = self.acceleration, self.turn_acceleration
        ahead, turning = (most - share * max(most - low, 0.0) for most, low in zip(own, least, strict=True))
        return replace(self, acceleration=ahead, turn_acceleration=turning)

    def action_scales(self) -> Mapping[str, Any]:
        """What actions of -1 and 1 command, for a policy's metadata."""
        low, high = [0.0 - self.reverse_speed, -self.max_turn], [self.max_speed, self.max_turn]
        return {"action_low": low, "action_high": high, "action_units": ["m/s", "rad/s"]}


@portable
def speed_errors(robot: RobotSpec) -> tuple[float, float]:
    """The most by which odometry's m/s and rad/s are out."""
    share = UNIT_SPREAD * robot.odometry_noise[1]
    return share * robot.max_speed, share * robot.max_turn


@portable
def to_command(action: Numbers, robot: RobotSpec) -> tuple[float, float]:
    """An action in [-1, 1] as m/s and rad/s."""
    span = robot.max_speed + robot.reverse_speed
    return 0.5 * (action[0] + 1.0) * span - robot.reverse_speed, action[1] * robot.max_turn


def to_action(speed: Any, turn_rate: Any, robot: RobotSpec) -> tuple[Any, Any]:
    """The inverse of `to_command`, for numbers or arrays."""
    span = robot.max_speed + robot.reverse_speed
    return 2.0 * (speed + robot.reverse_speed) / span - 1.0, turn_rate / robot.max_turn
