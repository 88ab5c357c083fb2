"""Places on a road: (points, 4) float32 evenly spaced x, y, left width, right width, in driving order."""

import math

from trundle.core import records
from trundle.core.jit import device
from trundle.core.portable import Array, portable

SPACING = 0.1
"""The most metres between two points of a road."""

RUN_OFF = 2.0
"""Metres of road before the start and after the finish of an open track."""

ROAD_WIDTH = 1.25
MAX_CONES = 16


class Course(records.Record):
    """A road and the cones on it. Checkpoints hold its bytes, so the fields keep their order."""

    road: int  # which of the roads
    points: int  # how many of its rows are used; a loop repeats its first point
    spacing: float  # m
    closed: int
    cone_count: int
    cones: Array = records.array((MAX_CONES, 3))  # x, y, radius
    cone_places: Array = records.array((MAX_CONES, 2))  # m along the line, m left of it


class Pose(records.Record):
    x: float  # m, the body's centre
    y: float
    heading: float  # rad, not wrapped
    along: float  # m along the line from the road's first point, not wrapped
    offset: float  # m left of the line


COURSE, POSE = records.dtype(Course), records.dtype(Pose)


@portable
def length(course: Course) -> float:
    return (course.points - 1) * course.spacing


@portable
def between(course: Course, start: float, end: float) -> float:
    """Signed metres along the line from `start` to `end`, the short way round a loop."""
    lap = length(course)
    return end - start - lap * math.floor((end - start) / lap + 0.5) if course.closed else end - start


@device
def segment(course: Course, along: float) -> tuple[int, float]:
    """The segment `along` metres from the first point, and the share of it. Open ends run on straight."""
    place, segments = along / course.spacing, course.points - 1
    if course.closed:
        place -= segments * math.floor(place / segments)
    index = min(max(int(place), 0), segments - 1)
    return index, place - index


@device
def point_at(road: Array, course: Course, along: float, offset: float) -> tuple[float, float]:
    """The point `along` metres down the line and `offset` metres to its left."""
    index, share = segment(course, along)
    dx, dy = road[index + 1, 0] - road[index, 0], road[index + 1, 1] - road[index, 1]
    aside = offset / course.spacing
    return road[index, 0] + share * dx - aside * dy, road[index, 1] + share * dy + aside * dx


@device
def heading_at(road: Array, course: Course, along: float) -> float:
    x0, y0 = point_at(road, course, along - course.spacing / 2, 0.0)
    x1, y1 = point_at(road, course, along + course.spacing / 2, 0.0)
    return math.atan2(y1 - y0, x1 - x0)


@device
def locate(road: Array, course: Course, near: float, x: float, y: float) -> tuple[float, float]:
    """Metres along the line and to its left of a point, searched within 0.6 m of `near`: roads can cross."""
    best, along, offset = math.inf, near, 0.0
    reach = int(0.6 / course.spacing)
    for step in range(-reach, reach + 1):
        index, share = segment(course, near + step * course.spacing)
        dx, dy = road[index + 1, 0] - road[index, 0], road[index + 1, 1] - road[index, 1]
        px, py = x - road[index, 0], y - road[index, 1]
        foot = (px * dx + py * dy) / (dx * dx + dy * dy + 1e-12)
        if course.closed or index > 0:
            foot = max(foot, 0.0)
        if course.closed or index < course.points - 2:
            foot = min(foot, 1.0)
        squared = (px - foot * dx) ** 2 + (py - foot * dy) ** 2
        if squared < best:
            best, offset = squared, py * dx - px * dy
            along = near + (step + foot - share) * course.spacing
    return along, math.copysign(math.sqrt(best), offset)


@device
def add_cone(road: Array, course: Course, along: float, offset: float, radius: float) -> None:
    cone = course.cone_count
    course.cones[cone, 0], course.cones[cone, 1] = point_at(road, course, along, offset)
    course.cones[cone, 2] = radius
    course.cone_places[cone, 0], course.cone_places[cone, 1] = along, offset
    course.cone_count += 1
