"""Either line detector by name. `hough` alone needs OpenCV and pydantic, so they are imported only for it."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trundle.core.errors import unknown
from trundle.core.portable import Array
from trundle.formats.pictures import as_frame
from trundle.sensors.camera.perception import Perception

if TYPE_CHECKING:
    from trundle.sensors.camera.config import Hough

DETECTORS = ("hough", "learned")

Detector = Callable[[Array], int | None]
"""From a grey, RGB or RGBA picture of any size to the line's column in it at 160 x 120, or None."""


def make_detector(name: str, hough: "Hough | None" = None, perception: str | Path | None = None) -> Detector:
    """`hough` replaces that detector's default settings, and `perception` the shipped network."""
    if name == "hough":
        from trundle.sensors.camera.config import Hough

        settings = hough or Hough()
        return lambda picture: hough_line(as_frame(picture), settings)
    if name == "learned":
        network = Perception(perception)
        return lambda picture: network.read(as_frame(picture)[None]).column()
    raise unknown("detector", name, DETECTORS)


def hough_line(image: Array, settings: "Hough") -> int | None:
    """The median column of the Hough lines along a colour mask's edges, or None. It may lie outside the picture."""
    import cv2

    low, high = np.array([settings.hue, settings.saturation, settings.value]).T
    mask = cv2.inRange(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), low.copy(), high.copy())
    edges = cv2.Canny(mask, settings.canny[0], settings.canny[1])
    lines = cv2.HoughLines(edges, settings.rho_px, math.radians(settings.theta_deg), settings.votes)
    if lines is None or not len(lines):  # OpenCV 4 and 5 say "no line" differently.
        return None
    rho, theta = lines.reshape(-1, 2).astype(float).T
    columns = np.sort((rho - settings.row * np.sin(theta)) / np.cos(theta))
    return int(columns[(len(columns) - 1) // 2])
