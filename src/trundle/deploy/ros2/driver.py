"""What both nodes decide alike: when to step a pilot, on which readings, and when to go quiet. It imports no ROS."""

import math
from collections import deque
from pathlib import Path
from typing import Generic, TypeVar

from trundle.control.guard import TIMING_S
from trundle.core.errors import UserError
from trundle.deploy.follow import FollowPilot
from trundle.deploy.messages import STOP, Command, Odometry, Scan, stale
from trundle.deploy.navigate import NavigatePilot
from trundle.deploy.odometer import Pose
from trundle.deploy.policy import load_policy
from trundle.deploy.ros2.frames import Frames, NoTransformError

Pilot = TypeVar("Pilot", NavigatePilot, FollowPilot)

_TIMEOUT_S = 0.5
_LOCALISATION_S = 2.0  # A localisation is sent less often than odometry, and may lag.
_QUIET_AFTER = 3  # Stops in a row. After them, other nodes may drive the robot.
ADVICE = {
    "no scan": "nothing has come on the topic scan",
    "no odometry": "nothing has come on the topic odom",
    "stale scan": "the last is stamped over 0.5 s from now; check the scanner, the clocks and use_sim_time",
    "stale odometry": "the last is stamped over 0.5 s from now; check the base, the clocks and use_sim_time",
    "blind": "the scanner sees nothing where it should",
    "blocked": "something is in the way",
    "inside keep-out": "drive or carry the robot out of the zone",
}


class StandError(Exception):
    """The robot must stand. The arguments are the status and the reason."""


class Driver(Generic[Pilot]):
    untroubled: tuple[str, ...]
    """The statuses that are no fault."""
    moving: tuple[str, ...] = ("driving",)

    def __init__(self, policy: str | Path, base_frame: str, status: str) -> None:
        self.frames, self.base_frame = Frames(), base_frame
        self.status, self.reason = status, ""
        self.pilot: Pilot | None = None
        self._mount: tuple[Pose, bool] | None = None
        self._unfit = ""
        try:
            self._policy = load_policy(policy, threads=1)
            self.pilot = self._make_pilot(None, False)  # Made again when the scanner's mount is known.
        except UserError as error:
            self._unfit = str(error)
        self.period = self.pilot.period if self.pilot else 0.25
        self._stops = _QUIET_AFTER
        self._start(-math.inf)

    def _make_pilot(self, mount: Pose | None, upside_down: bool) -> Pilot:
        raise NotImplementedError

    def _drive(self, now: float, odometry: Odometry, pilot: Pilot) -> Command:
        """Step the pilot and set the status, or raise `StandError`."""
        raise NotImplementedError

    def _start(self, now: float) -> None:
        self._scan: Scan | None = None
        self._speeds: deque[tuple[float, float, float]] = deque(maxlen=50)
        self._scan_frame = self._fixed_frame = ""
        self._now, self._stepped_on, self._urgent = -math.inf, -math.inf, False

    @property
    def speed(self) -> float:
        return self._speeds[-1][1] if self._speeds else 0.0

    def take_scan(self, scan: Scan, frame: str) -> None:
        """Step on the last scan to come within each period, so that no command is made from an old one."""
        interval = scan.time - self._scan.time if self._scan else math.inf
        self._scan, self._scan_frame = scan, frame
        if interval < 0.0 or scan.time + interval > self._stepped_on + 1.05 * self.period:
            self._urgent, self._stepped_on = True, scan.time

    def take_odometry(self, time: float, frame: str, speed: float, turn_rate: float) -> None:
        if self._speeds and time < self._speeds[-1][0]:
            self._speeds.clear()
        self._speeds.append((time, speed, turn_rate))
        self._fixed_frame = frame

    def wait(self, now: float) -> float:
        """Seconds until `step` is due, unless a scan comes first. The guard counts on no longer a gap."""
        if self._urgent or now < self._now:
            return 0.0
        return max(self._now + (self.pilot.hold if self.pilot else self.period) + TIMING_S - now, 0.0)

    def step(self, now: float) -> Command | None:
        """The command to send, or None when the node leaves the wheels to others."""
        if now < self._now - _TIMEOUT_S:  # A simulator was reset, or a bag has looped.
            self.frames.forget_moving()
            self._start(now)
        self._now, self._urgent = now, False
        command = self._command(now)
        self._stops = 0 if self.status in self.moving else self._stops + 1
        return command if self._stops <= _QUIET_AFTER else None

    def _command(self, now: float) -> Command:
        try:
            if self._unfit:
                raise StandError("unfit policy", self._unfit)
            return self._drive(now, self._odometry(now), self._mounted_pilot())
        except StandError as stand:
            self.status, self.reason = stand.args
        except NoTransformError as error:
            self.status, self.reason = "no transform", str(error)
        except UserError as error:
            self.status, self.reason = "unfit policy", str(error)
        if self.pilot:  # It must know of every command, to foresee where the robot will be.
            self.pilot.step(None, None, None, now)
        return STOP

    def _odometry(self, now: float) -> Odometry:
        """The pose comes from TF, where a filter may have bettered it, and the speeds from `odom`."""
        newest = self._speeds[-1][0] if self._speeds else None
        if problem := stale(now, _TIMEOUT_S, scan=self._scan and self._scan.time, odometry=newest):
            raise StandError(problem, ADVICE[problem])
        assert newest is not None
        pose, _, time = self.frames.look_up(self._fixed_frame, self.base_frame, newest)
        if stale(now, _TIMEOUT_S, transform=time):
            raise StandError("stale transform", f"from '{self._fixed_frame}' to '{self.base_frame}'")
        _, speed, turn_rate = min(self._speeds, key=lambda reading: abs(reading[0] - time))
        return Odometry(time, *pose, speed, turn_rate)

    def _mounted_pilot(self) -> Pilot:
        pose, upside_down, _ = self.frames.look_up(self.base_frame, self._scan_frame)
        if not self._mount or self._mount[1] != upside_down or _apart(self._mount[0], pose) > 0.02:
            self.pilot, self._mount = self._make_pilot(pose, upside_down), (pose, upside_down)
        assert self.pilot is not None
        return self.pilot

    def _locate(self, frame: str, parent: str) -> Pose:
        pose, _, time = self.frames.look_up(parent, frame)
        if time < self._now - _LOCALISATION_S:  # AMCL stamps its transform ahead.
            raise StandError("stale transform", f"from '{frame}' to '{parent}'; check the localisation")
        return pose


def _apart(first: Pose, second: Pose) -> float:
    """The greater of the metres and the radians between two poses."""
    return max(math.dist(first[:2], second[:2]), abs(math.remainder(first[2] - second[2], math.tau)))
