"""Either line detector by name. Neither needs Numba or torch."""

from collections.abc import Callable
from pathlib import Path

from trundle.core.errors import unknown
from trundle.core.portable import Array
from trundle.formats.pictures import as_frame
from trundle.tasks.lane.config import Hough
from trundle.tasks.lane.hough import find_line
from trundle.tasks.lane.learned import Perception

DETECTORS = ("hough", "learned")

Detector = Callable[[Array], int | None]
"""From a grey, RGB or RGBA picture of any size to the line's column in it at 160 x 120, or None."""


def make_detector(name: str = "learned", hough: Hough | None = None, perception: str | Path | None = None) -> Detector:
    """`hough` replaces that detector's default settings, and `perception` the shipped network."""
    if name == "hough":
        settings = hough or Hough()
        return lambda picture: find_line(as_frame(picture), settings)
    if name == "learned":
        network = Perception(perception)
        return lambda picture: network.find_line(as_frame(picture))
    raise unknown("detector", name, DETECTORS)
