"""ROS 1 bags and ROS 2 sqlite3 and MCAP bags: scans, odometry, speed commands and the lidar's mount."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trundle.errors import UserError, unknown

SCAN = ("sensor_msgs/msg/LaserScan",)
ODOMETRY = ("nav_msgs/msg/Odometry",)
COMMAND = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")
_TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_STORAGE_SUFFIXES = (".db3", ".mcap")
MAX_MESSAGES = 2_000_000  # On one topic. A bag may be of any size, since it is read a message at a time.


class Topic(NamedTuple):
    type: str
    messages: int


@dataclass(frozen=True)
class Scan:
    """The fields of a `sensor_msgs/LaserScan`, as recorded: `ranges` may hold 0, NaN and infinities."""

    time: float
    frame: str
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    ranges: np.ndarray


class Odometry(NamedTuple):
    times: np.ndarray
    poses: np.ndarray
    """(messages, 3) x, y and yaw."""
    speeds: np.ndarray
    """(messages, 2) m/s forward and rad/s to the left."""
    body_frame: str


class Commands(NamedTuple):
    times: np.ndarray
    speeds: np.ndarray
    """(messages, 2) m/s forward and rad/s to the left."""


class Mount(NamedTuple):
    """A sensor's pose on the robot's body."""

    x: float
    y: float
    yaw: float
    upside_down: bool


@dataclass(frozen=True)
class Bag:
    """A recording. Times are seconds from its start by the recorder's clock, which all topics share."""

    path: Path
    topics: dict[str, Topic]
    duration_s: float

    def topics_of(self, types: Sequence[str]) -> list[str]:
        return [name for name, topic in self.topics.items() if topic.type in types and topic.messages]

    def choose(self, types: Sequence[str], topic: str | None, flag: str) -> str:
        """`topic`, or else the bag's only topic of these types."""
        kind, choices = types[0].rsplit("/", 1)[1], self.topics_of(types)
        if not choices:
            others = ", ".join(list(self.topics)[:20]) or "none"
            raise UserError(f"The bag {self.path} has no {kind} messages (its topics: {others}); record them.")
        if topic is not None:
            if matches := [name for name in choices if name.lstrip("/") == topic.lstrip("/")]:
                return matches[0]
            raise unknown(f"{kind} topic", topic, choices)
        if len(choices) > 1:
            raise UserError(
                f"The bag {self.path} has several {kind} topics; set {flag} to one of {', '.join(choices)}."
            )
        return choices[0]

    def scans(self, topic: str | None = None) -> Iterator[Scan]:
        messages = self._messages(self.choose(SCAN, topic, "--scan-topic"))
        return (
            Scan(time, m.header.frame_id, m.angle_min, m.angle_increment, m.range_min, m.range_max, m.ranges)
            for time, m in messages
        )

    def odometry(self, topic: str | None = None, flag: str = "--odom-topic") -> Odometry:
        rows, frame = [], ""
        for time, message in self._messages(self.choose(ODOMETRY, topic, flag)):
            pose, twist, frame = message.pose.pose, message.twist.twist, message.child_frame_id
            q = pose.orientation
            yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
            rows.append((time, pose.position.x, pose.position.y, yaw, twist.linear.x, twist.angular.z))
        table = np.array(rows).reshape(-1, 6)
        return Odometry(table[:, 0], table[:, 1:4], table[:, 4:], frame)

    def commands(self, topic: str | None = None) -> Commands:
        messages = self._messages(self.choose(COMMAND, topic, "--cmd-topic"))
        twists = ((time, getattr(message, "twist", message)) for time, message in messages)
        table = np.array([(time, twist.linear.x, twist.angular.z) for time, twist in twists]).reshape(-1, 3)
        return Commands(table[:, 0], table[:, 1:])

    def mount(self, sensor_frame: str, body_frame: str = "base_link") -> Mount | None:
        """Where the recorded transforms put a sensor, or None if they do not link it to the body."""
        parents: dict[str, tuple[str, np.ndarray]] = {}
        for topic in self.topics_of(_TRANSFORMS):
            # ROS 1 robots repeat their fixed transforms on /tf, so its first seconds hold them all.
            with closing(self._messages(topic, limited=False)) as messages:
                for _, message in islice(messages, 2000):
                    for link in message.transforms:
                        above = link.header.frame_id.lstrip("/"), _matrix(link.transform)
                        parents.setdefault(link.child_frame_id.lstrip("/"), above)
        sensor, body = _ancestors(sensor_frame, parents), _ancestors(body_frame, parents)
        if (common := next((frame for frame in sensor if frame in body), None)) is None:
            return None
        pose = np.linalg.solve(body[common], sensor[common])
        return Mount(float(pose[0, 3]), float(pose[1, 3]), math.atan2(pose[1, 0], pose[0, 0]), bool(pose[2, 2] < 0))

    def _messages(self, topic: str, limited: bool = True) -> Any:
        if limited and self.topics[topic].messages > MAX_MESSAGES:
            raise UserError(
                f"The bag {self.path} has over the limit of {MAX_MESSAGES:,} messages on {topic}; split it."
            )
        with _opened(self.path) as reader:
            from rosbags.typesys import Stores, get_types_from_msg, get_typestore

            # These message types are the same in every release, so the bag's own definitions are not needed.
            if self.path.suffix.lower() == ".bag" and self.path.is_file():
                store = get_typestore(Stores.ROS1_NOETIC)
                for name in set(_TRANSFORMS) - set(store.types):
                    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
                decode = store.deserialize_ros1
            else:
                decode = get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr
            wanted = [connection for connection in reader.connections if connection.topic == topic]
            start, connection = reader.start_time, None
            for connection, nanoseconds, data in reader.messages(connections=wanted):
                yield (nanoseconds - start) / 1e9, decode(data, connection.msgtype)
            if connection is None:
                raise ValueError(f"it lists messages on {topic} and holds none")


def _matrix(transform: Any) -> np.ndarray:
    q, t = transform.rotation, transform.translation
    cross = np.array([[0, -q.z, q.y], [q.z, 0, -q.x], [-q.y, q.x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * (q.w * cross + cross @ cross) / (q.x**2 + q.y**2 + q.z**2 + q.w**2 or 1.0)
    matrix[:3, 3] = t.x, t.y, t.z
    return matrix


def _ancestors(frame: str, parents: dict[str, tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The pose of `frame` in itself and in each frame above it, nearest first."""
    frame, pose, poses = frame.lstrip("/"), np.eye(4), {}
    while frame not in poses:
        poses[frame] = pose
        if frame in parents:
            frame, step = parents[frame]
            pose = step @ pose
    return poses


def _storage_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in _STORAGE_SUFFIXES)


def is_bag(path: str | Path) -> bool:
    path = Path(path)
    if path.is_dir():
        return (path / "metadata.yaml").is_file() or bool(_storage_files(path))
    if path.name == "metadata.yaml":
        return bool(_storage_files(path.parent))
    return path.suffix.lower() in (".bag", *_STORAGE_SUFFIXES)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        from rosbags import rosbag1, rosbag2
    except ImportError:
        raise UserError(f"Reading the bag {path} needs rosbags; run `pip install 'trundle[bags]'`.") from None

    class AnyCase(rosbag2.Reader):
        known = rosbag2.Reader.STORAGE_PLUGINS
        STORAGE_PLUGINS = {**known, path.suffix: known.get(path.suffix.lower(), known["dir"])}  # noqa: RUF012

    ros1 = path.suffix.lower() == ".bag" and path.is_file()
    try:
        with rosbag1.Reader(path) if ros1 else AnyCase(path) as reader:
            yield reader
    except Exception as error:  # Each storage library and decompressor raises errors of its own.
        reason = " ".join(str(error).split())[:160].rstrip(".")
        repair = "rosbag reindex" if ros1 else "ros2 bag reindex"
        raise UserError(f"The bag {path} cannot be read ({reason}); copy it again or try `{repair}`.") from None


def read_bag(path: str | Path) -> Bag:
    """List the topics of a `.bag`, `.db3` or `.mcap` file or of a ROS 2 bag's folder."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"The bag {path} does not exist; check the path.")
    if not is_bag(path):
        raise UserError(f"{path} is no bag; give a .bag, .db3 or .mcap file, or a folder with metadata.yaml.")
    if path.name == "metadata.yaml":
        path = path.parent
    elif path.is_dir() and not (path / "metadata.yaml").exists() and len(files := _storage_files(path)) == 1:
        path = files[0]  # A recorder that is killed writes no metadata.
    with _opened(path) as reader:
        counts = Counter[str]()
        for connection in reader.connections:
            counts[connection.topic] += connection.msgcount
        topics = {c.topic: Topic(c.msgtype, counts[c.topic]) for c in reader.connections}
        return Bag(path, dict(sorted(topics.items())), reader.duration / 1e9 if counts.total() else 0.0)
