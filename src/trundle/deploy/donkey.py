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
from trundle.deploy.card import Card
from trundle.deploy.picture_checks import RecentPictures, flaw
from trundle.deploy.policy import Policy, load_policy
from trundle.formats.pictures import FRAME_SHAPE, as_frame
from trundle.sensors.camera.features import MARKINGS
from trundle.sensors.camera.perception import SURE, Perception
from trundle.tasks.lane.controls import HISTORY, STEP_S, remember, to_command

__all__ = ["DonkeyPilot"]

_PAUSE_S = 1.0  # After so long a gap between calls, the remembered commands say nothing of the car.
_BLIND_S = 0.6  # Long enough for a standing car to get moving, and so to change a noiseless picture.
_PRESENCE, _MARKING = "perception/presence", "perception/marking"
_STILL = np.array([0.0, -1.0])

_Actor = Callable[[Array, Array, Array | None], Sequence[Array]]
"""From batches of pictures, past commands and memory, to actions, memory and `Detections.marking`."""

_log = logging.getLogger(__name__)


class DonkeyPilot:
    """Takes `cam/image_array` and `pilot/throttle`, and gives `pilot/angle` and `pilot/throttle`.

    The throttle is zero while the picture is missing, frozen, blank or noise, until a lane of a kind that the
    policy knows is first seen, and once none has been for `lost_s` seconds. `lost_s=math.inf` turns the watch on the
    lane off. Another part's stop is passed on. `throttle_scale` multiplies the policy's throttle, which runs from 0
    to 1. A policy that has learned from drives keeps to the driver's throttles, and to `throttle_scale` at most.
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
        self._act, card = _open(policy)
        self.markings = tuple(card.markings or MARKINGS[:1])
        """The kinds of track that the policy knows."""
        self._known, self._car = np.isin(MARKINGS, self.markings), card.car
        self._lost_s, self._throttle_scale = lost_s, throttle_scale
        self._sent: float | None = None
        self.reset()

    def reset(self) -> None:
        """Forget the past: the car is at rest."""
        self.commands = np.zeros(2 * HISTORY, np.float32)
        """The commands that the policy takes to have been sent, newest first."""
        self.stopped: str | None = None
        """Why the car is held: `no picture`, `blank picture`, `noisy picture`, `frozen picture`, `line lost`,
        `unknown track` or `another part`. None while driving."""
        self.confidence = 0.0
        """The chance that the last picture shows a lane of a kind that the policy knows."""
        self._recent = RecentPictures()
        self._unseen_s = self._flawed_s = self._trackless_s = math.inf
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
        turned, sent = self._for_car(steering, 0.0 if reason else wanted)
        # The channel keeps this part's last output, and a stop-sign detector that sees no sign hands that very
        # object back. Only identity tells it from another part's zero, and without that a stop would never end.
        if throttle is not None and throttle is not self._sent and not throttle > 0:
            sent, reason = float(throttle) if throttle < 0 else 0.0, reason or "another part"
        self._note(reason)
        if not reason:  # Only driving counts: in a noiseless simulator, a car that is held sees one picture.
            self._frozen_s += elapsed
        remember(self.commands, steering, 0.0 if reason else wanted)
        self._sent = sent + 0.0  # A new object, which no other part holds.
        return turned, self._sent

    def shutdown(self) -> None:
        self.reset()

    def _for_car(self, steering: float, throttle: float) -> tuple[float, float]:
        if self._car is None:
            return steering, throttle * self._throttle_scale
        return self._car.steering(steering), min(self._car.throttle_for(throttle), self._throttle_scale)

    def _drive(self, frame: Array | None, elapsed: float) -> tuple[float, float, str | None]:
        """The policy's steering and throttle, and the reason to stop if there is one."""
        self._unseen_s += elapsed
        self._flawed_s += elapsed
        self._trackless_s += elapsed
        self.confidence = 0.0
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
            actions, self._memory, marking = self._act(frame[None], self.commands[None], self._memory)
            steering, throttle = to_command(actions[0].clip(-1, 1) if np.isfinite(actions).all() else _STILL)
            self._flawed_s = 0.0
            self.confidence = float(marking[0, self._known].sum())
            if self.confidence > SURE:
                self._unseen_s = 0.0
            elif marking[0, ~self._known].sum() > SURE:
                self._trackless_s = 0.0
        if _over(self._frozen_s, _BLIND_S):
            return 0.0, 0.0, "frozen picture"
        if not _over(self._unseen_s, self._lost_s):
            return steering, throttle, None
        return steering, throttle, "line lost" if _over(self._trackless_s, self._lost_s) else "unknown track"

    def _note(self, reason: str | None) -> None:
        if reason != self.stopped:
            if reason == "unknown track":
                _log.warning("DonkeyPilot cut the throttle: %s. %s", reason, unknown_track(self.markings))
            elif reason:
                _log.warning("DonkeyPilot cut the throttle: %s.", reason)
            else:
                _log.info("DonkeyPilot drives on.")
        self.stopped = reason


def unknown_track(markings: Sequence[str]) -> str:
    kinds = {"line": "a centre line", "edges": "edge lines", "walls": "walls"}
    known = " or ".join(kinds[marking] for marking in markings)
    return f"The policy knows only tracks with {known}; try pretrained:lane-edges."


def _over(seconds: float, limit: float) -> bool:
    return math.isfinite(limit) and seconds >= limit - 1e-9


def _open(policy: str | Path | Policy) -> tuple[_Actor, Card]:
    if (name := str(policy).lower()).startswith("baseline:"):
        act = _baseline(name.removeprefix("baseline:"))
        return _watched(lambda images, commands, _: (act(images, commands), np.zeros(0))), Card()
    loaded = policy if isinstance(policy, Policy) else load_policy(policy, threads=1)
    if "image" not in loaded.inputs or not loaded.accepts({"image": FRAME_SHAPE, "commands": (2 * HISTORY,)}):
        raise UserError(
            f"The policy {loaded.path} does not drive from a camera; give a lane policy, such as pretrained:lane."
        )

    def asking(*outputs: str) -> _Actor:
        return lambda images, commands, memory: loaded.step({"image": images, "commands": commands}, memory, *outputs)

    if _MARKING in loaded.outputs:
        return asking(_MARKING), loaded.card
    if _PRESENCE in loaded.outputs:
        return _watched(asking(_PRESENCE)), Card()
    return _watched(asking()), loaded.card


def _watched(act: _Actor) -> _Actor:
    """For a policy that cannot tell kinds of track itself, the shipped network does."""
    perception = Perception()

    def watched(images: Array, commands: Array, memory: Array | None) -> Sequence[Array]:
        (actions, after, *presence), marking = act(images, commands, memory), perception.read(images).marking
        if presence:  # The policy steers by an older network, which must see the line too, in three rows.
            marking[:, 0] = np.minimum(marking[:, 0], np.sort(presence[0], axis=1)[:, -3])
        return actions, after, marking

    return watched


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
