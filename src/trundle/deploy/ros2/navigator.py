"""All that the `navigate` node decides: when to step its pilot, on what, and how each goal ends. It imports no ROS."""

import math
from collections import deque
from pathlib import Path

import numpy as np

from trundle.control.guard import TIMING_S
from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.deploy.mask import Mask, place
from trundle.deploy.messages import STOP, Command, Odometry, Scan, stale
from trundle.deploy.navigate import NavigatePilot
from trundle.deploy.odometer import Pose
from trundle.deploy.policy import load_policy
from trundle.deploy.ros2.frames import Frames, NoTransformError
from trundle.deploy.ros2.goals import Code, Goal, Progress
from trundle.deploy.ros2.router import Router

UNTROUBLED = ("no goal", "planning", "driving", "stopping", "arrived", "canceled")

_TIMEOUT_S, _LEAP_S = 0.5, 5.0
_LOCALISATION_S = 2.0  # A localisation is sent less often than odometry, and may lag.
_QUIET_AFTER = 3  # Stops in a row. After them, other nodes may drive the robot.
_ARRIVED_M = 0.25
_SPARE_M = 0.075  # On each side of the turning robot, as for the routes that policies train on.
_STUCK_S, _IN_THE_WAY_M = 6.0, 3.0
_CODES = {
    "unfit policy": Code.INVALID_CONTROLLER,
    "no transform": Code.TF_ERROR,
    "stale transform": Code.TF_ERROR,
    "driving": Code.FAILED_TO_MAKE_PROGRESS,
    "blocked": Code.FAILED_TO_MAKE_PROGRESS,
}
_ADVICE = {
    "no scan": "nothing has come on the topic scan",
    "no odometry": "nothing has come on the topic odom",
    "stale scan": "the last is stamped over 0.5 s from now; check the scanner, the clocks and use_sim_time",
    "stale odometry": "the last is stamped over 0.5 s from now; check the base, the clocks and use_sim_time",
    "blind": "the scanner sees nothing where it should",
    "blocked": "something is in the way",
    "inside keep-out": "drive or carry the robot out of the zone",
}


class _StandError(Exception):
    """The robot must stand. The arguments are the status and the reason."""


class Navigator:
    def __init__(self, policy: str | Path, base_frame: str = "base_link", patience: float = 10.0) -> None:
        """An action's goal fails after `patience` seconds without progress. Other goals wait."""
        self.frames, self.base_frame, self._patience = Frames(), base_frame, patience
        self.grids: dict[str, tuple[str, Mask] | str] = {}
        """The "map" and the "keep-out mask": each is its frame and its cells, or what is wrong with it."""
        self.goal: Goal | None = None
        self.status, self.reason = "no goal", ""
        self.pilot: NavigatePilot | None = None
        self._unfit = ""
        try:
            self._policy = load_policy(policy, threads=1)
            self.pilot = NavigatePilot(self._policy)  # Made again when the scanner's mount is known.
        except UserError as error:
            self._unfit = str(error)
        self.period = self.pilot.period if self.pilot else 0.25
        self._mount: tuple[Pose, bool] | None = None
        self.router: Router | None = None
        self._idle, self._stops = ("no goal", ""), _QUIET_AFTER
        self._start(-math.inf)

    def _start(self, now: float) -> None:
        self._scan: Scan | None = None
        self._speeds: deque[tuple[float, float, float]] = deque(maxlen=50)
        self._scan_frame = self._fixed_frame = ""
        self._now = self._stepped_on = self._looked_at = -math.inf
        self._progress, self._arrived_at, self._urgent = Progress(now), math.inf, False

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

    def aim(self, goal: Goal, now: float) -> None:
        """Take the place of the present goal."""
        old, router = self.goal, self.router
        again = old and len(goal.points) and math.dist(old.points[-1], goal.points[-1]) < _ARRIVED_M
        self._end("preempted", Code.NONE, "a newer goal took its place")
        self.goal, self.router = goal, router if goal.needs_route else None  # The same goal keeps its route.
        if not again:  # A path that is planned anew earns no more patience.
            self._progress, self._arrived_at = Progress(now), math.inf
        if fault := goal.fault():
            self._end("faulty goal", Code.INVALID_PATH, fault)
        elif self._unfit:
            self._end("unfit policy", Code.INVALID_CONTROLLER, self._unfit)
        else:
            self._pin(goal)
        self._urgent |= self.goal is None

    def cancel(self, status: str = "canceled", reason: str = "") -> None:
        self._end(status, Code.NONE, reason)
        self._urgent = True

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
        elif now > self._now + _LEAP_S:  # The clock has been set, or a simulator's has only now been heard.
            self._progress = Progress(now)
        self._now, self._urgent = now, False
        try:
            command = self._drive(now)
        except _StandError as stand:
            command, (self.status, self.reason) = STOP, stand.args
            if self.pilot:  # It must know of every command, to foresee where the robot will be.
                self.pilot.step(None, None, None, now)
        if self.goal and self.goal.on_end and now - self._progress.moved_at > self._patience:
            reason = f"no progress in {self._patience:g} s ({self.status}{self.reason and ': '}{self.reason})"
            self._end("gave up", _CODES.get(self.status, Code.NO_VALID_CONTROL), reason)
            command, (self.status, self.reason) = STOP, self._idle
        self._stops = 0 if self.status == "driving" else self._stops + 1
        return command if self._stops <= _QUIET_AFTER else None

    def think(self) -> bool:
        """Do a little of the planner's work. False if there is none left."""
        return self.router is not None and self.router.think()

    def _end(self, status: str, code: Code, reason: str) -> None:
        goal, self.goal, self.router, self._idle = self.goal, None, None, (status, reason)
        if goal and goal.on_end:
            goal.on_end(status, code, reason)

    def _pin(self, goal: Goal) -> None:
        """Fix a goal that was given in a frame on the robot, which it would otherwise move with."""
        if self.frames.rides_on(goal.frame, self.base_frame, self._fixed_frame):
            goal.move_to(self._fixed_frame, self.frames.look_up(self._fixed_frame, goal.frame).pose)

    def _drive(self, now: float) -> Command:
        if self._unfit:
            raise _StandError("unfit policy", self._unfit)
        try:
            odometry = self._odometry(now)
            pilot = self._mounted_pilot()
            path, heading = self._aims(pilot, odometry) if self.goal else (None, None)
            command = pilot.step(self._scan, odometry, path, now, heading)
            self._look_at_what_holds_it(pilot)
        except NoTransformError as error:
            raise _StandError("no transform", str(error)) from None
        except UserError as error:
            raise _StandError("unfit policy", str(error)) from None
        self.status, self.reason = pilot.status, _ADVICE.get(pilot.status, "")
        if path is not None:
            self._progress.note(now, (odometry.x, odometry.y), pilot.to_go, pilot.parked)
            self._judge(pilot, math.dist(path[-1], odometry[1:3]))
        if self.goal is None:
            self.status, self.reason = self._idle
        return command

    def _odometry(self, now: float) -> Odometry:
        """The pose comes from TF, where a filter may have bettered it, and the speeds from `odom`."""
        newest = self._speeds[-1][0] if self._speeds else None
        if problem := stale(now, _TIMEOUT_S, scan=self._scan and self._scan.time, odometry=newest):
            raise _StandError(problem, _ADVICE[problem])
        assert newest is not None
        pose, _, time = self.frames.look_up(self._fixed_frame, self.base_frame, newest)
        if stale(now, _TIMEOUT_S, transform=time):
            raise _StandError("stale transform", f"from '{self._fixed_frame}' to '{self.base_frame}'")
        _, speed, turn_rate = min(self._speeds, key=lambda reading: abs(reading[0] - time))
        return Odometry(time, *pose, speed, turn_rate)

    def _mounted_pilot(self) -> NavigatePilot:
        pose, upside_down, _ = self.frames.look_up(self.base_frame, self._scan_frame)
        if not self._mount or self._mount[1] != upside_down or _apart(self._mount[0], pose) > 0.02:
            self.pilot, self._mount = NavigatePilot(self._policy, pose, upside_down), (pose, upside_down)
        assert self.pilot is not None
        return self.pilot

    def _locate(self, frame: str, parent: str) -> Pose:
        pose, _, time = self.frames.look_up(parent, frame)
        if time < self._now - _LOCALISATION_S:  # AMCL stamps its transform ahead.
            raise _StandError("stale transform", f"from '{frame}' to '{parent}'; check the localisation")
        return pose

    def _grid(self, name: str, parent: str | None = None) -> tuple[str, Mask] | None:
        """A grid's frame and its cells, or those in the frame `parent`."""
        grid = self.grids.get(name)
        if isinstance(grid, str):
            raise _StandError(f"faulty {name}", grid)
        return (parent, grid[1].moved(self._locate(grid[0], parent))) if grid and parent else grid

    def _aims(self, pilot: NavigatePilot, odometry: Odometry) -> tuple[Array, float | None]:
        """The path and the last heading, in the odometry's frame: localisation jumps, and the guard must not."""
        goal = self.goal
        assert goal is not None
        self._pin(goal)
        keep_out = self._grid("keep-out mask", self._fixed_frame)
        pilot.keep_out = keep_out and keep_out[1]
        if goal.needs_route and (known := self._grid("map")):
            if keep_out and keep_out[1].covers(odometry.x, odometry.y):
                raise _StandError("inside keep-out", _ADVICE["inside keep-out"])
            self._plan(goal, *known, pilot)
        return goal.seen_from(self._locate(goal.frame, self._fixed_frame))

    def _plan(self, goal: Goal, frame: str, walls: Mask, pilot: NavigatePilot) -> None:
        """Replace the goal's points by the newest route to it."""
        goal.move_to(frame, self._locate(goal.frame, frame))
        router, end = self.router, tuple(goal.points[-1])
        if router is None or router.frame != frame or math.dist(router.goal, end) > _ARRIVED_M:
            router = self.router = Router(frame, end, pilot.reach + _SPARE_M)
        router.goal, keep_out = end, self._grid("keep-out mask", frame)
        router.renew(self._now, walls, self._locate(self.base_frame, frame)[:2], keep_out and keep_out[1])
        if router.route is None:
            raise _StandError(*("no route", router.failure) if router.failure else ("planning", ""))
        goal.points = np.vstack([router.route[:-1], end])

    def _look_at_what_holds_it(self, pilot: NavigatePilot) -> None:
        """The policy dodges most of what the map lacks. What it cannot pass, such as a shut door, is planned round."""
        stuck = self._now - max(self._progress.gained_at, self._looked_at) > _STUCK_S
        if self.router and stuck and pilot.status in ("driving", "blocked"):
            returns, self._looked_at = pilot.returns, self._now
            near = returns[np.hypot(*returns.T) < _IN_THE_WAY_M]
            self.router.avoid(place(near, self._locate(self.base_frame, self.router.frame)))

    def _judge(self, pilot: NavigatePilot, distance: float) -> None:
        if pilot.status != "arrived":
            self._arrived_at = math.inf
        elif self._now - self._arrived_at < pilot.delay + self.period:  # The robot has yet to come to rest.
            self.status, self._arrived_at = "stopping", min(self._arrived_at, self._now)
        elif distance <= _ARRIVED_M:
            self._end("arrived", Code.NONE, "")
        else:
            self._end("gave up", Code.FAILED_TO_MAKE_PROGRESS, f"the robot can get no nearer than {distance:.2f} m")


def _apart(first: Pose, second: Pose) -> float:
    """The greater of the metres and the radians between two poses."""
    return max(math.dist(first[:2], second[:2]), abs(math.remainder(first[2] - second[2], math.tau)))
