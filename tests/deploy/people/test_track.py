"""`trundle track`."""

import json
import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from trundle.core.geometry import compose, relative

START_S = 1_700_000_000
MOUNT = (0.2, 0.0, math.pi / 2)


def record(path, world, odometry):
    """A robot drives past a post and a walker. Returns the walker's places in the frame of its upside-down scanner."""
    rosbag2, typesys = pytest.importorskip("rosbags.rosbag2"), pytest.importorskip("rosbags.typesys")
    store, truth = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE), []

    def new(name, *fields):
        package, _, kind = name.rpartition("/")
        return store.types[f"{package or 'geometry_msgs'}/msg/{kind}"](*fields)

    def header(frame, step):
        return new("std_msgs/Header", new("builtin_interfaces/Time", START_S + step // 10, step % 10 * 10**8), frame)

    world.posts.append((2 - 1j, 0.2))
    mount = new("Transform", new("Vector3", 0.2, 0, 0), new("Quaternion", 0.5**0.5, 0.5**0.5, 0, 0))
    link = new("TransformStamped", header("base_link", 0), "laser", mount)
    messages = [(0, "/tf_static", new("tf2_msgs/TFMessage", [link]))] * odometry
    for step in range(20):
        scanner, walker = compose((0.1 * step, 0, 0), MOUNT), complex(3, 1 + 0.1 * step)
        seen = world.scan(0, scanner, [walker])
        truth.append(np.multiply(relative((walker.real, walker.imag, 0), scanner)[:2], (1, -1)))
        limits, ranges = (seen.angle_min, -seen.angle_min, seen.angle_increment, 0, 0.1, 0.05, 10), seen.ranges[::-1]
        scan = new("sensor_msgs/LaserScan", header("laser", step), *limits, ranges.astype("f4"), np.zeros(0, "f4"))
        pose = new("Pose", new("Point", 0.1 * step, 0, 0), new("Quaternion", 0, 0, 0, 1))
        twist = new("Twist", new("Vector3", 1, 0, 0), new("Vector3", 0, 0, 0))
        state = new("PoseWithCovariance", pose, np.zeros(36)), new("TwistWithCovariance", twist, np.zeros(36))
        messages += [(step, "/odom", new("nav_msgs/Odometry", header("odom", step), "base_link", *state))] * odometry
        messages.append((step, "/scan", scan))
    with rosbag2.Writer(path, version=8) as writer:
        types = {topic: message.__msgtype__ for _, topic, message in messages}
        connections = {topic: writer.add_connection(topic, kind, typestore=store) for topic, kind in types.items()}
        for step, topic, message in messages:
            logged = (START_S + 50) * 10**9 + step * 10**8
            writer.write(connections[topic], logged, store.serialize_cdr(message, types[topic]))
    return truth


@pytest.mark.parametrize("odometry", [True, False])
def test_each_scan_has_its_stamp_and_its_people_in_the_scanners_frame(cli, scene, tmp_path, odometry):
    truth = record(tmp_path / "run", scene() if odometry else scene().room(5, 5), odometry)
    entries = json.loads(cli("track", tmp_path / "run", "--json").out)
    assert [entry["time"] - START_S for entry in entries] == pytest.approx(np.arange(20) / 10, abs=1e-6)
    assert len({person["id"] for entry in entries for person in entry["people"]}) == 1
    for entry, place in list(zip(entries, truth, strict=True))[8:]:
        (person,) = entry["people"]
        assert list(person) == ["id", "x", "y"] and math.dist((person["x"], person["y"]), place) < 0.2


def test_it_draws_a_gif_and_refuses_what_it_cannot_do(cli, scene, tmp_path):
    record(bag := tmp_path / "run", scene(), True)
    result = cli("track", bag, "--out", tmp_path / "people.gif")
    assert result.out.startswith("person ") and Image.open(tmp_path / "people.gif").n_frames == 20
    for arguments in ([tmp_path / "people.gif"], [bag, "--out", "a.png"], [bag, "--scan-topic", "front"]):
        result = cli("track", *arguments)
        assert result.code == 2 and result.err.startswith("error: ")


def test_clear_mot_keeps_a_match_while_it_holds():
    score = runpy.run_path(Path(__file__).parents[3] / "scripts" / "tracker_scores.py")["clear_mot"]
    scans = [{1: (0.1, 0)}, {1: (0.5, 0), 2: (0, 0)}, {1: (0.8, 0)}, {2: (0, 0.3)}]
    assert score(scans, [{"a": (0, 0)}] * 4) == pytest.approx((3, 4, 1, 0.3))
