"""How observations and actions look in a mirror. No rule of `follow` tells left from right."""

from collections.abc import Sequence

import numpy as np

from trundle.sim.portable import Array
from trundle.tasks.follow import full_sensors, senses
from trundle.tasks.follow.config import FollowConfig
from trundle.tasks.follow.paper_sensors import beam_angles

Reflection = tuple[Array, Array]
"""Which entry takes each place, and its sign there."""


def _negating(size: int, leftward: Sequence[int]) -> Reflection:
    return np.arange(size), np.where(np.isin(np.arange(size), leftward), -1.0, 1.0)


def _swapping(order: Array) -> Reflection:
    return order, np.ones(len(order))


def _joined(first: Reflection, second: Reflection) -> Reflection:
    return np.concatenate([first[0], second[0] + len(first[0])]), np.concatenate([first[1], second[1]])


def _sensed(config: FollowConfig) -> Reflection:
    beams = np.arange(len(beam_angles(config)))
    if config.sensors == "full":
        opposite = (2 * (len(beams) // 2) - beams) % len(beams)
        return _joined(_negating(senses.FEATURES, senses.LEFTWARD), _swapping(opposite))
    radar = _swapping(np.arange(config.radar.sectors)[::-1])
    if config.sensors == "lidar" and config.lidar.returns == "points":
        order = np.arange(len(beams) * config.lidar.samples * 2).reshape(len(beams), -1)[::-1].ravel()
        return _joined(radar, (order, np.where(order % 2, -1.0, 1.0)))
    return _joined(radar, _swapping(beams[::-1]))


def reflections(config: FollowConfig) -> dict[str, Reflection]:
    """See `Simulator.mirror`."""
    found = {"action": _negating(2, [1]), "observation": _sensed(config)}
    foreseen = _negating(full_sensors.FORESIGHT, full_sensors.LEFTWARD)
    if config.foresight == "actor":
        found["observation"] = _joined(found["observation"], foreseen)
    return found | {"critic": foreseen} if config.foresight == "critic" else found
