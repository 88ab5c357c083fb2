"""A scan cut into blobs: runs of returns that are small enough to be a leg, two legs or a body."""

import math

from trundle.core.geometry import clip, norm
from trundle.core.portable import Numbers, portable
from trundle.core.records import Record, array
from trundle.sensors.people.views import BEAMS, TAKEN, UNANSWERED, Views, older, place, reading, recall

BLOBS = 96
RANGE_M = 10.0
BODY_M = 0.16
"""A blob of this radius is a body, and no leg."""

_WIDEST_M, _THINNEST_M = 0.9, 0.045
_OWN_M = 0.8  # Within this, what keeps its place in the scan may be a part of the robot.
_SETTLED_S = 0.5
_LEG_DEPTH_M = 0.045  # From the mean of a leg's returns to its centre.


class Blobs(Record):
    """Arrays are (BLOBS,), of which the first `count` are in use."""

    count: int
    x: Numbers = array(BLOBS)
    """The mean of its returns."""
    y: Numbers = array(BLOBS)
    distance: Numbers = array(BLOBS)
    radius: Numbers = array(BLOBS)
    """Half of the width that is in sight."""
    first: Numbers = array(BLOBS, "i4")
    """Its first and last beam."""
    last: Numbers = array(BLOBS, "i4")
    returns: Numbers = array(BLOBS, "i4")
    cut_right: Numbers = array(BLOBS, "i1")
    """Whether more of it may lie behind something nearer, or outside the field."""
    cut_left: Numbers = array(BLOBS, "i1")
    clear: Numbers = array(BLOBS)
    """From 0 to 1, how well it is seen and how free it stands."""
    fresh: Numbers = array(BLOBS, "i1")
    """`UNANSWERED` or `FREE` if an older scan saw through its place, and otherwise 0."""
    settled: Numbers = array(BLOBS, "i1")
    """Whether it was already there in the oldest scan."""
    taken: Numbers = array(BLOBS, "i1")
    """1 by a candidate, 2 by a person, or 0."""


@portable
def find(blobs: Blobs, views: Views) -> None:
    """Cut the present scan where it leaps, and at the notch between two round things that touch."""
    ranges, offset, count, spacing = views.ranges, views.now * BEAMS, views.count, views.spacing
    reach, leap, notch = min(views.reach, RANGE_M), 0.08 + 3.0 * views.noise, 0.04 + 5.0 * views.noise
    start, slope = _seam(views), 2.2 * spacing
    blobs.count, first, last, peak_at = 0, -1, -1, -1
    before, least, peak = 0.0, 0.0, 0.0
    for beam in range(start, start + count):
        distance = ranges[offset + beam if beam < count else offset + beam - count]
        if not distance < reach:
            continue
        missed, most = beam - last - 1, leap + slope * distance
        if (
            not -most < distance - before < most
            or first < 0
            or (missed and missed * spacing * distance > (0.14 if missed == 1 else 0.05))
        ):
            if last > first or (first >= 0 and before * spacing > 0.02):
                _add(blobs, views, first, last)
            first, least, peak = beam, distance, distance
        elif distance > peak:
            peak, peak_at = distance, beam
        elif peak - distance > notch and peak - least > notch:
            _add(blobs, views, first, peak_at)
            first, least, peak = peak_at + 1, distance, distance
        elif distance < least:
            least, peak = distance, distance
        before, last = distance, beam
    if first >= 0:
        _add(blobs, views, first, last)


@portable
def _seam(views: Views) -> int:
    """A beam at which to open a scan that goes all round, without cutting a person in two."""
    if views.circular:
        before = reading(views, 0)
        for beam in range(1, views.count // 3):
            here = reading(views, beam)
            if min(here, before) >= views.reach or (max(here, before) < views.reach and abs(here - before) > 0.4):
                return beam
            before = here
    return 0


@portable
def _beyond(views: Views, end: int, distance: float, way: int) -> float:
    """How many metres the next return lies behind a blob's end. Under 0, the blob is cut there."""
    for beam in (end + way, end + 2 * way):
        if not (views.circular or 0 <= beam < views.count):
            return -1.0
        beside = views.ranges[views.now * BEAMS + beam % views.count]
        if beside < views.reach:
            return beside - distance
    return min(views.reach, RANGE_M) - 0.15 - distance


@portable
def _apartness(beyond: float) -> float:
    """A blob that nearly joins what is beside it may be a scrap of that."""
    return 0.5 if abs(beyond) < 0.25 else 0.7 if beyond < 0.0 else 1.0


@portable
def _add(blobs: Blobs, views: Views, first: int, last: int) -> None:
    right, left, spacing = reading(views, first), reading(views, last), views.spacing
    across = (last - first) * spacing
    if blobs.count == BLOBS or across * min(right, left) > 1.5 * _WIDEST_M or abs(right - left) > 0.6:
        return
    ranges, offset, count, reach = views.ranges, views.now * BEAMS, views.count, views.reach
    total, returns, stride = 0.0, 0, (last - first) // 8 + 1
    for beam in range(first + (last - first) % stride // 2, last + 1, stride):
        metres = ranges[offset + beam % count]
        if metres < reach:
            total, returns = total + metres, returns + 1
    if not returns:
        return
    distance, sine = total / returns, math.sin(0.5 * min(across + spacing, 2.0))
    radius = distance * sine / (1.0 - 0.7 * sine)  # Of the disc that fills this angle, with its returns this far off.
    if 2.0 * radius > _WIDEST_M or 2.0 * radius + distance * spacing < _THINNEST_M:
        return
    past_right, past_left, middle = _beyond(views, first, right, -1), _beyond(views, last, left, 1), (first + last) // 2
    cut_right, cut_left = past_right < 0.0, past_left < 0.0
    if first == last and (cut_right or cut_left):
        return
    blob, (x, y) = blobs.count, place(views, 0.5 * (first + last), distance)
    blobs.count += 1
    blobs.x[blob], blobs.y[blob], blobs.distance[blob], blobs.radius[blob] = x, y, distance, radius
    blobs.first[blob], blobs.last[blob], blobs.returns[blob] = first, last, returns * stride
    blobs.cut_right[blob], blobs.cut_left[blob], blobs.taken[blob] = cut_right, cut_left, 0
    clear = min(0.15 + 0.25 * returns, 1.0, 5.0 / distance, (radius + 0.5 * distance * spacing - 0.015) / 0.04)
    blobs.clear[blob] = clear * _apartness(past_right) * _apartness(past_left)
    _look_back(blobs, views, blob, middle)


@portable
def _look_back(blobs: Blobs, views: Views, blob: int, middle: int) -> None:
    """The oldest scan that saw its place says whether it is fresh or settled."""
    x, y, distance, surface = blobs.x[blob], blobs.y[blob], blobs.distance[blob], reading(views, middle)
    blobs.fresh[blob], blobs.settled[blob] = 0, 0
    if distance < _OWN_M and _is_own(views, middle, distance):
        blobs.settled[blob] = 1
        return
    if surface < views.reach and abs(surface - distance) > 0.02:
        x, y = place(views, float(middle), surface)
    for back in range(views.filled - 1, 0, -1):
        was = recall(views, back, x, y)
        if was >= UNANSWERED:
            blobs.fresh[blob] = was
            return
        if was == TAKEN:
            blobs.settled[blob] = views.time[views.now] - views.time[older(views, back)] > _SETTLED_S
            return


@portable
def _is_own(views: Views, middle: int, distance: float) -> bool:
    start = older(views, views.filled - 1) * BEAMS
    for beam in range(middle - 2, middle + 3):
        if abs(views.ranges[start + beam % views.count] - distance) < 0.04 + 3.0 * views.noise:
            return True
    return False


@portable
def is_cut(blobs: Blobs, blob: int) -> bool:
    return blobs.cut_left[blob] + blobs.cut_right[blob] > 0


@portable
def centre(blobs: Blobs, views: Views, blob: int, radius: float) -> tuple[float, float]:
    """Where its centre lies, if it is what can be seen of a thing of this radius."""
    x, y, distance = blobs.x[blob], blobs.y[blob], blobs.distance[blob]
    cos, sin = (x - views.x[views.now]) / distance, (y - views.y[views.now]) / distance
    if radius < BODY_M:
        return x + _LEG_DEPTH_M * cos, y + _LEG_DEPTH_M * sin
    aside = max(radius - blobs.radius[blob], 0.0) * (blobs.cut_left[blob] - blobs.cut_right[blob])
    behind = 0.785 * math.sqrt(radius * radius - aside * aside)
    return x + behind * cos - aside * sin, y + behind * sin + aside * cos


@portable
def fit(blobs: Blobs, views: Views, blob: int, radius: float) -> tuple[float, float, bool]:
    """A body's `centre` after a Gauss-Newton step toward its returns' circle, and whether they lie on it."""
    now, first, last, (x, y) = views.now, blobs.first[blob], blobs.last[blob], centre(blobs, views, blob, radius)
    cos = (blobs.x[blob] - views.x[now]) / blobs.distance[blob]
    sin = (blobs.y[blob] - views.y[now]) / blobs.distance[blob]
    ahead = (x - views.x[now]) * cos + (y - views.y[now]) * sin
    left = (y - views.y[now]) * cos - (x - views.x[now]) * sin
    aa, al, ll, pull_ahead, pull_left, stride = 0.1, 0.0, 0.2, 0.0, 0.0, (last - first) // 6 + 1
    squares, used = 0.0, 0
    for beam in range(first + (last - first) % stride // 2, last + 1, stride):
        distance, angle = reading(views, beam), (beam - 0.5 * (first + last)) * views.spacing
        if distance < views.reach:
            square = angle * angle
            da = distance * (1.0 - square * (0.5 - square / 24.0)) - ahead
            dl = distance * angle * (1.0 - square / 6.0) - left
            off = norm(da, dl) + 1e-9
            da, dl, off = da / off, dl / off, clip(off - radius, -0.1, 0.1)
            aa, al, ll = aa + da * da, al + da * dl, ll + dl * dl
            pull_ahead, pull_left = pull_ahead + da * off, pull_left + dl * off
            squares, used = squares + off * off, used + 1
    det = aa * ll - al * al
    ahead, left = (ll * pull_ahead - al * pull_left) / det, (aa * pull_left - al * pull_ahead) / det
    left_over = squares - ahead * pull_ahead - left * pull_left
    is_round = used > 3 and blobs.radius[blob] > 0.55 * radius and left_over < used * (0.008 + views.noise) ** 2
    return x + ahead * cos - left * sin, y + ahead * sin + left * cos, is_round
