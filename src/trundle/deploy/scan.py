"""Any laser scanner's readings as the beams that a policy was trained on, and checks that inputs are fresh."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trundle.errors import UserError
from trundle.sim.portable import Array

_LEAST_USABLE = 0.1  # With a smaller share of usable readings, the scanner is taken to be blind.
_OWN_BODY_M = 0.03
_NEAREST_M = 1e-3  # At 0 a reading would lose its direction.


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
        if not abs(now - time) <= timeout:  # A stamp from the future is on another clock, and NaN fails too.
            return f"stale {name}"
    return None


def unusable(scan: Scan | None, odometry: Odometry | None, now: float, timeout: float) -> str | None:
    """Why a pilot must not drive on this scan and odometry, as its `status`; None if it may."""
    if problem := stale(now, timeout, scan=scan and scan.time, odometry=odometry and odometry.time):
        return problem
    return None if all(map(math.isfinite, odometry or ())) else "faulty odometry"


class Resampler:
    """Turns a real scan into the ranges of a policy's lidar, which may stand elsewhere on the robot."""

    def __init__(
        self,
        angles: ArrayLike,
        max_range: float,
        origin: tuple[float, float] = (0.0, 0.0),
        mount: tuple[float, float, float] | None = None,
        upside_down: bool = False,
        body: ArrayLike = 0.0,
    ) -> None:
        """`angles` are the policy's evenly spaced beams and `origin` is their source, in the robot's frame.

        `mount` is the real scanner's x, y and yaw there; by default it is at `origin` and faces forward.
        Returns from within `body`, the metres to the robot's edge along each beam, are the robot's own parts.
        """
        if mount is not None and not (np.shape(mount) == (3,) and np.isfinite(mount).all()):
            raise UserError(f"The scanner's mount cannot be {mount}; give its x and y in metres, and yaw in radians.")
        self._angles, self._max_range = np.asarray(angles, float), max_range
        self._spacing = (self._angles[-1] - self._angles[0]) / (len(self._angles) - 1)
        x, y, self._yaw = (*origin, 0.0) if mount is None else mount
        self._offset, self._sense = (x - origin[0], y - origin[1]), -1.0 if upside_down else 1.0
        self._body = np.append(np.broadcast_to(np.asarray(body, float) - _OWN_BODY_M, self._angles.shape), 0.0)
        self._layout: tuple[float, float, int] | None = None

    def _beam_at(self, bearings: Array) -> Array:
        """The policy's beam nearest to each bearing; one past the last for a bearing outside its field."""
        turns = (bearings - (self._angles[0] - self._spacing / 2)) * math.copysign(1 / math.tau, self._spacing)
        turns -= np.floor(turns)
        return np.minimum((turns * (math.tau / abs(self._spacing))).astype(np.intp), len(self._angles))

    def _lay_out(self, first: float, increment: float, count: int) -> None:
        """Split each real beam into slices no wider than the policy's, so that a coarse scan leaves no holes."""
        self._layout = first, increment, count
        slices = min(max(math.ceil(abs(increment / self._spacing) - 1e-3), 1), len(self._angles))
        self._sources = np.arange(count * slices) // slices
        places = (np.arange(count * slices) + 0.5) / slices - 0.5
        bearings = self._yaw + self._sense * (first + increment * places)
        self._cos, self._sin = np.cos(bearings), np.sin(bearings)
        seen = np.isin(np.arange(len(self._angles)), self._beam_at(bearings)).mean()
        if seen < 0.9:
            warnings.warn(
                f"The scanner covers {seen:.0%} of the policy's field of view, and the rest reads as clear; "
                "check its mount, or train with its lidar.field.",
                stacklevel=2,
            )

    def __call__(self, scan: Scan) -> Array | None:
        """(beams,) float32 metres, the full range where nothing is seen. None for a blind or faulty scan.

        As REP 117 has it, +inf is no return, -inf is too close to measure, and NaN or a reading under
        `range_min`, such as 0, is discarded. A reading of `range_max` or more is no return.
        """
        readings = np.asarray(scan.ranges, float).ravel()
        too_close = readings == -np.inf
        usable = too_close | (readings >= max(scan.range_min, _NEAREST_M))
        sound = math.isfinite(scan.angle_min + scan.angle_increment) and scan.range_max > scan.range_min
        if not (sound and scan.angle_increment) or np.count_nonzero(usable) <= _LEAST_USABLE * len(readings):
            return None
        if self._layout != (layout := (scan.angle_min, scan.angle_increment, len(readings))):
            self._lay_out(*layout)
        (hits,) = (usable & (readings < scan.range_max))[self._sources].nonzero()
        sources = self._sources[hits]
        distance = np.maximum(readings[sources], max(scan.range_min, _NEAREST_M))
        x, y = self._offset[0] + distance * self._cos[hits], self._offset[1] + distance * self._sin[hits]
        beams, distance = self._beam_at(np.arctan2(y, x)), np.sqrt(x * x + y * y)
        kept = too_close[sources] | (distance > self._body[beams])
        ranges = np.full(len(self._body), self._max_range, float)  # The last takes what is outside the field.
        np.minimum.at(ranges, beams[kept], distance[kept])
        return ranges[:-1].astype(np.float32)
