"""The outline of the space round a robot that its scanner has seen to be free.

It is a polygon in the robot's frame, with one corner in each of `SECTORS` equal sectors round the scanner, counted
anticlockwise from behind. Where the scanner cannot see, the last outline is carried along by odometry.
"""

import math
from typing import NamedTuple

import numpy as np

from trundle.control.limits import Limits
from trundle.core.geometry import angle_of, norm
from trundle.core.portable import Array, Numbers, portable
from trundle.core.records import Record, array

SECTORS = 120
UNSEEN, EMPTY, HIT, TOO_CLOSE = range(4)
"""A corner is the edge of unseen space, the end of a beam that met nothing, a return, or one too close to measure."""


class Outline(Record):
    """A remembered corner may be `doubt` metres out of place, and `misses` scans have looked past it."""

    x: Numbers = array(SECTORS)
    y: Numbers = array(SECTORS)
    doubt: Numbers = array(SECTORS)
    kind: Numbers = array(SECTORS, "i1")
    misses: Numbers = array(SECTORS, "i1")


Corner = tuple[float, float, float, int, int]
"""One corner's fields, with x and y counted from the scanner."""

_PER_RADIAN = SECTORS / math.tau
_MIDDLES = (np.arange(SECTORS) + 0.5) / _PER_RADIAN - math.pi
COS, SIN = np.cos(_MIDDLES), np.sin(_MIDDLES)
_COS, _SIN = tuple(COS.tolist()), tuple(SIN.tolist())  # Plain Python is slow on NumPy's numbers.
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


@portable
def start(outline: Outline, limits: Limits) -> None:
    """All that is known of a robot that has not looked yet: it has room to turn."""
    radius = max(limits.reach + limits.margin, norm(limits.mount_x, limits.mount_y)) * 1.005
    for sector in range(SECTORS):
        cos, sin = _COS[sector], _SIN[sector]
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
    first, longest, run = 0, 0, 0
    for sector in range(SECTORS):
        run = run + 1 if EMPTY <= seen[sector] <= HIT else 0
        if run > longest:
            first, longest = sector + 1 - run, run
    return first, longest


@portable
def complete(view: Outline, last: Outline, moved: tuple[float, float, float], limits: Limits, seen: Numbers) -> None:
    """Fill in what the scanner cannot see from the `last` outline: outside its field, and under its least range.

    `view` holds the nearest reading of each sector that is not `UNSEEN`. `moved` is the robot's x, y and heading in
    the frame of `last`. `seen` is (SECTORS,) scratch.
    """
    far = min(limits.reach + _MEMORY_M, limits.max_range)
    for sector in range(SECTORS):
        seen[sector], view.doubt[sector], view.misses[sector] = view.kind[sector], 0.0, 0
        if seen[sector] == UNSEEN:
            view.x[sector], view.y[sector] = limits.mount_x + far * _COS[sector], limits.mount_y + far * _SIN[sector]
    cos, sin = math.cos(moved[2]), math.sin(moved[2])
    from_x = moved[0] + cos * limits.mount_x - sin * limits.mount_y
    from_y = moved[1] + sin * limits.mount_x + cos * limits.mount_y
    xs, ys, kinds, near = last.x, last.y, last.kind, (limits.reach + _NEARBY_M) ** 2
    run, turn = _DRIFT * norm(moved[0], moved[1]), _DRIFT * abs(moved[2])
    mount_x, mount_y, least = limits.mount_x, limits.mount_y, limits.min_range**2
    # Far corners that land well inside the measured sectors are seen again, and need no work.
    (clear_from, clear), steady = _longest_measured(seen), 0.0
    if clear < SECTORS:
        stride = norm(from_x - mount_x, from_y - mount_y)
        swing = int((abs(moved[2]) + math.asin(0.25)) * _PER_RADIAN) + 3
        clear_from, clear, steady = clear_from + swing, clear - 2 * swing, (4.0 * stride) ** 2
    old_x, old_y, old_doubt, old_sector = 0.0, 0.0, 0.0, -1
    for corner in range(-1, SECTORS):
        dx, dy = xs[corner] - from_x, ys[corner] - from_y
        close = kinds[corner] >= HIT and dx * dx + dy * dy < near
        if not close and (corner - clear_from) % SECTORS < clear and dx * dx + dy * dy > steady:
            old_sector = -1
            continue
        x, y = cos * dx + sin * dy, cos * dy - sin * dx
        sector = int((angle_of(x, y) + math.pi) * _PER_RADIAN) % SECTORS
        span = (sector - old_sector) % SECTORS if old_sector >= 0 else 0
        doubt = 0.0
        if seen[sector] == HIT and dx * dx + dy * dy > least:  # Most corners are simply seen again.
            close = close and abs(view.x[sector] - mount_x - x) + abs(view.y[sector] - mount_y - y) > _PAST_M
        if close or span > 1 or not EMPTY <= seen[sector] <= HIT:
            # A thing may reach as far as the next sector, and odometry is never exact.
            beyond = max(norm(xs[corner], ys[corner]) - limits.reach - limits.margin, 0.0)
            doubt = max(last.doubt[corner], beyond / _PER_RADIAN) + run + turn * beyond
            _recall(view, seen[sector], sector, (x, y, doubt, kinds[corner], last.misses[corner]), limits)
        area = old_x * y - old_y * x
        if span > 1 and area > 0.0:  # A side that has come nearer spans more sectors than its two ends lie in.
            kind, side_doubt = min(kinds[corner], kinds[corner - 1]), max(doubt, old_doubt)
            for between in range(old_sector + 1, old_sector + span):
                ray = between % SECTORS
                ray_x, ray_y = _COS[ray], _SIN[ray]
                distance = area / (ray_x * (y - old_y) - ray_y * (x - old_x))
                _recall(
                    view, seen[ray], ray, (distance * ray_x, distance * ray_y, side_doubt, kind, _MOST_MISSES), limits
                )
        old_x, old_y, old_doubt, old_sector = x, y, doubt, sector


@portable
def look(view: Outline, ranges: Array, slices: Slices, limits: Limits, nearest: Array) -> None:
    """Write a simulated scan, in metres, as the `view` that `complete` takes. `nearest` is (SECTORS,) scratch."""
    least, far = limits.min_range + 1e-6, limits.max_range
    for sector in range(SECTORS):
        view.kind[sector], nearest[sector] = UNSEEN, 1e9
    for index in range(len(slices.beam)):
        sector, distance = slices.sector[index], ranges[slices.beam[index]]
        if distance < nearest[sector]:
            nearest[sector] = distance
            view.kind[sector] = EMPTY if distance > far - 1e-3 else HIT if distance > least else TOO_CLOSE
            view.x[sector] = limits.mount_x + distance * slices.cos[index]
            view.y[sector] = limits.mount_y + distance * slices.sin[index]
