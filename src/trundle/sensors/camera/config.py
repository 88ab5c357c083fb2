"""Settings of the camera and of the Hough line detector."""

import math
from typing import Self

from pydantic import Field, model_validator

from trundle.core.settings import Settings
from trundle.core.spans import Counts, Span


class Camera(Settings):
    """Takes 160 x 120 pictures."""

    height: float = Field(0.21, ge=0.02, le=2)
    """Above the road, in m."""
    forward: float = Field(0.134, ge=-1, le=1)
    """Ahead of the body's centre, in m."""
    pitch_deg: float = Field(15.0, ge=-10, le=60)
    """Positive looks down."""
    roll_deg: float = Field(0.0, ge=-20, le=20)
    """Positive turns the picture anticlockwise."""
    yaw_deg: float = Field(0.0, ge=-30, le=30)
    """Positive looks left."""
    focal_px: float = Field(60.0, ge=40, le=400)
    """80 / tan(half the horizontal field of view)."""
    barrel: float = Field(0.0, ge=0, le=1)
    """Wide-angle distortion: a pixel r focal lengths from the centre sees along r (1 + barrel r²)."""
    dropped: float = Field(0.0, ge=0, le=0.5)
    """The share of steps on which there is no new picture, and the last one is handed over again."""

    def lens(self) -> tuple[float, ...]:
        """The fields of `lens.Lens`."""
        angles = map(math.radians, (self.pitch_deg, self.roll_deg, self.yaw_deg))
        return self.forward, self.height, *angles, self.focal_px, self.barrel


class Hough(Settings):
    """The `hough` detector. Hue runs from 0 to 179, as in OpenCV."""

    hue: Counts = (14, 24)
    """Of the mask."""
    saturation: Counts = (100, 255)
    """Of the mask."""
    value: Counts = (70, 225)
    """Of the mask."""
    canny: Span = (50.0, 150.0)
    """The edge finder's two thresholds."""
    rho_px: float = Field(1.0, ge=0.1, le=50)
    """The transform's step in distance."""
    theta_deg: float = Field(1.0, ge=0.1, le=45)
    """The transform's step in angle."""
    votes: int = Field(10, ge=1, le=100_000)
    """The transform's threshold."""
    row: int = Field(110, ge=0, lt=120)
    """Where the line's column is read."""

    @model_validator(mode="after")
    def _bytes(self) -> Self:
        if max(*self.hue, *self.saturation, *self.value) > 255:
            raise ValueError("keep hue, saturation and value within 0 to 255")
        return self
