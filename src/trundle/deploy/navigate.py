"""The `navigate` pilot: a scan, odometry and a goal go in, and a speed and a turn rate come out."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trundle.deploy.policy import Policy, load_policy
from trundle.deploy.scan import STOP, Command, Odometry, Resampler, Scan, unusable
from trundle.errors import UserError
from trundle.sim.geometry import clip
from trundle.sim.portable import Array
from trundle.tasks.navigate import senses

__all__ = ["Command", "NavigatePilot", "Odometry", "Scan"]


class NavigatePilot:
    """Runs a `navigate` policy on a robot. Call `step` once every `period` seconds."""

    def __init__(
        self,
        policy: str | Path | Policy,
        mount: tuple[float, float, float] | None = None,
        upside_down: bool = False,
        timeout: float = 0.5,
    ) -> None:
        """`mount` is the scanner's x, y and yaw on the robot; by default, where the policy's stood, facing forward.

        Input older than `timeout` seconds stops the robot.
        """
        self._policy = policy if isinstance(policy, Policy) else load_policy(policy, threads=1)
        if self._policy.task != "navigate":
            raise UserError(f"The policy {self._policy.path} is not one of trundle's for navigate; give one that is.")
        self._settings = settings = self._policy.settings
        facts, self._classic = self._policy.metadata, settings["vehicle"] == "classic"
        body = np.array(facts.get("body_along_beams", 0.0))
        origin = (0.0, 0.0) if self._classic else tuple(settings["lidar"]["mount"][:2])
        self._resample = Resampler(facts["beam_angles"], facts["max_range"], origin, mount, upside_down, body)
        robot = settings["robot"]
        self._limits = robot["reverse_speed"], robot["max_speed"], robot["max_turn"]
        # Plain Python indexes lists several times faster than arrays.
        fixed = senses.make_senses(settings, np.array(facts["beam_angles"]), body)
        self._senses = fixed._replace(body=body.tolist(), rays=fixed.rays.tolist())
        self._obs = {name: np.zeros((1, *shape), np.float32) for name, shape in self._policy.inputs.items()}
        self.period: float = settings["dt"]
        """Seconds between steps in training."""
        self.timeout = timeout
        self._path: Any = None
        """As a memoryview, which plain Python indexes faster than an array."""
        self._at = 0.0
        self._stop("no goal")

    def step(self, scan: Scan | None, odometry: Odometry | None, goal: ArrayLike | None, now: float) -> Command:
        """The command to send. It is a stop whenever `status` is not "driving".

        `goal` is (x, y), or a global path of (n, 2) points that ends at the goal, in the odometry's frame.
        """
        path = np.array(() if goal is None else goal, float, ndmin=2)
        if not path.size:
            self._path = None
            return self._stop("no goal")
        if problem := unusable(scan, odometry, now, self.timeout):
            return self._stop(problem)
        assert scan is not None and odometry is not None
        if not self._follow(path, odometry):
            return self._stop("faulty goal")
        if math.hypot(self._path[-1, 0] - odometry.x, self._path[-1, 1] - odometry.y) < self._settings["goal_radius"]:
            self._path = None  # The same path may be given again, to drive from its start.
            return self._stop("arrived")
        if (ranges := self._resample(scan)) is None:
            return self._stop("faulty scan")
        self.status = "driving"
        return (self._steer_classic if self._classic else self._steer)(ranges, odometry)

    def _stop(self, reason: str) -> Command:
        self.status = reason
        """Why the last step stopped, such as "arrived" or "stale scan"; or "driving"."""
        self.action: Array = np.zeros(2, np.float32)
        """The policy's last output, in [-1, 1]."""
        self._control = np.zeros(2)
        if self._classic:
            senses.forget_classic(self._obs["seq_vector"][0], self._obs["seq_points"][0], self._settings["scaled"])
        return STOP

    def _follow(self, path: Array, odometry: Odometry) -> bool:
        """Move the robot's place along the path. On a new path, look for it from one end to the other."""
        if path.ndim != 2 or path.shape[1] != 2:
            raise UserError(f"The goal has shape {path.shape}; give (x, y), or a path of (n, 2) points.")
        if self._path is None or path.tobytes() != self._path.tobytes():
            if not np.isfinite(path).all():
                return False
            self._path, self._at = path.data, _nearest_place(path - (odometry.x, odometry.y))
        self._at = senses.track(self._path, self._at, odometry.x, odometry.y, self._settings["lookahead"])
        return True

    def _steer(self, ranges: Array, odometry: Odometry) -> Command:
        pose, speeds = (odometry.x, odometry.y, odometry.heading), (odometry.speed, odometry.turn_rate)
        out = self._obs["observation"][0].tolist()
        senses.observe(self._senses, ranges.tolist(), self._path, self._at, pose, speeds, self.action.tolist(), out)
        self._obs["observation"][0] = out
        self.action = self._policy(self._obs)[0]
        return Command(*senses.command(self.action.tolist(), *self._limits))

    def _steer_classic(self, ranges: Array, odometry: Odometry) -> Command:
        """The speed that the classic vehicle would have after a step, and its turn rate on the way there."""
        settings, speed = self._settings, clip(odometry.speed, *senses.CLASSIC_SPEEDS)
        aim = senses.ahead(self._path, self._at, settings["lookahead"])
        pose, signed = (odometry.x, odometry.y, odometry.heading), settings["bearing"] == "signed"
        history = self._obs["seq_vector"][0], self._obs["seq_points"][0]
        senses.observe_classic(
            ranges, aim, pose, speed, signed, settings["scaled"], settings["miss"] == "far", *history
        )
        self.action = self._policy(self._obs)[0]
        self._control += settings["tau"] * (self.action - self._control)
        new = clip(speed + senses.CLASSIC_ACCELERATION * self._control[0] * self.period, *senses.CLASSIC_SPEEDS)
        return Command(float(new), float(-senses.CLASSIC_SWERVE * self._control[1] * 2.0 / (speed + new)))


def _nearest_place(path: Array) -> float:
    """The place on a path that is nearest to the origin, as `senses.track` counts places."""
    if len(path) < 2:
        return 0.0
    starts, steps = path[:-1], np.diff(path, axis=0)
    shares = np.clip(-(starts * steps).sum(axis=1) / ((steps * steps).sum(axis=1) + 1e-18), 0.0, 1.0)
    index = np.square(starts + shares[:, None] * steps).sum(axis=1).argmin()
    return float(index + shares[index])
