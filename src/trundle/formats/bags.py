"""ROS 1 bags and ROS 2 sqlite3 and MCAP bags: scans, odometry, speed commands and the lidar's mount."""

import functools
import importlib.util
import math
import struct
import warnings
from array import array
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trundle.core.errors import UserError, unknown
from trundle.formats.bag_clock import Times, shared_clock
from trundle.formats.bag_storage import Storage, is_bag
from trundle.formats.twist import body_speeds

SCAN = ("sensor_msgs/msg/LaserScan",)
ODOMETRY = ("nav_msgs/msg/Odometry",)
COMMAND = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")
_TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_STAMPED = (*SCAN, *ODOMETRY, COMMAND[1])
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
    _storage: Storage
    _times: dict[str, np.ndarray]
    _recorded: dict[str, Times]

    def stamps(self, topic: str) -> np.ndarray:
        """(messages,) the seconds in their headers, as recorded."""
        seconds, nanoseconds = np.divmod(self._recorded[topic].stamped, 10**9)
        return seconds + nanoseconds / 1e9

    def is_timed(self, topic: str) -> bool:
        """False if its messages were all logged at time zero, and have no stamps."""
        return bool(np.isfinite(self._times[topic]).all())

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
        rows, frame, topic = [], "", self.choose(ODOMETRY, topic, flag)
        for time, message in self._messages(topic):
            pose, twist, frame = message.pose.pose, message.twist.twist, message.child_frame_id
            q = pose.orientation
            yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
            rows.append((time, pose.position.x, pose.position.y, yaw, twist.linear.x, twist.linear.y, twist.angular.z))
        table = np.array(rows)
        times, poses = table[:, 0], table[:, 1:4]
        return Odometry(times, poses, body_speeds(times, poses, table[:, 4:], f"bag {self.path} on {topic}"), frame)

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
            with closing(self._decoded(topic)) as messages:
                for message in islice(messages, 2000):
                    for link in message.transforms:
                        above = link.header.frame_id.lstrip("/"), _matrix(link.transform)
                        parents.setdefault(link.child_frame_id.lstrip("/"), above)
        sensor, body = _ancestors(sensor_frame, parents), _ancestors(body_frame, parents)
        if (common := next((frame for frame in sensor if frame in body), None)) is None:
            return None
        pose = np.linalg.solve(body[common], sensor[common])
        return Mount(float(pose[0, 3]), float(pose[1, 3]), math.atan2(pose[1, 0], pose[0, 0]), bool(pose[2, 2] < 0))

    def _messages(self, topic: str) -> Iterator[tuple[float, Any]]:
        if self.topics[topic].messages > MAX_MESSAGES:
            raise UserError(
                f"The bag {self.path} has over the limit of {MAX_MESSAGES:,} messages on {topic}; split it."
            )
        if not self.is_timed(topic) and self.topics[topic].messages > 1:
            raise UserError(
                f"The messages on {topic} in the bag {self.path} have no log times and no stamps; "
                "record it again, with --use-sim-time only if /clock is published."
            )
        return zip(map(float, np.nan_to_num(self._times[topic])), self._decoded(topic), strict=False)

    def _decoded(self, topic: str) -> Generator[Any, None, None]:
        decode, count = _decoder(self._storage.ros1), 0
        for name, kind, logged, data in self._storage.entries(lambda name, _: name == topic):
            if name == topic and logged is not None and kind == self.topics[topic].type:
                count += 1
                try:
                    message = decode(data, kind)
                except Exception:  # The decoder's errors are of many types.
                    raise UserError(
                        f"Message {count} on {topic} in the bag {self.path} cannot be read as {kind}; "
                        "copy the bag again, or record it with the default serialization."
                    ) from None
                yield message
        if count < self.topics[topic].messages:
            raise UserError(f"The bag {self.path} cannot be read past message {count} on {topic}; copy it again.")


@functools.cache
def _decoder(ros1: bool) -> Callable[[bytes, str], Any]:
    """These message types are the same in every release, so the bag's own definitions are not needed."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    if not ros1:
        return get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr
    store = get_typestore(Stores.ROS1_NOETIC)
    for name in set(_TRANSFORMS) - set(store.types):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store.deserialize_ros1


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


def _stamp(data: bytes, ros1: bool) -> int:
    """The ns in a message's header. They follow ROS 1's counter, or ROS 2's four bytes that give the byte order."""
    if len(data) < 12:
        return 0
    seconds, nanoseconds = struct.unpack_from("<iI" if ros1 or data[1] % 2 else ">iI", data, 4)
    return int(seconds * 10**9 + nanoseconds)


def _survey(storage: Storage) -> tuple[dict[str, str], dict[str, Times]]:
    """Each topic's type, and its messages' times."""
    types: dict[str, str] = {}
    found: dict[str, tuple[array[int], array[int]]] = {}
    for topic, kind, logged, data in storage.entries(lambda _, kind: kind in _STAMPED):
        if topic not in types or not found[topic][0]:
            types[topic], found[topic] = kind, (array("q"), array("q"))
        if logged is not None and kind == types[topic]:
            found[topic][0].append(logged if logged < 2**63 else 0)
            found[topic][1].append(_stamp(data, storage.ros1) if kind in _STAMPED else 0)
    return types, {topic: Times(*map(np.asarray, times)) for topic, times in found.items() if times[0]}


def read_bag(path: str | Path) -> Bag:
    """List the topics of a `.bag`, `.db3` or `.mcap` file or of a ROS 2 bag's folder, as far as it is whole."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"The bag {path} does not exist; check the path.")
    if not is_bag(path):
        raise UserError(f"{path} is no bag; give a .bag, .db3 or .mcap file, or a folder that holds them.")
    if importlib.util.find_spec("rosbags") is None:
        raise UserError(f"Reading the bag {path} needs rosbags; run `pip install 'trundle[bags]'`.")
    storage = Storage(path.parent if path.name == "metadata.yaml" else path)
    types, recorded = _survey(storage)
    for file, reason in storage.damage.items():
        if not recorded or storage.ros1:
            fix = "copy it again" + " or try `rosbag reindex`" * storage.ros1
            raise UserError(f"The bag {file} cannot be read ({reason}); {fix}.")
        warnings.warn(f"The bag {file} is cut off or damaged ({reason}); it is read up to there.", stacklevel=2)
    times = shared_clock(recorded, f"bag {storage.path}")
    topics = {name: Topic(kind, len(times.get(name, ()))) for name, kind in sorted(types.items())}
    duration = max((float(series[-1]) for series in times.values() if np.isfinite(series[-1])), default=0.0)
    return Bag(storage.path, topics, duration, storage, times, recorded)
