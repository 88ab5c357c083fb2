"""Rendered pictures with their true answers, for training and scoring the perception network."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.core.rng import integer, keys, normal, uniform
from trundle.formats.pictures import FRAME_SHAPE
from trundle.sensors.camera.appearance import APPEARANCE, Appearance
from trundle.sensors.camera.config import Camera
from trundle.sensors.camera.features import CELL, CELLS, FEATURES, MARKINGS, ROWS, SKY
from trundle.sensors.camera.lens import HEIGHT, WIDTH, camera_view, project, relative
from trundle.sensors.camera.looks import make_appearances
from trundle.sensors.camera.render import render
from trundle.sensors.camera.truth import line_column, true_features
from trundle.worlds.tracks.config import Loops
from trundle.worlds.tracks.loops import random_loops
from trundle.worlds.tracks.road import POSE, Course, Pose, add_cone, heading_at, length, point_at, segment

NO_TRACK, UNCLEAR = len(MARKINGS), -1
_STREAM = 0x1E550  # Keeps these tracks and appearances apart from those of any episode.
_LEAST_CELLS = 8  # A track that shows in fewer cells is as good as out of sight.

SCENES = (
    ("plain", "line", 0.5),
    ("varied", "line", 21),
    ("wild", "line", 8),
    ("indoor", "line", 3),
    ("real", "line", 12),
    ("varied", "edges", 4),
    ("wild", "edges", 2),
    ("indoor", "edges", 3),
    ("real", "edges", 26),
    ("varied", "walls", 1),
    ("real", "walls", 6),
    ("wild", "none", 1),
    ("real", "none", 12.5),
)
"""Looks, marking, and the percentage of pictures."""

_LOOPS = (
    (Loops(length=(20.0, 50.0), sharp_bends=1), 1.25),
    (Loops(length=(10.0, 50.0), min_radius=0.45), 0.6),
    (Loops(length=(12.0, 50.0), min_radius=0.5), 0.85),
    (Loops(length=(15.0, 50.0), min_radius=0.65), 1.25),
    (Loops(length=(16.0, 50.0), min_radius=0.85, sharp_bends=1, sharp_radius=(0.85, 1.2)), 1.6),
)
"""Shapes and widths in m: the simulator's usual road, then tracks laid by hand."""


class Samples(NamedTuple):
    images: Array
    """(n, 120, 160, 3) uint8 RGB."""
    columns: Array
    """(n, len(ROWS)) the column of the lane's centre at each row, NaN where it is out of view."""
    geometry: Array
    """(n, FEATURES.size)."""
    cone_feet: Array
    """(n, 2) column and row of the nearest cone, NaN without one."""
    cells: Array
    """(n, 3, *CELLS) bool: where the left edge, the centre line and the right edge show."""
    marking: Array
    """(n,) an index into `MARKINGS`, or `NO_TRACK`, or `UNCLEAR`."""
    horizon: Array
    """(n,) its row."""
    wild: Array
    """(n,) whether the camera was not the given one, so that metres can only be guessed."""
    lost: Array
    """(n,) whether the car was on no track, so that the geometry means nothing."""

    def take(self, rows: Array | slice) -> "Samples":
        return Samples(*(part[rows] for part in self))

    def mirrored(self) -> "Samples":
        return self._replace(
            images=flip(self.images),
            columns=WIDTH - 1 - self.columns,
            geometry=self.geometry * FEATURES.reflection()[1].astype(np.float32),
            cone_feet=np.stack([WIDTH - 1 - self.cone_feet[:, 0], self.cone_feet[:, 1]], axis=1),
            cells=self.cells[:, ::-1, :, ::-1].copy(),
        )


def flip(images: Array) -> Array:
    """Left for right."""
    return cv2.flip(images.reshape(-1, WIDTH, 3), 1).reshape(images.shape)


def make_samples(count: int, seed: int, batch: int, mount: Camera | None = None) -> Samples:
    """Batch number `batch` of a seed's endless series. Every picture has its own appearance and place."""
    seeds, rng = keys(_STREAM, seed, batch, np.arange(count)), np.random.default_rng([_STREAM, seed, batch])
    shares = np.array([share for *_, share in SCENES])
    scenes = rng.choice(len(SCENES), count, p=shares / shares.sum())
    looks, markings = (np.array([scene[part] for scene in SCENES])[scenes] for part in (0, 1))
    appearances = np.zeros(count, APPEARANCE)
    for scene in np.unique(scenes):
        variety, marking, _ = SCENES[scene]
        chosen = scenes == scene
        appearances[chosen] = make_appearances(seeds[chosen], (mount or Camera()).lens(), variety, 0.0, [marking])
    indoors, bare = np.isin(looks, ("indoor", "real")), markings == "none"
    steep = _stretch(appearances, looks, markings, rng)
    kinds = np.where(indoors, rng.integers(1 + (markings == "walls"), len(_LOOPS), count), 0)
    roads, courses = _tracks(seeds, kinds, rng)

    samples = Samples(
        np.empty((count, *FRAME_SHAPE), np.uint8),
        columns=np.zeros((count, len(ROWS)), np.float32),
        geometry=np.zeros((count, FEATURES.size), np.float32),
        cone_feet=np.zeros((count, 2), np.float32),
        cells=np.zeros((count, 3, *CELLS), bool),
        marking=np.array([(*MARKINGS, "none").index(marking) for marking in markings]),
        horizon=HEIGHT / 2 - 0.5 - appearances["lens"]["focal"] * np.tan(appearances["lens"]["pitch"]),
        wild=np.isin(looks, ("wild", "real")),
        lost=(rng.random(count) < 0.04) & (markings != "walls"),
    )
    poses = np.zeros(count, POSE)
    _pose_and_label(seeds, roads, courses, appearances, poses, samples)
    square = bare & (rng.random(count) < 0.4)  # Looking along the joints, which then run as a track's edges do.
    poses["heading"][square] = (rng.normal(0, 0.1, count) + np.pi * rng.integers(2, size=count))[square]
    render(poses, np.zeros(count, np.int64), courses, appearances, roads, samples.images)
    for index in np.flatnonzero(rng.random(count) < np.where(samples.wild | indoors, 0.85, 0.3)):
        samples.images[index] = _augment(samples.images[index], rng, samples.wild[index] or indoors[index])
    upside_down = (rng.random(count) < 0.012) & ~steep
    samples.images[upside_down] = samples.images[upside_down, ::-1]
    _label_markings(samples, bare | upside_down)
    samples.lost[steep] = True
    return samples


def _stretch(appearances: Array, looks: Array, markings: Array, rng: np.random.Generator) -> Array:
    """Go beyond what any episode shows, and say which cameras look steeply down."""

    def some(chance: float, among: Array) -> Array:
        return among & (rng.random(len(looks)) < chance)

    def draw(name: str, chosen: Array, low: float, high: float, table: Array = appearances) -> None:
        table[name][chosen] = rng.uniform(low, high, chosen.sum())

    bare, lined, real = markings == "none", markings == "line", looks == "real"
    appearances["clutter"] = rng.uniform(-0.2, 1.2, len(looks)) * np.where(real, 0.6, 1)
    draw("road_scale", real, 0.8, 1.2)
    draw("line_width", lined & (appearances["line_width"] == 0), 0.02, 0.06)
    red, green, blue = appearances["line"].T
    line_alone = some(0.15, lined & real & (green > 1.3 * blue) & (red > 0.9 * green))
    burnt = some(0.2, lined & (looks == "wild"))
    appearances["gain"][burnt] *= rng.uniform(1.2, 2.0, (burnt.sum(), 1))
    appearances["line"][burnt, 2] += rng.uniform(0, 0.3, burnt.sum())
    appearances["line_width"][bare] = appearances["start_period"][bare] = appearances["road_scale"][bare & ~real] = 0
    appearances["edge_width"][bare | line_alone] = 0
    for name in ("verge", "stain"):
        appearances[name][bare | line_alone] = appearances["road"][bare | line_alone]
    draw("joint_width", some(0.3, bare), 0.005, 0.022)
    draw("grain", some(0.25, bare), 0.1, 0.4)
    appearances["tile"][some(0.1, bare), 0] *= 30
    empty = some(0.06, real) | some(0.3, line_alone)  # A floor, and nothing else to see.
    appearances["furniture"][empty] = appearances["clutter"][empty] = appearances["skyline"][empty] = 0
    steep = some(0.5, bare) | some(0.3, line_alone)
    for name, low, high in (("pitch", 0.5, 1.3), ("height", 0.2, 0.5), ("focal", 90, 180), ("barrel", 0, 0)):
        draw(name, steep, low, high, appearances["lens"])
    draw("height", steep & bare, 0.2, 1.2, appearances["lens"])
    draw("roll", some(0.5, steep & bare), -0.6, 0.6, appearances["lens"])
    appearances["gloss"][steep] = 0
    return steep


def _tracks(seeds: Array, kinds: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Roads, and for each picture a course on one of its kind of `_LOOPS`."""
    each = max(1, len(seeds) // 50)
    made = [random_loops(keys(seeds[:each], kind), *_LOOPS[kind]) for kind in range(len(_LOOPS))]
    roads, courses = map(np.concatenate, zip(*made, strict=True))
    courses["road"] = np.arange(len(roads))
    widths = roads[each:, :, 2:]  # Tape that was laid by hand wanders.
    widths *= 1 + rng.uniform(0, 0.4, (len(widths), 1, 1)) * gaussian_filter1d(rng.normal(size=widths.shape), 8, 1)
    return roads, courses[kinds * each + rng.integers(each, size=len(kinds))]


def _label_markings(samples: Samples, trackless: Array) -> None:
    """By what shows in the picture, whatever lies beyond it."""
    shown = samples.cells.sum(axis=(2, 3))
    samples.marking[(samples.marking == MARKINGS.index("line")) & (shown[:, 1] < 2)] = MARKINGS.index("edges")
    samples.marking[samples.lost | (shown.sum(axis=1) < _LEAST_CELLS)] = UNCLEAR
    trackless = trackless | (shown.sum(axis=1) == 0)
    samples.marking[trackless], samples.columns[trackless], samples.cells[trackless] = NO_TRACK, np.nan, False
    samples.lost[trackless] = True


def _augment(image: Array, rng: np.random.Generator, real: bool) -> Array:
    """Flaws of real recordings that are too slow for the simulator's camera."""
    if real and rng.random() < 0.06:  # The car's own bumper or shadow.
        size = int(rng.integers(15, 60)), int(rng.integers(4, 16))
        cv2.ellipse(
            image, (int(rng.integers(50, 110)), HEIGHT), size, 0, 0, 360, (90 * rng.random(3) ** 3).tolist(), -1
        )
    if real and rng.random() < 0.4:  # A turning, shaking car.
        image = cv2.blur(image, (2 * int(rng.integers(0, 5)) + 1, 2 * int(rng.random() < 0.4) + 1))
    elif real and rng.random() < 0.3:  # A camera that sharpens.
        image = cv2.addWeighted(image, 1.7, cv2.blur(image, (3, 3)), -0.7, 0)
    if real and rng.random() < 0.5:  # Another tone curve.
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.5, 0.4))
        image = cv2.LUT(image, curve.astype(np.uint8))
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))]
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
        room = road[segment(course, car.along)[0], 2] * min(appearance.road_scale, 1.1)
        if out.lost[index]:
            car.offset, askew = uniform(rng, -1.5, 1.5), uniform(rng, -1.4, 1.4)
        elif integer(rng, 0, 9) < 5:
            car.offset, askew = 0.18 * room * normal(rng), 0.15 * normal(rng)
        else:
            car.offset, askew = uniform(rng, -0.8, 0.8) * room, 0.3 * normal(rng)
        car.x, car.y = point_at(road, course, car.along, car.offset)
        car.heading = heading_at(road, course, car.along) + askew
        if integer(rng, 0, 9) < (1 if out.wild[index] else 7):
            gap = uniform(rng, 0.2, 2.6)
            for _ in range(2):
                add_cone(road, course, car.along + gap, uniform(rng, -0.3, 0.3), 0.05)
                gap += uniform(rng, 1.5, 6.0)
        for row in range(len(ROWS)):
            out.columns[index, row] = line_column(road, course, appearance.lens, car, float(ROWS[row]), 3.0)
        out.cone_feet[index] = true_features(road, course, appearance.lens, car, out.geometry[index])
        _mark_cells(road, course, appearance, car, out.cells[index])


@device
def _mark_cells(road: Array, course: Course, appearance: Appearance, car: Pose, cells: Array) -> None:
    view, walled = camera_view(appearance.lens, car), appearance.wall_height > 0
    scale = appearance.road_scale * (1.0 if walled else appearance.edge_place)
    for stripe in range(3):
        shows = appearance.line_width > 0 if stripe == 1 else appearance.edge_width > 0 or walled
        gone = -0.3
        while shows and gone < 4.0:
            aside = road[segment(course, car.along + gone)[0], 2 + stripe // 2] * scale * (1 - stripe)
            x, y = point_at(road, course, car.along + gone, aside)
            ahead, left = relative(view, x, y)
            column, row, depth = project(appearance.lens, ahead, left, 0.0)
            if depth > 0.0 and 0.0 <= column < WIDTH and SKY <= row < HEIGHT:
                cells[stripe, int(row - SKY) // CELL, int(column) // CELL] = True
            gone += 0.04 * max(depth, 0.4)
