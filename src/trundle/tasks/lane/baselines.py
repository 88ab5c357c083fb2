"""The classical line follower: steer by the detected column, at a steady throttle."""

from typing import Any

import numpy as np

from trundle.sim.portable import Array
from trundle.tasks.lane.detectors import make_detector
from trundle.tasks.task import Driver

_GAIN = 1 / 25  # Steering for each pixel off centre.
_THROTTLE = 0.5


def _follower(simulator: Any, name: str) -> Driver:
    detect = make_detector(name, simulator.config.hough, simulator.config.perception)

    def drive(simulator: Any) -> Array:
        # With no line in sight, the last steering is kept.
        steering = simulator.obs["commands"][:, 0].copy()
        running = np.flatnonzero(simulator.outcome == 0)
        images = simulator.obs["image"][running] if "image" in simulator.obs else simulator.pictures(running)
        for world, image in zip(running, images, strict=True):
            if (column := detect(image)) is not None:
                steering[world] = np.clip((column - 79.5) * _GAIN, -1.0, 1.0)
        return np.stack([steering, np.full_like(steering, 2 * _THROTTLE - 1)], axis=1)

    return drive


def hough(simulator: Any) -> Driver:
    return _follower(simulator, "hough")


def learned(simulator: Any) -> Driver:
    return _follower(simulator, "learned")
