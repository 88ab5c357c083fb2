"""A differential-drive robot and its lidar, as settings. The defaults are a TurtleBot 4."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from trundle.core.portable import Array
from trundle.core.settings import Settings
from trundle.core.spans import Span
from trundle.robots.commands import HISTORY

MAX_DELAY_STEPS = HISTORY - 2


class Robot(Settings):
    """A differential drive."""

    footprint: tuple[Annotated[float, Field(gt=0, le=20)], ...] = Field((0.342,), min_length=1, max_length=2)
    """Metres: [diameter] of a round body, or [length, width] of a box, centred between the wheels."""
    max_speed: float = Field(0.26, gt=0, le=30)
    """Forward, m/s."""
    reverse_speed: float = Field(0.0, ge=0, le=30)
    """Backward, m/s."""
    max_turn: float = Field(1.0, gt=0, le=30)
    """rad/s."""
    acceleration: float = Field(0.9, gt=0)
    """m/s², speeding up and braking."""
    turn_acceleration: float = Field(3.2, gt=0)
    """rad/s²."""
    delay: Span = (0.0, 0.5)
    """Seconds from a scan until the wheels get the command. One number, or a range to draw from."""
    gain: Span = (0.9, 1.1)
    """True over commanded speed; and, drawn apart, turn rate. One number or a range."""
    odometry_noise: Span = (0.0, 0.05)
    """Standard deviation of the measured speed and turn rate, over their limits. One number or a range."""
    pose_noise: Span = (0.0, 0.04)
    """Standard deviation of the slowly wandering error in position (m) and heading (rad). Or a range."""

    @property
    def body(self) -> tuple[float, float, float]:
        """Half length, half width and radius of the box with round corners that the geometry takes."""
        if len(self.footprint) == 1:
            return 0.0, 0.0, self.footprint[0] / 2
        return self.footprint[0] / 2, self.footprint[1] / 2, 0.0

    @property
    def reach(self) -> float:
        """The radius that the body sweeps when it turns on the spot."""
        return math.hypot(*self.footprint) / 2


class Lidar(Settings):
    """The scanner that the policy sees through. The pilot resamples a real scanner to it."""

    beams: int = Field(144, ge=2, le=4096)
    """Evenly spaced, from right to left."""
    field: float = Field(math.tau, gt=0)
    """Field of view in radians; 6.283 is a full turn."""
    min_range: float = Field(0.15, ge=0)
    """Metres. Anything nearer reads as this."""
    max_range: float = Field(3.0, gt=0, le=200)
    """Metres. The policy sees no farther, whatever the real scanner does."""
    mount: tuple[float, float, float] = (-0.04, 0.0, 0.0)
    """Forward (m), left (m) and yaw (rad) of the middle of the field, in the robot's frame."""
    sectors: int = Field(36, ge=1)
    """The policy gets the nearest reading in each of this many equal groups of beams."""
    noise: Span = (0.005, 0.02)
    """Standard deviation of a range, in metres. One number, or a range to draw from."""
    dropout: Span = (0.0, 0.05)
    """Share of beams that return nothing. One number or a range."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.field > math.tau + 0.02:
            raise ValueError(f"field is in radians, so {self.field:g} degrees is {math.radians(self.field):.3f}")
        if self.sectors > self.beams:
            raise ValueError(f"{self.sectors} sectors are more than the {self.beams} beams; lower sectors")
        if self.min_range >= self.max_range:
            raise ValueError("min_range is not under max_range; lower it")
        if self.dropout[-1] > 1:
            raise ValueError("dropout is a share; give it between 0 and 1")
        return self

    def angles(self) -> Array:
        """(beams,) radians from the middle of the field. Each beam stands in the middle of an equal slice."""
        return ((np.arange(self.beams) + 0.5) / self.beams - 0.5) * min(self.field, math.tau)


def body_along_beams(robot: Robot, lidar: Lidar) -> Array:
    """(beams,) metres from the lidar to where each beam leaves the body, to the millimetre."""
    half_length, half_width, radius = robot.body
    x, y, yaw = lidar.mount
    angles, along = lidar.angles()[:, None] + yaw, np.linspace(0.0, robot.reach + math.hypot(x, y), 1000)
    beyond_x = np.maximum(np.abs(x + along * np.cos(angles)) - half_length, 0.0)
    beyond_y = np.maximum(np.abs(y + along * np.sin(angles)) - half_width, 0.0)
    return (along * (np.hypot(beyond_x, beyond_y) <= radius)).max(axis=1).round(3)


JACKAL = {
    "robot": {
        "footprint": (0.508, 0.430),
        "max_speed": 2.0,
        "reverse_speed": 0.5,
        "max_turn": 4.0,
        "acceleration": 20.0,
        "turn_acceleration": 25.0,
    },
    "lidar": {
        "beams": 160,
        "field": 1.5 * math.pi,
        "min_range": 0.1,
        "max_range": 4.0,
        "mount": (0.055, 0.0, 0.0),
        "sectors": 40,
        "noise": (0.001, 0.01),
        "dropout": (0.0, 0.01),
    },
    "dt": 0.1,
}
