"""A robot's sensors, as settings. The defaults are a TurtleBot 4's."""

import math
from typing import Self

from pydantic import Field, model_validator

from trundle.core.settings import Settings
from trundle.core.spans import Span
from trundle.sensors.spec import LidarSpec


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
    height: Span = (0.2, 0.2)
    """Metres above the floor. Under 0.8 it sees people's legs, and above that their bodies. One number or a range."""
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

    def spec(self) -> LidarSpec:
        return LidarSpec(**self.model_dump(include=set(Lidar.model_fields)))


class PeopleTracking(Settings):
    """The people tracker. It reads the real scanner whole, where the policy gets `lidar`'s few beams."""

    observed: bool = False
    """Give the policy the tracked people. Training uses a model of the tracker; scoring and pilots, the tracker."""
    beams: int = Field(720, ge=90, le=4096)
    """Of the real scanner, over `lidar.field`."""
    range: float = Field(6.0, ge=1, le=30)
    """Metres."""


class Extras(Settings):
    """One setting for each sensor of `extras.SENSORS`. A false value leaves it out."""

    compass: bool = False
    """Add the heading's cosine and sine to the observation."""
    nearest: bool = False
    """Add a vector toward the nearest lidar return."""
