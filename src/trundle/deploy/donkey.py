"""A camera policy as a Donkey Car part. It needs neither torch, Numba nor the donkeycar package."""

import functools
import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from trundle.core.errors import UserError, unknown
from trundle.core.portable import Array
from trundle.deploy.picture_checks import RecentPictures, flaw, shows_line
from trundle.deploy.policy import Policy, load_policy
from trundle.formats.pictures import FRAME_SHAPE, as_frame
from trundle.sensors.camera.perception import Perception
from trundle.tasks.lane.controls import HISTORY, STEP_S, remember, to_command

__all__ = ["DonkeyPilot"]

_PAUSE_S = 1.0  # After so long a gap between calls, the remembered commands say nothing of the car.
_BLIND_S = 0.6  # Long enough for a standing car to get moving, and so to change a noiseless picture.
_PRESENCE = "perception/presence"
_STILL = np.array([0.0, -1.0])

_Actor = Callable[[Array, Array, Array | None], Sequence[Array]]

_log = logging.getLogger(__name__)


class DonkeyPilot:
    """Takes `cam/image_array` and `pilot/throttle`, and gives `pilot/angle` and `pilot/throttle`.

    The throttle is zero while the picture is missing, frozen, blank or noise, until the line is first seen, and
    once it has been out of sight for `lost_s` seconds. `lost_s=math.inf` turns the watch on the line off. Another
    part's stop is passed on. `throttle_scale` multiplies the policy's throttle, which runs from 0 to 1.
    """

    def __init__(
        self,
        policy: str | Path | Policy = "pretrained:lane",
        lost_s: float = 0.75,
        throttle_scale: float = 0.5,
    ) -> None:
        if not lost_s > 0:
            raise UserError(f"The time to stop without a line cannot be {lost_s}; give seconds above zero.")
        if not 0 <= throttle_scale <= 1:
            raise UserError(f"The throttle scale cannot be {throttle_scale}; give a number from 0 to 1.")
        self._act = _actor(policy)
        self._lost_s, self._throttle_scale = lost_s, throttle_scale
        self._sent: float | None = None
        self.reset()

    def reset(self) -> None:
        """Forget the past: the car is at rest."""
        self.commands = np.zeros(2 * HISTORY, np.float32)
        """The commands that the policy takes to have been sent, newest first."""
        self.stopped: str | None = None
        """Why the car is held: `no picture`, `blank picture`, `noisy picture`, `frozen picture`, `line lost` or
        `another part`. None while driving."""
        self._recent = RecentPictures()
        self._unseen_s = self._flawed_s = math.inf
        self._frozen_s = 0.0
        self._then: float | None = None
        self._memory: Array | None = None

    def run(self, image: np.ndarray | None, throttle: float | None = None) -> tuple[float, float]:
        """Steering from -1 to 1, positive to the right, and throttle. Call it at 20 Hz.

        `throttle` is the channel that this part writes, as the other parts have left it.
        """
        return self.step(image, time.monotonic(), throttle)

    def step(self, image: np.ndarray | None, now: float, throttle: float | None = None) -> tuple[float, float]:
        """As `run`, with the time in seconds on a clock of your own."""
        elapsed = STEP_S if self._then is None else max(STEP_S, now - self._then)
        if elapsed > _PAUSE_S:
            self.reset()
        self._then = now
        steering, wanted, reason = self._drive(_frame(image), elapsed)
        sent = 0.0 if reason else wanted * self._throttle_scale
        # The channel keeps this part's last output, and a stop-sign detector that sees no sign hands that very
        # object back. Only identity tells it from another part's zero, and without that a stop would never end.
        if throttle is not None and throttle is not self._sent and not throttle > 0:
            sent, reason = float(throttle) if throttle < 0 else 0.0, reason or "another part"
        self._note(reason)
        if not reason:  # Only driving counts: in a noiseless simulator, a car that is held sees one picture.
            self._frozen_s += elapsed
        remember(self.commands, steering, 0.0 if reason else wanted)
        self._sent = sent + 0.0  # A new object, which no other part holds.
        return steering, self._sent

    def shutdown(self) -> None:
        self.reset()

    def _drive(self, frame: Array | None, elapsed: float) -> tuple[float, float, str | None]:
        """The policy's steering and throttle, and the reason to stop if there is one."""
        self._unseen_s += elapsed
        self._flawed_s += elapsed
        if frame is None:
            self._memory = None
            # None would leave the last outputs in force, and an exception would leave them on the motors.
            return 0.0, 0.0, "no picture"
        if self._recent.is_new(frame):
            self._frozen_s = 0.0
        if fault := flaw(frame):
            if _over(self._flawed_s, _BLIND_S) or _over(self._unseen_s, self._lost_s):
                self._memory = None
                return 0.0, 0.0, fault
            steering, throttle = map(float, self.commands[:2])  # Ride out a glitch on the last command.
        else:
            actions, self._memory, presence = self._act(frame[None], self.commands[None], self._memory)
            steering, throttle = to_command(actions[0].clip(-1, 1) if np.isfinite(actions).all() else _STILL)
            self._flawed_s = 0.0
            if shows_line(frame, presence[0]):
                self._unseen_s = 0.0
        if _over(self._frozen_s, _BLIND_S):
            return 0.0, 0.0, "frozen picture"
        return steering, throttle, "line lost" if _over(self._unseen_s, self._lost_s) else None

    def _note(self, reason: str | None) -> None:
        if reason != self.stopped:
            if reason:
                _log.warning("DonkeyPilot cut the throttle: %s.", reason)
            else:
                _log.info("DonkeyPilot drives on.")
        self.stopped = reason


def _over(seconds: float, limit: float) -> bool:
    return math.isfinite(limit) and seconds >= limit - 1e-9


def _actor(policy: str | Path | Policy) -> _Actor:
    """From batches of pictures, past commands and memory, to actions, memory and the line's `Detections.presence`."""
    if (name := str(policy).lower()).startswith("baseline:"):
        follow = _baseline(name.removeprefix("baseline:"))
        return _watched(lambda images, commands, _: (follow(images, commands), np.zeros(0)))
    loaded = policy if isinstance(policy, Policy) else load_policy(policy, threads=1)
    if "image" not in loaded.inputs or not loaded.accepts({"image": FRAME_SHAPE, "commands": (2 * HISTORY,)}):
        raise UserError(
            f"The policy {loaded.path} does not drive from a camera; give a lane policy, such as pretrained:lane."
        )
    more = [_PRESENCE] if _PRESENCE in loaded.outputs else []

    def act(images: Array, commands: Array, memory: Array | None) -> Sequence[Array]:
        return loaded.step({"image": images, "commands": commands}, memory, *more)

    return act if more else _watched(act)


def _watched(act: _Actor) -> _Actor:
    """For a policy with no perception network inside, the shipped one watches the line."""
    perception = Perception()
    return lambda images, commands, memory: (*act(images, commands, memory), perception.read(images).presence)


def _baseline(detector: str) -> Callable[[Array, Array], Array]:
    # The baselines need OpenCV, which a car that runs a network can do without.
    from trundle.sensors.camera.detectors import DETECTORS, make_detector
    from trundle.tasks.lane.baselines import follow_line

    if detector not in DETECTORS:
        raise unknown("camera baseline", detector, DETECTORS)
    return functools.partial(follow_line, make_detector(detector))


def _frame(image: np.ndarray | None) -> np.ndarray | None:
    try:
        return None if image is None else as_frame(image)
    except (ValueError, TypeError):
        return None
