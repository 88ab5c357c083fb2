"""The outline of the space round a robot that its scanner has seen to be free.

It is a polygon in the robot's frame, with one corner in each of `SECTORS` equal sectors round the scanner, counted
anticlockwise from behind. Where the scanner cannot see, the last outline is carried along by odometry.
"""

import math
from typing import NamedTuple

import numpy as np

from trundle.control.limits import Limits
from trundle.core.geometry import cos_sin, norm, to_frame
from trundle.core.lanes import angles_of, lanes, local, numbers, pick, smallest, spread, truncate, where
from trundle.core.portable import Array, Numbers, portable
from trundle.core.records import Record, array

f32 = np.float32
SECTORS = 120
UNSEEN, EMPTY, HIT, TOO_CLOSE = range(4)
"""A corner is the edge of unseen space, the end of a beam that met nothing, a return, or one too close to measure."""


class Outline(Record):
    """A remembered corner may be `doubt` metres out of place, and `misses` scans have looked past it."""

    x: Numbers = array(SECTORS, "f4")
    y: Numbers = array(SECTORS, "f4")
    doubt: Numbers = array(SECTORS, "f4")
    kind: Numbers = array(SECTORS, "i1")
    misses: Numbers = array(SECTORS, "i1")


Corner = tuple[float, float, float, int, int]
"""One corner's fields, with x and y counted from the scanner."""

_PER_RADIAN = SECTORS / math.tau
_MIDDLES = (np.arange(SECTORS) + 0.5) / _PER_RADIAN - math.pi
COS, SIN = np.cos(_MIDDLES), np.sin(_MIDDLES)
_MEMORY_M = 1.5  # Farther off, sectors are too wide to hold a corner.
_DRIFT = 0.03  # Of odometry, as a share of the motion.
# A thin leg slips between beams, so a nearby return outlasts a few scans that read well past it.
_NEARBY_M, _MOST_MISSES, _PAST_M = 0.8, 3, 0.12
_NEAR_BLIND_M = 0.03  # A thing may already be under the least range when its last return is this far outside.


class Slices(NamedTuple):
    """A scanner's beams, cut so that every sector within its field gets one. Each field is (slices,)."""

    beam: Array
    sector: Array
    cos: Array
    sin: Array


def slice_beams(bearings: Array, widest: float = math.tau / SECTORS) -> Slices:
    """`bearings` are evenly spaced radians in the robot's frame, and `widest` the most that a slice may span."""
    spacing = bearings[1] - bearings[0]
    cuts = max(math.ceil(abs(spacing) / widest - 1e-3), 1)
    fine = (bearings[:, None] + ((np.arange(cuts) + 0.5) / cuts - 0.5) * spacing).ravel()
    sector = np.floor((fine + math.pi) * _PER_RADIAN + 1e-3).astype(np.int64) % SECTORS
    return Slices(np.arange(len(fine)) // cuts, sector, np.cos(fine), np.sin(fine))


class Sectors(NamedTuple):
    """`Slices` by their sector. Each field is (most, SECTORS), and a sector with fewer repeats its last."""

    beam: Array
    cos: Array
    sin: Array
    unseen: Array
    """(SECTORS,) whether it has none."""


def by_sector(slices: Slices) -> Sectors:
    counts, order = np.bincount(slices.sector, minlength=SECTORS), np.argsort(slices.sector, kind="stable")
    table = order[np.minimum(np.arange(counts.max())[:, None] - counts, -1) + np.cumsum(counts)]
    return Sectors(
        slices.beam[table].astype(np.int32), slices.cos[table].astype(f32), slices.sin[table].astype(f32), counts == 0
    )


@portable
def start(outline: Outline, limits: Limits) -> None:
    """All that is known of a robot that has not looked yet: it has room to turn."""
    radius = max(limits.reach + limits.margin, norm(limits.mount_x, limits.mount_y)) * 1.005
    for sector in range(SECTORS):
        cos, sin = float(COS[sector]), float(SIN[sector])
        along, aside = limits.mount_x * cos + limits.mount_y * sin, limits.mount_y * cos - limits.mount_x * sin
        distance = math.sqrt(radius * radius - aside * aside) - along
        outline.x[sector], outline.y[sector] = limits.mount_x + distance * cos, limits.mount_y + distance * sin
        outline.kind[sector], outline.doubt[sector], outline.misses[sector] = UNSEEN, 0.0, 0


@portable
def _recall(view: Outline, scanned: int, sector: int, corner: Corner, limits: Limits) -> None:
    """Put a remembered corner into `view`, unless what was `scanned` in its sector shows that place to be free."""
    x, y, doubt, kind, misses = corner
    distance, reading = norm(x, y), norm(view.x[sector] - limits.mount_x, view.y[sector] - limits.mount_y)
    if scanned == TOO_CLOSE:
        kind = HIT
    elif scanned != UNSEEN:
        if kind < HIT:
            return
        if distance >= limits.min_range + (_NEAR_BLIND_M if scanned == EMPTY else 0.0):
            misses += 1
            if misses > _MOST_MISSES or distance > reading - _PAST_M:
                return
    if distance < reading:
        view.x[sector], view.y[sector] = limits.mount_x + x, limits.mount_y + y
        view.doubt[sector], view.kind[sector], view.misses[sector] = doubt, kind, misses


@portable
def _longest_measured(seen: Numbers) -> tuple[int, int]:
    """The first sector and the length of the longest run that the scanner measured."""
    first, longest, run, kinds, measured = 0, 0, 0, np.asarray(seen), spread(1)
    for at in lanes(SECTORS):
        measured = pick((kinds[at] < EMPTY) | (kinds[at] > HIT), 0, measured)
    if smallest(measured):
        return 0, SECTORS
    for sector in range(SECTORS):
        run = run + 1 if EMPTY <= seen[sector] <= HIT else 0
        if run > longest:
            first, longest = sector + 1 - run, run
    return first, longest


@portable
def _carry(
    view: Outline, last: Outline, moved: tuple[float, float, float], limits: Limits, places: Array, sectors: Array
) -> None:
    """Write the x, y and doubt of each corner of `last` as from the scanner now, to the rows of `places`.

    The rows of `sectors` get its sector, or -1 if it needs no work, and whether the scan may have missed it.
    """
    (cos, sin), mount_x, mount_y = cos_sin(moved[2]), limits.mount_x, limits.mount_y
    from_x, from_y = moved[0] + cos * mount_x - sin * mount_y, moved[1] + sin * mount_x + cos * mount_y
    run, turn = _DRIFT * norm(moved[0], moved[1]), _DRIFT * abs(moved[2])
    # Far corners that land well inside the measured sectors are seen again.
    (clear_from, clear), steady = _longest_measured(view.kind), 0.0
    if clear < SECTORS:
        swing, steady = (
            int((abs(moved[2]) + math.asin(0.25)) * _PER_RADIAN) + 3,
            4.0 * norm(from_x - mount_x, from_y - mount_y),
        )
        clear_from, clear = clear_from + swing, clear - 2 * swing
    xs, ys, kinds, doubts = np.asarray(last.x), np.asarray(last.y), np.asarray(last.kind), np.asarray(last.doubt)
    seen_x, seen_y, seen = np.asarray(view.x), np.asarray(view.y), np.asarray(view.kind)
    for at in lanes(SECTORS):
        x, y = to_frame(xs[at] - from_x, ys[at] - from_y, cos, sin)
        squared, measured = x * x + y * y, (numbers(at) >= clear_from) & (numbers(at) < clear_from + clear)
        close = (kinds[at] >= HIT) & (squared < (limits.reach + _NEARBY_M) ** 2)
        sector = truncate((angles_of(x, y) + math.pi) * _PER_RADIAN)
        sector = pick(sector < SECTORS, sector, 0)
        sectors[0, at], scanned = pick(~close & measured & (squared > steady**2), -1, sector), seen[sector]
        apart = abs(seen_x[sector] - mount_x - x) + abs(seen_y[sector] - mount_y - y)
        again = (scanned == HIT) & (squared > limits.min_range**2) & (apart <= _PAST_M)
        sectors[1, at] = (close & ~again) | (scanned < EMPTY) | (scanned > HIT)
        # A thing may reach as far as the next sector, and odometry is never exact.
        beyond = np.maximum(np.sqrt(xs[at] * xs[at] + ys[at] * ys[at]) - limits.reach - limits.margin, 0.0)
        places[0, at], places[1, at] = x, y
        places[2, at] = np.maximum(doubts[at], beyond / _PER_RADIAN) + run + turn * beyond


@portable
def complete(view: Outline, last: Outline, moved: tuple[float, float, float], limits: Limits) -> None:
    """Fill in what the scanner cannot see from the `last` outline: outside its field, and under its least range.

    `view` holds the nearest reading of each sector that is not `UNSEEN`, with no doubt and no misses. `moved` is the
    robot's x, y and heading in the frame of `last`.
    """
    far, scanned = min(limits.reach + _MEMORY_M, limits.max_range), np.asarray(view.kind)
    places, sectors, previous = local((3, SECTORS), f32), local((2, SECTORS), np.int32), local(SECTORS + 1, np.int32)
    seen, flags, listed = local(SECTORS, np.int32), local(SECTORS, np.bool_), local(SECTORS, np.int64)
    _carry(view, last, moved, limits, places, sectors)
    following, previous[0] = previous[1:], sectors[0, SECTORS - 1]
    for at in lanes(SECTORS):
        seen[at], flags[at], following[at] = scanned[at], scanned[at] == UNSEEN, sectors[0, at]
    for sector in where(flags, listed):
        view.x[sector], view.y[sector] = (
            limits.mount_x + far * float(COS[sector]),
            limits.mount_y + far * float(SIN[sector]),
        )
    for at in lanes(SECTORS):
        span = sectors[0, at] - previous[at]
        spread_out = (previous[at] >= 0) & (pick(span < 0, span + SECTORS, span) > 1)
        flags[at] = (sectors[0, at] >= 0) & (spread_out | (sectors[1, at] > 0))
        places[2, at] = pick(flags[at], places[2, at], 0.0)
    for corner in where(flags, listed):
        x, y, doubt, sector = (
            float(places[0, corner]),
            float(places[1, corner]),
            float(places[2, corner]),
            int(sectors[0, corner]),
        )
        _recall(view, int(seen[sector]), sector, (x, y, doubt, last.kind[corner], last.misses[corner]), limits)
        old_x, old_y, old_sector = float(places[0, corner - 1]), float(places[1, corner - 1]), int(previous[corner])
        area = old_x * y - old_y * x
        if old_sector >= 0 and area > 0.0:  # A side that has come nearer spans more sectors than its two ends lie in.
            kind, doubt = min(last.kind[corner], last.kind[corner - 1]), max(doubt, float(places[2, corner - 1]))
            for between in range(old_sector + 1, sector if sector >= old_sector else sector + SECTORS):
                ray = between if between < SECTORS else between - SECTORS
                ray_x, ray_y = float(COS[ray]), float(SIN[ray])
                distance = area / (ray_x * (y - old_y) - ray_y * (x - old_x))
                _recall(
                    view, int(seen[ray]), ray, (distance * ray_x, distance * ray_y, doubt, kind, _MOST_MISSES), limits
                )


@portable
def look(view: Outline, ranges: Array, sectors: Sectors, limits: Limits) -> None:
    """Write a simulated scan, in metres, as the `view` that `complete` takes."""
    for at in lanes(SECTORS):
        distance, cos, sin = spread(1e9), spread(0.0), spread(0.0)
        for row in range(len(sectors.beam)):
            reading = ranges[sectors.beam[row, at]]
            nearer, distance = reading < distance, np.minimum(distance, reading)
            cos, sin = pick(nearer, sectors.cos[row, at], cos), pick(nearer, sectors.sin[row, at], sin)
        kind = pick(distance > limits.max_range - 1e-3, EMPTY, pick(distance > limits.min_range + 1e-6, HIT, TOO_CLOSE))
        view.x[at], view.y[at] = limits.mount_x + distance * cos, limits.mount_y + distance * sin
        view.kind[at], view.doubt[at], view.misses[at] = pick(sectors.unseen[at], UNSEEN, kind), 0.0, 0
