"""The people tracker. Kernels compile it, and a robot runs it as plain Python.

Blobs of a scan are matched to constant-velocity Kalman filters. A track is a candidate, with no velocity, until it
has travelled and has been seen to enter or to leave free space. Walls, furniture and the edges of shadows may seem
to travel, but do neither.
"""

from trundle.core.geometry import norm
from trundle.core.portable import Numbers, portable
from trundle.sensors.people.assignment import STRIDE_M, assign, between, variance
from trundle.sensors.people.blobs import BODY_M, centre, find, fit
from trundle.sensors.people.state import Tracker
from trundle.sensors.people.tracks import CANDIDATE, PERSON, SLOTS
from trundle.sensors.people.views import FREE, UNANSWERED, Pose, add, look, older, place, reading, recall

__all__ = ["Tracker", "reset", "step"]

_JOLT = 0.7  # m²/s³: the spectral density of a walker's acceleration.
_FADE_S = 2.0  # In which an unseen track's velocity falls to 1/e.
_FASTEST, _WALKING = 3.5, 0.22  # m/s
_LEGS_RADIUS_M = 0.25  # Of a person of whom only the legs are seen.
_STANDING_M = 4.0  # Things that have never moved are candidates only this near.
_FLICKER_S, _PROOF_S = 3.0, 1.5
_PROVEN = 0.8  # One this `sure` stays a person however long they stand.


@portable
def reset(state: Tracker) -> None:
    state.views.now, state.views.filled, state.last_id, state.usual, state.flicker = 0, 0, 0, 0.1, 0.0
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
            _predict(state, slot, dt)
    assign(state)
    for slot in range(SLOTS):
        if tracks.id[slot] and state.one[slot] >= 0:
            _judge(state, slot, dt)
            _correct(state, slot, dt)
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
            walks = tracks.sure[slot] >= PERSON
            tracks.vx[slot], tracks.vy[slot] = (state.vx[slot], state.vy[slot]) if walks else (0.0, 0.0)
            tracks.radius[slot] = state.size[slot] if state.size[slot] >= BODY_M else _LEGS_RADIUS_M


@portable
def _predict(state: Tracker, slot: int, dt: float) -> None:
    tracks = state.tracks
    if tracks.unseen[slot] > 0.0:
        state.proof[slot] = max(state.proof[slot] - 4.0 * dt, 0.0)
        fade = max(1.0 - dt / _FADE_S, 0.0)
        state.vx[slot], state.vy[slot] = fade * state.vx[slot], fade * state.vy[slot]
    tracks.x[slot] += dt * state.vx[slot]
    tracks.y[slot] += dt * state.vy[slot]
    state.pp[slot] += dt * (2.0 * state.pv[slot] + dt * (state.vv[slot] + dt * _JOLT / 3.0))
    state.pv[slot] += dt * (state.vv[slot] + 0.5 * dt * _JOLT)
    state.vv[slot] += dt * _JOLT
    tracks.unseen[slot] += dt
    state.age[slot] += dt


@portable
def _correct(state: Tracker, slot: int, dt: float) -> None:
    tracks, blobs, views, one, other = state.tracks, state.blobs, state.views, state.one[slot], state.other[slot]
    state.hits[slot] += 1
    size, noise = state.size[slot], variance(state, slot, one, other)
    if other >= 0:
        x, y = between(state, one, other)
    else:
        x, y = fit(blobs, views, one, size) if size >= BODY_M else centre(blobs, views, one, size)
    noise *= max(0.08 / dt, 1.0)  # A gait's errors last longer than a quick scanner's period.
    pp, pv, off_x, off_y = state.pp[slot], state.pv[slot], x - tracks.x[slot], y - tracks.y[slot]
    total = pp + noise
    tracks.x[slot] += pp / total * off_x
    tracks.y[slot] += pp / total * off_y
    vx, vy = state.vx[slot] + pv / total * off_x, state.vy[slot] + pv / total * off_y
    share = _FASTEST / max(norm(vx, vy), _FASTEST)
    state.vx[slot], state.vy[slot], tracks.unseen[slot] = share * vx, share * vy, 0.0
    state.pp[slot], state.pv[slot] = pp * noise / total, pv * noise / total
    state.vv[slot] -= pv * pv / total
    if blobs.radius[one] > size or not _is_cut(state, one):
        state.size[slot] += max(1.0 / state.hits[slot], min(1.5 * dt, 0.3)) * (blobs.radius[one] - size)
        if other < 0:  # A new size moves the centre, which is no motion.
            (old_x, old_y), (new_x, new_y) = (
                centre(blobs, views, one, size),
                centre(blobs, views, one, state.size[slot]),
            )
            tracks.x[slot] += new_x - old_x
            tracks.y[slot] += new_y - old_y
    if tracks.sure[slot] >= _PROVEN:
        state.usual += 0.02 * (state.size[slot] - state.usual)
    elif tracks.sure[slot] < PERSON and _has_walked(state, slot):
        tracks.sure[slot] = PERSON + 0.03


@portable
def _judge(state: Tracker, slot: int, dt: float) -> None:
    """Weigh what this scan's blobs say of whether the track moves."""
    tracks, blobs, views, one, other = state.tracks, state.blobs, state.views, state.one[slot], state.other[slot]
    sure, fresh, settled, clear = tracks.sure[slot], blobs.fresh[one], blobs.settled[one], blobs.clear[one]
    state.swing[slot] *= max(1.0 - dt, 0.0)
    if other >= 0:
        fresh, settled = max(fresh, blobs.fresh[other]), settled and blobs.settled[other]
        stride = norm(blobs.x[one] - blobs.x[other], blobs.y[one] - blobs.y[other])
        if fresh and state.stride[slot] and min(clear, blobs.clear[other]) > 0.45:
            state.swing[slot] += min(max(abs(stride - state.stride[slot]) - 0.3 * dt, 0.0), 0.15)
        state.stride[slot] = stride
        clear = min(clear * (1 - blobs.settled[one]) + blobs.clear[other] * (1 - blobs.settled[other]), 1.0)
    clear /= 1.0 + (max(abs(blobs.radius[one] - state.size[slot]) - 0.05, 0.0) / 0.06) ** 2 * (not _is_cut(state, one))
    if not (fresh or settled) and sure < 1.0:
        fresh = _has_left(state, slot, one)
    if views.time[views.now] - state.mark_time[slot] > (0.4 if fresh else 0.8):
        _mark(state, slot, one)
    moving = norm(state.vx[slot], state.vy[slot]) > 0.3
    if sure < PERSON:
        share = min(dt / _PROOF_S, 1.0)  # Jitter must not add up to a walk.
        state.proof[slot] *= 1.0 - share
        state.from_x[slot] += share * (tracks.x[slot] - state.from_x[slot])
        state.from_y[slot] += share * (tracks.y[slot] - state.from_y[slot])
        if fresh:
            if not state.proof[slot]:
                state.from_x[slot], state.from_y[slot] = tracks.x[slot], tracks.y[slot]
            state.proof[slot] += clear * (1.0 if fresh == FREE else 0.8) * min(dt / 0.07, 1.0)
            state.stirred[slot] = 1
        else:
            state.proof[slot] = max(state.proof[slot] - (15.0 if settled else 3.0) * dt, 0.0)
    elif fresh and (moving or state.swing[slot] > 0.15):
        tracks.sure[slot] = min(sure + 0.35 * clear * dt / _wariness(state), 1.0)
    elif tracks.unseen[slot] > 0.5 and moving:
        tracks.sure[slot] = min(sure, _PROVEN - 0.05)  # What it has found again may be a post.
    elif sure < _PROVEN:
        tracks.sure[slot] = sure - (0.12 if settled else 0.04) * dt * _wariness(state)
        if tracks.sure[slot] < PERSON:
            tracks.sure[slot], state.proof[slot] = CANDIDATE, 0.0


@portable
def _is_cut(state: Tracker, blob: int) -> bool:
    return state.blobs.cut_left[blob] + state.blobs.cut_right[blob] > 0


@portable
def _wariness(state: Tracker) -> float:
    """How many times the usual proof is needed here."""
    return 1.0 + min(0.2 * state.flicker, 1.5)


@portable
def _has_left(state: Tracker, slot: int, blob: int) -> int:
    """`FREE` or `UNANSWERED` if the scanner now sees through where it was, or a body's edge is in a new place."""
    views, blobs, now = state.views, state.blobs, state.views.now
    shift, twist = views.shift[now] - state.mark_shift[slot], views.twist[now] - state.mark_twist[slot]
    found = look(views, now, state.mark_x[slot], state.mark_y[slot], shift, twist)
    if found < UNANSWERED and blobs.radius[blob] >= BODY_M:
        for end in (blobs.first[blob], blobs.last[blob]):
            x, y = place(views, float(end), reading(views, end))
            for back in range(1, min(views.filled, 3)):
                found = max(found, recall(views, back, x, y))
    return found if found >= UNANSWERED else 0


@portable
def _mark(state: Tracker, slot: int, blob: int) -> None:
    views, blobs, now = state.views, state.blobs, state.views.now
    beam = (blobs.first[blob] + blobs.last[blob]) // 2
    distance = reading(views, beam)
    state.mark_x[slot], state.mark_y[slot] = place(
        views, float(beam), distance if distance < views.reach else blobs.distance[blob]
    )
    state.mark_time[slot] = views.time[now]
    state.mark_shift[slot], state.mark_twist[slot] = views.shift[now], views.twist[now]


@portable
def _has_walked(state: Tracker, slot: int) -> bool:
    tracks, views, body = state.tracks, state.views, state.size[slot] >= BODY_M
    wary = _wariness(state)
    if state.hits[slot] < 3 or state.proof[slot] < (1.3 if body else 1.8) * wary:
        return False
    now, then = views.now, older(views, min(views.filled - 1, 2))
    doubt = views.shift[now] - views.shift[then]
    doubt += (views.twist[now] - views.twist[then]) * state.blobs.distance[state.one[slot]]
    gone = norm(tracks.x[slot] - state.from_x[slot], tracks.y[slot] - state.from_y[slot])
    if gone > (0.12 if body else 0.22) * wary + doubt and norm(state.vx[slot], state.vy[slot]) > _WALKING + doubt:
        return True
    return state.swing[slot] > 0.35  # Legs that swing are walking, whatever the odometry says.


@portable
def _patience(state: Tracker, slot: int) -> float:
    """Seconds for which a track is kept unseen."""
    sure = state.tracks.sure[slot]
    if sure >= PERSON:
        return min(0.4 + 7.0 * (sure - PERSON), 2.5)
    return min(0.15 + 0.3 * (state.age[slot] - state.tracks.unseen[slot]), 1.0)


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
        apart, alike = (
            norm(xs[rival] - x, ys[rival] - y),
            norm(state.vx[rival] - state.vx[slot], state.vy[rival] - state.vy[slot]) < 0.5,
        )
        legs = state.other[rival] < 0 and state.size[slot] < BODY_M and tracks.sure[slot] < _PROVEN
        if (alike or tracks.sure[slot] < PERSON) and apart < (0.45 if legs else 0.22):
            return True
    return False


@portable
def _begin(state: Tracker, one: int) -> None:
    """Make a candidate of a blob that no track has taken, and of its other leg."""
    tracks, blobs, views = state.tracks, state.blobs, state.views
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
    x, y = between(state, one, other) if other >= 0 else centre(blobs, views, one, size)
    slot = _room(state, x, y, blobs.fresh[one] > 0)
    if slot < 0:
        return
    if size >= BODY_M:
        x, y = fit(blobs, views, one, size)
    state.last_id += 1
    tracks.id[slot], tracks.x[slot], tracks.y[slot] = state.last_id, x, y
    tracks.unseen[slot], tracks.sure[slot], state.vx[slot], state.vy[slot] = 0.0, CANDIDATE, 0.0, 0.0
    state.size[slot], state.age[slot], state.hits[slot], state.stride[slot], state.swing[slot] = size, 0.0, 1, 0.0, 0.0
    state.proof[slot], state.from_x[slot], state.from_y[slot] = (
        0.5 * blobs.clear[one] if blobs.fresh[one] else 0.0,
        x,
        y,
    )
    state.stirred[slot] = blobs.fresh[one] > 0
    state.pp[slot], state.pv[slot] = variance(state, slot, one, other), 0.0
    state.vv[slot] = 0.1 if blobs.settled[one] else 1.5
    state.one[slot], state.other[slot], blobs.taken[one], blobs.taken[other if other >= 0 else one] = one, other, 1, 1
    _mark(state, slot, one)


@portable
def _room(state: Tracker, x: float, y: float, fresh: bool) -> int:
    """An empty slot, or that of the farthest idle candidate; or -1, also where a person already stands."""
    tracks, from_x, from_y = state.tracks, state.views.x[state.views.now], state.views.y[state.views.now]
    best, farthest = -1, 0.0 if fresh else (norm(x - from_x, y - from_y) + 0.5) ** 2
    for slot in range(SLOTS):
        if not tracks.id[slot]:
            if farthest < 1e9:
                best, farthest = slot, 1e9
        elif tracks.sure[slot] >= PERSON:
            if (tracks.x[slot] - x) ** 2 + (tracks.y[slot] - y) ** 2 < 0.16 and not tracks.unseen[slot]:
                return -1
        elif not state.proof[slot]:
            off = (tracks.x[slot] - from_x) ** 2 + (tracks.y[slot] - from_y) ** 2
            if off > farthest:
                best, farthest = slot, off
    return best
