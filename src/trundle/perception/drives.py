"""A user's recorded driving, and what it tells of their car."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.deploy.verdict import AVERAGED, MotionDetector, shortcoming
from trundle.formats.pictures import FRAME_SHAPE
from trundle.formats.tubs import read_tub
from trundle.sensors.camera.features import ASIDE
from trundle.sensors.camera.perception import Perception
from trundle.tasks.lane.controls import CarFit

LEAST_FRAMES, MOST_FRAMES = 400, 20_000
_FAR_ROWS = 64  # Above this row, a picture moves with the car's turning far more than with its travel.
_LONGEST_LAG = 8  # Frames from a command to the turn that it makes.
_CLEAR = 0.3  # The least correlation from which a sign is read.


@dataclass(frozen=True)
class Drives:
    """Tubs end to end, a row for each frame."""

    images: Array
    """(n, 120, 160, 3) uint8 RGB."""
    steering: Array
    """(n,) as recorded, and 0 where it was not."""
    throttle: Array
    driving: Array
    """(n,) whether the car moves forward under recorded steering."""
    turning: Array
    """(n,) px by which the far scene has moved to the left since the last frame, as it does in a right turn."""


def read_drives(paths: Sequence[str | Path]) -> Drives:
    """Refuses tubs that there is nothing to learn from."""
    for path in paths:
        if not Path(path).exists():
            raise UserError(f"The tub {path} does not exist; check the path.")
    tubs = [read_tub(path) for path in paths]
    total = sum(len(tub.records) for tub in tubs)
    if total > MOST_FRAMES:
        warnings.warn(f"The tubs have {total:,} frames; learning from their last {MOST_FRAMES:,}.", stacklevel=2)
        tubs = [
            replace(tub, records=tub.records[len(tub.records) - len(tub.records) * MOST_FRAMES // total :])
            for tub in tubs
        ]
    images, rows = np.empty((min(total, MOST_FRAMES), *FRAME_SHAPE), np.uint8), list[tuple[float, ...]]()
    window = cv2.createHanningWindow((FRAME_SHAPE[1], _FAR_ROWS), cv2.CV_32F)
    for tub in (tub for tub in tubs if tub.records):
        moves, before = MotionDetector(), None
        for record, frame in tub.frames():
            images[len(rows)], far = frame, frame[:_FAR_ROWS, :, 1].astype(np.float32)
            far = (far - far.mean(axis=1, keepdims=True)) * window
            turning = 0.0 if before is None else _shift(before, far)
            rows.append((record.steering, record.throttle, moves(frame), turning))
            before = far
    steering, throttle, moving, turning = np.array(rows).reshape(-1, 4).T
    named = f"The tub {paths[0]}" if len(paths) == 1 else "The recording in these tubs"
    if lack := shortcoming(steering, moving > 0, LEAST_FRAMES):
        raise UserError(f"{named} {lack}.")
    throttle = np.nan_to_num(throttle)
    driving = (moving > 0) & np.isfinite(steering) & (uniform_filter1d(throttle, AVERAGED) > 0.01) & (throttle >= 0)
    if driving.sum() < LEAST_FRAMES / 2:
        raise UserError(f"{named} has a standing or reversing car by its user/throttle; record laps with that above 0.")
    return Drives(images[: len(rows)], np.nan_to_num(steering).clip(-1, 1), throttle, driving, turning)


def _shift(before: Array, after: Array) -> float:
    """Pixels to the left, by the peak of the rows' cross-correlation. Whitening sharpens it."""
    cross = (np.fft.rfft(before) * np.fft.rfft(after).conj()).sum(axis=0)
    match = np.fft.fftshift(np.fft.irfft(cross / (np.sqrt(np.abs(cross)) + 1e-6)))[50:111]
    peak = int(match[1:-1].argmax()) + 1
    low, top, high = match[peak - 1 : peak + 2]
    return (
        peak - 30 + float(np.clip((high - low) / (4 * top - 2 * (low + high)), -1, 1)) if top > max(low, high) else 0.0
    )


def fit_car(drives: Drives, perception: Perception) -> CarFit:
    """Sign and trim come from how the scene moves, so they owe nothing to how the track is marked."""
    driving = drives.driving
    steering, turning = gaussian_filter1d(drives.steering, 5), gaussian_filter1d(drives.turning, 5)
    lagged = [np.roll(turning, -lag)[driving] for lag in range(_LONGEST_LAG + 1)]
    steering = steering[driving]
    turning = max(lagged, key=lambda turns: abs(_correlation(steering, turns)))
    if abs(_correlation(steering, turning)) < _CLEAR:  # A bare horizon looks the same in every direction.
        turning = -gaussian_filter1d(perception.read(drives.images).geometry[:, ASIDE + 1], 5)[driving]
    if abs(follows := _correlation(steering, turning)) < _CLEAR:
        raise UserError("The tub's steering has nothing to do with its pictures; record laps that you steer yourself.")
    # Nearly straight stretches count most, since few cars steer alike to both sides.
    straight = np.exp(-((turning / np.quantile(np.abs(turning), 0.5)) ** 2) / 2)
    trim = np.polyfit(turning, steering, 1, w=straight)[1]
    low, high = np.quantile(uniform_filter1d(drives.throttle, AVERAGED)[driving], (0.2, 0.8)).clip(0, 1).round(3)
    return CarFit(float(np.sign(follows)), round(float(trim), 3), (float(low), float(high)))


def _correlation(one: Array, other: Array) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if min(np.ptp(one), np.ptp(other)) > 1e-6 else 0.0
