"""The navigate pilot, against the simulator that its policies were trained in."""

import math
import subprocess
import sys

import numpy as np
import pytest

from trundle.core.errors import UserError
from trundle.deploy.navigate import NavigatePilot, Odometry, Scan
from trundle.evaluate.trial import prepare

OPEN = Scan(0.0, -math.pi, math.tau / 720, 0.15, 12.0, np.full(720, 8.0))
AT_REST = Odometry(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@pytest.fixture
def pilot():
    return NavigatePilot("pretrained:turtlebot4")


@pytest.mark.filterwarnings("ignore:The robot or")
@pytest.mark.parametrize("delay", [0.0, 0.3])
@pytest.mark.parametrize("name", ["turtlebot4", "barn"])
def test_fed_the_simulator_s_sensors_it_gives_the_simulator_s_commands(name, delay):
    trial = prepare(f"pretrained:{name}", env={"robot": {"delay": delay}})
    simulator, pilot = trial.simulator(1), NavigatePilot(f"pretrained:{name}", delay=delay)
    simulator.start()
    driver, world, batch = trial.driver(simulator), simulator.state[0], simulator.batch
    angles, reach = np.array(simulator.metadata()["beam_angles"]), simulator.metadata()["max_range"]
    path, agreed = batch.paths[0, : batch.courses["points"][0]], 0
    robot = simulator.rig.states[0]
    robot.odometry[3:] = robot.estimate[:] = 0.0
    for step in range(40):
        readings, now = np.where(batch.ranges[0] < reach, batch.ranges[0], np.inf), step * pilot.period
        scan = Scan(now, angles[0], np.diff(angles).mean(), trial.config.lidar.min_range, 12, readings)
        command, action = pilot.step(scan, Odometry(now, *robot.odometry), path, now), driver(simulator)
        simulator.step(action)
        agreed += np.allclose(command, (robot.sent.speed[step], robot.sent.turn_rate[step]), atol=0.02)
    assert world.driven > 0.3 and agreed >= 36  # The guards' odometry differs, so now and then their cuts do.


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"scan": None}, "no scan"),
        ({"odometry": None}, "no odometry"),
        ({"goal": None}, "no goal"),
        ({"goal": []}, "no goal"),
        ({"scan": OPEN._replace(time=-0.6)}, "stale scan"),
        ({"odometry": AT_REST._replace(time=-0.6)}, "stale odometry"),
        ({"scan": OPEN._replace(ranges=np.zeros(720))}, "faulty scan"),
        ({"scan": OPEN._replace(angle_increment=0.0)}, "faulty scan"),
        ({"odometry": AT_REST._replace(speed=math.nan)}, "faulty odometry"),
        ({"goal": (math.inf, 0)}, "faulty goal"),
        ({"goal": (0.1, 0.1)}, "arrived"),
    ],
)
def test_it_stops_on_bad_input_and_goes_on_after(pilot, change, status):
    good = {"scan": OPEN, "odometry": AT_REST, "goal": (3, 0), "now": 0.0}
    assert pilot.step(**good | change) == (0, 0) and pilot.status == status
    assert pilot.step(**good).speed > 0.1 and pilot.status == "driving"


def test_it_joins_a_path_where_the_robot_is(pilot):
    path = np.column_stack([np.linspace(-20, 3, 400), np.zeros(400)])
    command = pilot.step(OPEN, AT_REST, path, 0.0)
    assert command.speed > 0.1 and abs(command.turn_rate) < 0.4


@pytest.mark.parametrize("side", [1, -1])
def test_it_turns_toward_the_goal(pilot, side):
    assert pilot.step(OPEN, AT_REST, (0.5, 3 * side), 0.0).turn_rate * side > 0.3


def test_a_goal_of_the_wrong_shape_is_refused(pilot):
    with pytest.raises(UserError, match="shape"):
        pilot.step(OPEN, AT_REST, (1, 2, 3), 0.0)


def test_it_needs_neither_torch_nor_numba():
    script = (
        "import sys; from trundle.deploy.navigate import *;"
        "NavigatePilot('pretrained:turtlebot4').step(Scan(0, 0, 0.1, 0.1, 9, [2] * 63), Odometry(*[0] * 6), (3, 0), 0);"
        "print({'torch', 'numba', 'cv2', 'shapely', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("ending", ["arrived", "no goal"])
def test_a_path_that_is_given_again_is_driven_from_where_the_robot_is(pilot, ending):
    """North, then east. A pilot that took itself to be on the second leg would turn right at the start."""
    path, north = [(0, 0), (0, 4), (4, 4)], AT_REST._replace(heading=math.pi / 2)
    first = pilot.step(OPEN, north, path, 0.0)
    for x, y in [*((0, y) for y in range(5)), *((x, 4) for x in range(4))]:
        pilot.step(OPEN, north._replace(x=x, y=y), path, 0.0)
    pilot.step(OPEN, north._replace(x=4, y=4), path if ending == "arrived" else None, 0.0)
    assert pilot.status == ending
    assert pilot.step(OPEN, north, path, 0.0) == first


@pytest.mark.parametrize("mount", [(0, math.nan, 0), (0.1, 0)])
def test_a_mount_that_is_not_three_numbers_is_refused(mount):
    with pytest.raises(UserError, match="mount cannot be"):
        NavigatePilot("pretrained:turtlebot4", mount)
