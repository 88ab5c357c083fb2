"""Each track's constant-velocity Kalman filter, and its size."""

from trundle.core.geometry import norm
from trundle.core.portable import portable
from trundle.sensors.people.assignment import between, variance
from trundle.sensors.people.blobs import BODY_M, centre, fit, is_cut
from trundle.sensors.people.state import Tracker
from trundle.sensors.people.tracks import PERSON, PROVEN

_JOLT = 0.7  # m²/s³: the spectral density of a walker's acceleration.
_FADE_S = 2.0  # In which an unseen track's velocity falls to 1/e.
_FASTEST = 3.5  # m/s


@portable
def predict(state: Tracker, slot: int, dt: float) -> None:
    tracks = state.tracks
    if tracks.unseen[slot] > 0.0:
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
def measure(state: Tracker, one: int, other: int, size: float) -> tuple[float, float, bool]:
    """The centre that these blobs give, and whether they are a round body."""
    if other < 0 and size >= BODY_M:
        return fit(state.blobs, state.views, one, size)
    x, y = between(state, one, other) if other >= 0 else centre(state.blobs, state.views, one, size)
    return x, y, False


@portable
def correct(state: Tracker, slot: int, dt: float, x: float, y: float) -> None:
    tracks, blobs, one, other = state.tracks, state.blobs, state.one[slot], state.other[slot]
    state.hits[slot] += 1
    size, noise = state.size[slot], variance(state, slot, one, other)
    noise *= max(0.08 / dt, 1.0)  # A gait's errors last longer than a quick scanner's period.
    pp, pv, off_x, off_y = state.pp[slot], state.pv[slot], x - tracks.x[slot], y - tracks.y[slot]
    total = pp + noise
    if off_x * off_x + off_y * off_y > 6.0 * total:  # A leap from one thing to another is no walk.
        state.proof[slot] *= 0.5
    tracks.x[slot] += pp / total * off_x
    tracks.y[slot] += pp / total * off_y
    vx, vy = state.vx[slot] + pv / total * off_x, state.vy[slot] + pv / total * off_y
    share = _FASTEST / max(norm(vx, vy), _FASTEST)
    state.vx[slot], state.vy[slot], tracks.unseen[slot] = share * vx, share * vy, 0.0
    state.pp[slot], state.pv[slot] = pp * noise / total, pv * noise / total
    state.vv[slot] -= pv * pv / total
    if blobs.radius[one] > size or not is_cut(blobs, one):
        _resize(state, slot, dt)


@portable
def _resize(state: Tracker, slot: int, dt: float) -> None:
    tracks, blobs, one, size = state.tracks, state.blobs, state.one[slot], state.size[slot]
    share = max(1.0 / state.hits[slot], min(1.5 * dt, 0.3))
    if tracks.sure[slot] < PERSON and blobs.radius[one] > size + 0.05:  # It is still coming into sight.
        share = max(share, 0.6)
    state.size[slot] += share * (blobs.radius[one] - size)
    if state.other[slot] < 0:  # A new size moves the centre, which is no motion.
        old_x, old_y = centre(blobs, state.views, one, size)
        new_x, new_y = centre(blobs, state.views, one, state.size[slot])
        tracks.x[slot] += new_x - old_x
        tracks.y[slot] += new_y - old_y
    if tracks.sure[slot] >= PROVEN:
        state.usual += 0.02 * (state.size[slot] - state.usual)
