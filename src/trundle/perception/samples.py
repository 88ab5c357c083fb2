"""Rendered pictures with their true answers, for training and scoring the perception network."""

from typing import NamedTuple

import cv2
import numpy as np

from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.core.rng import integer, keys, normal, uniform
from trundle.sensors.camera import render as camera
from trundle.sensors.camera.lens import LENS
from trundle.sensors.camera.looks import make_looks
from trundle.tasks.lane.config import Camera, Loops
from trundle.tasks.lane.loops import random_loops
from trundle.tasks.lane.percepts import GEOMETRY, ROWS
from trundle.tasks.lane.road import add_cone, heading_at, length, point_at, shots_of
from trundle.tasks.lane.tracks import ROAD_WIDTH
from trundle.tasks.lane.truth import line_column, read_geometry

_STREAM = 0x1E550  # Keeps these tracks and looks apart from those of any episode.
_PLACE = np.dtype([(name, np.float64) for name in ("x", "y", "heading", "along", "offset")])


class Lessons(NamedTuple):
    images: Array
    """(n, 120, 160, 3) uint8 RGB."""
    columns: Array
    """(n, len(ROWS)) the line's column at each row, NaN where it is out of view."""
    geometry: Array
    """(n, len(GEOMETRY))."""
    cone_feet: Array
    """(n, 2) column and row of the nearest cone, NaN without one."""
    wild: Array
    """(n,) whether camera and road had unusual sizes, so that metres can only be guessed."""
    lost: Array
    """(n,) whether the car stood anywhere, so that the geometry means nothing."""


def make_lessons(count: int, seed: int, batch: int, mount: Camera | None = None) -> Lessons:
    """Batch number `batch` of a seed's endless series. Every picture has its own look and place."""
    lens = np.array((mount or Camera()).lens(), LENS)
    streams = keys(_STREAM, seed, batch, np.arange(count))
    dice = np.random.default_rng([_STREAM, seed, batch])
    shape = Loops(length=(20.0, 50.0), sharp_bends=batch % 3)
    roads, courses = random_loops(streams[: max(1, count // 16)], shape, ROAD_WIDTH)
    courses = np.resize(courses, count)
    wild, lost = dice.random(count) < 0.4, dice.random(count) < 0.05
    looks = make_looks(streams, lens, "varied", 0.0)
    looks[wild] = make_looks(streams[wild], lens, "wild", 0.0)
    plain = ~wild & (dice.random(count) < 0.02)
    looks[plain] = make_looks(streams[plain], lens, "plain", 0.0)
    looks["clutter"] = dice.uniform(-0.2, 1.2, count)

    places = np.zeros(count, _PLACE)
    columns, geometry, feet = (np.zeros((count, size), np.float32) for size in (len(ROWS), len(GEOMETRY), 2))
    _stage(streams, roads, courses, np.asarray(looks), lost, places, columns, geometry, feet)
    columns[looks["line_width"] == 0] = np.nan

    images = camera.render(shots_of(places, courses), looks, roads)
    for index in np.flatnonzero(dice.random(count) < np.where(wild, 0.8, 0.3)):
        images[index] = _spoil(images[index], dice, wild[index])
    return Lessons(images, columns, geometry, feet, wild, lost)


def _spoil(image: Array, dice: np.random.Generator, wild: bool) -> Array:
    """Flaws of real recordings that are too slow for the simulator's camera."""
    if wild and dice.random() < 0.4:  # A shaking car.
        image = cv2.blur(image, (2 * int(dice.integers(0, 4)) + 1, 2 * int(dice.integers(0, 3)) + 1))
    if wild and dice.random() < 0.5:  # Another tone curve.
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(dice.uniform(-0.5, 0.4))
        image = cv2.LUT(image, curve.astype(np.uint8))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(dice.integers(35, 95))]
    encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)[1]
    return cv2.cvtColor(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)


@kernel
def _stage(
    streams: Array,
    roads: Array,
    courses: Array,
    looks: Array,
    lost: Array,
    places: Array,
    columns: Array,
    geometry: Array,
    feet: Array,
) -> None:
    for index in range(len(places)):
        stream, course, look, car = streams[index : index + 1], courses[index], looks[index], places[index]
        road = roads[course.road]
        car.along = uniform(stream, 0.0, length(course))
        if lost[index]:
            car.offset, askew = uniform(stream, -1.5, 1.5), uniform(stream, -1.4, 1.4)
        elif integer(stream, 0, 9) < 5:
            car.offset, askew = 0.1 * normal(stream), 0.14 * normal(stream)
        else:
            car.offset, askew = uniform(stream, -0.5, 0.5) * min(look.road_scale, 1.0), 0.35 * normal(stream)
        car.x, car.y = point_at(road, course, car.along, car.offset)
        car.heading = heading_at(road, course, car.along) + askew
        if integer(stream, 0, 9) < 5:
            gap = uniform(stream, 0.2, 2.6)
            for _ in range(2):
                add_cone(road, course, car.along + gap, uniform(stream, -0.3, 0.3), 0.05)
                gap += uniform(stream, 1.5, 6.0)
        for row in range(len(ROWS)):
            columns[index, row] = line_column(road, course, look.lens, car, float(ROWS[row]), 3.0)
        feet[index, 0], feet[index, 1] = read_geometry(road, course, look.lens, car, geometry[index])
