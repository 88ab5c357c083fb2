"""What a lidar pilot takes and gives, in the words of ROS's messages."""

from typing import NamedTuple

from numpy.typing import ArrayLike


class Scan(NamedTuple):
    """The fields of a `sensor_msgs/LaserScan`, in the scanner's own frame."""

    time: float
    """Seconds, on the clock that the pilot is given as `now`."""
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    ranges: ArrayLike


class Odometry(NamedTuple):
    """The robot's pose (m, m, rad) in the frame of its goal, and its measured m/s and rad/s."""

    time: float
    x: float
    y: float
    heading: float
    speed: float
    turn_rate: float


class Command(NamedTuple):
    """A Twist's `linear.x` (m/s) and `angular.z` (rad/s)."""

    speed: float
    turn_rate: float


STOP = Command(0.0, 0.0)


def stale(now: float, timeout: float, **times: float | None) -> str | None:
    """Which named input is missing, or stamped over `timeout` seconds from `now`; None if all are fresh."""
    for name, time in times.items():
        if time is None:
            return f"no {name}"
        if not abs(now - time) <= timeout + 1e-6:  # A stamp from the future is on another clock, and NaN fails too.
            return f"stale {name}"
    return None
