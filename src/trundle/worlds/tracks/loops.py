"""Random closed tracks: a polygon about the origin whose corners are rounded to known radii."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trundle.core import records, threads
from trundle.core.errors import UserError
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.core.rng import integer, uniform
from trundle.worlds.tracks.config import Loops
from trundle.worlds.tracks.road import COURSE, SPACING, Course

_MAX_CORNERS = 24
_ATTEMPTS = 20_000
_SHARP_TURN = math.radians(60)  # A tight radius over a smaller angle could be cut.


class _Corner(records.Record):
    x: float  # m
    y: float
    side: float  # m to the next corner
    heading: float  # rad, of that side
    turn: float  # rad to the left
    radius: float  # m, of the arc that rounds it
    least: float  # m to which the radius may shrink


class _Params(records.Record):
    length: Array = records.array(2)
    min_radius: float
    sharp_bends: int
    sharp_radius: Array = records.array(2)
    width_share: Array = records.array(2)
    width: float


_CORNER = records.dtype(_Corner)


def capacity(longest: float) -> int:
    """Rows that hold any loop up to this many metres."""
    return math.ceil(longest / SPACING) + 2


def random_loops(keys: Array, shape: Loops, width: float) -> tuple[Array, Array]:
    """The roads and the `COURSE`s of one loop for each uint64 key. Either direction is as likely."""
    roads = np.zeros((len(keys), capacity(shape.length[1]), 4), np.float32)
    courses = np.zeros(len(keys), COURSE)
    packed = records.one(_Params, **shape.model_dump(), width=width)
    threads.split(_make, len(keys), keys.copy(), packed, roads, courses, grain=32)
    if not courses["points"].all():
        raise UserError(
            f"No random track of {shape.length[0]:g} to {shape.length[1]:g} m has such bends on a road "
            f"{width:g} m wide; widen the span of loops.length, or ask for smaller radii or fewer sharp bends."
        )
    return roads, courses


@kernel
def _make(first: int, stop: int, keys: Array, packed: Array, roads: Array, courses: Array) -> None:
    params: _Params = packed[0]
    scratch: Any = np.zeros(_MAX_CORNERS, _CORNER)
    for index in range(first, stop):
        course: Course = courses[index]
        rng, road = keys[index : index + 1], roads[index]
        for attempt in range(_ATTEMPTS):
            if attempt % 200 == 0:  # Short loops fail more often, and would be rare if drawn every time.
                size = uniform(rng, params.length[0], params.length[1])
            corners: Sequence[_Corner] = scratch[: integer(rng, 4 + int(size / 14), 5 + int(size / 4.5))]
            _draw_polygon(rng, corners, size * 1.1)
            if not _round_corners(rng, corners, params):
                continue
            lap = 0.0
            for corner in corners:
                lap += corner.side - 2 * _cut(corner) + corner.radius * abs(corner.turn)
            if not params.length[0] <= lap <= params.length[1]:
                continue
            points = math.ceil(lap / SPACING) + 1
            _trace(corners, road[:points], lap / (points - 1))
            if _keeps_apart(road[:points], params.width + 0.15):
                course.road, course.points, course.spacing, course.closed = index, points, lap / (points - 1), 1
                road[:, 2:] = params.width / 2 * uniform(rng, params.width_share[0], params.width_share[1])
                break
        if course.points == 0:
            return


@device
def _draw_polygon(rng: Array, corners: Sequence[_Corner], perimeter: float) -> None:
    count = len(corners)
    squash = uniform(rng, 0.55, 1.0) * (2 * integer(rng, 0, 1) - 1)  # Negative runs clockwise.
    for index in range(count):
        angle, reach = (index + uniform(rng, 0.0, 0.7)) * math.tau / count, uniform(rng, 0.4, 1.0)
        corners[index].x, corners[index].y = reach * math.cos(angle), reach * squash * math.sin(angle)
    total = 0.0
    for index in range(count):
        corner, following = corners[index], corners[(index + 1) % count]
        corner.side = math.hypot(following.x - corner.x, following.y - corner.y)
        corner.heading = math.atan2(following.y - corner.y, following.x - corner.x)
        total += corner.side
    for index in range(count):
        corner = corners[index]
        corner.turn = (corner.heading - corners[index - 1].heading + math.pi) % math.tau - math.pi
        corner.x, corner.y = corner.x * perimeter / total, corner.y * perimeter / total
        corner.side *= perimeter / total


@device
def _cut(corner: _Corner) -> float:
    """Metres of each side that the corner's arc replaces."""
    return corner.radius * math.tan(abs(corner.turn) / 2)


@device
def _round_corners(rng: Array, corners: Sequence[_Corner], params: _Params) -> bool:
    sharp, wanted = 0, integer(rng, params.sharp_bends, 2 * params.sharp_bends)
    for corner in corners:
        corner.least = params.min_radius
        corner.radius = params.min_radius * 3.5 ** uniform(rng, 0.0, 1.0)
        if sharp < wanted and abs(corner.turn) > _SHARP_TURN:
            corner.radius = corner.least = uniform(rng, params.sharp_radius[0], params.sharp_radius[1])
            sharp += 1
    for index in range(len(corners)):
        before, after = corners[index - 1], corners[index]
        while _cut(before) + _cut(after) > before.side:
            if before.radius == before.least and after.radius == after.least:
                return False
            before.radius = max(before.least, before.radius * 0.9)
            after.radius = max(after.least, after.radius * 0.9)
    return sharp >= params.sharp_bends


@device
def _trace(corners: Sequence[_Corner], road: Array, spacing: float) -> None:
    """Walk each corner's arc and the straight after it."""
    point, start = 0, 0.0
    for index in range(len(corners)):
        corner, following = corners[index], corners[(index + 1) % len(corners)]
        arc, straight = corner.radius * abs(corner.turn), corner.side - _cut(corner) - _cut(following)
        entry, radius = corner.heading - corner.turn, math.copysign(corner.radius, corner.turn)
        centre_x = corner.x - _cut(corner) * math.cos(entry) - radius * math.sin(entry)
        centre_y = corner.y - _cut(corner) * math.sin(entry) + radius * math.cos(entry)
        while point < len(road) - 1 and point * spacing < start + arc + straight:
            gone = point * spacing - start
            heading, beyond = entry + min(gone, arc) / radius, max(gone - arc, 0.0)
            road[point, 0] = centre_x + radius * math.sin(heading) + beyond * math.cos(heading)
            road[point, 1] = centre_y - radius * math.cos(heading) + beyond * math.sin(heading)
            point += 1
        start += arc + straight
    road[-1, 0], road[-1, 1] = road[0, 0], road[0, 1]


@device
def _keeps_apart(road: Array, gap: float) -> bool:
    """Whether stretches that are far apart along the line stay `gap` metres apart on the ground."""
    skip = int(2.0 * gap / SPACING)
    for one in range(0, len(road), 2):
        for other in range(one + skip, min(len(road), len(road) - skip + one), 2):
            if (road[one, 0] - road[other, 0]) ** 2 + (road[one, 1] - road[other, 1]) ** 2 < gap * gap:
                return False
    return True
