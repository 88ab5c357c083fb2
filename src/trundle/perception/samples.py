"""Rendered pictures with their true answers, for training and scoring the perception network."""

from typing import NamedTuple

import cv2
import numpy as np

from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.core.rng import integer, keys, normal, uniform
from trundle.formats.pictures import FRAME_SHAPE
from trundle.sensors.camera.appearance import Appearance, make_appearances
from trundle.sensors.camera.config import Camera
from trundle.sensors.camera.features import GEOMETRY, ROWS
from trundle.sensors.camera.render import render
from trundle.sensors.camera.truth import line_column, true_features
from trundle.worlds.tracks.config import Loops
from trundle.worlds.tracks.loops import random_loops
from trundle.worlds.tracks.road import POSE, ROAD_WIDTH, Course, Pose, add_cone, heading_at, length, point_at

_STREAM = 0x1E550  # Keeps these tracks and appearances apart from those of any episode.


class Samples(NamedTuple):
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


def make_samples(count: int, seed: int, batch: int, mount: Camera | None = None) -> Samples:
    """Batch number `batch` of a seed's endless series. Every picture has its own appearance and place."""
    lens = (mount or Camera()).lens()
    seeds = keys(_STREAM, seed, batch, np.arange(count))
    rng = np.random.default_rng([_STREAM, seed, batch])
    shape = Loops(length=(20.0, 50.0), sharp_bends=batch % 3)
    roads, courses = random_loops(seeds[: max(1, count // 16)], shape, ROAD_WIDTH)
    courses = np.resize(courses, count)
    wild, lost = rng.random(count) < 0.4, rng.random(count) < 0.05
    appearances = make_appearances(seeds, lens, "varied", 0.0)
    appearances[wild] = make_appearances(seeds[wild], lens, "wild", 0.0)
    plain = ~wild & (rng.random(count) < 0.02)
    appearances[plain] = make_appearances(seeds[plain], lens, "plain", 0.0)
    appearances["clutter"] = rng.uniform(-0.2, 1.2, count)

    poses, images = np.zeros(count, POSE), np.empty((count, *FRAME_SHAPE), np.uint8)
    columns, geometry, feet = (np.zeros((count, size), np.float32) for size in (len(ROWS), len(GEOMETRY), 2))
    samples = Samples(images, columns, geometry, feet, wild, lost)
    _pose_and_label(seeds, roads, courses, appearances, poses, samples)
    columns[appearances["line_width"] == 0] = np.nan

    render(poses, np.zeros(count, np.int64), courses, appearances, roads, images)
    for index in np.flatnonzero(rng.random(count) < np.where(wild, 0.8, 0.3)):
        images[index] = _augment(images[index], rng, wild[index])
    return samples


def _augment(image: Array, rng: np.random.Generator, wild: bool) -> Array:
    """Flaws of real recordings that are too slow for the simulator's camera."""
    if wild and rng.random() < 0.4:  # A shaking car.
        image = cv2.blur(image, (2 * int(rng.integers(0, 4)) + 1, 2 * int(rng.integers(0, 3)) + 1))
    if wild and rng.random() < 0.5:  # Another tone curve.
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.5, 0.4))
        image = cv2.LUT(image, curve.astype(np.uint8))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
    encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)[1]
    return cv2.cvtColor(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)


@kernel
def _pose_and_label(seeds: Array, roads: Array, courses: Array, appearances: Array, poses: Array, out: Samples) -> None:
    for index in range(len(poses)):
        car: Pose = poses[index]
        course: Course = courses[index]
        appearance: Appearance = appearances[index]
        rng, road = seeds[index : index + 1], roads[course.road]
        car.along = uniform(rng, 0.0, length(course))
        if out.lost[index]:
            car.offset, askew = uniform(rng, -1.5, 1.5), uniform(rng, -1.4, 1.4)
        elif integer(rng, 0, 9) < 5:
            car.offset, askew = 0.1 * normal(rng), 0.14 * normal(rng)
        else:
            car.offset, askew = uniform(rng, -0.5, 0.5) * min(appearance.road_scale, 1.0), 0.35 * normal(rng)
        car.x, car.y = point_at(road, course, car.along, car.offset)
        car.heading = heading_at(road, course, car.along) + askew
        if integer(rng, 0, 9) < 5:
            gap = uniform(rng, 0.2, 2.6)
            for _ in range(2):
                add_cone(road, course, car.along + gap, uniform(rng, -0.3, 0.3), 0.05)
                gap += uniform(rng, 1.5, 6.0)
        for row in range(len(ROWS)):
            out.columns[index, row] = line_column(road, course, appearance.lens, car, float(ROWS[row]), 3.0)
        out.cone_feet[index] = true_features(road, course, appearance.lens, car, out.geometry[index])
