"""All that the `navigate` node decides: when to step its pilot, on what, and how each goal ends. It imports no ROS."""

import math
from pathlib import Path

import numpy as np

from trundle.core.portable import Array
from trundle.deploy.mask import Mask, place
from trundle.deploy.messages import STOP, Command, Odometry
from trundle.deploy.navigate import NavigatePilot
from trundle.deploy.odometer import Pose
from trundle.deploy.ros2.driver import ADVICE, Driver, StandError
from trundle.deploy.ros2.goals import Code, Goal, Progress
from trundle.deploy.ros2.router import Router

_LEAP_S = 5.0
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


class Navigator(Driver[NavigatePilot]):
    untroubled = ("no goal", "planning", "driving", "stopping", "arrived", "canceled")

    def __init__(
        self,
        policy: str | Path,
        base_frame: str = "base_link",
        patience: float = 10.0,
        acceleration: tuple[float, float] | None = None,
    ) -> None:
        """An action's goal fails after `patience` seconds without progress. Other goals wait."""
        self._acceleration = acceleration
        super().__init__(policy, base_frame, "no goal")
        self._patience, self._idle = patience, ("no goal", "")
        self.grids: dict[str, tuple[str, Mask] | str] = {}
        """The "map" and the "keep-out mask": each is its frame and its cells, or what is wrong with it."""
        self.goal: Goal | None = None
        self.router: Router | None = None

    def _make_pilot(self, mount: Pose | None, upside_down: bool) -> NavigatePilot:
        return NavigatePilot(self._policy, mount, upside_down, acceleration=self._acceleration)

    def _start(self, now: float) -> None:
        super()._start(now)
        self._progress, self._arrived_at, self._looked_at = Progress(now), math.inf, -math.inf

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

    def step(self, now: float) -> Command | None:
        if now > self._now + _LEAP_S:  # The clock has been set, or a simulator's has only now been heard.
            self._progress = Progress(now)
        return super().step(now)

    def _command(self, now: float) -> Command:
        command = super()._command(now)
        if self.goal and self.goal.on_end and now - self._progress.moved_at > self._patience:
            reason = f"no progress in {self._patience:g} s ({self.status}{self.reason and ': '}{self.reason})"
            self._end("gave up", _CODES.get(self.status, Code.NO_VALID_CONTROL), reason)
            command, (self.status, self.reason) = STOP, self._idle
        return command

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

    def _drive(self, now: float, odometry: Odometry, pilot: NavigatePilot) -> Command:
        path, heading = self._aims(pilot, odometry) if self.goal else (None, None)
        command = pilot.step(self._scan, odometry, path, now, heading)
        self._look_at_what_holds_it(pilot)
        self.status, self.reason = pilot.status, ADVICE.get(pilot.status, "")
        if path is not None:
            self._progress.note(now, (odometry.x, odometry.y), pilot.to_go, pilot.parked)
            self._judge(pilot, math.dist(path[-1], odometry[1:3]))
        if self.goal is None:
            self.status, self.reason = self._idle
        return command

    def _grid(self, name: str, parent: str | None = None) -> tuple[str, Mask] | None:
        """A grid's frame and its cells, or those in the frame `parent`."""
        grid = self.grids.get(name)
        if isinstance(grid, str):
            raise StandError(f"faulty {name}", grid)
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
                raise StandError("inside keep-out", ADVICE["inside keep-out"])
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
            raise StandError(*("no route", router.failure) if router.failure else ("planning", ""))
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
