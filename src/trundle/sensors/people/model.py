"""A cheap stand-in for the tracker, for training: people's true places go in, and `Tracks` as poor as its own come out.

Each episode calls `reset`. Each scan calls `step`, or `advance` if the caller knows who is in sight.
"""

import math

from trundle.core import rng
from trundle.core.geometry import angle_of, norm, to_frame
from trundle.core.jit import device, whole
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.robots.spec import UNIT_SPREAD
from trundle.sensors.people.tracks import CANDIDATE, PERSON, PROVEN, SLOTS, Tracks

MOST_PEOPLE = 64
_GATE_M, _GATE_GROWTH = 0.5, 0.6  # Found this far off, and m/s more while unseen, a person gets a new track.
_WALKING = 0.25  # m/s
_FADE_S = 2.0  # In which an unseen track's velocity falls to 1/e.
_HIDDEN_M = 0.1
_SLIPS, _SLIP = 0.12, 4.0  # This share of measurements is so many times worse, as when one leg is hidden.

Pose = tuple[float, float, float]


class TrackerModel(Record):
    tracks: Tracks
    noise: float
    """Of a measured position: metres of standard deviation on each axis."""
    lag: float
    """About twice the seconds by which the velocity lags a turn."""
    dropout: float
    """The chance that a person in sight is missed in a scan."""
    confirm: float
    """Seconds of walking in sight that make a track a person."""
    coast: float
    """Seconds for which an unseen track is kept, once it is `PROVEN`."""
    ghosts: float
    """False tracks a second."""
    last_id: int
    slot: Array = array(MOST_PEOPLE, "i1")
    """Each person's slot in `tracks`, or -1."""
    owner: Array = array(SLOTS, "i1")
    """Each slot's person, or -1."""
    seen: Array = array(MOST_PEOPLE, "i1")
    velocity: Array = array((SLOTS, 2))
    """The filter's, which `tracks` shows only for a person."""
    age: Array = array(SLOTS)
    walked: Array = array(SLOTS)


@device
def reset(model: TrackerModel, stream: Array, most_noise: float) -> None:
    """Forget every track, and draw the episode's sizes of error."""
    model.noise = (
        0.004 + (most_noise - 0.004) * rng.uniform(stream, 0.0, 1.0) ** 2
    )  # From round bodies to swinging legs.
    model.lag = (0.1 + 5.0 * model.noise) * rng.uniform(stream, 0.7, 1.3)
    model.dropout, model.confirm = rng.uniform(stream, 0.0, 0.08), rng.uniform(stream, 0.05, 0.45)
    model.coast, model.ghosts = rng.uniform(stream, 1.5, 2.5), rng.uniform(stream, 0.0, 0.1)
    model.last_id = 0
    for person in range(MOST_PEOPLE):
        model.slot[person] = -1
    for slot in range(SLOTS):
        model.tracks.id[slot], model.owner[slot] = 0, -1


@device
def step(
    model: TrackerModel,
    stream: Array,
    dt: float,
    xs: Array,
    ys: Array,
    radii: Array,
    pose: Pose,
    beams: Array,
    ranges: Array,
    reach: float,
) -> None:
    """As `advance`, for whoever is within `reach` metres, in the field of `beams`, and not hidden in `ranges`.

    `beams` is a `rays.fan`, and `ranges` the (beams,) metres that they read from `pose`.
    """
    cos, sin, count = math.cos(pose[2]), math.sin(pose[2]), len(ranges)
    per_radian = (count - 1) / (beams[2, count - 1] - beams[2, 0])
    for person in range(min(len(xs), MOST_PEOPLE)):
        x, y = to_frame(xs[person] - pose[0], ys[person] - pose[1], cos, sin)
        distance, clear = norm(x, y), 0
        if 0.0 < distance < reach:
            middle = (angle_of(x, y) - beams[2, 0]) * per_radian + 0.5
            aside = 0.6 * min(radii[person] / distance, 1.0) * per_radian
            for side in range(-1, 2):
                beam = middle + side * aside
                clear += 0.0 <= beam < count and ranges[int(beam)] > distance - radii[person] - _HIDDEN_M
        model.seen[person] = clear > 0
    advance(model, stream, dt, xs, ys, radii, pose, model.seen)


@device
def advance(
    model: TrackerModel, stream: Array, dt: float, xs: Array, ys: Array, radii: Array, pose: Pose, seen: Array
) -> None:
    """Take in a scan made from `pose`, `dt` seconds after the last.

    `xs`, `ys`, `radii` and `seen` are (people,), in the same order at every step. Only `MOST_PEOPLE` are tracked.
    """
    tracks, spread = model.tracks, UNIT_SPREAD * model.noise
    fade = 1.0 - min(dt / _FADE_S, 1.0)
    for slot in range(SLOTS):
        if tracks.id[slot]:
            if tracks.unseen[slot] > 0.0:
                model.velocity[slot, 0] *= fade
                model.velocity[slot, 1] *= fade
            tracks.x[slot] += dt * model.velocity[slot, 0]
            tracks.y[slot] += dt * model.velocity[slot, 1]
            tracks.unseen[slot] += dt
            model.age[slot] += dt
    for person in range(min(len(xs), MOST_PEOPLE)):
        chance = rng.uniform(stream, 0.0, 1.0)
        if not seen[person] or chance < model.dropout:
            continue
        error = spread * (_SLIP if chance > 1.0 - _SLIPS else 1.0)
        x, y = xs[person] + rng.uniform(stream, -error, error), ys[person] + rng.uniform(stream, -error, error)
        slot = whole(model.slot[person])
        if slot >= 0:
            if norm(x - tracks.x[slot], y - tracks.y[slot]) < _GATE_M + _GATE_GROWTH * tracks.unseen[slot]:
                _measure(model, slot, x, y)
                continue
            model.owner[slot] = -1
        model.slot[person] = slot = _open(model, x, y, radii[person] + rng.uniform(stream, -0.04, 0.04))
        if slot >= 0:
            model.owner[slot] = person
    if rng.uniform(stream, 0.0, 1.0) < model.ghosts * dt:
        _add_ghost(model, stream, pose)
    for slot in range(SLOTS):
        walks = tracks.sure[slot] >= PERSON
        grown = (tracks.sure[slot] - PERSON) / (PROVEN - PERSON)
        tracks.vx[slot], tracks.vy[slot] = walks * model.velocity[slot, 0], walks * model.velocity[slot, 1]
        if tracks.id[slot] and tracks.unseen[slot] > model.coast * min(max(grown, 0.25), 1.0):
            if model.owner[slot] >= 0:
                model.slot[model.owner[slot]] = -1
            tracks.id[slot], model.owner[slot] = 0, -1


@device
def _measure(model: TrackerModel, slot: int, x: float, y: float) -> None:
    """An alpha-beta filter, whose gains start as those of a line fitted to all that it has seen."""
    tracks = model.tracks
    gap = max(tracks.unseen[slot], 1e-3)
    keep, count = model.lag / (model.lag + 2.0 * gap), max(model.age[slot] / gap, 1.0) + 1.0
    alpha = max(1.0 - keep * keep, (4.0 * count - 2.0) / (count * (count + 1.0)))
    beta = max(2.0 * (1.0 - keep) ** 2, 6.0 / (count * (count + 1.0))) / gap
    off_x, off_y = x - tracks.x[slot], y - tracks.y[slot]
    tracks.x[slot] += alpha * off_x
    tracks.y[slot] += alpha * off_y
    model.velocity[slot, 0] += beta * off_x
    model.velocity[slot, 1] += beta * off_y
    tracks.unseen[slot] = 0.0
    walking = norm(model.velocity[slot, 0], model.velocity[slot, 1]) > _WALKING
    if tracks.sure[slot] >= PERSON:
        tracks.sure[slot] = min(tracks.sure[slot] + 0.35 * walking * min(gap, 0.2), 1.0)
    else:
        model.walked[slot] = model.walked[slot] + gap if walking and count > 2.5 else 0.0
        tracks.sure[slot] = PERSON if model.walked[slot] >= model.confirm else CANDIDATE


@device
def _open(model: TrackerModel, x: float, y: float, radius: float) -> int:
    """The slot of a new track, or -1 if none is free."""
    tracks = model.tracks
    for slot in range(SLOTS):
        if not tracks.id[slot]:
            model.last_id += 1
            tracks.id[slot], tracks.x[slot], tracks.y[slot], tracks.radius[slot] = model.last_id, x, y, radius
            tracks.unseen[slot], tracks.sure[slot], model.age[slot], model.walked[slot] = 0.0, CANDIDATE, 0.0, 0.0
            model.velocity[slot, 0], model.velocity[slot, 1] = 0.0, 0.0
            return slot
    return -1


@device
def _add_ghost(model: TrackerModel, stream: Array, pose: Pose) -> None:
    distance, bearing = rng.uniform(stream, 1.0, 5.0), rng.uniform(stream, 0.0, math.tau)
    slot = _open(model, pose[0] + distance * math.cos(bearing), pose[1] + distance * math.sin(bearing), 0.25)
    if slot >= 0:
        model.velocity[slot, 0], model.velocity[slot, 1] = (
            rng.uniform(stream, -0.7, 0.7),
            rng.uniform(stream, -0.7, 0.7),
        )
        model.tracks.sure[slot], model.tracks.unseen[slot] = PERSON + 0.1, 0.0
