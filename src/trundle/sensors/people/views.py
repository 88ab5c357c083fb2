"""The present scan and a few older ones, which say whether a place was free: the one proof that a thing has moved."""

import math

from trundle.core.geometry import norm, wrap
from trundle.core.portable import Numbers, portable
from trundle.core.records import Record, array

BEAMS = 900
VIEWS = 4
HIDDEN, TAKEN, UNANSWERED, FREE = range(4)
"""A place was out of sight, held a surface, lay on beams that met nothing, or lay in front of something."""

_FINEST = math.radians(0.55)  # Of a scan that is over twice as fine, only every second or third beam is kept.
_APART_S = 0.28
_RUN_DRIFT, _TURN_DRIFT = 0.04, 0.05  # Of odometry, as shares of the motion.
_DEPTH_M, _ASIDE_M = 0.05, 0.025

Pose = tuple[float, float, float]


class Views(Record):
    """A ring of scans. Arrays are (VIEWS,), and `now` is the present scan's place in them."""

    now: int
    filled: int
    count: int
    """Beams in each, `spacing` radians apart from `first`."""
    first: float
    spacing: float
    reach: float
    circular: bool
    noise: float
    """The standard deviation of a range in metres, as measured on the scans."""
    time: Numbers = array(VIEWS)
    x: Numbers = array(VIEWS)
    y: Numbers = array(VIEWS)
    heading: Numbers = array(VIEWS)
    shift: Numbers = array(VIEWS)
    """Running sums of how far the pose may have drifted, in metres and in radians."""
    twist: Numbers = array(VIEWS)
    ranges: Numbers = array(VIEWS * BEAMS, "f4")


@portable
def add(views: Views, dt: float, pose: Pose, first: float, spacing: float, ranges: Numbers, reach: float) -> None:
    last, stride = views.now, max((len(ranges) + BEAMS - 1) // BEAMS, min(int(_FINEST / spacing), len(ranges) // 8))
    time, shift, twist = 0.0, 0.0, 0.0
    if views.filled:
        time = views.time[last] + dt
        shift = views.shift[last] + _RUN_DRIFT * norm(pose[0] - views.x[last], pose[1] - views.y[last])
        twist = views.twist[last] + _TURN_DRIFT * abs(wrap(pose[2] - views.heading[last]))
    else:
        views.noise = 0.015
    if views.filled < 2 or views.time[last] - views.time[last - 1] >= _APART_S:
        views.now, views.filled = (last + 1) % VIEWS, min(views.filled + 1, VIEWS)
    now, count, kept = views.now, len(ranges) // stride, views.ranges
    views.time[now], views.shift[now], views.twist[now] = time, shift, twist
    views.x[now], views.y[now], views.heading[now] = pose
    views.count, views.first, views.spacing, views.reach = count, first, spacing * stride, reach - 1e-3
    views.circular = (count + 1.5) * spacing * stride > math.tau
    start = now * BEAMS
    for beam in range(count):
        kept[start + beam] = ranges[beam * stride]
    noise = views.noise
    for at in range(start + 1, start + count - 1, count // 24 + 1):
        bend = abs(kept[at - 1] - 2.0 * kept[at] + kept[at + 1])
        if bend < 0.25 and kept[at] < views.reach:  # Toward the median, which is 1.65 deviations.
            noise *= 1.02 if bend > 1.65 * noise else 0.98
    views.noise = max(noise, 0.003)


@portable
def older(views: Views, back: int) -> int:
    """The place of the scan that is so many before the present one."""
    return (views.now - back) % VIEWS


@portable
def look(views: Views, view: int, x: float, y: float, shift: float, twist: float) -> int:
    """What a scan saw at a place, which drift may have moved by `shift` metres and `twist` radians."""
    x, y = x - views.x[view], y - views.y[view]
    distance, count, reach = math.sqrt(x * x + y * y) + 1e-9, views.count, views.reach
    depth = _DEPTH_M + 2.0 * views.noise + shift + 0.01 * distance
    bearing = math.atan2(y, x) - views.heading[view] - views.first
    middle = (bearing - math.tau * math.floor(bearing / math.tau)) / views.spacing
    aside = min((_ASIDE_M + shift) / distance + twist, 0.3) / views.spacing
    low, high = math.floor(middle - aside), math.ceil(middle + aside)
    if distance + 2.0 * depth > reach or not (views.circular or (low >= 0 and high < count)):
        return HIDDEN
    found, ranges, start = UNANSWERED, views.ranges, view * BEAMS
    for beam in range(low, high + 1):
        reading = ranges[start + (beam + count if beam < 0 else beam - count if beam >= count else beam)]
        if reading < distance - depth:
            found = HIDDEN
        elif reading < distance + depth:
            return TAKEN
        elif reading < reach and found != HIDDEN:
            found = FREE
    return found


@portable
def recall(views: Views, back: int, x: float, y: float) -> int:
    """What an older scan saw at a place in the present one."""
    now, view = views.now, older(views, back)
    return look(views, view, x, y, views.shift[now] - views.shift[view], views.twist[now] - views.twist[view])


@portable
def place(views: Views, beam: float, distance: float) -> tuple[float, float]:
    """The x and y of a reading of the present scan."""
    now = views.now
    angle = views.heading[now] + views.first + views.spacing * beam
    return views.x[now] + distance * math.cos(angle), views.y[now] + distance * math.sin(angle)


@portable
def reading(views: Views, beam: int) -> float:
    """Of the present scan. Beams past the last go round to the first."""
    return float(views.ranges[views.now * BEAMS + (beam - views.count if beam >= views.count else beam)])
