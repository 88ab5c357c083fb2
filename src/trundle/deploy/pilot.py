"""What both lidar pilots do round their policy: check the input, guard the command, and say why they stop."""

import dataclasses
import math

import numpy as np

from trundle.control import guard, outline
from trundle.control.limits import make_limits
from trundle.control.outline import Outline
from trundle.core import records
from trundle.core.errors import UserError
from trundle.core.geometry import relative
from trundle.core.portable import Array, Numbers
from trundle.deploy.blindness import Blindness
from trundle.deploy.card import Card
from trundle.deploy.messages import STOP, Command, Odometry, Scan, stale
from trundle.deploy.odometer import Odometer, Pose
from trundle.deploy.policy import Policy
from trundle.deploy.scan import Scanner, Sweep
from trundle.robots.commands import Motion
from trundle.robots.spec import RobotSpec, to_command
from trundle.sensors import extras

_BLOCKED_S, _FREE_S = 3.0, 0.5
_STILL_M = 0.1
_CREEP = 0.05  # Of the top speed.
_OUTLINE_M = 4.0


class LidarPilot:
    status: str
    """Why the last step stopped, such as "blocked" or "stale scan"; or "driving"."""
    action: Array
    """The policy's last output, in [-1, 1]."""
    guarded = False
    """Whether the guard cut the last command."""
    hold: float
    """The seconds for which the guard took that command to stay in force: `period`, or more if steps come late."""

    _rest: tuple[float, float]
    """The `action` that an episode starts from."""
    _sweep: Sweep
    _ahead: Motion
    """From the last odometry until the next command reaches the wheels."""
    _since_scan: Motion
    """The same, from the last scan."""

    def __init__(self, card: Card, mount: Pose | None, upside_down: bool, timeout: float, delay: float | None) -> None:
        assert card.robot and card.lidar and card.period
        if delay is not None and not 0.0 <= delay <= 2.0:
            raise UserError(f"The delay cannot be {delay}; give 0 to 2 seconds, or leave it to be measured.")
        self.period, self.timeout, self._is_recurrent = card.period, timeout, bool(card.state)
        self._robot, self._lidar, self._extras, self._delay = card.robot, card.lidar, card.extras, delay
        self._scanner = scanner = Scanner(card.robot, card.lidar, mount, upside_down)
        self._limits = make_limits(card.robot, dataclasses.replace(card.lidar, mount=(scanner.x, scanner.y, 0.0)))
        self._restart()

    @property
    def delay(self) -> float:
        """The seconds that a command is taken to need to reach the wheels."""
        return self._odometer.delay

    @property
    def robot(self) -> RobotSpec:
        """The body and limits that it guards."""
        return self._robot

    @property
    def reach(self) -> float:
        """The radius in metres of the circle in which the robot turns."""
        return self._robot.reach

    @property
    def returns(self) -> Array:
        """(n, 2) what the last scan met, in the robot's frame."""
        return np.column_stack(self._sweep.points)

    def _restart(self) -> None:
        self._odometer = Odometer(self._robot, self._delay)
        self._blindness = Blindness(self._scanner)
        self._outline: Outline | None = None
        self._now, self.hold, self._scan_pose = -math.inf, self.period, (0.0, 0.0, 0.0)
        self._still: tuple[float, Pose, Sweep] | None = None
        self._was_held, self._held_at = False, -math.inf
        self._recalled: Array | None = None
        """A recurrent policy's state, as it was at `_asked_at`."""
        self._asked_at = -math.inf

    def _sense(self, scan: Scan | None, odometry: Odometry | None, now: float) -> str | None:
        """Take in the readings. Returns why the robot must not drive on them, if it must not."""
        if not math.isfinite(now):
            return "stale scan"
        if now < self._now:
            self._restart()
        if now > self._now > -math.inf:  # A caller that runs late leaves each command in force for longer.
            self.hold = max(self.period, min(now - self._now, self.timeout), 0.9 * self.hold)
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
        sweep, scanner, far = self._sweep, self._scanner, min(max(self._lidar.max_range, _OUTLINE_M), scan.range_max)
        if (self._limits.min_range, self._limits.max_range) != (scan.range_min, far):
            self._limits = dataclasses.replace(self._limits, min_range=scan.range_min, max_range=far)
        if self._outline is None:
            self._outline, moved = records.plain(Outline), (0.0, 0.0, 0.0)
            outline.start(self._outline, self._limits)
        share, view = np.minimum(far / sweep.distance, 1.0), records.plain(Outline)
        view.x = (scanner.x + share * (sweep.x - scanner.x)).tolist()
        view.y = (scanner.y + share * (sweep.y - scanner.y)).tolist()
        if not blind:
            view.kind = sweep.kind.tolist()
        outline.complete(view, self._outline, moved, self._limits)
        self._outline = view

    def _act(
        self, policy: Policy, observed: Numbers, odometry: tuple[float, ...], ranges: Array
    ) -> tuple[float, float]:
        """The policy's command for a task's own observation, to which any extra sensors are added."""
        obs = np.array([observed], np.float32)
        if self._extras:
            obs = np.hstack(
                [obs, extras.read(self._extras, extras.Readings(np.array([odometry]), ranges[None], self._lidar))]
            )
        if self._is_recurrent:  # The pilot keeps the state, since pilots may share a policy.
            unbroken = self._now - self._asked_at <= max(self.timeout, 2.5 * self.period)
            actions, self._recalled = policy.step(obs, self._recalled if unbroken else None)
            self.action, self._asked_at = actions[0], self._now
        else:
            self.action = policy(obs)[0]
        return to_command(self.action.tolist(), self._robot)

    def _drive(self, speed: float, turn_rate: float) -> Command:
        """As much of a command as is safe."""
        if self._blindness.cannot_see(self._sweep, speed):
            return self._stop("blind")
        asked = float(speed), float(turn_rate)
        allowed = self._allow(asked)
        guarded = allowed != asked
        if self._is_blocked(allowed[0], guarded or self._is_cornered()):
            self.status, self.guarded, allowed = "blocked", True, STOP
        else:
            self.status, self.guarded = "driving", guarded
        self._odometer.send(self._now, *allowed)
        return Command(*allowed)

    def _allow(self, command: tuple[float, float]) -> tuple[float, float]:
        assert self._outline is not None
        return self._guard(self._outline, command)

    def _guard(self, free: Outline, command: tuple[float, float]) -> tuple[float, float]:
        doubt = self._odometer.doubt()
        return guard.guard(self._limits, free, self._since_scan, doubt, command, self.hold)

    def _is_cornered(self) -> bool:
        """Whether the policy's own standing still means that it finds no way on."""
        return bool(self._sweep.distance.min() < self._limits.reach + 0.7)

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
            turning = 2.0 * turned / self._robot.max_turn if turned > 1.0 else 0.0
        if abs(speed) < _CREEP * self._robot.max_speed:
            self._held_at = self._now
        wait = _FREE_S if self.status == "blocked" else 0.0  # Noise lets a command through now and then.
        return self._now - since >= _BLOCKED_S + turning and self._now - self._held_at <= wait

    def _has_cleared(self) -> bool:
        """Whether something has moved out of a blocked robot's way."""
        if self.status != "blocked" or self._still is None:
            return False
        before = self._still[2].distance
        return bool(((before < self._limits.reach + 1.0) & (self._sweep.distance > before + 0.3)).sum() > 4)

    def _stop(self, reason: str) -> Command:
        self.status, self.guarded, self._still = reason, False, None
        self.action, self._recalled = np.array(self._rest, np.float32), None
        if self._now > -math.inf:
            self._odometer.send(self._now, 0.0, 0.0)
        return STOP
