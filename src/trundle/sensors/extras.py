"""Further sensors, whose readings follow a task's own observation: in `follow`, in `navigate` and in their pilots.

To add one, write a function here, list it in `SENSORS`, and give `config.Extras` a setting of the same name.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from trundle.core.layout import Part, vectors
from trundle.core.portable import Array
from trundle.sensors.spec import LidarSpec


class Readings(NamedTuple):
    """What a batch of robots has measured, noise included. A real robot is a batch of one."""

    odometry: Array
    """(robots, 5) x, y, heading, m/s and rad/s."""
    ranges: Array
    """(robots, beams) metres along `lidar.bearings()`. A miss is its full range."""
    lidar: LidarSpec


class Sensor(NamedTuple):
    part: Part
    read: Callable[[Readings, Any], Array]
    """Takes the readings and the sensor's own setting, and gives (robots, part.size)."""


def _compass(readings: Readings, _: bool) -> Array:
    return np.column_stack([np.cos(readings.odometry[:, 2]), np.sin(readings.odometry[:, 2])])


def _nearest(readings: Readings, _: bool) -> Array:
    bearing = readings.lidar.bearings()[readings.ranges.argmin(axis=1)]
    nearness = 1.0 - readings.ranges.min(axis=1) / readings.lidar.max_range
    return np.column_stack([nearness * np.cos(bearing), nearness * np.sin(bearing)])


SENSORS = {
    "compass": Sensor(vectors("compass", 1, "The heading's cosine and sine"), _compass),
    "nearest": Sensor(vectors("nearest", 1, "Toward the nearest return, and longer the nearer it is"), _nearest),
}


def parts(settings: Mapping[str, Any]) -> list[Part]:
    """Of the sensors that are switched on."""
    return [SENSORS[name].part for name, setting in settings.items() if setting]


def read(settings: Mapping[str, Any], readings: Readings) -> Array:
    """(robots, the size of their `parts`)."""
    return np.hstack([SENSORS[name].read(readings, setting) for name, setting in settings.items() if setting])
