"""The `navigate` pilot: a scan, odometry and a goal go in, and a speed and a turn rate come out."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from trundle.control.pursuit import pursue
from trundle.core.errors import UserError
from trundle.core.geometry import clip, compose, relative
from trundle.core.portable import Array
from trundle.deploy.card import Card
from trundle.deploy.messages import Command, Odometry, Scan
from trundle.deploy.odometer import Pose
from trundle.deploy.pilot import LidarPilot
from trundle.deploy.policy import Policy, load_policy
from trundle.deploy.route import Route, as_path
from trundle.tasks.navigate import senses

__all__ = ["Command", "NavigatePilot", "Odometry", "Scan"]

_PARKED_M = 0.05
_NEAR_ENOUGH_M = 0.15  # A robot that stands this near its goal does not set off.
_CARRIED_OFF_M = 0.5
_PARKING_S = 2.0


class NavigatePilot(LidarPilot):
    """Runs a `navigate` policy on a robot. Call `step` once every `period` seconds."""

    _rest = (0.0, 0.0)

    def __init__(
        self,
        policy: str | Path | Policy,
        mount: tuple[float, float, float] | None = None,
        upside_down: bool = False,
        timeout: float = 0.5,
        delay: float | None = None,
    ) -> None:
        """`mount` is the scanner's x, y and yaw on the robot; by default, where the policy's stood, facing forward.

        Input older than `timeout` seconds stops the robot. `delay` is the seconds from a command to the wheels,
        which the pilot otherwise measures.
        """
        self._policy = policy if isinstance(policy, Policy) else load_policy(policy, threads=1)
        if self._policy.task != "navigate":
            raise UserError(f"The policy {self._policy.path} is not one of trundle's for navigate; give one that is.")
        if self._policy.card.robot is None:
            raise UserError(
                f"The policy {self._policy.path} was trained on the classic vehicle, which cannot stop; "
                "give one for a robot preset, such as pretrained:turtlebot4."
            )
        self._set_up(self._policy.card, mount, upside_down, timeout, delay)

    def _set_up(self, card: Card, mount: Pose | None, upside_down: bool, timeout: float, delay: float | None) -> None:
        super().__init__(card, mount, upside_down, timeout, delay)
        assert card.guidance
        # Plain Python indexes lists several times faster than arrays.
        fixed = senses.make_senses(self._robot, self._lidar, card.guidance.lookahead)
        self._senses = fixed._replace(body=fixed.body.tolist(), rays=fixed.rays.tolist())
        self._goal_radius, self._inputs = card.guidance.goal_radius, senses.layout(self._lidar, {}).size
        self._route: Route | None = None
        self._arrived = False
        self._nearest: tuple[float, float] | None = None
        """While parking, the least distance to the goal so far, and when it was reached."""
        self._stop("no goal")

    def step(self, scan: Scan | None, odometry: Odometry | None, goal: ArrayLike | None, now: float) -> Command:
        """The command to send. It is a stop whenever `status` is not "driving".

        `goal` is (x, y), or a global path of (n, 2) points that ends at the goal, in the odometry's frame.
        """
        path, problem = as_path(goal), self._sense(scan, odometry, now)
        if not path.size:
            self._route = None
            return self._stop("no goal")
        if problem:
            return self._stop(problem)
        if not (np.abs(path) < 1e8).all():
            return self._stop("faulty goal")
        assert odometry is not None
        pose = compose((odometry.x, odometry.y, odometry.heading), self._ahead[:3])
        route = self._follow(path, pose)
        ahead, left, _ = relative((*route.goal, 0.0), pose)
        distance = math.hypot(ahead, left)
        at_end = distance < self._goal_radius and route.left < self._goal_radius + self._senses.lookahead / 3
        if self._arrived or (at_end and self._has_parked(ahead, distance)):
            self._arrived = True
            return self._stop("arrived")
        if at_end:  # Training ends at the edge of the radius, so the policy knows nothing of the last stretch.
            speed, turn_rate = self._park(ahead, left, distance)
        else:
            speed, turn_rate = self._ask_policy(route, pose)
            self._nearest = None
        return self._drive(min(speed, self._stopping_speed(max(distance, route.left))), turn_rate)

    def _follow(self, path: Array, pose: Pose) -> Route:
        route = self._route
        if route and self._arrived and math.dist(route.goal, pose[:2]) > self._goal_radius + _CARRIED_OFF_M:
            route = None
        if route is None or not np.array_equal(path, route.path):
            route = Route(path, *pose[:2], route)
            if not route.goes_on:
                self._arrived, self._nearest, self._still = False, None, None
            elif route.left > self._goal_radius + self._senses.lookahead:
                self._arrived = False
        route.track(*pose[:2], self._senses.lookahead)
        self._route = route
        return route

    def _ask_policy(self, route: Route, pose: Pose) -> tuple[float, float]:
        ranges, out, speeds = (
            self._scanner.beams(self._sweep, self._since_scan[:3]),
            [0.0] * self._inputs,
            self._ahead[3:5],
        )
        senses.observe(self._senses, ranges.tolist(), route.points, route.at, pose, speeds, self.action.tolist(), out)
        return self._act(self._policy, out, pose + speeds, ranges)

    def _has_parked(self, ahead: float, distance: float) -> bool:
        """Whether the robot is at the goal, or as near as it can get."""
        if self._nearest is None and distance < _NEAR_ENOUGH_M and abs(self._ahead[3]) < _PARKED_M:
            return True
        if self._nearest is None or distance < self._nearest[0] - 0.02:
            self._nearest = distance, self._now
        given_up = self._now - self._nearest[1] > _PARKING_S + math.pi / self._robot.max_turn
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

    def _is_cornered(self) -> bool:
        return bool(self._sweep.distance.min() < self._limits.reach + 0.5)
