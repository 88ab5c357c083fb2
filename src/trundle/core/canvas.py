"""Drawing in metres, y up, with one palette for every task."""

import math
from typing import Any

import cv2
import numpy as np

from trundle.core.portable import Array

Colour = tuple[int, int, int]

GROUND: Colour = (246, 244, 238)
OBSTACLE: Colour = (104, 110, 120)
ROBOT: Colour = (24, 104, 206)
OTHER: Colour = (226, 116, 20)
"""The leader, people and anything else that moves."""
GOAL: Colour = (32, 150, 84)
ZONE: Colour = (200, 232, 204)
PLAN: Colour = (170, 160, 196)
BEAM: Colour = (150, 200, 236)
DANGER: Colour = (212, 44, 52)
INK: Colour = (36, 40, 48)

_SHIFT = 4  # OpenCV takes sub-pixel positions as fixed-point numbers.


class Canvas:
    """A picture of the rectangle from `low` to `high` (x, y), whose longer side is `pixels`."""

    def __init__(self, low: Any, high: Any, pixels: int = 900) -> None:
        self._low, self._high = np.asarray(low, float), np.asarray(high, float)
        self.scale = pixels / float(max(self._high - self._low))
        """Pixels in a metre."""
        width, height = (2 * math.ceil(side * self.scale / 2 - 1e-6) for side in self._high - self._low)
        self.image: Array = np.full((height, width, 3), GROUND, np.uint8)

    def _pixels(self, points: Any) -> Array:
        shifted = (np.asarray(points, float).reshape(-1, 2) - (self._low[0], self._high[1])) * (1, -1)
        return np.round(np.clip(shifted * self.scale, -1e6, 1e6) * (1 << _SHIFT)).astype(np.int32)

    def pixel_centres(self) -> tuple[Array, Array]:
        """x as (width,) and y as (height, 1)."""
        height, width = self.image.shape[:2]
        across, down = (np.arange(width) + 0.5) / self.scale, (np.arange(height)[:, None] + 0.5) / self.scale
        return self._low[0] + across, self._high[1] - down

    def line(self, points: Any, colour: Colour, width: int = 1, closed: bool = False) -> None:
        """A polyline through (n, 2) points, `width` pixels wide."""
        cv2.polylines(self.image, [self._pixels(points)], closed, colour, max(width, 1), cv2.LINE_AA, _SHIFT)

    def polygon(self, points: Any, colour: Colour, fill: bool = True) -> None:
        if fill:
            cv2.fillPoly(self.image, [self._pixels(points)], colour, cv2.LINE_AA, _SHIFT)
        else:
            self.line(points, colour, closed=True)

    def circle(self, centre: Any, radius: float, colour: Colour, fill: bool = True) -> None:
        size = round(max(radius * self.scale, 1.0) * (1 << _SHIFT))
        cv2.circle(self.image, self._pixels(centre)[0].tolist(), size, colour, -1 if fill else 1, cv2.LINE_AA, _SHIFT)

    def box(self, centre: Any, size: Any, colour: Colour, heading: float = 0.0, fill: bool = True) -> None:
        cos, sin = math.cos(heading), math.sin(heading)
        corners = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * np.asarray(size) / 2
        self.polygon(corners @ [[cos, sin], [-sin, cos]] + centre, colour, fill)

    def robot(self, x: float, y: float, heading: float, size: Any, colour: Colour = ROBOT) -> None:
        """A body of (length, width) or (diameter,), with a mark toward its front."""
        if len(size) == 1:
            self.circle((x, y), size[0] / 2, colour)
        else:
            self.box((x, y), size, colour, heading)
        self.line([(x, y), (x + size[0] * math.cos(heading), y + size[0] * math.sin(heading))], INK, 2)

    def beams(self, x: float, y: float, angles: Array, ranges: Array, colour: Colour = BEAM) -> None:
        """Rays from a point, at world-frame angles."""
        for end in np.stack([x + ranges * np.cos(angles), y + ranges * np.sin(angles)], axis=1):
            self.line([(x, y), end], colour)
