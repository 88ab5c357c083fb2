"""How the navigate pilot ends a route, and how it keeps out of what only a mask shows."""

import math

import numpy as np
import pytest
import shapely
from shapely import LineString, affinity, box

from trundle import UserError
from trundle.deploy.navigate import Mask, NavigatePilot

HALL = box(-7, -7, 7, 7).difference(box(-6, -6, 6, 6))
STAIRS = box(1.5, -6, 2.5, 6)


def pilot_for(name, zone=None, action=None, resolution=0.05, yaw=0.0):
    pilot = NavigatePilot(f"pretrained:{name}")
    if action:
        pilot._ask_policy = lambda *_: action
    if zone:  # The mask's grid is turned by `yaw` about its centre, at the origin.
        centres, corner = np.arange(resolution / 2 - 6, 6, resolution), (-6 - 6j) * np.exp(1j * yaw)
        cells = shapely.intersects_xy(affinity.rotate(zone, -yaw, (0, 0), True), *np.meshgrid(centres, centres))
        pilot.keep_out = Mask(cells, resolution, (corner.real, corner.imag, yaw))
    return pilot


def facing(pilot, heading):
    """For the test robot, which passes no heading."""
    step = pilot.step
    pilot.step = lambda *arguments: step(*arguments, heading=heading)
    return pilot


@pytest.mark.parametrize("heading", [0.6, -2.0, 3.5 + math.tau])
@pytest.mark.parametrize("delay", [{}, {"age": 0.3}, {"lag": 0.4}], ids=str)
@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_it_stops_at_the_goal_and_turns_to_its_heading(rig, name, delay, heading):
    robot, pilot = rig(name, [HALL], **delay), facing(pilot_for(name), heading)
    assert robot.run(pilot, (2, 0.5), 30, "arrived")[-1] == "arrived"
    assert set(robot.run(pilot, (2, 0.5), 2)) == {"arrived"} and not robot.rates.any()
    assert math.dist(robot.pose[:2], (2, 0.5)) < 0.25 and abs(math.remainder(robot.pose[2] - heading, math.tau)) < 0.25


def test_a_robot_with_no_room_to_turn_is_blocked_and_has_not_arrived(rig):
    robot = rig("barn", [HALL, box(0.6, 0.3, 3, 0.4), box(0.6, -0.4, 3, -0.3)])
    statuses = robot.run(facing(pilot_for("barn", action=(0.5, 0)), 2.0), (2, 0), 20, "blocked")
    assert statuses[-1] == "blocked" and "arrived" not in statuses and robot.pose[0] > 1.8 and robot.closest > 0


def test_a_heading_that_is_no_number_is_a_faulty_goal(rig):
    assert rig("barn", [HALL]).run(facing(pilot_for("barn"), math.nan), (2, 0), 0.05) == ["faulty goal"]


@pytest.mark.parametrize(
    ("zone", "resolution", "yaw"),
    [(STAIRS, 0.05, 0.0), (STAIRS, 0.05, 2.3), (LineString([(0, -4), (4, 4)]).buffer(0.006), 0.01, 0.0)],
    ids=["stairs", "turned grid", "thin line"],
)
@pytest.mark.parametrize("flat_out", [False, True])
@pytest.mark.parametrize(("name", "top"), [("turtlebot4", 0.26), ("barn", 2.0)])
def test_no_policy_drives_into_a_zone(rig, name, top, flat_out, zone, resolution, yaw):
    robot = rig(name, [HALL], lag=0.2)
    robot.obstacles = zone  # For `closest`; the scanner does not see it.
    statuses = robot.run(pilot_for(name, zone, flat_out and (top, 0), resolution, yaw), (4, 0), 22)
    assert robot.closest > 0 and (not flat_out or (robot.closest < 0.2 and statuses[-1] == "blocked"))


@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_the_policy_steers_round_a_zone(rig, name):
    robot, hole = rig(name, [HALL]), box(1.8, -0.2, 2.2, 0.3)
    robot.obstacles = hole
    assert robot.run(pilot_for(name, hole), (4, 0), 40, "arrived")[-1] == "arrived" and robot.closest > 0


def test_a_zone_hides_nothing_real_and_is_no_sight(rig):
    robot = rig("turtlebot4", [HALL, box(1, -1, 1.1, 1)])
    robot.run(pilot_for("turtlebot4", box(-6, 0.3, 6, 1), (0.26, 0)), (4, 0), 6)
    assert 0 < robot.closest < 0.1
    assert set(rig("turtlebot4").run(pilot_for("turtlebot4", STAIRS), (1, 0), 2)) == {"blind"}


@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_a_robot_inside_a_zone_stands_until_the_zone_is_lifted(rig, name):
    robot, pilot = rig(name, [HALL]), pilot_for(name, box(-1, -1, 0.1, 1))
    assert set(robot.run(pilot, (3, 0), 2)) == {"inside keep-out"}
    pilot.keep_out = None
    assert robot.run(pilot, (3, 0), 30, "arrived")[-1] == "arrived"


@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_a_robot_that_overhangs_a_zone_may_leave_but_go_no_deeper(rig, name):
    robot = rig(name, [HALL])
    robot.run(pilot_for(name, box(0.1, -6, 1, 6), (0.25, 0)), (3, 0), 2)
    assert robot.pose[0] < 0.01
    assert robot.run(pilot_for(name, box(-1, -6, -0.1, 6)), (3, 0), 30, "arrived")[-1] == "arrived"


@pytest.mark.parametrize(
    "arguments",
    [(np.full((2, 2), -1), 0.05), ([True], 0.05), ([[True]], 0.0), ([[True]], 0.05, (0, math.nan, 0))],
)
def test_a_mask_that_cannot_be_true_is_refused(arguments):
    with pytest.raises(UserError, match="A grid cannot"):
        Mask(*arguments)
