"""Fitting a robot whose true limits are known."""

import json
import math
import tomllib

import numpy as np
import pytest

from trundle import UserError
from trundle.robots.fitting import Trace, fit
from trundle.tasks.task import get_task


def drive(delay, limits, ramps, seed=0, rate=20, gain=1.0):
    """A minute of a driver who asks for too much, stepped at 1 kHz. Odometry has 2% of noise."""
    random, times = np.random.default_rng(seed), np.arange(0, 60, 0.1)
    low, high = np.array([-limits[1], -limits[2]]), np.array([limits[0], limits[2]])
    asked = np.column_stack([random.choice([1.3 * a, 0, b / 2, 1.3 * b], 20) for a, b in zip(low, high, strict=True)])
    asked, speeds, measured = asked.repeat(30, axis=0), np.zeros(2), []
    for tick in range(60_000):
        target = np.clip(gain * asked[int((tick / 1000 - delay) * 10)], low, high) if tick > 1000 * delay else 0
        speeds = speeds + np.minimum(np.maximum(target - speeds, -ramps / 1000), ramps / 1000)
        measured.append(speeds)
    measured = np.array(measured[:: 1000 // rate])
    return Trace(times, asked), Trace(
        np.arange(60 * rate) / rate, measured + random.normal(0, 0.02, measured.shape) * high
    )


@pytest.mark.parametrize(
    ("delay", "limits", "ramps", "gain"),
    [
        (0.12, (0.3, 0.0, 1.9), (0.9, 3.2), 1),
        (0.03, (2.0, 0.5, 4.0), (5, 12), 0.93),
        (0.4, (0.8, 0.8, 1.0), (0.5, 1.5), 1),
    ],
)
def test_delay_and_limits_are_recovered(delay, limits, ramps, gain):
    found = fit(*drive(delay, limits, np.array(ramps), gain=gain))
    assert found.delay == pytest.approx(delay, abs=0.03)
    assert found[1:6] == pytest.approx((*limits, *ramps), rel=0.1)


def test_a_robot_that_never_changes_speed_is_refused():
    steady = Trace(np.arange(600) / 10, np.full((600, 2), 0.3))
    with pytest.raises(UserError, match="speed changes too seldom"):
        fit(steady, steady)


def test_inspect_writes_a_file_that_both_tasks_take(cli, tmp_path):
    rosbag2 = pytest.importorskip("rosbags.rosbag2")
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_HUMBLE)

    def new(name, *fields):
        package, _, kind = name.rpartition("/")
        return store.types[f"{package or 'geometry_msgs'}/msg/{kind}"](*fields)

    def header(frame):
        return new("std_msgs/Header", new("builtin_interfaces/Time", 0, 0), frame)

    def twist(speed, turn):
        return new("Twist", new("Vector3", speed, 0, 0), new("Vector3", 0, 0, turn))

    sent, measured = drive(0.15, (0.6, 0.2, 1.5), np.array((1.0, 3.0)))
    hanging = new("Transform", new("Vector3", 0.2, 0, 0), new("Quaternion", 1, 0, 0, 0))
    ranges, messages = np.full(540, 3, np.float32), []
    scan = new(
        "sensor_msgs/LaserScan", header("laser"), -2.356, 2.356, 4.712 / 539, 0, 0.1, 0.05, 10, ranges, ranges[:0]
    )
    messages.append(
        (0, "/tf_static", new("tf2_msgs/TFMessage", [new("TransformStamped", header("base_link"), "laser", hanging)]))
    )
    for time, speeds in zip(*sent, strict=True):
        messages += [(time, "/cmd_vel", twist(*speeds)), (time, "/scan", scan)]
    headings = measured.speeds[:, 1].cumsum() / 20
    places = (measured.speeds[:, 0] * np.exp(1j * headings)).cumsum() / 20
    for time, speeds, place, yaw in zip(*measured, places, headings, strict=True):
        pose = new(
            "Pose",
            new("Point", place.real, place.imag, 0),
            new("Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)),
        )
        state = new("PoseWithCovariance", pose, np.zeros(36)), new("TwistWithCovariance", twist(*speeds), np.zeros(36))
        messages.append((time, "/odom", new("nav_msgs/Odometry", header("odom"), "base_link", *state)))
    with rosbag2.Writer(tmp_path / "bag", version=8) as bag:
        kinds = {topic: message.__msgtype__ for _, topic, message in messages}
        links = {topic: bag.add_connection(topic, kind, typestore=store) for topic, kind in kinds.items()}
        for time, topic, message in sorted(messages, key=lambda entry: entry[0]):
            bag.write(links[topic], round((1000 + time) * 1e9), store.serialize_cdr(message, kinds[topic]))

    command = "inspect", tmp_path / "bag", "--out", tmp_path / "rover.toml", "--footprint", 0.4, 0.3, "--json"
    printed, written = json.loads(cli(*command).out), tomllib.loads((tmp_path / "rover.toml").read_text())
    assert printed["fitted"] == written["env"]
    for task in "follow", "navigate":
        config = get_task(task).configure(written["preset"], written["env"])
        assert np.mean(config.robot.delay) == pytest.approx(0.15, abs=0.03) and config.robot.footprint == (0.4, 0.3)
        assert config.lidar.field == pytest.approx(1.5 * math.pi, abs=0.02) and config.lidar.mount == (0.2, 0, 0)
    assert "exists" in cli(*command).err
