"""ROS messages as plain values. It reads their fields, and imports none of them."""

import math
from typing import Any

import numpy as np

from trundle.core.errors import UserError
from trundle.deploy.mask import Mask
from trundle.deploy.messages import Scan
from trundle.deploy.ros2.frames import Frames, Quaternion, yaw
from trundle.deploy.ros2.goals import Goal

Message = Any


def seconds(header: Message) -> float:
    return header.stamp.sec + 1e-9 * header.stamp.nanosec


def frame(header: Message) -> str:
    return header.frame_id.lstrip("/")  # As tf2 does with ROS 1's names.


def _quaternion(turn: Message) -> Quaternion:
    return turn.x, turn.y, turn.z, turn.w


def scan(message: Message) -> Scan:
    layout = message.angle_min, message.angle_increment, message.range_min, message.range_max
    return Scan(seconds(message.header), *layout, message.ranges)


def add_transforms(frames: Frames, message: Message, static: bool) -> None:
    for link in message.transforms:
        shift, turn = link.transform.translation, _quaternion(link.transform.rotation)
        time = math.inf if static else seconds(link.header)
        frames.add(frame(link.header), link.child_frame_id.lstrip("/"), (shift.x, shift.y, shift.z), turn, time)


def goal(header: Message, poses: list[Message]) -> Goal:
    """From a path's header and its `PoseStamped`s. A last orientation of all zeros asks for no heading."""
    points = np.array([(pose.pose.position.x, pose.pose.position.y) for pose in poses]).reshape(-1, 2)
    if not poses:
        return Goal(frame(header), points)
    return Goal(frame(header) or frame(poses[-1].header), points, yaw(_quaternion(poses[-1].pose.orientation)))


def grid(message: Message, keep_out: bool) -> tuple[str, Mask] | str:
    """An `OccupancyGrid`'s frame and forbidden cells, or what is wrong with it.

    On a map, unknown cells block, as do those likelier occupied than not. Of a mask, as in Nav2, only 100 does.
    """
    info, values = message.info, np.asarray(message.data, np.int8)
    if len(values) != info.width * info.height:
        return f"it has {len(values)} cells, and not {info.width} x {info.height}"
    cells = values == 100 if keep_out else values.view(np.uint8) > 50
    origin = info.origin.position.x, info.origin.position.y, yaw(_quaternion(info.origin.orientation)) or 0.0
    try:
        return frame(message.header), Mask(cells.reshape(info.height, info.width), info.resolution, origin)
    except UserError as error:
        return str(error)
