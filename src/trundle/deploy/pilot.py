"""What both lidar pilots do round their policy: check the input, guard the command, and say why they stop."""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from trundle.control import guard, outline
from trundle.control.guard import Limits
from trundle.core.errors import UserError
from trundle.core.geometry import relative
from trundle.core.portable import Array
from trundle.deploy.blindness import Blindness
from trundle.deploy.messages import STOP, Command, Odometry, Scan, stale
from trundle.deploy.odometer import Odometer, Pose
from trundle.deploy.scan import Scanner, Sweep
from trundle.robots.commands import Motion

_BLOCKED_S = 3.0
_STILL_M = 0.1
_CREEP = 0.05  # Of the top speed.
_OUTLINE_M = 4.0


class Robot(NamedTuple):
    """The robot that a policy was trained for."""

    limits: Limits
    top: tuple[float, float]
    """The greatest m/s and rad/s."""
    noise: tuple[float, float]
    """The most by which odometry's m/s and rad/s are out."""
    beam_angles: Array
    period: float


class LidarPilot:
    status: str
    """Why the last step stopped, such as "blocked" or "stale scan"; or "driving"."""
    action: Array
    """The policy's last output, in [-1, 1]."""
    guarded = False
    """Whether the guard cut the last command."""

    _rest: tuple[float, float]
    """The `action` that an episode starts from."""
    _sweep: Sweep
    _ahead: Motion
    """From the last odometry until the next command reaches the wheels."""
    _since_scan: Motion
    """The same, from the last scan."""

    def __init__(
        self, robot: Robot, mount: Pose | None, upside_down: bool, timeout: float, delay: float | None
    ) -> None:
        if delay is not None and not 0.0 <= delay <= 2.0:
            raise UserError(f"The delay cannot be {delay}; give 0 to 2 seconds, or leave it to be measured.")
        self.period, self.timeout = robot.period, timeout
        self._robot, self._delay = robot, delay
        self._scanner = Scanner(robot.beam_angles, robot.limits, mount, upside_down)
        self._points = [[0.0] * guard.POINTS for _ in range(3)]
        self._restart()

    @property
    def delay(self) -> float:
        """The seconds that a command is taken to need to reach the wheels."""
        return self._odometer.delay

    def _restart(self) -> None:
        robot = self._robot
        self._odometer = Odometer(robot.limits, robot.top, robot.noise, self._delay)
        self._blindness = Blindness(self._scanner)
        self._outline: SimpleNamespace | None = None
        self._now, self._hold, self._scan_pose = -math.inf, self.period, (0.0, 0.0, 0.0)
        self._still: tuple[float, Pose, Sweep] | None = None
        self._was_held = False

    def _sense(self, scan: Scan | None, odometry: Odometry | None, now: float) -> str | None:
        """Take in the readings. Returns why the robot must not drive on them, if it must not."""
        if not math.isfinite(now):
            return "stale scan"
        if now < self._now:
            self._restart()
        if now > self._now > -math.inf:  # A caller that runs late leaves each command in force for longer.
            self._hold = max(self.period, min(now - self._now, self.timeout), 0.9 * self._hold)
        self._now = now
        if problem := stale(now, self.timeout, scan=scan and scan.time, odometry=odometry and odometry.time):
            return problem
        assert scan is not None and odometry is not None
        if not self._odometer.update(Odometry(*map(float, odometry))):
            return "faulty odometry"
        if (sweep := self._scanner.read(scan)) is None:
            return "faulty scan"
        pose = self._odometer.pose_at(scan.time)
        moved, self._scan_pose, self._sweep = relative(pose, self._scan_pose), pose, sweep
        blind = self._blindness.is_blind(sweep, moved, (scan.range_min, scan.range_max))
        self._renew_outline(scan, moved, blind)
        self._ahead = self._odometer.ahead(now)
        self._since_scan = self._odometer.since(pose, self._ahead)
        return "blind" if blind else None

    def _renew_outline(self, scan: Scan, moved: Pose, blind: bool) -> None:
        sweep, scanner, trained = self._sweep, self._scanner, self._robot.limits
        far = min(max(trained.max_range, _OUTLINE_M), scan.range_max)
        self._limits = trained._replace(mount_x=scanner.x, mount_y=scanner.y, min_range=scan.range_min, max_range=far)
        if self._outline is None:
            self._outline, moved = SimpleNamespace(**_blank_outline()), (0.0, 0.0, 0.0)
            outline.start(self._outline, self._limits)
        share, view = np.minimum(far / sweep.distance, 1.0), SimpleNamespace(**_blank_outline())
        view.x = (scanner.x + share * (sweep.x - scanner.x)).tolist()
        view.y = (scanner.y + share * (sweep.y - scanner.y)).tolist()
        if not blind:
            view.kind = sweep.kind.tolist()
        outline.complete(view, self._outline, moved, self._limits, [0] * outline.SECTORS)
        self._outline = view

    def _drive(self, speed: float, turn_rate: float) -> Command:
        """As much of a command as is safe."""
        if self._blindness.cannot_see(self._sweep, speed):
            return self._stop("blind")
        asked, seen = (float(speed), float(turn_rate)), (self._limits, self._outline, self._since_scan)
        allowed = guard.guard(*seen, self._odometer.doubt(), asked, self._hold, self._points)
        guarded = allowed != asked
        if self._is_blocked(allowed[0], guarded or self._is_cornered()):
            self.status, self.guarded, allowed = "blocked", True, STOP
        else:
            self.status, self.guarded = "driving", guarded
        self._odometer.send(self._now, *allowed)
        return Command(*allowed)

    def _is_cornered(self) -> bool:
        """Whether the policy's own standing still means that it finds no way on."""
        return False

    def _is_blocked(self, speed: float, held: bool) -> bool:
        """Whether the robot has been held on one spot for some seconds, besides any time spent turning round."""
        if self._still is None or math.dist(self._scan_pose[:2], self._still[1][:2]) > _STILL_M or self._has_cleared():
            self._still, self._was_held = (self._now, self._scan_pose, self._sweep), False
        since, pose, _ = self._still
        if not self._was_held:
            since, pose, self._was_held = self._now, self._scan_pose, held
        turning = 0.0
        if self.status != "blocked":
            self._still, turned = (since, pose, self._sweep), min(abs(self._scan_pose[2] - pose[2]), math.tau)
            turning = 2.0 * turned / self._robot.top[1] if turned > 1.0 else 0.0
        return self._now - since >= _BLOCKED_S + turning and abs(speed) < _CREEP * self._robot.top[0]

    def _has_cleared(self) -> bool:
        """Whether something has moved out of a blocked robot's way."""
        if self.status != "blocked" or self._still is None:
            return False
        before = self._still[2].distance
        return bool(((before < self._limits.reach + 1.0) & (self._sweep.distance > before + 0.3)).sum() > 4)

    def _stop(self, reason: str) -> Command:
        self.status, self.guarded, self._still = reason, False, None
        self.action = np.array(self._rest, np.float32)
        if self._now > -math.inf:
            self._odometer.send(self._now, 0.0, 0.0)
        return STOP


def _blank_outline() -> dict[str, list[float]]:
    return {name: [outline.UNSEEN] * outline.SECTORS for name in outline.OUTLINE.names or ()}
