"""What the node decides, on the pilots' test robot and without ROS."""

import math
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace as Message
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
import yaml
from shapely import box

from trundle.deploy.mask import Mask
from trundle.deploy.ros2 import convert
from trundle.deploy.ros2.goals import Goal
from trundle.deploy.ros2.navigator import Navigator

ROOM = box(-4, -4, 4, 4).difference(box(-3.5, -3.5, 3.5, 3.5))
WALL = box(1, -3.5, 1.1, 3.5).difference(box(0, -0.5, 2, 0.5) | box(0, 2.2, 2, 3.2))
DOOR = box(1, -0.5, 1.1, 0.5)


def turned(yaw):
    return 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)


def drawn(*shapes):
    centres = np.arange(-3.975, 4, 0.05)
    return "map", Mask(
        shapely.intersects_xy(shapely.union_all(shapes), *np.meshgrid(centres, centres)), 0.05, (-4, -4, 0)
    )


class Node:
    """The robot's true pose is in `map`. Its odometry's frame is turned by a quarter and shifted."""

    def __init__(self, robot, policy="pretrained:turtlebot4", scan_every=12):
        self.robot, self.navigator, self.scan_every = robot, Navigator(policy), scan_every
        self.commands, self.steps, self.endings, self.localised, self.ticks = [], [], [], True, 0
        self.navigator.frames.add("base_link", "laser", (robot.mount, 0, 0.2), turned(0))

    def aim(self, *points, frame="map", heading=None, action=False):
        on_end = (lambda *ending: self.endings.append(ending)) if action else None
        goal = Goal(frame, np.array(points, float).reshape(-1, 2), heading, len(points) == 1 and not action, on_end)
        self.navigator.aim(goal, self.robot.now)

    def run(self, seconds, until=None):
        navigator, robot = self.navigator, self.robot
        for _ in range(round(seconds * 100)):
            if self.ticks % 2 == 0:
                x, y, heading = robot.pose
                navigator.frames.add("odom", "base_link", (y, 5 - x, 0), turned(heading - math.pi / 2), robot.now)
                navigator.take_odometry(robot.now, "odom", *robot.rates)
                if self.localised:
                    navigator.frames.add("map", "odom", (5, 0, 0), turned(math.pi / 2), robot.now + 1)
            if scanned := self.scan_every and self.ticks % self.scan_every == 0:
                navigator.take_scan(robot.sense()[0], "laser")
            if not navigator.wait(robot.now):
                self.steps.append((robot.now, scanned))
                if (command := navigator.step(robot.now)) is not None:
                    self.commands.append(command)
                while navigator.think():
                    pass
            robot.obey(self.commands[-1] if self.commands else (0, 0), 0.01)
            self.ticks += 1
            if navigator.status == until:
                break
        return navigator.status


@pytest.fixture
def node(rig):
    return Node(rig("turtlebot4", [ROOM]))


def test_it_plans_on_a_map_arrives_at_rest_and_goes_quiet(rig):
    node = Node(rig("turtlebot4", [ROOM, WALL, DOOR], lag=0.1))
    node.navigator.grids["map"] = drawn(ROOM, WALL, DOOR)
    node.aim((2.5, 0), heading=2.0)
    assert node.run(60, until="arrived") == "arrived" and node.robot.closest > 0
    assert math.dist(node.robot.pose[:2], (2.5, 0)) < 0.25 and not node.robot.rates.any()
    assert abs(math.remainder(node.robot.pose[2] - 2.0, math.tau)) < 0.25
    node.run(2)
    assert node.commands[-3:] == [(0, 0)] * 3 and node.commands[-4] != (0, 0)


def test_a_shut_door_that_the_map_lacks_is_planned_round(rig):
    node = Node(rig("turtlebot4", [ROOM, WALL, DOOR]))
    node.navigator.grids["map"] = drawn(ROOM, WALL)
    node.aim((2.5, 0))
    assert node.run(90, until="arrived") == "arrived" and node.robot.closest > 0


def test_a_goal_that_is_sent_over_and_over_keeps_its_route(node):
    node.navigator.grids["map"] = drawn(ROOM)
    for _ in range(30):
        node.aim((0, 2.5), frame="odom")
        node.run(0.1)
    assert node.robot.pose[0] > 0.4 and (0, 0) not in node.commands


def test_an_action_that_comes_before_the_clock_is_not_given_up(node):
    node.aim((0, 0), (3, 0), action=True)
    node.navigator.step(0.0)
    node.robot.now = 500.0
    assert node.run(1) == "driving"


def test_with_no_route_it_stands_until_the_mask_or_the_map_gives_one(node):
    node.navigator.grids = {"map": drawn(ROOM), "keep-out mask": drawn(box(1, -4, 1.2, 4))}
    node.aim((2.5, 0))
    assert node.run(3) == "no route" and not node.commands
    node.navigator.grids["keep-out mask"] = drawn(box(1, -4, 1.2, 1))
    node.robot.obstacles = box(1, -4, 1.2, 1)  # For `closest`; the scanner does not see it.
    assert node.run(60, until="arrived") == "arrived" and node.robot.closest > 0


@pytest.mark.parametrize("frame", ["base_link", "laser"])
def test_a_goal_on_the_robot_stays_where_it_was_sent(node, frame):
    node.robot.pose[:] = (1, 1, math.pi / 2)
    node.run(0.5)
    node.aim((1.5, 0), frame=frame)
    assert node.run(20, until="arrived") == "arrived" and math.dist(node.robot.pose[:2], (1, 2.5)) < 0.15


@pytest.mark.parametrize("scan_every", [2, 10, 13, 18, 26])
def test_it_steps_on_fresh_scans_and_never_later_than_the_guard_allows(rig, scan_every):
    node = Node(rig("turtlebot4", [ROOM]), scan_every=scan_every)
    node.aim((3, 0))
    node.run(6)
    times, scanned = np.array(node.steps).T
    assert scanned[-10:].all() and np.diff(times).max() < max(0.25, scan_every / 100) + 0.04
    assert np.diff(times)[-10:].min() > 0.125


@pytest.mark.parametrize(
    ("change", "status", "code"),
    [
        (lambda node: setattr(node, "scan_every", 0), "stale scan", 106),
        (lambda node: setattr(node, "localised", False), "stale transform", 102),
        (lambda node: setattr(node.navigator, "base_frame", "body"), "no transform", 102),
        (lambda node: node.navigator.grids.update({"keep-out mask": "it is torn"}), "faulty keep-out mask", 106),
        (lambda node: node.navigator.grids.update({"keep-out mask": ("moon", drawn(DOOR)[1])}), "no transform", 102),
    ],
)
def test_a_lost_input_stops_the_robot_and_then_fails_the_action(node, change, status, code):
    node.aim((0, 0), (3, 0), action=True)
    assert node.run(1) == "driving"
    change(node)
    assert node.run(4) == status and not node.robot.rates.any() and not node.endings
    node.run(10)
    assert [ending[:2] for ending in node.endings] == [("gave up", code)] and status in node.endings[0][2]


def test_replanning_earns_no_more_patience(rig):
    node = Node(rig("turtlebot4", [ROOM, box(-0.4, -0.4, 0.4, 0.4).difference(box(-0.3, -0.3, 0.3, 0.3))]))
    for _ in range(11):
        node.aim((0, 0), (3, 0), action=True)
        node.run(1)
    assert [code for _, code, _ in node.endings] == [0] * 10 + [105]


def test_to_park_short_of_the_goal_is_no_success(rig):
    node = Node(rig("barn", [ROOM, box(2, -3.5, 2.2, 3.5)]), "pretrained:barn", scan_every=10)
    node.run(0.1)
    node.navigator.pilot._ask_policy = lambda *_: (1.0, 0.0)
    node.aim((0, 0), (2.1, 0), action=True)
    assert node.run(20, until="gave up") == "gave up" and "no nearer than" in node.endings[0][2]


@pytest.mark.parametrize(("points", "frame"), [([], "map"), ([(math.nan, 0)], "map"), ([(1, 0)], "")])
def test_a_faulty_goal_ends_at_once_and_stops_the_robot(node, points, frame):
    node.aim((3, 0))
    node.run(1)
    node.aim(*points, frame=frame, action=True)
    assert node.run(0.01) == "faulty goal" and node.commands[-1] == (0, 0) and node.endings[0][1] == 103


def test_it_goes_on_after_the_clock_jumps_back(node):
    node.robot.now = 500.0
    node.aim((0, 0), (2, 0), action=True)
    node.run(3)
    node.robot.now, node.robot.pose[:] = 0.0, 0.0
    assert node.run(20, until="arrived") == "arrived" and math.dist(node.robot.pose[:2], (2, 0)) < 0.25


@pytest.mark.parametrize(
    ("policy", "field", "cause"),
    [("pretrained:lane", 6.28, "navigate"), ("none.onnx", 6.28, "none.onnx"), ("pretrained:turtlebot4", 3, "covers")],
)
def test_a_policy_that_does_not_fit_leaves_the_robot_standing(rig, policy, field, cause):
    node = Node(rig("turtlebot4", [ROOM], field=field), policy)
    node.aim((3, 0))
    assert node.run(2) == "unfit policy" and cause in node.navigator.reason and not node.commands


def test_grids_are_read_as_nav2_reads_them():
    def read(values, keep_out, resolution=0.05):
        origin = Message(position=Message(x=1, y=2), orientation=Message(x=0, y=0, z=1, w=0))
        info = Message(width=3, height=2, resolution=resolution, origin=origin)
        return convert.grid(Message(header=Message(frame_id="/map"), info=info, data=values), keep_out)

    values = [0, -1, 100, 20, 99, 0]
    frame, walls = read(values, False)
    assert (frame, walls.origin) == ("map", (1, 2, math.pi)) and walls.cells.tolist() == [[0, 1, 1], [0, 1, 0]]
    assert read(values, True)[1].cells.tolist() == [[0, 0, 1], [0, 0, 0]]
    assert "5 cells" in read(values[1:], True) and "resolution 0" in read(values, True, 0.0)


def test_the_launch_file_names_files_and_nodes_that_it_has(cli):
    launch = Path(cli("ros", "launch-file").out.strip())
    root = ElementTree.parse(launch).getroot()
    files = {value[11:] for part in root.iter("param") for value in part.attrib.values() if "$(dirname)/" in value}
    assert files | {launch.name} == {path.name for path in launch.parent.iterdir()}
    managed = yaml.safe_load(launch.with_name("params.yaml").read_text())["lifecycle_manager_navigation"]
    started = {part.get("exec") for part in root.iter("node")}
    assert started == {"trundle", "lifecycle_manager", *managed["ros__parameters"]["node_names"]}
    assert ElementTree.parse(launch.with_name("navigate_to_pose.xml")).find(".//FollowPath") is not None


def test_on_the_light_install_without_ros_the_verb_says_what_to_do():
    missing = "rclpy numba torch cv2 scipy shapely pydantic rich gymnasium tomllib yaml PIL"
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({missing!r}.split()));"
        "import trundle.deploy.ros2.convert, trundle.deploy.ros2.navigator as n; from trundle.cli.main import main;"
        "assert n.Navigator('pretrained:turtlebot4').pilot; sys.exit(main('ros navigate --ros-args -p a:=1'.split()))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 2 and done.stderr.startswith("error: The node cannot import rclpy; source ROS")
