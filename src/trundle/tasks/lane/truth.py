"""What a perfect detector would read from a picture, computed from the world instead."""

import math

from trundle.core.geometry import wrap
from trundle.core.jit import device
from trundle.core.portable import Array, Record
from trundle.sensors.camera.lens import HEIGHT, WIDTH, eye, project, relative
from trundle.tasks.lane.percepts import ASIDE_M, CONE, CONE_RANGE_M, LOOKAHEAD_M
from trundle.tasks.lane.road import between, heading_at, point_at

MARGIN_PX = 4.0
"""A line or cone whose middle is this far outside the picture still shows."""


@device
def line_column(road: Array, course: Record, lens: Record, car: Record, row: float, reach: float) -> float:
    """The column where the line first crosses `row` within `reach` metres of road, or NaN if not in view."""
    view = eye(lens, car.x, car.y, car.heading)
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
def read_geometry(road: Array, course: Record, lens: Record, car: Record, out: Array) -> tuple[float, float]:
    """Fill `out` as `percepts.GEOMETRY` lists, and return the column and row of the cone's foot, or NaNs."""
    body = car.x, car.y, math.cos(car.heading), math.sin(car.heading)
    out[0], slot = car.offset, 1
    for along in LOOKAHEAD_M:
        turn = heading_at(road, course, car.along + along) - car.heading
        out[slot] = wrap(turn)
        slot += 1
    for along in ASIDE_M:
        x, y = point_at(road, course, car.along + along, 0.0)
        out[slot] = relative(body, x, y)[1]
        slot += 1
    out[CONE] = out[CONE + 1] = out[CONE + 2] = out[CONE + 3] = 0.0
    nearest, foot = CONE_RANGE_M, (math.nan, math.nan)
    for cone in range(course.cone_count):
        gap = between(course, car.along, course.cone_places[cone, 0])
        if not -0.3 < gap < nearest:
            continue
        x, y = course.cones[cone, 0], course.cones[cone, 1]
        ahead, left = relative(eye(lens, car.x, car.y, car.heading), x, y)
        column, row, depth = project(lens, ahead, left, 0.0)
        if depth > 0.0 and -MARGIN_PX <= column < WIDTH + MARGIN_PX and row < HEIGHT + 3 * MARGIN_PX:
            nearest, foot = gap, (column, row)
            ahead, left = relative(body, x, y)
            out[CONE], out[CONE + 1], out[CONE + 2] = 1.0, CONE_RANGE_M - ahead, left
            out[CONE + 3] = course.cone_places[cone, 1]
    return foot
