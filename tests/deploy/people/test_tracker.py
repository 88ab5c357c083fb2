import cmath
import math
import subprocess
import sys

import numpy as np
import pytest

from trundle.core import records
from trundle.core.geometry import compose, relative
from trundle.core.jit import kernel
from trundle.deploy.people import PeopleTracker, Scan
from trundle.sensors.people import state, tracker
from trundle.sensors.people.tracks import SLOTS, is_person

STILL = (0.0, 0.0, 0.0)


def people(tracks, seen=True):
    """{id: (place, velocity)}."""
    return {
        tracks.id[slot]: (complex(tracks.x[slot], tracks.y[slot]), complex(tracks.vx[slot], tracks.vy[slot]))
        for slot in range(SLOTS)
        if is_person(tracks, slot) and not (seen and tracks.unseen[slot])
    }


def furnished(world):
    world.room(6, 6).chair(3 + 2j)
    world.chair(-3 - 3j)
    world.posts += [(2.5 - 2.5j, 0.06), (-2.5 + 1j, 0.3), (4 + 0.5j, 0.15), (0.5 + 4j, 0.06), (0.8 + 4j, 0.06)]
    world.walls += [(-4 + 3j, -1 + 3j), (-1 + 3j, -1 + 4.5j)]
    return world


@pytest.mark.parametrize("heading", [0, 1.5, 3.1])
@pytest.mark.parametrize(("radius", "beams", "scans"), [(0.2, 200, 3), (0.35, 200, 3), (0.0, 720, 5)])
def test_a_walker_has_their_centre_and_velocity_within_a_few_scans(scene, radius, beams, scans, heading):
    world, found, velocity = scene(radius, beams), PeopleTracker(), cmath.rect(1.2, heading)
    for step in range(-10, 12):
        place = 3.0 + 0.1 * step * velocity
        seen = people(found.update(world.scan(0.1 * step, STILL, [place] if step >= 0 else []), STILL))
        assert len(seen) == 1 or step < scans - 1
    ((at, moving),) = seen.values()
    assert abs(at - place) < (0.04 if radius else 0.12) and abs(moving - velocity) < (0.15 if radius else 0.4)


@pytest.mark.parametrize(("hertz", "beams", "slip"), [(10, 200, 1.0), (5, 720, 1.15), (40, 1440, 0.9), (10, 720, None)])
def test_furniture_gets_no_velocity_from_a_fast_robot_and_a_walker_gets_theirs(scene, hertz, beams, slip):
    """`slip` is the odometry's error in a turn, and None leaves it out."""
    world, found, pose, odometry, ids = furnished(scene(beams=beams)), PeopleTracker(), (0, -0.7, 0), STILL, {}
    for step in range(4 * hertz):
        time, share = step / hertz, min(step / hertz, 1.0) / hertz
        pose = compose(pose, (2.0 * share, 0.0, 3.0 * share))
        odometry = compose(odometry, (2.0 * share, 0.0, 3.0 * share * (slip or 0.0)))
        place = complex(time - 2.0, -2.0)
        tracks = found.update(world.scan(time, pose, [place]), slip and odometry)
        turn = cmath.exp(1j * (pose[2] - found.pose[2]))
        for number, (at, moving) in people(tracks).items():
            assert abs((at - complex(*found.pose[:2])) * turn + complex(*pose[:2]) - place) < 0.4
            ids[number] = moving * turn
        for slot in (slot for slot in range(SLOTS) if tracks.id[slot] and tracks.vx[slot]):
            at = complex(tracks.x[slot], tracks.y[slot])
            assert abs((at - complex(*found.pose[:2])) * turn + complex(*pose[:2]) - place) < 0.5
    assert len(ids) == 1 and abs(ids[number] - 1.0) < 0.4


@pytest.mark.parametrize("radius", [0.0, 0.25])
def test_ids_hold_through_a_crossing_behind_a_pillar_and_a_long_stop(scene, radius):
    world, found, owners = scene(radius).room(6, 6), PeopleTracker(), {}
    world.posts.append((1.5, 0.25))
    for step in range(140):
        gone = 0.1 * min(step, 45)
        places = np.array([3.0 + 1j * (gone - 2.5), 3.8 + 1j * (2.5 - gone)])
        seen = people(found.update(world.scan(0.1 * step, STILL, places), STILL))
        for number, (at, _) in seen.items():
            assert owners.setdefault(number, abs(places - at).argmin()) == abs(places - at).argmin()
    assert len(owners) == len(seen) == 2 and max(abs(moving) for _, moving in seen.values()) < 0.2


def test_one_who_has_never_moved_is_a_candidate_and_keeps_that_id_on_walking(scene):
    world, found = scene().room(6, 6), PeopleTracker()
    for step in range(30):
        tracks = found.update(world.scan(0.1 * step, STILL, [1.5]), STILL)
    (number,) = filter(None, tracks.id)
    assert not people(tracks)
    for step in range(10):
        tracks = found.update(world.scan(3 + 0.1 * step, STILL, [1.5 + 0.1 * step]), STILL)
    assert list(people(tracks)) == [number]


def test_with_no_odometry_and_nothing_else_in_sight_swinging_legs_are_a_person(scene):
    world, found = scene(beams=240, field=90, reach=5, dropout=0.1), PeopleTracker()
    history = [people(found.update(world.scan(0.1 * at, (0.1 * at, 0, 0), [2 + 0.1 * at]))) for at in range(60)]
    assert len({number for seen in history for number in seen}) == 1 and all(history[15:])


def test_with_no_odometry_a_lone_post_is_nobody_and_a_body_that_sways_is_someone(scene):
    for sway in (0.0, 0.1):
        world, found = scene(0.2, beams=240, field=90, noise=0.015, dropout=0.1), PeopleTracker()
        for step in range(40):
            tracks = found.update(world.scan(0.1 * step, STILL, [2 + sway * math.sin(0.5 * step)]))
        assert len(people(tracks)) == (sway > 0)


def test_a_part_of_the_robot_is_nobody(scene):
    world, found = scene().room(6, 6), PeopleTracker()
    for step in range(40):
        x = 0.1 * step - 2
        assert not people(found.update(world.scan(0.1 * step, (x, 0, 0), extra=[(x - 0.5, 0.06)]), (x, 0, 0)))


@pytest.mark.parametrize("kind", ["zeros", "clockwise", "upside down", "from zero", "changing", "leaping odometry"])
def test_every_drivers_scans_give_the_same_walker(scene, kind):
    """They cross the seam behind the robot, and the one in front."""
    for side in (2.0, -2.0):
        world, found, ids = scene(0.25, 360), PeopleTracker(kind == "upside down"), set()
        for step in range(20):
            place = complex(side, 0.1 * step - 1.0)
            scan, pose = world.scan(0.1 * step, STILL, [place]), STILL
            if kind == "zeros":
                scan = scan._replace(ranges=np.nan_to_num(scan.ranges, nan=-np.inf, posinf=0.0))
            elif kind in ("clockwise", "upside down"):
                sense = 1 if kind == "upside down" else -1
                scan = scan._replace(ranges=scan.ranges[::-1], angle_min=sense * scan.angle_min)
                scan = scan._replace(angle_increment=sense * scan.angle_increment)
            elif kind == "from zero":
                scan = scan._replace(ranges=np.roll(scan.ranges, 180), angle_min=scan.angle_min + math.pi)
            elif kind == "changing":
                beams = np.rint(np.linspace(0, 359, 350 + step)).astype(int)
                scan = scan._replace(ranges=scan.ranges[beams], angle_increment=math.radians(359) / (349 + step))
            elif step >= 10:
                pose = (5.0, 3.0, 2.0)
            ids |= (seen := people(found.update(scan, pose))).keys()
        at, _ = seen[min(ids)]
        assert len(ids) == 1 and abs(complex(*relative((at.real, at.imag, 0), pose)[:2]) - place) < 0.06


def test_faulty_and_repeated_scans_change_nothing_and_a_clock_that_runs_back_starts_anew(scene):
    world, found = scene(0.25), PeopleTracker()
    for step in range(8):
        tracks = found.update(scan := world.scan(0.1 * step, STILL, [2 + 0.1 * step]), STILL)
    faults = [{}, {"time": math.nan}, {"time": 0.8, "angle_increment": 0}, {"time": 0.8, "ranges": []}]
    assert all(found.update(scan._replace(**fault)) is tracks for fault in faults) and people(tracks)
    again = found.update(scan._replace(time=0.0), (math.nan, 0, 0))
    assert not people(again) and max(again.id) > max(tracks.id)


def test_the_nearest_of_too_many_people_are_tracked(scene):
    world, found = scene(0.2, 1440), PeopleTracker()
    ring = 7.5 * np.exp(1j * np.arange(45) * math.tau / 45)
    for step in range(20):
        near = [2 + 0.1j * step] if step > 12 else []
        seen = people(found.update(world.scan(0.1 * step, STILL, [*ring * (1 - 0.015 * step), *near]), STILL))
    assert len(seen) == SLOTS and min(abs(at - near[0]) for at, _ in seen.values()) < 0.05


@kernel
def compiled(states, poses, first, spacing, scans):
    tracker.reset(states[0])
    for at in range(len(scans)):
        tracker.step(states[0], 0.1, (poses[at, 0], poses[at, 1], poses[at, 2]), first, spacing, scans[at], 10.0)


def test_a_kernel_and_plain_python_agree(scene):
    world, poses = furnished(scene(beams=360)), np.outer(np.arange(25), (0.05, 0.0, 0.03))
    walkers = world.crowd(6, 4, 25, 0.1, poses[:, 0])
    scans = np.array([world.scan(0, *moment).ranges for moment in zip(poses, walkers, strict=True)], np.float32)
    scans, angles = np.nan_to_num(scans, nan=10, posinf=10), (world.angles[0], math.radians(1))
    states, plain = records.zeros(state.Tracker, 1), state.plain()
    compiled(states, poses, *angles, scans)
    compiled.py_func([plain], poses, *angles, scans.tolist())
    theirs, ours = people(states[0].tracks), people(plain.tracks)
    assert len(ours) > 3 and theirs.keys() == ours.keys()
    assert np.allclose(list(theirs.values()), list(ours.values()), atol=1e-3)


def test_it_runs_without_numba():
    program = "import sys, trundle.deploy.leader, trundle.deploy.track_bag; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.filterwarnings("error")
def test_no_scan_however_wild_gives_an_error_or_a_track_that_is_not_finite():
    random = np.random.default_rng(0)
    for _ in range(40):
        found, time, beams = PeopleTracker(random.random() < 0.5), 0.0, random.choice([9, 30, 361, 2000])
        step = random.choice([-1, 1]) * min(random.choice([0.3, 4.7, math.tau, 7.0]) / beams, 0.19)
        limits = random.choice([0.0, 0.1]), random.choice([0.5, 8.0, math.inf])
        for _ in range(8):
            time += random.choice([1e-6, 0.1, 0.1, 1.9])
            ranges = np.repeat(random.choice([0.02, 1, 1, 5, 1e30]) * random.random(beams), random.integers(1, 20))[
                :beams
            ]
            ranges[random.random(beams) < random.random() ** 3] = random.choice([np.nan, np.inf, -np.inf, 0, -1])
            pose = None if random.random() < 0.5 else random.normal(0, 0.1, 3)
            tracks = found.update(Scan(time, random.choice([-3.0, 0.0]), step, *limits, ranges), pose)
            assert np.isfinite([tracks.x, tracks.y, tracks.vx, tracks.vy, tracks.radius]).all()
