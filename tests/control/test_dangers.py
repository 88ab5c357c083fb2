"""Tracked people as inputs, against sums done by hand."""

import math

import numpy as np
import pytest

from trundle.control import dangers
from trundle.control.runs import directions, free_runs
from trundle.core import records
from trundle.core.jit import kernel
from trundle.robots.spec import RobotSpec
from trundle.sensors.people.tracks import CANDIDATE, Tracks

ROBOT = RobotSpec.of(
    (0.4,), max_speed=1, reverse_speed=0, max_turn=3, acceleration=50, turn_acceleration=50, delay=(0, 0)
)


def nearby(*people, frame=(0.0, 0.0, 1.0, 0.0), delay=0.0):
    tracks, found = records.plain(Tracks), records.plain(dangers.Nearby)
    for slot, (x, y, vx, vy, *sure) in enumerate(people):
        tracks.id[slot], tracks.sure[slot] = slot + 1, sure[0] if sure else 1.0
        tracks.x[slot], tracks.y[slot], tracks.vx[slot], tracks.vy[slot] = x, y, vx, vy
    dangers.gather(found, 0, tracks, frame, delay, (0.0, 0.0, 0.0))
    return found


def danger(people, speed, walls=()):
    out = [math.nan]
    points = np.array(walls, np.float32).reshape(-1, 2).T.copy()
    dangers.try_ways(nearby(*people), (points, len(walls)), ROBOT, (speed, 0.0), (0.0,), (speed,), out, 0)
    return out[0]


def test_the_nearest_are_listed_in_the_robots_frame_as_they_will_be():
    distances = np.random.default_rng(0).permutation(15) + 1.0
    people = [(5.0, 1.0 + distance, 0.0, -1.0) for distance in distances]
    found = nearby(*people, (5.0, 1.1, 0.0, 0.0, CANDIDATE), frame=(5.0, 1.0, 0.0, 1.0), delay=0.5)
    assert found.count == 12
    assert found.x == pytest.approx(np.arange(12) + 0.5) and found.vx == [-1.0] * 12 and found.y == [0.0] * 12


def test_only_a_collision_course_is_dangerous():
    crossing, behind = (1.4, -1.4, 0.0, 1.0), (-2.0, 0.0, 1.0, 0.0)
    assert danger([crossing], 1.0) > 0.6 and danger([crossing], 0.0) == 0.0
    # The fifth stretch of 0.35 s ends with their centre 0.25 m from the robot's.
    assert danger([behind], 0.0) == pytest.approx((0.6 + 1.2 * 0.25) * (1 - 4 * 0.12), abs=1e-5)
    assert danger([behind], 1.0) == 0.0
    assert danger([], 1.0) == 0.0


def test_a_person_who_stands_beside_the_robot_weighs_by_the_gap():
    assert danger([(0.0, 0.75, 0.0, 0.0)], 0.0) == pytest.approx(0.6 - 1.2 * (0.75 - 0.2 - 0.3), abs=1e-5)


def test_there_is_no_fleeing_through_a_wall():
    chaser = (-1.0, 0.0, 1.0, 0.0)
    assert danger([chaser], 1.0) == pytest.approx(0.0, abs=1e-5)
    assert danger([chaser], 1.0, walls=[(0.8, 0.5), (-0.21, 0.0)]) == pytest.approx(0.0, abs=1e-5)
    # The second stretch would reach the wall, so the robot stands at 0.35 m. The fourth takes the chaser to 0.4 m.
    assert danger([chaser], 1.0, walls=[(0.8, 0.0)]) == pytest.approx(max(0.84 * 0.76, 1 - 3 * 0.12), abs=1e-5)


def test_runs_end_where_a_disc_meets_a_point_and_a_kernel_agrees():
    points, ways = np.array([[2.0, -1.0, 0.0], [0.3, 0.6, 9.0]], np.float32), directions(np.radians([0, 90, 180]))
    for find in free_runs, kernel(free_runs):
        for count, expected in (3, [2.0 - 0.4, 5.0, 5.0]), (0, [5.0] * 3):
            find(points, count, ways, 0.5, 5.0, runs := np.zeros(3, np.float32))
            assert runs == pytest.approx(expected, abs=1e-6)
