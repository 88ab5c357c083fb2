"""Record a bag of a robot in Gazebo, fit a robot to it as `trundle inspect` does, and print both."""

import math
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from trundle.deploy.navigate import Odometry, Scan
from trundle.formats.bags import read_bag
from trundle.tasks.robot_file import fit_robot

STORE = get_typestore(Stores.ROS2_HUMBLE)


def new(name: str, *fields: Any) -> Any:
    package, _, kind = name.rpartition("/")
    return STORE.types[f"{package or 'geometry_msgs'}/msg/{kind}"](*fields)


def write_bag(path: Path, mount_x: float, steps: Iterable[tuple[tuple[float, float], Odometry, Scan]]) -> None:
    """Each step is a command, and the readings at the time that it was sent."""

    def header(frame: str) -> Any:
        return new("std_msgs/Header", new("builtin_interfaces/Time", 0, 0), frame)

    def twist(speed: float, turn_rate: float) -> Any:
        return new("Twist", new("Vector3", speed, 0, 0), new("Vector3", 0, 0, turn_rate))

    mount = new("Transform", new("Vector3", mount_x, 0, 0), new("Quaternion", 0, 0, 0, 1))
    link = new("TransformStamped", header("base_link"), "laser", mount)
    messages = [(0.0, "/tf_static", new("tf2_msgs/TFMessage", [link]))]
    for command, (time, x, y, heading, *speeds), scan in steps:
        facing = new("Quaternion", 0, 0, math.sin(heading / 2), math.cos(heading / 2))
        pose = new("PoseWithCovariance", new("Pose", new("Point", x, y, 0), facing), np.zeros(36))
        moving, ranges = new("TwistWithCovariance", twist(*speeds), np.zeros(36)), np.asarray(scan.ranges, np.float32)
        angles = scan.angle_min, scan.angle_min + scan.angle_increment * (len(ranges) - 1), scan.angle_increment
        limits = scan.range_min, scan.range_max
        messages += [
            (time, "/cmd_vel", twist(*command)),
            (time, "/odom", new("nav_msgs/Odometry", header("odom"), "base_link", pose, moving)),
            (time, "/scan", new("sensor_msgs/LaserScan", header("laser"), *angles, 0, 0, *limits, ranges, ranges[:0])),
        ]
    with Writer(path, version=8) as bag:
        kinds = {topic: message.__msgtype__ for _, topic, message in messages}
        topics = {topic: bag.add_connection(topic, kind, typestore=STORE) for topic, kind in kinds.items()}
        for time, topic, message in messages:
            bag.write(topics[topic], round((1000 + time) * 1e9), STORE.serialize_cdr(message, kinds[topic]))


def main() -> None:
    from trundle.evaluate.gazebo import in_gazebo
    from trundle.evaluate.trial import prepare

    for preset, delay in ("turtlebot4", 0.12), ("barn", 0.22):
        world = {"dt": 0.05, "obstacles": {"circles": [[40, 0, 1]]}, "start": [0, 0, 0], "goal": [30, 0]}
        trial = prepare("baseline:dwa", task="navigate", preset=preset, env=world | {"robot": {"delay": delay}})
        simulator, true, steps = in_gazebo(trial, {}).simulator(1), trial.config.robot, []
        simulator.start()
        speed, turn, back = true.max_speed, true.max_turn, -true.reverse_speed
        driving = [(0, 0), (speed, 0), (0, 0), (0, turn), (0, -turn), (back, 0), (speed, turn / 3), (speed / 2, 0)]
        with simulator.gazebo as robot, tempfile.TemporaryDirectory() as folder:
            for command in np.repeat(driving * 2, 35, axis=0).tolist():
                steps.append((command, robot.odometry, robot.scan))
                robot.step(*command)
            write_bag(Path(folder, "bag"), trial.config.lidar.mount[0], steps)
            fitted = fit_robot(read_bag(Path(folder, "bag")), None, None, None)["robot"]
        for name, value in fitted.items():
            print(f"{preset:<11}{name:<18} is {np.mean(getattr(true, name)):<6g} fitted {np.mean(value):.3f}")


if __name__ == "__main__":
    main()
