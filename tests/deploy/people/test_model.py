import math

import numpy as np
import pytest

from trundle.core import records, rng
from trundle.core.jit import kernel
from trundle.deploy.people import PeopleTracker
from trundle.sensors import rays
from trundle.sensors.people import model
from trundle.sensors.people.tracks import PERSON

BEAMS = rays.fan((np.arange(270) - 134.5) * math.radians(1))


@kernel
def watch(models, stream, people, beams, ranges, out):
    """`people` is (steps, 3, n), and `ranges` (steps, beams)."""
    state = models[0]
    model.reset(state, stream, 0.07)
    state.ghosts = 0.0
    for at in range(len(people)):
        xs, ys, radii = people[at, 0], people[at, 1], people[at, 2]
        model.step(state, stream, 0.1, xs, ys, radii, (0.0, 0.0, 0.0), beams, ranges[at], 6.0)
        out[at] = state


def run(seed, hidden=slice(0, 0)):
    """A walker, one who stands, one out of range and one behind the scanner."""
    people = np.tile(np.array([[3.0, 2.0, 7.0, -2.0], [-2.0, 3.0, 0.0, 0.0], [0.3] * 4]), (50, 1, 1))
    people[:, 1, 0] += 0.1 * np.arange(50)
    ranges, out = np.full((50, 270), 10.0, np.float32), records.zeros(model.TrackerModel, 50)
    ranges[hidden] = 1.0
    watch(records.zeros(model.TrackerModel, 1), rng.keys(seed), people, BEAMS, ranges, out)
    return out


def test_a_walker_is_confirmed_late_and_given_their_velocity():
    for seed in range(10):
        out = run(seed)
        slot, tracks = out.slot[-1, 0], out.tracks
        assert (out.slot[:, 2:4] == -1).all()
        assert tracks.sure[1, slot] < PERSON <= tracks.sure[15, slot]
        assert abs(tracks.vy[15:, slot].mean() - 1.0) < 0.05
        assert 0.0 < tracks.vx[15:, slot].std() < 0.3


def test_a_track_outlasts_a_short_occlusion_only():
    for seed in range(10):
        short, long = run(seed, slice(20, 25)), run(seed, slice(20, 48))
        assert short.tracks.unseen[24, short.slot[24, 0]] > 0.45
        assert short.tracks.id[19, short.slot[19, 0]] == short.tracks.id[49, short.slot[49, 0]]
        assert not long.tracks.id[47].any()


def errors(history, walkers):
    """Of the tracks near people: the median and 95th percentile of the velocity's error, and their share of people."""
    found = []
    for tracks, places, velocities in zip(history, walkers, np.gradient(walkers, 0.1, axis=0), strict=True):
        x, y, vx, vy = (np.array(getattr(tracks, name)) for name in ("x", "y", "vx", "vy"))
        off = abs((x + 1j * y)[:, None] - places)
        off[(np.array(tracks.id) == 0) | (np.array(tracks.sure) < PERSON) | (np.array(tracks.unseen) > 0)] = np.inf
        found += abs((vx + 1j * vy)[off.argmin(axis=0)] - velocities)[off.min(axis=0) < 0.4].tolist()
    return *np.percentile(found, [50, 95]), len(found) / walkers.size


@pytest.mark.parametrize("radius", [0.0, 0.27])
def test_the_real_tracker_is_no_worse_than_the_models_worst_episodes_nor_far_better_than_its_best(scene, radius):
    world, tracker = scene(radius, beams=270, field=270, reach=6.0), PeopleTracker()
    walkers = world.crowd(8, 4.0, 150, 0.1, np.zeros(150))
    scans = [world.scan(0.1 * at, (0, 0, 0), places) for at, places in enumerate(walkers)]
    real = errors([tracker.update(scan, (0, 0, 0)) for scan in scans], walkers)
    people = np.stack([walkers.real, walkers.imag, np.full(walkers.shape, 0.27)], axis=1)
    ranges, modelled = np.nan_to_num([scan.ranges for scan in scans], nan=6, posinf=6).astype(np.float32), []
    for seed in range(10):
        out = records.zeros(model.TrackerModel, 150)
        watch(records.zeros(model.TrackerModel, 1), rng.keys(seed), people, BEAMS, ranges, out)
        modelled.append(errors(out.tracks, walkers))
    best, worst = np.min(modelled, axis=0), np.max(modelled, axis=0)
    assert (best[:2] / 2 < real[:2]).all() and (real[:2] < worst[:2]).all() and best[2] < real[2] < 1.2 * worst[2]
