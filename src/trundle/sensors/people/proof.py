"""Whether a track is a person: it has travelled, and has been seen to enter or to leave free space.

Walls, furniture and the edges of shadows may seem to travel, but do neither. The thresholds were set on simulated
walkers and on the recordings that docs/people.md names for development.
"""

from trundle.core.geometry import norm
from trundle.core.portable import portable
from trundle.sensors.people.blobs import BODY_M, is_cut
from trundle.sensors.people.state import Tracker
from trundle.sensors.people.tracks import CANDIDATE, PERSON, PROVEN
from trundle.sensors.people.views import FREE, UNANSWERED, look, older, place, reading, recall

_WALKING, _MOVING = 0.22, 0.3  # m/s
_SWAY_S = 0.35
_PROOF_S = 1.5  # In which proof fades.


@portable
def judge(state: Tracker, slot: int, dt: float, is_round: bool) -> None:
    """Weigh what this scan's blobs say of whether the track moves."""
    tracks, blobs, views, one, other = state.tracks, state.blobs, state.views, state.one[slot], state.other[slot]
    fresh, settled, clear, legs = blobs.fresh[one], blobs.settled[one], blobs.clear[one], False
    state.swing[slot] *= max(1.0 - dt, 0.0)
    if other >= 0:
        fresh, settled = max(fresh, blobs.fresh[other]), min(settled, blobs.settled[other])
        legs = min(clear, blobs.clear[other]) > 0.45
        stride = norm(blobs.x[one] - blobs.x[other], blobs.y[one] - blobs.y[other])
        if fresh and legs and state.stride[slot]:
            state.swing[slot] += min(max(abs(stride - state.stride[slot]) - 0.3 * dt, 0.0), 0.15)
        state.stride[slot] = stride
        clear = min(clear * (1 - blobs.settled[one]) + blobs.clear[other] * (1 - blobs.settled[other]), 1.0)
    if not is_cut(blobs, one):
        clear /= 1.0 + (max(abs(blobs.radius[one] - state.size[slot]) - 0.05, 0.0) / 0.06) ** 2
    if is_round and not fresh and norm(state.vx[slot], state.vy[slot]) > _MOVING + 2.0 * _doubt(state, slot):
        fresh, settled = FREE, 0  # The centre of a circle is known too well to slide.
    if not (fresh or settled) and tracks.sure[slot] < 1.0:
        fresh = _has_left(state, slot, one)
    if views.time[views.now] - state.mark_time[slot] > (0.4 if fresh else 0.8):
        mark(state, slot, one)
    if state.adrift:
        _note_sway(state, slot, dt)
    if tracks.sure[slot] < PERSON:
        _weigh_candidate(state, slot, dt, fresh, settled > 0, clear)
    elif state.adrift:
        tracks.sure[slot] = min(tracks.sure[slot] + 0.35 * dt * (state.sway[slot] > _SWAY_S), 1.0)
    else:
        _weigh_person(state, slot, dt, fresh, settled > 0, clear, legs, is_round)


@portable
def _note_sway(state: Tracker, slot: int, dt: float) -> None:
    """A post that seems to stand keeps its distance exactly, and a walker who is followed does not."""
    blobs, one, other = state.blobs, state.one[slot], state.other[slot]
    other = other if other >= 0 else one
    distance, radius = min(blobs.distance[one], blobs.distance[other]), max(blobs.radius[one], blobs.radius[other])
    state.sway[slot] *= max(1.0 - dt / _PROOF_S, 0.0)
    if radius > 0.035 and max(blobs.clear[one], blobs.clear[other]) > 0.45:
        off = distance - (state.depth[slot] or distance)
        state.sway[slot] += dt * (0.015 + 0.1 * radius + state.views.noise < abs(off) < 0.4)
        state.depth[slot] = distance - off * max(1.0 - dt / 0.5, 0.0)


@portable
def _weigh_candidate(state: Tracker, slot: int, dt: float, fresh: int, settled: bool, clear: float) -> None:
    share = min(dt / _PROOF_S, 1.0)  # Jitter must not add up to a walk.
    state.proof[slot] *= 1.0 - share
    state.from_x[slot] += share * (state.tracks.x[slot] - state.from_x[slot])
    state.from_y[slot] += share * (state.tracks.y[slot] - state.from_y[slot])
    if fresh:
        state.proof[slot] += clear * (1.0 if fresh == FREE else 0.8) * min(dt / 0.07, 1.0)
        state.stirred[slot] = 1
    else:
        state.proof[slot] = max(state.proof[slot] - (15.0 if settled else 3.0) * dt, 0.0)


@portable
def _weigh_person(
    state: Tracker, slot: int, dt: float, fresh: int, settled: bool, clear: float, legs: bool, is_round: bool
) -> None:
    sure, moving = state.tracks.sure[slot], norm(state.vx[slot], state.vy[slot]) > _MOVING
    wary = 1.0 if legs or is_round else _wariness(state)
    if fresh and (moving or legs or is_round or state.swing[slot] > 0.15):
        sure = min(sure + 0.45 * (clear - 0.15 * wary) * dt / wary, 1.0)
    elif settled and moving and sure >= PROVEN:  # Nobody stops where something has stood all along.
        sure -= dt
    elif state.tracks.unseen[slot] > 0.5 and moving and not legs:  # What it has found again may be a post.
        sure = min(sure, PROVEN - 0.05)
    elif sure < PROVEN:
        sure -= (0.12 if settled else 0.04) * (0.3 if legs else wary) * dt
    if sure < PERSON:
        sure, state.proof[slot] = CANDIDATE, 0.0
    state.tracks.sure[slot] = sure


@portable
def miss(state: Tracker, slot: int, dt: float) -> None:
    """A scan has gone by without it."""
    sure = state.tracks.sure[slot]
    state.proof[slot], state.sway[slot] = max(state.proof[slot] - 4.0 * dt, 0.0), max(state.sway[slot] - 0.5 * dt, 0.0)
    if PERSON <= sure < PROVEN:
        state.tracks.sure[slot] = max(sure - 0.01 * state.flicker * dt, PERSON)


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
def mark(state: Tracker, slot: int, blob: int) -> None:
    views, blobs, now = state.views, state.blobs, state.views.now
    beam = (blobs.first[blob] + blobs.last[blob]) // 2
    distance = reading(views, beam)
    distance = distance if distance < views.reach else blobs.distance[blob]
    state.mark_x[slot], state.mark_y[slot] = place(views, float(beam), distance)
    state.mark_time[slot] = views.time[now]
    state.mark_shift[slot], state.mark_twist[slot] = views.shift[now], views.twist[now]


@portable
def _doubt(state: Tracker, slot: int) -> float:
    """The metres that drift may have moved a track in the last half second or so."""
    views = state.views
    now, then = views.now, older(views, min(views.filled - 1, 2))
    twist = views.twist[now] - views.twist[then]
    return views.shift[now] - views.shift[then] + twist * state.blobs.distance[state.one[slot]]


@portable
def is_stirring(state: Tracker, slot: int) -> bool:
    """Whether a candidate gives the first signs of a walk. Waiting for proof costs a robot half a second."""
    one, moving = state.one[slot], norm(state.vx[slot], state.vy[slot]) > _MOVING
    # A thin post comes and goes between the beams, so a lone return is no sign.
    seen = state.blobs.returns[one] > 1 if one >= 0 else state.tracks.sure[slot] > CANDIDATE
    return bool(seen and moving and state.hits[slot] >= 2 and state.proof[slot] > 0.5)


@portable
def has_walked(state: Tracker, slot: int, is_round: bool) -> bool:
    tracks, blobs, wary = state.tracks, state.blobs, _wariness(state)
    if state.adrift and state.sway[slot] > _SWAY_S:
        return True
    proof, way = (1.1, 0.1) if is_round else (1.7, 0.22)
    if state.hits[slot] < 3 or state.proof[slot] < proof * wary:
        return False
    for blob in range(0 if is_round else blobs.count):  # Among scraps, any one may seem to move.
        if blobs.taken[blob] < 2 and blob != state.one[slot] and blob != state.other[slot]:
            wary += 0.25 * (norm(blobs.x[blob] - tracks.x[slot], blobs.y[blob] - tracks.y[slot]) < 0.8)
    if state.proof[slot] < proof * wary:
        return False
    gone, doubt = norm(tracks.x[slot] - state.from_x[slot], tracks.y[slot] - state.from_y[slot]), _doubt(state, slot)
    if gone > way * wary + doubt and norm(state.vx[slot], state.vy[slot]) > _WALKING + doubt:
        return True
    # Legs that swing are walking, even if a robot with no odometry keeps pace with them.
    return state.swing[slot] > 0.3 or (state.other[slot] >= 0 and state.proof[slot] > 2.5 * proof * wary)
