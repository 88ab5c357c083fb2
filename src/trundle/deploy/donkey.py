"""A camera policy as a Donkey Car part. It needs neither torch, Numba nor the donkeycar package."""

import functools
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from trundle.deploy.policy import Policy, load_policy
from trundle.errors import UserError, unknown
from trundle.formats.pictures import FRAME_SHAPE, as_frame
from trundle.tasks.lane.controls import HISTORY, STEP_S, remember, to_command
from trundle.tasks.lane.learned import Perception

__all__ = ["DonkeyPilot"]

_PAUSE_S = 1.0  # After so long a gap between calls, the remembered commands say nothing of the car.
_STILL = np.array([0.0, -1.0])


class DonkeyPilot:
    """Takes `cam/image_array`, and gives `pilot/angle` and `pilot/throttle`.

    The throttle is zero while there is no picture, until the line is first seen, and once the line has been
    out of sight for `lost_s` seconds. `lost_s=math.inf` turns the watch on the line off. `throttle_scale`
    suits the policy to a faster car, and `perception` replaces the network that watches the line.
    """

    def __init__(
        self,
        policy: str | Path | Policy = "pretrained:lane",
        lost_s: float = 1.0,
        throttle_scale: float = 1.0,
        perception: str | Path | None = None,
    ) -> None:
        if not lost_s > 0:
            raise UserError(f"The time to stop without a line cannot be {lost_s}; give seconds above zero.")
        if not 0 <= throttle_scale <= 1:
            raise UserError(f"The throttle scale cannot be {throttle_scale}; give a number from 0 to 1.")
        self._act = _actor(policy, perception)
        self._lost_s, self._throttle_scale = lost_s, throttle_scale
        self._perception = Perception(perception) if math.isfinite(lost_s) else None
        self.reset()

    def reset(self) -> None:
        """Forget the past: the car is at rest."""
        self.commands = np.zeros(2 * HISTORY, np.float32)
        """The commands that the policy takes to have been sent, newest first."""
        self.stopped: str | None = None
        """Why the last throttle was held at zero: `no picture` or `line lost`. None while driving."""
        self._unseen_s = math.inf
        self._then: float | None = None

    def run(self, image: np.ndarray | None) -> tuple[float, float]:
        """Steering from -1 to 1, positive to the right, and throttle from 0 to 1. Call it at 20 Hz."""
        return self.step(image, time.monotonic())

    def step(self, image: np.ndarray | None, now: float) -> tuple[float, float]:
        """As `run`, with the time in seconds on a clock of your own."""
        elapsed = STEP_S if self._then is None else max(STEP_S, now - self._then)
        if elapsed > _PAUSE_S:
            self.reset()
        self._then = now
        self._unseen_s += elapsed
        # None would leave the last outputs in force, and an exception would leave them on the motors.
        steering, throttle, self.stopped = 0.0, 0.0, "no picture"
        if (frame := _frame(image)) is not None:
            action = self._act(frame[None], self.commands[None])[0]
            steering, throttle = to_command(action.clip(-1, 1) if np.isfinite(action).all() else _STILL)
            self.stopped = None
            if self._line_is_lost(frame):
                throttle, self.stopped = 0.0, "line lost"
        remember(self.commands, steering, throttle)
        return steering, throttle * self._throttle_scale

    def _line_is_lost(self, frame: np.ndarray) -> bool:
        if self._perception is None:
            return False
        if self._perception.read(frame[None]).line_in_view()[0]:
            self._unseen_s = 0.0
        return self._unseen_s >= self._lost_s - 1e-9

    def shutdown(self) -> None:
        self.reset()


def _actor(
    policy: str | Path | Policy, perception: str | Path | None
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From batches of pictures and past commands to actions."""
    if (name := str(policy).lower()).startswith("baseline:"):
        # The baselines need OpenCV, which a car that runs a network can do without.
        from trundle.tasks.lane.baselines import follow_line
        from trundle.tasks.lane.detectors import DETECTORS, make_detector

        if (detector := name.removeprefix("baseline:")) not in DETECTORS:
            raise unknown("camera baseline", detector, DETECTORS)
        return functools.partial(follow_line, make_detector(detector, perception=perception))
    loaded = policy if isinstance(policy, Policy) else load_policy(policy, threads=1)
    if "image" not in loaded.inputs or not loaded.accepts({"image": FRAME_SHAPE, "commands": (2 * HISTORY,)}):
        raise UserError(
            f"The policy {loaded.path} does not drive from a camera; give a lane policy, such as pretrained:lane."
        )
    return lambda images, commands: loaded({"image": images, "commands": commands})


def _frame(image: np.ndarray | None) -> np.ndarray | None:
    try:
        return None if image is None else as_frame(image)
    except (ValueError, TypeError):
        return None
