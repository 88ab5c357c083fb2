"""The people tracker. Kernels compile it, and a robot runs it as plain Python.

Each scan is kept in `views` and cut into `blobs`, which `assignment` shares among the tracks' `kalman` filters. A track
is a candidate, with no velocity, until there is `proof` that it walks. Here tracks begin and end.
"""

from trundle.core.geometry import FAR, norm
from trundle.core.portable import Numbers, portable
from trundle.sensors.people.assignment import STRIDE_M, assign, variance
from trundle.sensors.people.blobs import BODY_M, RANGE_M, find
from trundle.sensors.people.kalman import correct, measure, predict
from trundle.sensors.people.proof import has_walked, is_stirring, judge, mark, miss
from trundle.sensors.people.state import Tracker
from trundle.sensors.people.tracks import CANDIDATE, PERSON, PROVEN, SLOTS, STIRRING
from trundle.sensors.people.views import Pose, add

_LEGS_RADIUS_M = 0.25  # Of a person of whom only the legs are seen.
_STANDING_M = 4.0  # Things that have never moved are candidates only this near.
_FLICKER_S = 3.0


@portable
def reset(state: Tracker) -> None:
    state.views.now, state.views.filled, state.last_id, state.usual, state.flicker = 0, 0, 0, 0.1, 1.0
    state.adrift = False
    for slot in range(SLOTS):
        state.tracks.id[slot] = 0


@portable
def step(state: Tracker, dt: float, pose: Pose, first: float, spacing: float, ranges: Numbers, reach: float) -> None:
    """Take in a scan, made from `pose` `dt` seconds after the last, and bring `state.tracks` up to its time.

    `ranges` are (beams,) metres over 0, of which the first is `first` radians left of the pose's heading and each
    next one `spacing` more. One of `reach` or more is no return. The pose may drift, but should not leap.
    """
    tracks = state.tracks
    add(state.views, dt, pose, first, spacing, ranges, reach)
    find(state.blobs, state.views)
    for slot in range(SLOTS):
        if tracks.id[slot]:
            predict(state, slot, dt)
    assign(state)
    for slot in range(SLOTS):
        if tracks.id[slot] and state.one[slot] < 0:
            miss(state, slot, dt)
        elif tracks.id[slot]:
            x, y, is_round = measure(state, state.one[slot], state.other[slot], state.size[slot])
            judge(state, slot, dt, is_round)
            correct(state, slot, dt, x, y)
            if tracks.sure[slot] < PERSON and has_walked(state, slot, is_round):
                _confirm(state, slot)
    for slot in range(SLOTS):
        if tracks.id[slot] and (tracks.unseen[slot] > _patience(state, slot) or _is_double(state, slot)):
            tracks.id[slot] = 0
            state.flicker += (tracks.sure[slot] < PERSON + 0.1 and state.stirred[slot]) / _FLICKER_S
    state.flicker *= max(1.0 - dt / _FLICKER_S, 0.0)
    for blob in range(state.blobs.count):
        if not state.blobs.taken[blob]:
            _begin(state, blob)
    for slot in range(SLOTS):
        if tracks.id[slot]:
            if tracks.sure[slot] < PERSON:
                tracks.sure[slot] = STIRRING if is_stirring(state, slot) else CANDIDATE
            walks = tracks.sure[slot] >= STIRRING
            tracks.vx[slot], tracks.vy[slot] = (state.vx[slot], state.vy[slot]) if walks else (0.0, 0.0)
            tracks.radius[slot] = state.size[slot] if state.size[slot] >= BODY_M else _LEGS_RADIUS_M


@portable
def _confirm(state: Tracker, slot: int) -> None:
    """Make a candidate a person: the one who was lost nearby as it appeared, if there is just one such."""
    tracks, lost, found = state.tracks, -1, 0
    for other in range(SLOTS):
        if tracks.id[other] and tracks.sure[other] >= PERSON and tracks.unseen[other] > max(state.age[slot] - 0.5, 0.0):
            off = norm(tracks.x[other] - tracks.x[slot], tracks.y[other] - tracks.y[slot])
            if off < min(0.5 + 1.2 * tracks.unseen[other], 2.0) and state.one[other] < 0:
                lost, found = other, found + 1
    if found != 1:
        tracks.sure[slot] = PERSON + 0.04
        return
    tracks.x[lost], tracks.y[lost], tracks.unseen[lost] = tracks.x[slot], tracks.y[slot], 0.0
    state.vx[lost], state.vy[lost], state.size[lost] = state.vx[slot], state.vy[slot], state.size[slot]
    state.pp[lost], state.pv[lost], state.vv[lost] = state.pp[slot], state.pv[slot], state.vv[slot]
    tracks.id[slot] = 0


@portable
def _patience(state: Tracker, slot: int) -> float:
    """Seconds for which a track is kept unseen."""
    sure = state.tracks.sure[slot]
    if sure >= PERSON:
        return min(0.4 + 7.0 * (sure - PERSON), 2.5)
    return min(0.15 + 0.3 * (state.age[slot] - state.tracks.unseen[slot]), 2.5)


@portable
def _is_double(state: Tracker, slot: int) -> bool:
    """Whether a surer track is of the same person: it is on the same spot, or has their other leg."""
    tracks = state.tracks
    if state.other[slot] >= 0 or (tracks.sure[slot] < PERSON and not state.proof[slot]):
        return False
    x, y, xs, ys = tracks.x[slot], tracks.y[slot], tracks.x, tracks.y
    for rival in range(SLOTS):
        if not (-0.5 < xs[rival] - x < 0.5 and -0.5 < ys[rival] - y < 0.5) or rival == slot or not tracks.id[rival]:
            continue
        if tracks.unseen[rival] > 0.0 or (tracks.sure[rival], state.age[rival]) <= (tracks.sure[slot], state.age[slot]):
            continue
        apart = norm(xs[rival] - x, ys[rival] - y)
        alike = norm(state.vx[rival] - state.vx[slot], state.vy[rival] - state.vy[slot]) < 0.5
        legs = state.other[rival] < 0 and state.size[slot] < BODY_M and tracks.sure[slot] < PROVEN
        if (alike or tracks.sure[slot] < PERSON) and apart < (0.45 if legs else 0.22):
            return True
    return False


@portable
def _begin(state: Tracker, one: int) -> None:
    """Make a candidate of a blob that no track has taken, and of its other leg."""
    tracks, blobs = state.tracks, state.blobs
    cuts, size, other = blobs.cut_left[one] + blobs.cut_right[one], blobs.radius[one], -1
    if not blobs.fresh[one] and (
        cuts == 2 or size < 0.03 or (blobs.settled[one] and (cuts or blobs.distance[one] > _STANDING_M))
    ):
        return
    nearest = STRIDE_M if blobs.fresh[one] else 0.45
    if size < BODY_M:
        for blob in range(blobs.count):
            if blobs.taken[blob] or blob == one or blobs.radius[blob] >= BODY_M:
                continue
            apart = norm(blobs.x[blob] - blobs.x[one], blobs.y[blob] - blobs.y[one])
            if apart < nearest and blobs.settled[blob] == blobs.settled[one]:
                nearest, other = apart, blob
    if cuts and state.usual >= BODY_M:
        size, other = max(size, state.usual), -1
    x, y, _ = measure(state, one, other, size)
    slot = _room(state, x, y, blobs.fresh[one] > 0)
    if slot < 0:
        return
    state.last_id += 1
    tracks.id[slot], tracks.x[slot], tracks.y[slot] = state.last_id, x, y
    tracks.unseen[slot], tracks.sure[slot], state.vx[slot], state.vy[slot] = 0.0, CANDIDATE, 0.0, 0.0
    state.size[slot], state.age[slot], state.hits[slot], state.stride[slot], state.swing[slot] = size, 0.0, 1, 0.0, 0.0
    state.proof[slot] = 0.5 * blobs.clear[one] if blobs.fresh[one] else 0.0
    state.from_x[slot], state.from_y[slot], state.depth[slot], state.sway[slot] = x, y, 0.0, 0.0
    state.stirred[slot] = blobs.fresh[one] > 0
    state.pp[slot], state.pv[slot] = variance(state, slot, one, other), 0.0
    state.vv[slot] = 0.1 if blobs.settled[one] else 1.5
    state.one[slot], state.other[slot], blobs.taken[one], blobs.taken[other if other >= 0 else one] = one, other, 1, 1
    mark(state, slot, one)


@portable
def _room(state: Tracker, x: float, y: float, fresh: bool) -> int:
    """An empty slot, or that of a farther track that matters less; or -1, also where a person already stands."""
    tracks, from_x, from_y = state.tracks, state.views.x[state.views.now], state.views.y[state.views.now]
    best, least = -1, (0.0 if fresh else -RANGE_M) - norm(x - from_x, y - from_y) - 0.5
    for slot in range(SLOTS):
        worth = -FAR
        if tracks.id[slot]:
            person = tracks.sure[slot] >= PERSON
            if person and (tracks.x[slot] - x) ** 2 + (tracks.y[slot] - y) ** 2 < 0.16 and not tracks.unseen[slot]:
                return -1
            if least == -FAR:
                continue
            worth = -norm(tracks.x[slot] - from_x, tracks.y[slot] - from_y) - 2.0 * tracks.unseen[slot]
            worth -= 0.0 if person or state.proof[slot] else RANGE_M
        if worth < least:
            best, least = slot, worth
    return best
