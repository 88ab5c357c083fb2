"""`pretrained:jackal` through its pilot, on robots and among people that share no code with the simulator."""

import numpy as np
import pytest
from shapely import Point, box

from trundle import UserError
from trundle.deploy.navigate import NavigatePilot

HALL = box(-4, -7, 14, 7).difference(box(-3, -6, 13, 6))
RAMPS = [(2, 4), (20, 25)]


@pytest.mark.parametrize("ramp", RAMPS)
@pytest.mark.parametrize("action", [(1, 0), (1, 0.15), (1, -0.5)])
def test_at_full_speed_no_robot_from_the_least_acceleration_up_touches_a_wall(rig, ramp, action):
    room = box(-3, -3, 7, 3).difference(box(-2, -1.5, 6, 2))
    robot, pilot = rig("barn", [room], lag=0.2, ramp=ramp), NavigatePilot("pretrained:jackal")
    pilot._policy = lambda _: np.array([action], np.float32)
    robot.run(pilot, (20, 0), 6)
    assert 0.005 < robot.closest < 0.6


@pytest.mark.parametrize(("beams", "ramp"), [(360, RAMPS[0]), (1080, RAMPS[1])])
@pytest.mark.parametrize(
    ("start", "velocity"), [((9, 0), (-1.3, 0)), ((4.5, -3.6), (0, 1.3))], ids=["head on", "across"]
)
def test_it_dodges_a_person_who_does_not_see_it(rig, beams, ramp, start, velocity):
    robot, pilot = rig("barn", lag=0.1, beams=beams, ramp=ramp), NavigatePilot("pretrained:jackal")
    while pilot.status != "arrived" and robot.now < 15:
        robot.place(HALL, Point(np.add(start, robot.now * np.array(velocity))).buffer(0.28, quad_segs=5))
        robot.run(pilot, [(0, 0), (10, 0)], pilot.period / 2)
    assert pilot.status == "arrived" and robot.closest > 0.05


@pytest.mark.parametrize("acceleration", [3, (0, 4), (float("nan"), 4)])
def test_a_wrong_acceleration_is_refused(acceleration):
    with pytest.raises(UserError, match="acceleration cannot be"):
        NavigatePilot("pretrained:jackal", acceleration=acceleration)
