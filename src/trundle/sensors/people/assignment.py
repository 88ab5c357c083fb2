"""Which blobs belong to which track. Each track takes one blob or a pair of legs, the likeliest match first."""

import math

from trundle.core.geometry import FAR, norm
from trundle.core.portable import portable
from trundle.sensors.people.blobs import BODY_M, centre, is_cut
from trundle.sensors.people.state import Tracker
from trundle.sensors.people.tracks import PERSON, SLOTS

STRIDE_M = 0.85
"""The most that two legs are apart."""
_GATE = 12.0  # Squared standard deviations.
# A cost is twice the negative log of a likelihood. These favour two legs, and a known thing over a new one.
_PAIR, _KNOWN, _YOUNG, _WORST = 2.5, 3.0, 3.0, 9.0


@portable
def variance(state: Tracker, slot: int, one: int, other: int) -> float:
    """Of a person's position on each axis, as these blobs give it."""
    blobs = state.blobs
    coarse = (0.2 * blobs.distance[one] * state.views.spacing) ** 2
    if other >= 0:
        return 0.045**2 + coarse
    cuts = blobs.cut_left[one] + blobs.cut_right[one]
    if state.size[slot] >= BODY_M:
        return 0.02**2 + coarse + (0.15 + 0.25 * cuts) ** 2 * (state.size[slot] - blobs.radius[one]) ** 2
    if blobs.radius[one] > 0.1 and not cuts:  # Both legs at once.
        return 0.07**2 + coarse
    return (0.09 + 0.1 * min(norm(state.vx[slot], state.vy[slot]) + 4.0 * state.swing[slot], 1.3)) ** 2 + coarse


@portable
def _misfit(state: Tracker, slot: int, blob: int, moving: bool) -> float:
    """The cost of a blob's size and past."""
    blobs, size = state.blobs, state.size[slot]
    off = blobs.radius[blob] - size
    if off < 0.0 and is_cut(blobs, blob):
        cost = 1.0
    else:
        cost = min((off / (0.06 + 0.4 * blobs.distance[blob] * state.views.spacing)) ** 2, 10.0 if size > 0.2 else 5.0)
        if blobs.radius[blob] + 0.5 * blobs.distance[blob] * state.views.spacing < 0.6 * min(size, 0.06):
            cost += 6.0
    return cost + (4.0 if moving and blobs.settled[blob] else 0.0)


@portable
def _choose(state: Tracker, slot: int) -> None:
    """The track's best match among the blobs that are left."""
    tracks, blobs, views, near = state.tracks, state.blobs, state.views, state.near
    x, y, spread, unseen = tracks.x[slot], tracks.y[slot], state.pp[slot], tracks.unseen[slot]
    person, size = tracks.sure[slot] >= PERSON, state.size[slot]
    moving = person and not state.adrift and state.vx[slot] ** 2 + state.vy[slot] ** 2 > 0.2
    farthest = min(0.45 + (1.3 if state.hits[slot] > 1 else 2.5) * unseen, 1.6)
    farthest = farthest if person or state.vv[slot] > 0.5 or state.proof[slot] else 0.4
    within, found, xs, ys = farthest + 0.4, 0, blobs.x, blobs.y
    best, one, other = _WORST, -1, -1
    for blob in range(blobs.count):
        if not (-within < xs[blob] - x < within and -within < ys[blob] - y < within) or blobs.taken[blob]:
            continue
        at_x, at_y = centre(blobs, views, blob, size)
        off = (at_x - x) ** 2 + (at_y - y) ** 2
        if blobs.radius[blob] < BODY_M and found < len(near) and off < (farthest + 0.3) ** 2:
            near[found], found = blob, found + 1
        # Furniture and scraps of wall must not catch the track of one who has gone out of sight.
        if off > farthest * farthest or (
            blobs.settled[blob] and off > (0.3 if unseen < 0.25 else 0.0 if moving else 0.09)
        ):
            continue
        if unseen > 0.35 and not blobs.fresh[blob] and blobs.cut_left[blob] and blobs.cut_right[blob]:
            continue
        total = spread + variance(state, slot, blob, -1)
        if off < _GATE * total:
            cost = off / total + 2.0 * math.log(total) + _misfit(state, slot, blob, moving)
            if cost < best:
                best, one, other = cost, blob, -1
    for at in range(1, found):
        for earlier in range(at):
            a, b = near[earlier], near[at]
            apart = norm(xs[a] - xs[b], ys[a] - ys[b])
            if apart > STRIDE_M:
                continue
            at_x, at_y = between(state, a, b)
            off, total = (at_x - x) ** 2 + (at_y - y) ** 2, spread + variance(state, slot, a, b)
            if off < 2.0 * _GATE * total and off < farthest * farthest:
                cost = off / (1.5 * total) + 2.0 * math.log(total) + (apart / 0.5) ** 2 - _PAIR
                cost += _misfit(state, slot, a, moving) + _misfit(state, slot, b, moving)
                if cost < best:
                    best, one, other = cost, a, b
    state.one[slot], state.other[slot] = one, other
    if person or (state.age[slot] > 2.0 and one >= 0 and blobs.settled[one] and (other < 0 or blobs.settled[other])):
        best -= _KNOWN
    elif state.age[slot] < 1.0:
        best += _YOUNG
    state.cost[slot] = best if one >= 0 else FAR


@portable
def between(state: Tracker, one: int, other: int) -> tuple[float, float]:
    """The middle of two legs."""
    (ax, ay), (bx, by) = centre(state.blobs, state.views, one, 0.0), centre(state.blobs, state.views, other, 0.0)
    return 0.5 * (ax + bx), 0.5 * (ay + by)


@portable
def assign(state: Tracker) -> None:
    """Write `one` and `other` for every track, and mark those blobs as taken."""
    costs, taken, ids = state.cost, state.blobs.taken, state.tracks.id
    for slot in range(SLOTS):
        costs[slot], state.one[slot], state.other[slot] = FAR, -1, -1
        if ids[slot]:
            _choose(state, slot)
    while True:
        best, least = -1, FAR
        for slot in range(SLOTS):
            if costs[slot] < least:
                best, least = slot, costs[slot]
        if best < 0:
            return
        one, other = state.one[best], state.other[best]
        if taken[one] or (other >= 0 and taken[other]):
            _choose(state, best)
        else:
            costs[best] = FAR
            taken[one] = taken[other if other >= 0 else one] = 2 if state.tracks.sure[best] >= PERSON else 1
