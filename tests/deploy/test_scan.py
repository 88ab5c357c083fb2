"""Resampling real scanners, against a room whose ranges are known."""

import math

import numpy as np
import pytest

from trundle.deploy.messages import Scan, stale
from trundle.deploy.scan import Scanner
from trundle.robots.config import Robot
from trundle.sensors.spec import LidarSpec

ANGLES = (np.arange(72) + 0.5) / 72 * math.tau - math.pi
CENTRE, RADIUS = np.array([0.5, 0.8]), 2.0


def in_round_room(bearings, x=0.0, y=0.0):
    offset = CENTRE - (x, y)
    along = offset[0] * np.cos(bearings) + offset[1] * np.sin(bearings)
    return along + np.sqrt(along**2 - offset @ offset + RADIUS**2)


def resample(scan, reach=5.0, angles=ANGLES, radius=0.01, mount=None, upside_down=False, pose=(0, 0, 0)):
    lidar = LidarSpec(len(angles), len(angles) * math.tau / 72, 0, reach, (0, 0, 0), 1)
    scanner = Scanner(Robot(footprint=2 * radius).spec(), lidar, mount, upside_down)
    sweep = scanner.read(scan)
    return sweep and scanner.beams(sweep, pose)


def like_the_policy_s(readings):
    return Scan(0.0, ANGLES[0], math.tau / 72, 0.15, 12.0, readings)


@pytest.mark.parametrize("upside_down", [False, True])
@pytest.mark.parametrize("mount", [(0, 0, 0), (0.004, 0, math.pi / 2), (0.15, -0.1, -2.5)])
@pytest.mark.parametrize(("count", "first", "turn"), [(720, -3.124, 1), (360, 0, 1), (511, math.pi, -1)])
def test_any_scanner_gives_the_policy_s_beams(count, first, turn, mount, upside_down):
    step = turn * math.tau / count
    bearings = mount[2] + (-1 if upside_down else 1) * (first + step * np.arange(count))
    scan = Scan(0.0, first, step, 0.15, 12.0, in_round_room(bearings, *mount[:2]))
    ranges = resample(scan, mount=mount, upside_down=upside_down)
    np.testing.assert_allclose(ranges, in_round_room(ANGLES), atol=0.05)


def test_a_coarse_scanner_leaves_no_holes():
    scan = Scan(0.0, 0.0, math.tau / 20, 0.15, 12.0, np.ones(20))
    np.testing.assert_allclose(resample(scan), 1.0, atol=1e-6)


def test_a_chair_leg_on_one_beam_of_many_is_kept():
    readings = np.full(1440, np.inf)
    readings[363] = 0.7
    ranges = resample(Scan(0.0, 0.0, math.tau / 1440, 0.15, 12.0, readings))
    assert np.flatnonzero(ranges < 5).tolist() == [54] and ranges[54] == pytest.approx(0.7)


def test_special_readings_follow_rep_117():
    readings = np.ones(72)
    readings[:7] = np.inf, -np.inf, np.nan, 0.0, 0.1, 12.0, 13.0
    ranges = resample(like_the_policy_s(readings), 20.0)
    np.testing.assert_allclose(ranges[:8], [20, 0.15, 20, 20, 20, 20, 20, 1], atol=1e-6)


def test_the_robot_s_own_posts_are_no_obstacles():
    readings = np.ones(72)
    readings[:2] = 0.2, -np.inf
    np.testing.assert_allclose(resample(like_the_policy_s(readings), radius=0.3)[:3], [5, 0.15, 1])


@pytest.mark.parametrize("readings", [[], np.zeros(72), np.full(72, np.nan)])
def test_a_blind_scan_is_not_an_empty_room(readings):
    assert resample(like_the_policy_s(readings)) is None


def test_the_beams_can_be_those_of_a_pose_to_come():
    scan = Scan(0.0, 0.0, math.tau / 720, 0.15, 12.0, in_round_room(np.arange(720) * math.tau / 720))
    np.testing.assert_allclose(resample(scan, pose=(0.4, 0.1, 0.7)), in_round_room(ANGLES + 0.7, 0.4, 0.1), atol=0.05)


@pytest.mark.parametrize(
    ("time", "answer"),
    [(9.6, None), (9.4, "stale scan"), (11, "stale scan"), (math.nan, "stale scan"), (None, "no scan")],
)
def test_freshness(time, answer):
    assert stale(10.0, 0.5, scan=time) == answer


def test_returns_outside_the_policy_s_field_are_left_out():
    readings = np.where(np.abs(ANGLES) < math.pi / 2, 3.0, 1.0)
    np.testing.assert_allclose(resample(like_the_policy_s(readings), angles=ANGLES[18:54]), 3.0)
