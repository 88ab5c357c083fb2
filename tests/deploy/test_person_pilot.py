"""`pretrained:follow-person` through its pilot, on a robot that shares no code with the simulators."""

import math

import numpy as np
import pytest
import shapely

from trundle import UserError
from trundle.deploy.follow import FollowPilot, Odometry, Scan, Sighting

POLICY = "pretrained:follow-person"
CART = {"footprint": (0.6, 0.45), "max_speed": 1.6, "reverse_speed": 1.0, "max_turn": 2.5}
CART |= {"acceleration": 1.5, "turn_acceleration": 5.0}
BENCH = {"size": (0.7, 0.55), "ramp": (2, math.pi), "field": math.tau, "mount": 0, "beams": 200}


def follow(robot, pilot, walk, walls=()):
    """`walk` has rows of seconds, x and y. Returns each step's distance, and the statuses."""
    (times, xs, ys), solid, distances, statuses = np.transpose(walk), shapely.union_all(walls), [], set()
    while robot.now < times[-1]:
        place = np.interp(robot.now, times, xs), np.interp(robot.now, times, ys)
        robot.place(shapely.Point(place).buffer(0.3, quad_segs=4), *walls)
        local = complex(*(place - robot.pose[:2])) * np.exp(-1j * robot.pose[2])
        seen = not shapely.LineString([robot.pose[:2], place]).intersects(solid)
        sighting = Sighting(robot.now, local.real, local.imag) if seen else None
        robot.obey(pilot.step(*robot.sense(), sighting, robot.now), 0.1)
        distances.append(abs(local))
        statuses.add(pilot.status)
    return np.array(distances), statuses


def test_it_backs_away_from_a_person_who_turns_back_after_a_long_halt(rig):
    robot = rig("barn", **BENCH)
    distances, statuses = follow(robot, FollowPilot(POLICY), [(0, 1.5, 0), (3, 4.5, 0), (8, 4.5, 0), (13, -0.5, 0)])
    assert robot.closest > 0
    assert statuses == {"driving"}
    assert distances.mean() < 2.2


def test_a_jackal_goes_to_look_round_a_blind_corner(rig):
    robot, corner = rig("barn", lag=0.1), [shapely.box(-3, 0.9, 4, 9), shapely.box(5.8, -2, 6, 9)]
    walk = [(0, 4.0, 0), (0.7, 4.9, 0), (4, 4.9, 4.5), (9, 4.9, 4.5)]
    distances, _ = follow(robot, FollowPilot(POLICY, robot="jackal"), walk, corner)
    assert robot.closest > 0
    assert distances[-1] < 2.2


@pytest.mark.parametrize("distance", [1.2, 1.8, 2.3])
def test_it_keeps_the_set_distance(rig, distance):
    robot = rig("barn", **BENCH | {"size": CART["footprint"], "ramp": (1.5, 5)})
    distances, _ = follow(robot, FollowPilot(POLICY, robot=CART, distance=distance), [(0, 2, 0), (2, 4, 0), (6, 4, 0)])
    assert distances[-1] == pytest.approx(distance, abs=0.4)


def test_it_stops_when_its_patience_ends():
    pilot, statuses = FollowPilot(POLICY), []
    for now in (0.0, 9.9, 10.1):
        scan, odometry = Scan(now, -math.pi, math.tau / 200, 0.1, 12, np.full(200, 8.0)), Odometry(now, 0, 0, 0, 0, 0)
        command = pilot.step(scan, odometry, None if now else Sighting(now, 3, 0), now)
        statuses.append(pilot.status)
    assert (statuses, command) == (["driving", "driving", "stale leader"], (0, 0))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"robot": "jackel"}, "did you mean 'jackal'"),
        ({"robot": {"max_speed": 1.5}}, "has no footprint"),
        ({"robot": CART | {"max_sped": 1}}, "did you mean 'max_speed'"),
        ({"robot": CART | {"acceleration": math.nan}}, "acceleration cannot be nan"),
        ({"robot": CART | {"footprint": "small"}}, "footprint cannot be"),
        ({"distance": 0.4}, "1 to 2.5 m"),
        ({"policy": "pretrained:follow-field", "robot": "jackal"}, "only its own robot"),
    ],
)
def test_a_wrong_robot_is_refused(options, words):
    with pytest.raises(UserError, match=words):
        FollowPilot(**{"policy": POLICY} | options)


def test_a_robot_outside_the_range_gets_a_warning_and_keeps_its_limits(rig):
    with pytest.warns(UserWarning, match="max_speed 1.5 to 2"):
        pilot = FollowPilot(POLICY, robot=CART | {"max_speed": 0.46})
    robot = rig("barn", **BENCH)
    follow(robot, pilot, [(0, 4, 0), (2, 5, 0)])
    assert 0 < robot.rates[0] <= 0.46
