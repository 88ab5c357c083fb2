"""A lidar as plain numbers, for kernels, the policy card and pilots alike."""

import math
from dataclasses import dataclass

import numpy as np

from trundle.core.portable import Array
from trundle.core.records import Record
from trundle.robots.spec import RobotSpec


@dataclass(frozen=True)
class LidarSpec(Record):
    """As in `config.Lidar`."""

    beams: int
    field: float
    min_range: float
    max_range: float
    mount: tuple[float, float, float]
    sectors: int
    noise: tuple[float, float] = (0.0, 0.0)
    dropout: tuple[float, float] = (0.0, 0.0)
    height: tuple[float, float] = (0.2, 0.2)

    def angles(self) -> Array:
        """(beams,) radians from the middle of the field. Each beam stands in the middle of an equal slice."""
        return ((np.arange(self.beams) + 0.5) / self.beams - 0.5) * min(self.field, math.tau)

    def bearings(self) -> Array:
        """(beams,) radians from the robot's heading."""
        return self.angles() + self.mount[2]

    def within(self, robot: RobotSpec) -> Array:
        """(beams,) metres from the lidar to where each beam leaves the body, to the millimetre."""
        (x, y, _), bearings = self.mount, self.bearings()[:, None]
        along = np.linspace(0.0, robot.reach + math.hypot(x, y), 1000)
        beyond_x = np.maximum(np.abs(x + along * np.cos(bearings)) - robot.half_length, 0.0)
        beyond_y = np.maximum(np.abs(y + along * np.sin(bearings)) - robot.half_width, 0.0)
        return (along * (np.hypot(beyond_x, beyond_y) <= robot.radius)).max(axis=1).round(3)
