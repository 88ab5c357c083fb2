"""Places on a road: (points, 4) float32 evenly spaced x, y, left width, right width, in driving order."""

import math

import numpy as np

from trundle.core.jit import device
from trundle.core.portable import Array, Record, portable
from trundle.sensors.camera.render import MAX_CONES, SHOT

SPACING = 0.1
"""The most metres between two points of a road."""

RUN_OFF = 2.0
"""Metres of road before the start and after the finish of an open track."""

COURSE = np.dtype(
    [
        ("road", np.int64),  # which of the roads
        ("points", np.int64),  # how many of its rows are used; a loop repeats its first point
        ("spacing", np.float64),  # m
        ("closed", np.int64),
        ("cone_count", np.int64),
        ("cones", np.float64, (MAX_CONES, 3)),  # x, y, radius
        ("cone_places", np.float64, (MAX_CONES, 2)),  # m along the line, m left of it
    ]
)


def shots_of(cars: Array, courses: Array) -> Array:
    """The camera's `SHOT`s for records with an x, y and heading, each on its own course."""
    shots = np.zeros(len(cars), SHOT)
    for name in ("x", "y", "heading"):
        shots[name] = cars[name]
    for name in ("road", "points", "spacing", "cone_count", "cones"):
        shots[name] = courses[name]
    return shots


@portable
def length(course: Record) -> float:
    return (course.points - 1) * course.spacing


@portable
def between(course: Record, start: float, end: float) -> float:
    """Signed metres along the line from `start` to `end`, the short way round a loop."""
    lap = length(course)
    return end - start - lap * math.floor((end - start) / lap + 0.5) if course.closed else end - start


@device
def segment(course: Record, along: float) -> tuple[int, float]:
    """The segment `along` metres from the first point, and the share of it. Open ends run on straight."""
    place, segments = along / course.spacing, course.points - 1
    if course.closed:
        place -= segments * math.floor(place / segments)
    index = min(max(int(place), 0), segments - 1)
    return index, place - index


@device
def point_at(road: Array, course: Record, along: float, offset: float) -> tuple[float, float]:
    """The point `along` metres down the line and `offset` metres to its left."""
    index, share = segment(course, along)
    dx, dy = road[index + 1, 0] - road[index, 0], road[index + 1, 1] - road[index, 1]
    aside = offset / course.spacing
    return road[index, 0] + share * dx - aside * dy, road[index, 1] + share * dy + aside * dx


@device
def heading_at(road: Array, course: Record, along: float) -> float:
    x0, y0 = point_at(road, course, along - course.spacing / 2, 0.0)
    x1, y1 = point_at(road, course, along + course.spacing / 2, 0.0)
    return math.atan2(y1 - y0, x1 - x0)


@device
def locate(road: Array, course: Record, near: float, x: float, y: float) -> tuple[float, float]:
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
def add_cone(road: Array, course: Record, along: float, offset: float, radius: float) -> None:
    cone = course.cone_count
    course.cones[cone, 0], course.cones[cone, 1] = point_at(road, course, along, offset)
    course.cones[cone, 2] = radius
    course.cone_places[cone, 0], course.cone_places[cone, 1] = along, offset
    course.cone_count += 1
