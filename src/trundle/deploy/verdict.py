"""Whether a camera policy is fit to try on the car that recorded a tub, and what is wrong if it is not."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from trundle.core.portable import Array
from trundle.deploy.donkey import unknown_track
from trundle.deploy.picture_checks import blocks
from trundle.formats.tubs import Tub
from trundle.sensors.camera.features import MARKINGS, ROWS
from trundle.sensors.camera.perception import SURE, Detections, Perception

AVERAGED = 10
"""Frames over which steering is averaged: drivers tap."""
LEAST_FRAMES = 100
_LEAST_THROTTLE, _LEAST_AGREEMENT = 0.9, 0.7
_MOST_CHANGE = 0.2  # A step. The busiest of four drivers made 0.17.
_PROBES, _WORST = 100, 6
_STIRRED = 0.015  # Of the picture's brightness, in a fifth of a second. A sensor's noise makes less.


class Worst(NamedTuple):
    record: int
    picture: Array
    """(120, 160, 3) uint8 RGB."""
    centre: Array
    """(n, 2) columns and rows of the lane's centre, as the shipped network sees it."""
    caption: str


@dataclass(frozen=True)
class Verdict:
    figures: dict[str, Any]
    problems: list[str]
    """Sentences, the most basic first. Without any, the car is worth trying."""
    worst: list[Worst]

    def summary(self) -> dict[str, Any]:
        told = {"worst_frames": [frame.record for frame in self.worst], "problems": self.problems}
        return self.figures | told | {"verdict": "not ready" if self.problems else "ready"}


class MotionDetector:
    """Tells from a series of pictures whether the camera moves."""

    def __init__(self) -> None:
        self._recent: deque[Array] = deque(maxlen=5)

    def __call__(self, frame: Array) -> bool:
        self._recent.append(now := blocks(frame[..., 1]))
        change = now - self._recent[0]
        return bool(np.abs(change - change.mean()).mean() > _STIRRED * (now.mean() + 20))  # Flicker is no motion.


def shortcoming(steering: Array, moving: Array, least: int = LEAST_FRAMES) -> str | None:
    """Why a drive says too little of how to steer, as the rest of a sentence about it."""
    if len(steering) < least:
        return f"has too few frames, {len(steering):,} of the {least:,} needed; record a few laps"
    if moving.sum() < least / 2:
        return "shows a standing car; record a few laps of driving"
    steered = steering[moving & np.isfinite(steering)]
    if len(steered) < least / 2 or steered.std() < 0.02:
        return "has no steering in user/angle; record a few laps that you steer yourself"
    return None


def _averaged(steering: Array) -> Array:
    return np.convolve(steering, np.full(AVERAGED, 1 / AVERAGED), "valid")


def agreement(policy: Array, driver: Array) -> float | None:
    """Pearson's correlation of two steerings, each averaged over `AVERAGED` frames. None if either is constant."""
    known = np.isfinite(driver)
    if known.sum() <= AVERAGED:
        return None
    ours, theirs = _averaged(policy[known]), _averaged(driver[known])
    return float(np.corrcoef(ours, theirs)[0, 1]) if min(np.ptp(ours), np.ptp(theirs)) > 1e-6 else None


def _mean_change(steering: Array) -> float | None:
    steps = np.abs(np.diff(steering[np.isfinite(steering)]))
    return float(steps.mean()) if len(steps) else None


def _line_warmth(pictures: Array, found: Detections) -> Array:
    """At each place where a painted line is found, by how much it is redder than blue, beside the road."""
    which, rows = np.nonzero((found.presence > SURE) & (ROWS >= 70))
    around = (found.columns[which, rows, None].round().astype(int) + np.arange(-20, 21)).clip(0, 159)
    strips = pictures[which[:, None], ROWS[rows, None], around].astype(np.float32)
    warmth = strips[..., 0] - strips[..., 2]
    return warmth[:, 19:22].mean(axis=1) - np.median(warmth, axis=1)


def camera_fault(pictures: Array, perception: Perception) -> tuple[str | None, Detections]:
    """`upside down`, `swapped colours` or None, and what the network sees in the pictures as they are."""
    found, turned = perception.read(pictures), perception.read(pictures[:, ::-1, ::-1].copy())
    if turned.marking.sum(axis=1).mean() > found.marking.sum(axis=1).mean() + 0.3:
        return "upside down", found
    warmth = np.r_[_line_warmth(pictures, found), _line_warmth(pictures, perception.read(pictures[..., ::-1].copy()))]
    if len(warmth) > 2 * len(pictures) and abs(warmth.mean()) > 10:  # Centre lines are yellow, and seldom blue.
        return "swapped colours" if warmth.mean() < 0 else None, found
    # Rooms hold much that is brown, and little that is dark azure. The sky is brighter.
    red, green, blue = np.moveaxis(pictures[:, :40].astype(np.float32), -1, 0)
    tinted = (np.abs(red - blue) > 0.3 * (np.maximum(red, blue) + 20)) & (green > np.minimum(red, blue))
    tinted &= np.maximum(red, blue) < 140
    azure, brown = (tinted & (blue > red)).mean(), (tinted & (red > blue)).mean()
    return "swapped colours" if azure > 4 * brown + 0.003 else None, found


def judge(tub: Tub, markings: Sequence[str], policy: Array, driver: Array, confidence: Array, moving: Array) -> Verdict:
    """`policy` is (records, 2) commands. `driver` is the steering, and `confidence` the pilot's, at each record."""
    perception = Perception()
    probes = replace(tub, records=tub.records[:: -(-len(tub.records) // _PROBES)])
    fault, found = camera_fault(np.array([frame for _, frame in probes.frames()]), perception)
    kinds = found.marking.mean(axis=0)
    track = MARKINGS[kinds.argmax()] if kinds.sum() > 0.5 else None
    throttle, agrees, change = (policy[:, 1] > 0).mean(), agreement(policy[:, 0], driver), _mean_change(policy[:, 0])

    problems = [f"The tub {lack}."] if (lack := shortcoming(driver, moving)) else []
    adapt = "adapt a policy with `trundle train lane --drives TUB`"
    if fault == "upside down":
        problems.append("The camera is upside down; set CAMERA_VFLIP and CAMERA_HFLIP in myconfig.py.")
    elif fault:
        problems.append(
            "Red and blue seem swapped, unless the scene is really blue; have the camera give RGB, not BGR."
        )
    if throttle < _LEAST_THROTTLE and track and track not in markings:
        problems.append(f"This is an unknown track, marked by its {track}. {unknown_track(markings)}")
    elif throttle < _LEAST_THROTTLE:
        problems.append(f"The pilot would drive on only {throttle:.0%} of the frames; see why it stopped, or {adapt}.")
    if agrees is not None and not lack and not fault and agrees < _LEAST_AGREEMENT:
        how = "against the driver, as if steering or camera were mirrored" if agrees < -0.3 else "unlike the driver"
        problems.append(f"The policy steers {how}; {adapt}.")
    if change is not None and change > _MOST_CHANGE:
        problems.append("The policy thrashes the steering; train it with a lower env.weights.steering_change.")

    figures = {
        "lane_found": (confidence > SURE).mean(),
        "with_throttle": throttle,
        "agreement": agrees,
        "steering_change": change,
        "driver_change": _mean_change(driver),
    }
    rounded = {name: None if value is None else round(float(value), 4) for name, value in figures.items()}
    worst = _worst_frames(tub, perception, policy[:, 0], driver, confidence)
    return Verdict({"track": track, "camera_fault": fault, **rounded}, problems, worst)


def _worst_frames(tub: Tub, perception: Perception, policy: Array, driver: Array, confidence: Array) -> list[Worst]:
    """Where the policy is least sure and least like the driver, a second apart or more."""
    apart = np.convolve(np.nan_to_num(policy - driver), np.full(AVERAGED, 1 / AVERAGED))[AVERAGED // 2 :]
    badness = np.abs(apart[: len(policy)]) + 1 - confidence
    worst: list[Worst] = []
    while len(worst) < _WORST and badness.max() >= 0:
        at = int(badness.argmax())
        badness[max(at - 20, 0) : at + 21] = -1
        record, picture = next(replace(tub, records=[tub.records[at]]).frames())
        found = perception.read(picture[None])
        centre = np.c_[found.columns[0], ROWS][found.in_view[0] > 0.5]
        caption = f"{record.index}: {confidence[at]:.0%} sure\npolicy {policy[at]:+.2f}, driver {driver[at]:+.2f}"
        worst.append(Worst(record.index, picture, centre, caption))
    return worst
