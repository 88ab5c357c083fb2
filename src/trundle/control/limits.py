"""What the guard knows of a robot and its scanner."""

import math
from dataclasses import dataclass

from trundle.core.records import Record
from trundle.robots.spec import RobotSpec
from trundle.sensors.spec import LidarSpec

_QUICKEST_STOP_S = 0.3


@dataclass(frozen=True)
class Limits(Record):
    """Metres and seconds, in the robot's frame."""

    robot: RobotSpec
    reach: float
    """From the centre to the farthest point of the body."""
    margin: float
    braking: float
    """The m/s² that the tyres are trusted with."""
    run_error: float
    turn_error: float
    """Shares by which the body may drive or turn more or less than it is told."""
    mount_x: float
    mount_y: float
    min_range: float
    max_range: float


def make_limits(robot: RobotSpec, lidar: LidarSpec) -> Limits:
    x, y, _ = lidar.mount
    margin = max(0.03, 0.075 * (robot.reach + math.hypot(x, y)))  # Sectors widen with their distance from the scanner.
    braking = min(robot.acceleration, robot.max_speed / _QUICKEST_STOP_S)
    gain_error = max(1.0 - robot.gain[0], robot.gain[1] - 1.0, 0.1)
    # The way to a stop grows with the square of the speed.
    errors = 2.2 * gain_error, 1.2 * gain_error + 0.5 * (robot.skid[1] - robot.skid[0])
    return Limits(robot, robot.reach, margin, braking, *errors, x, y, lidar.min_range, lidar.max_range)
