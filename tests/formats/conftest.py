"""Recordings that the tests make."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def make_tub(tmp_path):
    """A v2 tub with five records to a catalog. Unless `pictures` are given, picture i is all grey i."""

    def make(count, deleted=(), pictures=None):
        folder = tmp_path / "tub"
        (folder / "images").mkdir(parents=True)
        for i in range(count):
            picture = np.full((120, 160, 3), i, np.uint8) if pictures is None else pictures[i]
            Image.fromarray(picture).save(folder / "images" / f"{i}_cam.png")
            record = {"_index": i, "_timestamp_ms": 10**6 + 50 * i, "cam/image_array": f"{i}_cam.png"}
            with (folder / f"catalog_{i // 5}.catalog").open("a") as catalog:
                print(json.dumps(record | {"user/angle": i / 100, "user/throttle": 0.5}), file=catalog)
        paths = [f"catalog_{i // 5}.catalog" for i in range(0, count, 5)]
        manifest = [
            ["cam/image_array"],
            ["image_array"],
            {},
            {},
            {"paths": paths, "deleted_indexes": deleted, "current_index": count},
        ]
        (folder / "manifest.json").write_text("\n".join(map(json.dumps, manifest)))
        return folder

    return make


@pytest.fixture
def make_bag(tmp_path):
    """Two seconds of a robot that drives north at 0.2 m/s, with its lidar upside down and facing back."""
    pytest.importorskip("rosbags")
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    def make(
        storage="sqlite3",
        scans=("/scan",),
        odometry=True,
        transforms=True,
        commands="TwistStamped",
        logged=lambda i, topic: 10**18 + i * 10**8,
        stamped=lambda i, topic: 0,
        velocity=(0.2, 0, 0.1),
        compression=None,
        name="run",
        steps=range(21),
    ):
        ros1 = storage == "ros1"
        store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
        if "tf2_msgs/msg/TFMessage" not in store.types:
            store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))

        def new(name, *fields):
            package, _, kind = name.rpartition("/")
            return store.types[f"{package or 'geometry_msgs'}/msg/{kind}"](*fields)

        def header(frame, ns=0):
            return new("std_msgs/Header", *[0] * ros1, new("builtin_interfaces/Time", *divmod(ns, 10**9)), frame)

        def link(parent, child, x, quaternion):
            move = new("Transform", new("Vector3", x, 0, 0), new("Quaternion", *quaternion))
            return new("TransformStamped", header(parent), child, move)

        twist = new("Twist", new("Vector3", *velocity[:2], 0), new("Vector3", 0, 0, velocity[2]))
        links = [link("base_link", "deck", 0.1, (0, 0, 1, 0)), link("deck", "laser", 0.3, (1, 0, 0, 0))]
        messages = [(steps[0], "/tf_static", new("tf2_msgs/TFMessage", links))] * transforms
        ranges = np.array([np.inf, np.nan, 0, *[3.0] * 357], np.float32)
        scan = new(
            "sensor_msgs/LaserScan",
            header("laser"),
            -np.pi,
            np.pi,
            np.pi / 180,
            0,
            0.1,
            0.1,
            12,
            ranges,
            ranges[:0],
        )
        for i in steps:
            pose = new("Pose", new("Point", 5, 0.02 * i, 0), new("Quaternion", 0, 0, 0.5**0.5, 0.5**0.5))
            state = (
                new("PoseWithCovariance", pose, np.zeros(36)),
                new("TwistWithCovariance", twist, np.zeros(36)),
            )
            messages += [
                (i, "/odom", new("nav_msgs/Odometry", header("odom", stamped(i, "/odom")), "base_link", *state))
            ] * odometry
            command = twist if ros1 or commands == "Twist" else new("TwistStamped", header(""), twist)
            messages += [(i, "/cmd_vel", command)] * bool(commands)
            messages += [(i, topic, replace(scan, header=header("laser", stamped(i, topic)))) for topic in scans]

        path = tmp_path / (f"{name}.bag" if ros1 else name)
        if ros1:
            writer, encode = rosbag1.Writer(path), store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin[storage.upper()]
            writer, encode = rosbag2.Writer(path, version=8, storage_plugin=plugin), store.serialize_cdr
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD)
        with writer:
            types = {topic: message.__msgtype__ for _, topic, message in messages}
            connections = {topic: writer.add_connection(topic, kind, typestore=store) for topic, kind in types.items()}
            for i, topic, message in messages:
                writer.write(connections[topic], logged(i, topic), encode(message, types[topic]))
        return path

    return make
