"""A recording's scans from above, with the people that were tracked in them."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from trundle.core import canvas
from trundle.core.canvas import Canvas
from trundle.core.portable import Array
from trundle.deploy.track_bag import Tracked
from trundle.evaluate.video.movie import write_movie

_FPS, _PIXELS, _HALF_M = 10.0, 480, 6.0
_LONGEST_S = 1.0  # A longer gap between scans is cut to this.


def write_people(out: Path, tracked: Iterator[Tracked]) -> None:
    """At the recording's own speed."""
    write_movie(out, _frames(tracked), _FPS)


def _frames(tracked: Iterator[Tracked]) -> Iterator[Array]:
    due, start, last = 1.0, None, None
    for entry in tracked:
        start = entry.scan.time if start is None else start
        due += 0.0 if last is None else _FPS * min(max(entry.scan.time - last, 0.0), _LONGEST_S)
        last = entry.scan.time
        if due >= 0.5:
            image = _draw(entry, last - start)
            while due >= 0.5:
                due -= 1.0
                yield image


def _draw(entry: Tracked, seconds: float) -> Array:
    """The scanner's x is up the picture, and its y to the left."""
    picture, scan = Canvas((-_HALF_M, -_HALF_M), (_HALF_M, _HALF_M), _PIXELS), entry.scan
    image, ranges = picture.image, np.asarray(scan.ranges, float)
    angles = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
    seen = (ranges > max(scan.range_min, 0.0)) & (ranges < scan.range_max) & np.isfinite(angles)
    pixels = _PIXELS / 2 - picture.scale * ranges[seen] * np.array([np.cos(angles[seen]), np.sin(angles[seen])])
    rows, columns = pixels[:, ((pixels >= 1) & (pixels < _PIXELS)).all(axis=0)].astype(int)
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        image[rows - down, columns - right] = canvas.OBSTACLE
    picture.robot(0.0, 0.0, math.pi / 2, (0.25,))
    for person in entry.people:
        x, y = -person.y, person.x
        picture.circle((x, y), person.radius, canvas.OTHER, fill=False)
        picture.line([(x, y), (x - 0.5 * person.vy, y + 0.5 * person.vx)], canvas.OTHER, 2)
        _write(
            image,
            str(person.id),
            _PIXELS / 2 + picture.scale * (x + person.radius) + 2,
            _PIXELS / 2 - picture.scale * y,
        )
    _write(image, f"{seconds:.1f} s", 8, 18)
    picture.line([(0.2 - _HALF_M, 0.25 - _HALF_M), (1.2 - _HALF_M, 0.25 - _HALF_M)], canvas.INK)
    _write(image, "1 m", 12, _PIXELS - 15)
    return image


def _write(image: Array, text: str, column: float, row: float) -> None:
    cv2.putText(image, text, (int(column), int(row)), cv2.FONT_HERSHEY_SIMPLEX, 0.45, canvas.INK, 1, cv2.LINE_AA)
