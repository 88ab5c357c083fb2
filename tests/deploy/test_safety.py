"""Both lidar pilots on a robot of their own, among things that they must not touch."""

import math
from pathlib import Path

import numpy as np
import pytest
import shapely
from shapely import Point, box

from trundle import UserError
from trundle.deploy.follow import FollowPilot, Sighting
from trundle.deploy.navigate import NavigatePilot

HALL = box(-7, -7, 7, 7).difference(box(-6, -6, 6, 6))
CORRIDOR = [box(-1, 0.45, 5, 0.6), box(-1, -0.6, 5, -0.45), box(-1.1, -0.6, -1, 0.6)]
DOOR = box(2, -0.5, 2.05, 0.5)
SCENES = {
    "wall": [box(2, -6, 2.2, 6)],
    "door": [*CORRIDOR, DOOR],
    "bay": [box(2.2, -1, 2.4, 1), box(1, 0.8, 2.4, 1), box(1, -1, 2.4, -0.8)],
    "legs": [Point(1.5, side).buffer(0.05, quad_segs=3) for side in (-0.11, 0.11)],
}


def pilot_for(name, action=None, **options):
    """A pilot and where it is to go. With an `action`, its network gives that whatever it sees."""
    pilot = (FollowPilot if name == "follow-field" else NavigatePilot)(f"pretrained:{name}", **options)
    if action:
        pilot._policy = lambda _: np.array([action], np.float32)

    def leader(odometry):
        ahead = (5.5 - odometry.x - 1j * odometry.y) * np.exp(-1j * odometry.heading)
        return Sighting(odometry.time, ahead.real, ahead.imag)

    return pilot, leader if name == "follow-field" else (4, 0)


@pytest.mark.parametrize("action", [None, (1, 0)], ids=["trained", "flat out"])
@pytest.mark.parametrize("delay", [{"age": 0.1}, {"age": 0.3}, {"lag": 0.3}], ids=str)
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("name", ["turtlebot4", "barn", "follow-field"])
def test_no_pilot_touches_what_it_sees(rig, name, scene, delay, action):
    robot = rig(name, [HALL, *SCENES[scene]], **delay)
    robot.run(*pilot_for(name, action), seconds=6 if name == "barn" else 12)
    assert robot.closest > 0.005
    assert not action or robot.closest < 0.1


def test_a_policy_from_before_the_guard_has_it_too(rig):
    robot = rig("turtlebot4", [HALL, *SCENES["wall"]], age=0.3)
    robot.run(NavigatePilot(Path(__file__).with_name("stored") / "v1-navigate.onnx", (-0.04, 0, 0)), (4, 0), 20)
    assert 0.005 < robot.closest < 0.5


@pytest.mark.parametrize("name", ["turtlebot4", "barn", "follow-field"])
def test_it_says_when_it_is_blocked_and_goes_on_when_the_door_opens(rig, name):
    robot, driving = rig(name, [HALL, *CORRIDOR, DOOR]), pilot_for(name, (1, 0))
    assert robot.run(*driving, 30, until="blocked")[-1] == "blocked"
    assert set(robot.run(*driving, 3)) == {"blocked"}
    robot.place(HALL, *CORRIDOR)
    assert robot.run(*driving, 3)[0] == "driving" and robot.pose[0] > 2.1


@pytest.mark.parametrize(("name", "action"), [("turtlebot4", (-1, 1)), ("barn", (-1, 0))])
def test_it_can_turn_or_back_away(rig, name, action):
    robot, (pilot, goal) = rig(name, [HALL, *SCENES["wall"]]), pilot_for(name, (1, 0))
    robot.run(pilot, goal, 30, until="blocked")
    pilot._policy = lambda _: np.array([action], np.float32)
    before = robot.pose.copy()
    robot.run(pilot, (4, 1), 3)
    assert robot.pose[2] - before[2] > 2 or before[0] - robot.pose[0] > 0.4


def test_a_robot_that_is_kept_from_turning_creeps_clear(rig):
    robot = rig("barn", [HALL, Point(-0.15, 0.3).buffer(0.04)])
    robot.run(*pilot_for("barn", (-0.7333, -1)), 12)
    assert robot.closest > 0.005 and robot.pose[2] < -math.pi


def test_it_does_not_back_into_what_it_has_never_seen(rig):
    robot = rig("barn", [HALL, box(-0.5, -0.2, -0.345, 0.2)])
    robot.run(*pilot_for("barn", (-1, 0)), 3)
    assert robot.closest > 0.005


def test_a_post_that_has_left_the_field_of_view_still_counts(rig):
    robot, (pilot, goal) = rig("barn", [HALL, Point(0.3, 0.33).buffer(0.03)]), pilot_for("barn", (0, 0))
    while robot.pose[0] < 0.9:
        robot.run(pilot, goal, 0.1)
    for action, seconds in ((-0.7333, -0.15), 1), ((-1, 0), 5):
        pilot._policy = lambda _, action=action: np.array([action], np.float32)
        robot.run(pilot, goal, seconds)
    assert 0.005 < robot.closest < 0.15  # The margin, and the most doubt of a remembered point.


def test_a_post_under_the_least_range_still_counts(rig):
    robot = rig("barn", [HALL, Point(1.5, 0).buffer(0.04)], mount=0.2, least=0.4)
    robot.run(*pilot_for("barn", (1, 0), mount=(0.2, 0, 0)), 6)
    assert 0.005 < robot.closest < 0.2


def blinded(value, half_angle=4):
    def spoil(scan, odometry):
        angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        return scan._replace(ranges=np.where(np.abs(angles) < half_angle, value, scan.ranges)), odometry

    return spoil


@pytest.mark.parametrize("from_the_start", [True, False])
@pytest.mark.parametrize(("value", "half_angle"), [(np.inf, 4), (-np.inf, 4), (np.nan, 0.3), (0, 0.3)])
@pytest.mark.parametrize("name", ["turtlebot4", "barn", "follow-field"])
def test_a_blind_scanner_stops_the_robot_until_it_sees(rig, name, value, half_angle, from_the_start):
    robot, driving = rig(name, [HALL]), pilot_for(name, (1, 0))
    robot.run(*driving, 0 if from_the_start else 1)
    assert set(robot.run(*driving, 3, spoil=blinded(value, half_angle))) == {"blind"}
    assert robot.run(*driving, 1)[-1] == "driving" and robot.rates[0] > 0.1


def test_a_scanner_that_loses_only_the_wall_ahead_stops_the_robot(rig):
    robot, driving = rig("turtlebot4", [HALL, *SCENES["wall"]]), pilot_for("turtlebot4", (1, 0))
    robot.run(*driving, 2)
    assert set(robot.run(*driving, 8, spoil=blinded(np.inf, 0.8))) == {"blind"}


@pytest.mark.parametrize("value", [np.nan, 0, np.inf])
def test_scattered_failures_do_not(rig, value):
    random = np.random.default_rng(0)

    def spoil(scan, odometry):
        return scan._replace(ranges=np.where(random.random(360) < 0.3, value, scan.ranges)), odometry

    assert rig("turtlebot4", [HALL]).run(*pilot_for("turtlebot4"), 30, "arrived", spoil)[-1] == "arrived"


@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_a_robot_that_drives_out_into_the_open_goes_on(rig, name):
    robot = rig(name, [box(-1, 0.6, 1, 0.7), box(-1, -0.7, 1, -0.6)])
    statuses = robot.run(pilot_for(name)[0], (15, 0), 90, "arrived")
    assert set(statuses) == {"driving", "arrived"} and np.isinf(robot.sense()[0].ranges).all()


@pytest.mark.parametrize("lag", [0, 0.15, 0.4])
def test_it_measures_how_late_its_commands_act(rig, lag):
    pilot, _ = pilot_for("barn")
    rig("barn", [HALL], lag=lag).run(pilot, (1, 4), 3)
    assert lag <= pilot.delay + 1e-9 < lag + 0.11


@pytest.mark.parametrize("name", ["turtlebot4", "follow-field"])
def test_a_policy_that_needs_more_beams_than_the_scanner_has_is_refused(rig, name):
    with pytest.raises(UserError, match="needs beams over 360°, of which this 270° scanner covers 7"):
        rig(name, [HALL], field=1.5 * math.pi).run(*pilot_for(name), 1)


def test_a_policy_for_a_vehicle_that_cannot_stop_is_refused():
    with pytest.raises(UserError, match="classic vehicle, which cannot stop"):
        NavigatePilot("pretrained:navigate")


@pytest.mark.parametrize("delay", [{}, {"age": 0.3}, {"lag": 0.2}], ids=str)
@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_it_parks_on_the_goal_and_stays_there(rig, name, delay):
    robot, (pilot, _), random = rig(name, [HALL], **delay), pilot_for(name), np.random.default_rng(0)

    def spoil(scan, odometry):
        return scan, odometry._replace(x=odometry.x + random.normal(0, 0.03), y=odometry.y + random.normal(0, 0.03))

    robot.run(pilot, (3, 1), 30, "arrived", spoil)
    assert set(robot.run(pilot, (3, 1), 10, spoil=spoil)) == {"arrived"}
    assert math.dist(robot.pose[:2], (3, 1)) < 0.15
    assert robot.run(pilot, (0, 0), 1)[-1] == "driving"


@pytest.mark.parametrize("rate", [-0.2, 0.3, 1.0])
def test_a_robot_with_a_blind_back_turns_round_from_its_start(rig, rate):
    robot = rig("barn", [HALL], lag=0.1)
    robot.run(*pilot_for("barn", (-0.7333, rate)), 1.0 + 1.0 / abs(rate))
    assert abs(robot.pose[2]) > 2.5


@pytest.mark.parametrize("goal", [(-0.9, 0), (-0.5, 0.5), (0, 0.9), (-1.5, 0), (1.5, 0), (-4, -3)], ids=str)
@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_it_reaches_a_goal_in_any_direction(rig, name, goal):
    robot = rig(name, [HALL], age=0.1)
    assert robot.run(pilot_for(name)[0], goal, 40, "arrived")[-1] == "arrived"
    assert math.dist(robot.pose[:2], goal) < 0.15


@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_it_follows_a_path_round_a_wall(rig, name):
    robot, path = rig(name, [HALL, box(2, -6, 2.1, 1.5)]), [(0, 0), (1.5, 0), (1.5, 2.2), (2.6, 2.2), (2.6, 0)]
    assert robot.run(pilot_for(name)[0], path, 60, "arrived")[-1] == "arrived"


def test_a_goal_behind_a_door_is_not_arrived_at(rig):
    robot, (pilot, _) = rig("barn", [HALL, box(0.5, -6, 0.6, 6)]), pilot_for("barn")
    assert robot.run(pilot, (0.95, 0), 10)[-1] == "blocked"
    robot.place(HALL)
    assert robot.run(pilot, (0.95, 0), 5)[-1] == "arrived" and robot.pose[0] > 0.8


def test_a_goal_that_slides_away_is_followed(rig):
    robot, (pilot, _) = rig("turtlebot4", [HALL]), pilot_for("turtlebot4")
    robot.run(pilot, lambda odometry: (np.clip(0.05 * odometry.time, 0.1, 0.7), 0), 20)
    assert robot.pose[0] > 0.5


def test_it_leaves_a_dock(rig):
    robot = rig("turtlebot4", [HALL, box(-0.4, -1, -0.191, 1)], least=0.05)
    robot.run(*pilot_for("turtlebot4", (1, 0.1)), 3)
    assert robot.pose[0] > 0.5 and robot.closest > 0.015


def test_a_follower_that_finds_no_way_to_its_leader_is_blocked(rig):
    robot = rig("follow-field", [HALL, box(0.8, -6, 1, 6)])
    assert robot.run(*pilot_for("follow-field", (-1, 0)), 5)[-1] == "blocked"


def test_blocked_does_not_flap_with_noise(rig):
    robot, random = rig("turtlebot4", [HALL, *CORRIDOR, DOOR]), np.random.default_rng(0)

    def spoil(scan, odometry):
        return scan._replace(ranges=scan.ranges + random.normal(0, 0.01, 360)), odometry

    driving = pilot_for("turtlebot4", (1, 0))
    robot.run(*driving, 30, "blocked", spoil)
    assert set(robot.run(*driving, 60, spoil=spoil)) == {"blocked"}


def test_the_far_end_of_a_corridor_is_no_failure_of_the_scanner(rig):
    def spoil(scan, odometry):
        return scan._replace(ranges=np.where(scan.ranges > 8, 0, scan.ranges), range_max=8), odometry

    robot = rig("barn", [box(-2, 1.2, 40, 1.3), box(-2, -1.3, 40, -1.2)])
    assert set(robot.run(pilot_for("barn", (1, 0))[0], (30, 0), 5, spoil=spoil)) == {"driving"}


def test_a_goal_against_a_wall_is_reached_as_nearly_as_it_can_be(rig):
    robot = rig("barn", [HALL, *SCENES["wall"]])
    assert robot.run(pilot_for("barn", (1, 0))[0], (1.9, 0), 20, "arrived")[-1] == "arrived"
    assert 0.005 < robot.gap() < 0.1


@pytest.mark.parametrize("replanned", [False, True])
@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_a_closed_loop_is_driven_round(rig, name, replanned):
    robot, (pilot, _), passed = rig(name, [HALL]), pilot_for(name), []
    loop, random = np.array([(0, 0), (3, 0), (3, 3), (0, 3), (0, 0)]), np.random.default_rng(0)

    def aim(odometry):
        passed.append(odometry[1:3])
        return loop + replanned * random.normal(0, 0.01, 2)

    assert robot.run(pilot, aim, 90, "arrived")[-1] == "arrived"
    assert shapely.distance(shapely.LineString(passed), shapely.points(loop)).max() < 0.8


@pytest.mark.parametrize("jump", [{"x": 3.0}, {"heading": 2.5}, {"speed": 50.0}, {"turn_rate": -1e3}, {"y": 1e300}])
@pytest.mark.parametrize("name", ["turtlebot4", "follow-field"])
def test_odometry_that_jumps_or_is_absurd_stops_it(rig, name, jump):
    robot, driving = rig(name, [HALL]), pilot_for(name, (1, 0))
    robot.run(*driving, 1)
    statuses = robot.run(*driving, 0.5, spoil=lambda scan, odometry: (scan, odometry._replace(**jump)))
    assert set(statuses) == {"faulty odometry"}
    assert robot.run(*driving, 2)[-1] == "driving"
