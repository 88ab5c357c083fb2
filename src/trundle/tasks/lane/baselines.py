"""The classical line follower: steer by the detected column, at a steady throttle. It also runs on the car."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from trundle.core.portable import Array
from trundle.sensors.camera.detectors import Detector, make_detector

_GAIN = 1 / 25  # Steering for each pixel off centre.
_THROTTLE = 0.5


def follow_line(detect: Detector, images: Array, commands: Array) -> Array:
    """(n, 2) actions for a lane policy's inputs. With no line in sight, the last steering is kept."""
    steering = commands[:, 0].copy()
    for row, image in enumerate(images):
        if (column := detect(image)) is not None:
            steering[row] = np.clip((column - 79.5) * _GAIN, -1.0, 1.0)
    return np.stack([steering, np.full_like(steering, 2 * _THROTTLE - 1)], axis=1)


def _follower(simulator: Any, name: str) -> Callable[[Any], Array]:
    detect = make_detector(name, simulator.config.hough, simulator.config.perception)

    def drive(simulator: Any) -> Array:
        running = np.flatnonzero(simulator.outcome == 0)
        images = simulator.obs["image"][running] if "image" in simulator.obs else simulator.pictures(running)
        actions = np.zeros((simulator.num_worlds, 2), np.float32)
        actions[running] = follow_line(detect, images, simulator.obs["commands"][running])
        return actions

    return drive


hough, learned = partial(_follower, name="hough"), partial(_follower, name="learned")
