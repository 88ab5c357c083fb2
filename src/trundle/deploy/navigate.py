"""The `navigate` pilot: a scan, odometry and a goal go in, and a speed and a turn rate come out."""

import dataclasses
import math
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from trundle.control.dangers import Nearby
from trundle.control.outline import COS, SIN, Outline
from trundle.control.pursuit import pursue
from trundle.core import records
from trundle.core.errors import UserError
from trundle.core.geometry import clip, compose, relative, wrap
from trundle.core.portable import Array
from trundle.deploy.card import Card
from trundle.deploy.mask import Mask
from trundle.deploy.messages import STOP, Command, Odometry, Scan
from trundle.deploy.odometer import Pose
from trundle.deploy.people import PeopleTracker
from trundle.deploy.pilot import LidarPilot
from trundle.deploy.policy import Policy, load_policy
from trundle.deploy.ramp import Ramp
from trundle.deploy.recovery import Recovery
from trundle.deploy.route import Route, as_path
from trundle.tasks.navigate import people_senses, senses

__all__ = ["Command", "Mask", "NavigatePilot", "Odometry", "Scan"]

_PARKED_M = 0.05
_NEAR_ENOUGH_M = 0.15  # A robot that stands this near its goal does not set off.
_AS_NAV2_M = 0.25
_CARRIED_OFF_M = 0.5
_PARKING_S = 2.0
_FACING_RAD, _ASKEW_RAD = 0.08, 0.2  # The last turn ends within the first, and resumes beyond the second.


class NavigatePilot(LidarPilot):
    """Runs a `navigate` policy on a robot. Call `step` once every `period` seconds."""

    keep_out: Mask | None = None
    """Where the robot must not go, in the goal's frame. The policy and the guard take it for an obstacle."""
    to_go = 0.0
    """Metres along the path to the goal."""
    parked = False
    """Whether the robot is at the goal, with at most a turn to its heading left."""

    people: PeopleTracker | None = None
    """The tracker, for a policy that observes people."""

    _ramp: Ramp | None = None
    _rest = (0.0, 0.0)
    _parked_at = (0.0, 0.0)
    _facing = _overhangs = False
    _fence: Outline | None = None
    """The outline of the floor that `keep_out` leaves, if any of it is near."""

    def __init__(
        self,
        policy: str | Path | Policy,
        mount: tuple[float, float, float] | None = None,
        upside_down: bool = False,
        timeout: float = 0.5,
        delay: float | None = None,
        acceleration: tuple[float, float] | None = None,
    ) -> None:
        """`mount` is the scanner's x, y and yaw on the robot; by default, where the policy's stood, facing forward.

        Input older than `timeout` seconds stops the robot. `delay` is the seconds from a command to the wheels,
        which the pilot otherwise measures. `acceleration` is the m/s² and rad/s² that the robot is sure to manage:
        by default the least that the policy trained with.
        """
        self._policy = policy if isinstance(policy, Policy) else load_policy(policy, threads=1)
        if self._policy.task != "navigate":
            raise UserError(f"The policy {self._policy.path} is not one of trundle's for navigate; give one that is.")
        card = self._policy.card
        if card.robot is None or card.guidance is None:
            raise UserError(
                f"The policy {self._policy.path} was trained on the classic vehicle, which cannot stop; "
                "give one for a robot preset, such as pretrained:turtlebot4."
            )
        if acceleration is not None and not (np.shape(acceleration) == (2,) and np.min(acceleration) > 0):
            raise UserError(f"The acceleration cannot be {acceleration}; give m/s² and rad/s², both over 0.")
        if (least := card.guidance.least_acceleration if acceleration is None else acceleration) is not None:
            robot = card.robot.slowed(least)
            card, self._ramp = dataclasses.replace(card, robot=robot), Ramp(robot)
        self._set_up(card, mount, upside_down, timeout, delay)

    def _set_up(self, card: Card, mount: Pose | None, upside_down: bool, timeout: float, delay: float | None) -> None:
        super().__init__(card, mount, upside_down, timeout, delay)
        assert card.guidance
        self._senses = senses.make_senses(self._robot, self._lidar, card.guidance.lookahead)
        self._goal_radius, self._inputs = card.guidance.goal_radius, senses.layout(self._lidar, {}).size
        if card.guidance.tracks_people:
            self.people, self._nearby = PeopleTracker(upside_down), records.plain(Nearby)
        self._mount = self._scanner.x, self._scanner.y, 0.0 if mount is None else float(mount[2])
        self._route: Route | None = None
        self._recovery = Recovery(self._robot)
        self._nearest: tuple[float, float] | None = None
        """While parking, the least distance to the goal so far, and when it was reached."""
        self._stop("no goal")

    def step(
        self,
        scan: Scan | None,
        odometry: Odometry | None,
        goal: ArrayLike | None,
        now: float,
        heading: float | None = None,
    ) -> Command:
        """The command to send. It is a stop whenever `status` is not "driving".

        `goal` is (x, y), or a global path of (n, 2) points that ends at the goal, in the odometry's frame.
        With a `heading` in that frame, the robot turns to it there.
        """
        path, problem = as_path(goal), self._sense(scan, odometry, now)
        if self.people and scan and not problem:
            self.people.update(scan, compose(self._scan_pose, self._mount))
        command = self._decide(path, problem, odometry, heading)
        return self._ramp.limit(command, now, self.hold) if self._ramp else command

    def _decide(self, path: Array, problem: str | None, odometry: Odometry | None, heading: float | None) -> Command:
        if not path.size:
            self._route = None
            return self._stop("no goal")
        if problem:
            return self._stop(problem)
        if not ((np.abs(path) < 1e8).all() and math.isfinite(heading or 0.0)):
            return self._stop("faulty goal")
        assert odometry is not None
        pose = compose((odometry.x, odometry.y, odometry.heading), self._ahead[:3])
        if self.keep_out and self.keep_out.covers(odometry.x, odometry.y):
            return self._stop("inside keep-out")  # It marks what the scanner misses, so no way out is known to be safe.
        self._see_keep_out(pose)
        route = self._follow(path, pose)
        ahead, left, _ = relative((*route.goal, 0.0), pose)
        distance = math.hypot(ahead, left)
        self.to_go = max(distance, route.left)
        at_end = distance < self._goal_radius and route.left < self._goal_radius + self._senses.lookahead / 3
        if not self.parked and at_end and self._has_parked(ahead, left):
            self.parked, self._facing, self._still, self._parked_at = True, False, None, route.goal
        if self.parked:
            return self._stop("arrived") if heading is None else self._face(wrap(heading - pose[2]))
        if at_end:  # Training ends at the edge of the radius, so the policy knows nothing of the last stretch.
            speed, turn_rate = self._park(ahead, left, distance)
        else:
            speed, turn_rate = self._ask_policy(route, pose)
            if self.status == "driving":
                speed, turn_rate = self._recovery.steer((speed, turn_rate), self._scan_pose, self._now)
            self._nearest = None
        return self._drive(min(speed, self._stopping_speed(self.to_go)), turn_rate)

    def _see_keep_out(self, pose: Pose) -> None:
        """Add the mask's edge to the sweep as returns. They are no sight: each sector keeps its kind."""
        self._fence, sweep, far = None, self._sweep, self._limits.max_range
        if self.keep_out is None:
            return
        ranges = self.keep_out.cast(compose(pose, relative((0.0, 0.0, 0.0), self._since_scan[:3])), far)
        if (hit := ranges < far).any():
            self._fence = records.plain(Outline)
            self._fence.x, self._fence.y = (np.minimum(ranges, far) * (COS, SIN)).tolist()
            self._overhangs = bool(ranges.min() < (nearest := self.reach + self._limits.margin))
            ranges = ranges.clip(nearest, far)  # No policy has seen a return inside its body.
            x, y = ranges * (COS, SIN)
            nearer, points = hit & (ranges < sweep.distance), np.hstack([sweep.points, (x[hit], y[hit])])
            x, y, distance = np.where(nearer, (x, y, ranges), sweep[:3])
            self._sweep = sweep._replace(x=x, y=y, distance=distance, points=tuple(points))

    def _allow(self, command: tuple[float, float]) -> tuple[float, float]:
        """The mask has an outline of its own, so that it neither hides real things nor enters the guard's memory."""
        if self._fence is None:
            return super()._allow(command)
        fenced = self._guard(self._fence, command)
        if command[0] and not fenced[0] and self._overhangs:  # Any arc swings some of the body nearer to the edge.
            straight = self._guard(self._fence, (command[0], 0.0))
            fenced = straight if straight[0] else fenced
        allowed = super()._allow(fenced)
        return allowed if allowed == fenced or self._guard(self._fence, allowed) == allowed else STOP

    def _face(self, error: float) -> Command:
        """Turn on the spot through `error` radians."""
        braking, turn_rate = self._robot.turn_acceleration, self._ahead[4]
        at_rest = error - 0.5 * turn_rate * abs(turn_rate) / braking
        self._facing = abs(at_rest) < (_ASKEW_RAD if self._facing else _FACING_RAD)
        if self._facing:
            return self._stop("arrived")
        left = max(abs(error), 2.0 * _FACING_RAD)  # Wheels stick under too small a command.
        rate = min(self._robot.max_turn, left / max(2.0 * self.period, 0.4), math.sqrt(braking * left))
        return self._drive(0.0, math.copysign(rate, error))

    def _follow(self, path: Array, pose: Pose) -> Route:
        route = self._route
        if route and self.parked and math.dist(route.goal, pose[:2]) > self._goal_radius + _CARRIED_OFF_M:
            route = None
        if route is None or not np.array_equal(path, route.path):
            route = Route(path, *pose[:2], route)
            if not route.goes_on or (self.parked and math.dist(route.goal, self._parked_at) > _NEAR_ENOUGH_M):
                self.parked, self._nearest, self._still = False, None, None
            elif route.left > self._goal_radius + self._senses.lookahead:
                self.parked = False
        route.track(*pose[:2], self._senses.lookahead)
        self._route = route
        return route

    def _ask_policy(self, route: Route, pose: Pose) -> tuple[float, float]:
        ranges, speeds = self._scanner.beams(self._sweep, self._since_scan[:3]), self._ahead[3:5]
        observed = np.zeros(self._inputs)
        senses.observe(self._senses, ranges, route.points, route.at, pose, speeds, self.action.tolist(), observed)
        out = observed.tolist()
        if self.people:
            assert self._outline is not None
            seen, (ahead, delay) = [0.0] * people_senses.LAYOUT.size, self._outlook(self.people)
            sensed = self.people.tracks, self._outline, ahead, self._since_scan, delay
            people_senses.observe(self._nearby, self._robot, *sensed, seen)
            out += seen
        return self._act(self._policy, out, pose + speeds, ranges)

    def _outlook(self, people: PeopleTracker) -> tuple[Pose, float]:
        """The robot's pose in the tracks' frame when the next command acts, and the seconds from the scan to then."""
        return compose(self._scan_pose, self._since_scan[:3]), clip(
            self._now - people.time, 0.0, self.timeout
        ) + self.delay

    def _has_parked(self, ahead: float, left: float) -> bool:
        """Whether the robot is at the goal, or as near as it can get to one that has no room for it."""
        distance = math.hypot(ahead, left)
        if self._nearest is None and distance < _NEAR_ENOUGH_M and abs(self._ahead[3]) < _PARKED_M:
            return True
        if self._nearest is None or distance < self._nearest[0] - 0.02:
            self._nearest = distance, self._now
        given_up = self._now - self._nearest[1] > _PARKING_S + math.pi / self._robot.max_turn
        if given_up and distance > _AS_NAV2_M:
            room = np.hypot(*(self.returns - (ahead, left)).T).min(initial=math.inf)
            given_up = max(room, distance - _AS_NAV2_M) < self.reach + self._limits.margin
        return distance < _PARKED_M or (distance < _NEAR_ENOUGH_M and ahead < _PARKED_M) or given_up

    def _park(self, ahead: float, left: float, distance: float) -> tuple[float, float]:
        speed, turn_rate = pursue(
            ahead, left, min(self._robot.max_speed, self._stopping_speed(distance)), self._robot.max_turn
        )
        bearing = abs(math.atan2(left, ahead))
        most = min(bearing / self.period, math.sqrt(self._robot.turn_acceleration * bearing))
        return speed, clip(turn_rate, -most, most)

    def _stopping_speed(self, distance: float) -> float:
        """The m/s from which one more step, and then half the braking, end within `distance`."""
        step = 0.5 * self._limits.braking * self.period
        return math.sqrt(step * step + self._limits.braking * distance) - step
