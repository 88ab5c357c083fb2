"""What a detector would read from a picture, computed from the world: exactly, or with the network's errors."""

import math

import numpy as np

from trundle.core import records
from trundle.core.geometry import wrap
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.core.rng import uniform
from trundle.sensors.camera import features
from trundle.sensors.camera.features import CONE, CONE_LEFT, CONE_NEARNESS, CONE_OFFSET, CONE_RANGE_M
from trundle.sensors.camera.lens import HEIGHT, WIDTH, Lens, camera_view, project, relative
from trundle.worlds.tracks.road import Course, Pose, between, heading_at, point_at

MARGIN_PX = 4.0
"""A line or cone whose middle is this far outside the picture still shows."""

_STD = np.array([0.015, 0.04, 0.025, 0.045, 0.09, 0.17, 0.008, 0.013, 0.0, 0.04, 0.012, 0.018])
"""Standard deviation of each entry of `FEATURES`, about as the shipped network errs."""
_SWAY_M, _SWAY_RAD = 0.1, 0.12  # At a `misreading` of 1.
_CORRELATION = 0.6  # Neighbouring frames look alike, and so do their errors.
_MISSED, _FALSE_ALARM = 0.02, 0.003
"""Chances that a near cone is overlooked, and that one is seen where there is none."""


class NoisyPose(Pose):
    rng: Array = records.array(1, "u8")
    error_bias: Array = records.array(features.FEATURES.size)  # in standard deviations, for the whole episode
    error_drift: Array = records.array(features.FEATURES.size)  # likewise, and changing
    error_scale: float
    metres_gain: float  # by which an unknown camera scales what is read
    angles_gain: float
    sway: Array = records.array(2)  # of the whole lane, sideways and in direction, in standard deviations


@device
def line_column(road: Array, course: Course, lens: Lens, car: Pose, row: float, reach: float) -> float:
    """The column where the line first crosses `row` within `reach` metres of road, or NaN if not in view."""
    view = camera_view(lens, car)
    column0, row0, depth0 = 0.0, 0.0, 0.0
    for step in range(int((reach + 0.2) / 0.05)):
        x, y = point_at(road, course, car.along - 0.2 + step * 0.05, 0.0)
        ahead, left = relative(view, x, y)
        column1, row1, depth1 = project(lens, ahead, left, 0.0)
        if depth0 > 0.0 and depth1 > 0.0 and (row0 - row) * (row1 - row) <= 0.0 and row0 != row1:
            column = column0 + (column1 - column0) * (row - row0) / (row1 - row0)
            if -MARGIN_PX <= column < WIDTH + MARGIN_PX:
                return min(max(column, 0.0), WIDTH - 1.0)
        column0, row0, depth0 = column1, row1, depth1
    return math.nan


@device
def true_features(road: Array, course: Course, lens: Lens, car: Pose, out: Array) -> tuple[float, float]:
    """Fill `out` as `FEATURES` lists, and return the column and row of the cone's foot, or NaNs."""
    body = car.x, car.y, math.cos(car.heading), math.sin(car.heading)
    out[features.OFFSET] = car.offset
    for index, along in enumerate(features.LOOKAHEAD_M):
        out[features.DIRECTION + index] = wrap(heading_at(road, course, car.along + along) - car.heading)
    for index, along in enumerate(features.ASIDE_M):
        x, y = point_at(road, course, car.along + along, 0.0)
        out[features.ASIDE + index] = relative(body, x, y)[1]
    out[CONE] = out[CONE_NEARNESS] = out[CONE_LEFT] = out[CONE_OFFSET] = 0.0
    nearest, foot = CONE_RANGE_M, (math.nan, math.nan)
    for cone in range(course.cone_count):
        gap = between(course, car.along, course.cone_places[cone, 0])
        if not -0.3 < gap < nearest:
            continue
        x, y = course.cones[cone, 0], course.cones[cone, 1]
        ahead, left = relative(camera_view(lens, car), x, y)
        column, row, depth = project(lens, ahead, left, 0.0)
        if depth > 0.0 and -MARGIN_PX <= column < WIDTH + MARGIN_PX and row < HEIGHT + 3 * MARGIN_PX:
            nearest, foot = gap, (column, row)
            ahead, left = relative(body, x, y)
            out[CONE], out[CONE_NEARNESS], out[CONE_LEFT] = 1.0, CONE_RANGE_M - ahead, left
            out[CONE_OFFSET] = course.cone_places[cone, 1]
    return foot


@device
def _triangular(rng: Array) -> float:
    """Mean 0 and variance 1; several times cheaper than a normal draw."""
    return math.sqrt(6.0) * (uniform(rng, 0.0, 1.0) - uniform(rng, 0.0, 1.0))


@device
def draw_errors(car: NoisyPose, misreading: float) -> None:
    """Some scenes are harder to read than others, and a camera knocked askew errs the same way all lap."""
    car.error_scale = 0.6 + 1.6 * uniform(car.rng, 0.0, 1.0) ** 2
    for entry in range(len(_STD)):
        car.error_bias[entry] = 0.5 * _triangular(car.rng)
    if misreading > 0.0:
        car.metres_gain = 1.0 + uniform(car.rng, -misreading, misreading)
        car.angles_gain = 1.0 + uniform(car.rng, -misreading, misreading) / 2


@device
def misread(car: NoisyPose, geometry: Array, misreading: float) -> None:
    """Errors that all of the lane's entries share, so that a policy cannot average them away."""
    for entry in range(2):
        car.sway[entry] = 0.8 * car.sway[entry] + 0.6 * _triangular(car.rng)
    aside, askew = misreading * _SWAY_M * car.sway[0], misreading * _SWAY_RAD * car.sway[1]
    geometry[features.OFFSET] = car.metres_gain * geometry[features.OFFSET] + aside
    for index in range(len(features.LOOKAHEAD_M)):
        geometry[features.DIRECTION + index] = car.angles_gain * geometry[features.DIRECTION + index] + askew
    for index, along in enumerate(features.ASIDE_M):
        geometry[features.ASIDE + index] = car.metres_gain * geometry[features.ASIDE + index] - aside + askew * along


@device
def add_noise(car: NoisyPose, geometry: Array, noise: float) -> None:
    """To the true `geometry`, in place, so that a policy can train with no rendering."""
    scale, draw = noise * car.error_scale, uniform(car.rng, 0.0, 1.0)
    far = max(0.0, 1.0 - geometry[CONE_NEARNESS] / CONE_RANGE_M)
    if geometry[CONE] > 0.0 and draw < scale * (_MISSED + 0.25 * far**6):
        geometry[CONE] = 0.0
    elif geometry[CONE] == 0.0 and draw < scale * _FALSE_ALARM:
        geometry[CONE], geometry[CONE_NEARNESS] = 1.0, CONE_RANGE_M * uniform(car.rng, 0.0, 1.0) ** 3
        geometry[CONE_LEFT], geometry[CONE_OFFSET] = uniform(car.rng, -0.6, 0.6), uniform(car.rng, -0.3, 0.3)
    for entry in range(len(_STD)):
        car.error_drift[entry] = _CORRELATION * car.error_drift[entry] + 0.7 * _triangular(car.rng)
        error = scale * _STD[entry] * (car.error_bias[entry] + car.error_drift[entry])
        if entry < CONE:
            geometry[entry] += error * (1.0 + 4.0 * abs(car.offset))
        elif entry > CONE:
            geometry[entry] = geometry[CONE] * (geometry[entry] + error * (0.6 + 3.0 * far * far))
