"""The example node, with stand-ins for ROS. This checks its own logic, and nothing of ROS."""

import math
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace as Message
from unittest.mock import MagicMock

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "ros2_navigate.py"


def header(frame, second=100):
    return Message(frame_id=frame, stamp=Message(sec=second, nanosec=0))


def twist():
    return Message(linear=Message(x=0.0), angular=Message(z=0.0))


def transform(x, y, rotation):
    turned = Message(**dict(zip("xyzw", rotation, strict=True)))
    return Message(header=header(""), transform=Message(translation=Message(x=x, y=y), rotation=turned))


@pytest.fixture
def example(monkeypatch):
    for name in "rclpy rclpy.qos rclpy.signals rclpy.time nav_msgs.msg sensor_msgs.msg tf2_ros".split():  # noqa: SIM905
        monkeypatch.setitem(sys.modules, name, MagicMock())

    class Node:
        def __init__(self, name):
            self.declare_parameter = lambda _, default: Message(value=default)
            self.create_publisher, self.create_subscription, self.create_timer = MagicMock(), MagicMock(), MagicMock()
            self.get_logger, self.get_clock = MagicMock(), MagicMock()

    def stamped(twist):
        return Message(twist=twist, header=header(""))

    monkeypatch.setitem(sys.modules, "rclpy.node", Message(Node=Node))
    monkeypatch.setitem(sys.modules, "geometry_msgs.msg", MagicMock(Twist=twist, TwistStamped=stamped))
    return runpy.run_path(str(EXAMPLE))


def test_a_scanner_on_its_back_is_recognised(example):
    half = math.sqrt(0.5)
    mount, upside_down = example["flatten"](transform(0.1, 0.2, (half, half, 0, 0)).transform)
    assert mount == pytest.approx((0.1, 0.2, math.pi / 2)) and upside_down


@pytest.mark.parametrize("stamped", [False, True])
def test_it_turns_toward_a_goal_on_the_map_and_stops_when_the_scans_do(example, stamped):
    node, facing_north = example["Navigate"](), (0, 0, math.sqrt(0.5), math.sqrt(0.5))
    node.stamped = stamped
    frames = {
        ("base_link", "laser"): transform(0, 0, facing_north),
        ("map", "base_link"): transform(5, 5, facing_north),
    }
    node.tf.lookup_transform = lambda parent, child, _: frames[parent, child]
    beams = {"angle_min": 0, "angle_increment": math.tau / 360, "ranges": [8.0] * 360}
    node.on_scan(Message(header=header("laser"), range_min=0.15, range_max=12, **beams))
    node.on_odometry(Message(header=header("odom"), twist=Message(twist=twist())))
    node.aim(header("map"), [Message(pose=Message(position=Message(x=9, y=5)))])

    def turn_at(second):
        node.get_clock().now().to_msg.return_value = header("", second).stamp
        node.drive()
        sent = node.commands.publish.call_args.args[0]
        return (sent.twist if stamped else sent).angular.z

    assert turn_at(100) < -0.3
    assert turn_at(101) == 0 and node.status == "stale scan"


def test_a_goal_in_the_robot_s_frame_stays_where_it_was_and_an_idle_node_goes_quiet(example):
    node = example["Navigate"]()
    node.tf.lookup_transform = lambda parent, child, _: transform(5, 5, (0, 0, math.sqrt(0.5), math.sqrt(0.5)))
    node.on_odometry(Message(header=header("odom"), twist=Message(twist=twist())))
    node.aim(header("base_link"), [Message(pose=Message(position=Message(x=2, y=0)))])
    assert node.frame == "odom" and node.path[0] == pytest.approx((5, 7))
    node.pilot, node.stops = MagicMock(status="arrived", step=lambda *_: (0.0, 0.0)), 0
    node.get_clock().now().to_msg.return_value = header("").stamp
    for _ in range(10):
        node.drive()
    assert node.commands.publish.call_count == 3


def test_ctrl_c_publishes_a_stop(example, monkeypatch):
    monkeypatch.setattr("signal.signal", MagicMock())
    spin = sys.modules["rclpy"].spin_once = MagicMock(side_effect=KeyboardInterrupt)
    example["main"]()
    assert spin.call_args.args[0].commands.publish.call_args.args[0] == twist()
