"""A camera policy as a Donkey Car part. It needs neither torch, Numba nor the donkeycar package."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from trundle.deploy.policy import Policy, load_policy
from trundle.errors import UserError, unknown
from trundle.formats.pictures import FRAME_SHAPE, as_frame
from trundle.sim.portable import Array
from trundle.tasks.lane.controls import HISTORY, STEP_S, remember, to_command
from trundle.tasks.lane.learned import Perception, line_in_view

__all__ = ["DonkeyPilot"]

_PAUSE_S = 1.0  # After so long a gap between calls, the remembered commands say nothing of the car.
_PRESENCE = "perception/presence"
_STILL = np.array([0.0, -1.0])


class DonkeyPilot:
    """Takes `cam/image_array`, and gives `pilot/angle` and `pilot/throttle`.

    The throttle is zero while there is no picture, until the line is first seen, and once the line has been
    out of sight for `lost_s` seconds. `lost_s=math.inf` turns the watch on the line off. `throttle_scale`
    suits the policy to a faster car.
    """

    def __init__(
        self,
        policy: str | Path | Policy = "pretrained:lane",
        lost_s: float = 1.0,
        throttle_scale: float = 1.0,
    ) -> None:
        if not lost_s > 0:
            raise UserError(f"The time to stop without a line cannot be {lost_s}; give seconds above zero.")
        if not 0 <= throttle_scale <= 1:
            raise UserError(f"The throttle scale cannot be {throttle_scale}; give a number from 0 to 1.")
        self._act = _actor(policy)
        self._lost_s, self._throttle_scale = lost_s, throttle_scale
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
            actions, presence = self._act(frame[None], self.commands[None])
            steering, throttle = to_command(actions[0].clip(-1, 1) if np.isfinite(actions).all() else _STILL)
            if line_in_view(presence)[0]:
                self._unseen_s = 0.0
            self.stopped = None
            if self._unseen_s >= self._lost_s - 1e-9 and math.isfinite(self._lost_s):
                throttle, self.stopped = 0.0, "line lost"
        remember(self.commands, steering, throttle)
        return steering, throttle * self._throttle_scale

    def shutdown(self) -> None:
        self.reset()


def _actor(policy: str | Path | Policy) -> Callable[[Array, Array], Sequence[Array]]:
    """From batches of pictures and past commands, to actions and the line's `Percepts.presence`."""
    if (name := str(policy).lower()).startswith("baseline:"):
        return _watched(_baseline(name.removeprefix("baseline:")))
    loaded = policy if isinstance(policy, Policy) else load_policy(policy, threads=1)
    if "image" not in loaded.inputs or not loaded.accepts({"image": FRAME_SHAPE, "commands": (2 * HISTORY,)}):
        raise UserError(
            f"The policy {loaded.path} does not drive from a camera; give a lane policy, such as pretrained:lane."
        )
    if _PRESENCE in loaded.outputs:
        return lambda images, commands: loaded.run({"image": images, "commands": commands}, ["action", _PRESENCE])
    return _watched(lambda images, commands: loaded({"image": images, "commands": commands}))


def _watched(act: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Sequence[Array]]:
    """For a policy with no perception network inside, the shipped one watches the line."""
    perception = Perception()
    return lambda images, commands: (act(images, commands), perception.read(images).presence)


def _baseline(detector: str) -> Callable[[Array, Array], Array]:
    # The baselines need OpenCV, which a car that runs a network can do without.
    from trundle.tasks.lane.baselines import follow_line
    from trundle.tasks.lane.detectors import DETECTORS, make_detector

    if detector not in DETECTORS:
        raise unknown("camera baseline", detector, DETECTORS)
    return functools.partial(follow_line, make_detector(detector))


def _frame(image: np.ndarray | None) -> np.ndarray | None:
    try:
        return None if image is None else as_frame(image)
    except (ValueError, TypeError):
        return None
