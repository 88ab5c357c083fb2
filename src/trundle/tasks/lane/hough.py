"""The classical line detector: a colour mask, its edges, and the median of their Hough lines."""

import math

import cv2
import numpy as np

from trundle.core.portable import Array
from trundle.tasks.lane.config import Hough


def find_line(image: Array, settings: Hough) -> int | None:
    """The line's column in a (120, 160, 3) uint8 RGB picture, or None. It may lie outside the picture."""
    low, high = np.array([settings.hue, settings.saturation, settings.value]).T
    mask = cv2.inRange(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), low.copy(), high.copy())
    edges = cv2.Canny(mask, settings.canny[0], settings.canny[1])
    lines = cv2.HoughLines(edges, settings.rho_px, math.radians(settings.theta_deg), settings.votes)
    if lines is None or not len(lines):  # OpenCV 4 and 5 say "no line" differently.
        return None
    rho, theta = lines.reshape(-1, 2).astype(float).T
    columns = np.sort((rho - settings.row * np.sin(theta)) / np.cos(theta))
    return int(columns[(len(columns) - 1) // 2])
