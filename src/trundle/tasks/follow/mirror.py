"""How observations and actions look in a mirror. No rule of `follow` tells left from right."""

import numpy as np

from trundle.tasks.follow import full_sensors, senses
from trundle.tasks.follow.config import FollowConfig
from trundle.tasks.follow.paper_sensors import beam_angles
from trundle.tasks.reflections import Reflection, joined, negating, swapping


def _sensed(config: FollowConfig) -> Reflection:
    beams = np.arange(len(beam_angles(config)))
    if config.sensors == "full":
        opposite = (2 * (len(beams) // 2) - beams) % len(beams)
        return joined(negating(senses.FEATURES, senses.LEFTWARD), swapping(opposite))
    radar = swapping(np.arange(config.radar.sectors)[::-1])
    if config.sensors == "lidar" and config.lidar.returns == "points":
        order = np.arange(len(beams) * config.lidar.samples * 2).reshape(len(beams), -1)[::-1].ravel()
        return joined(radar, negating(len(order), range(1, len(order), 2))._replace(order=order))
    return joined(radar, swapping(beams[::-1]))


def reflections(config: FollowConfig) -> dict[str, Reflection]:
    """See `Simulator.mirror`."""
    found = {"action": negating(2, [1]), "observation": _sensed(config)}
    foreseen = negating(full_sensors.FORESIGHT, full_sensors.LEFTWARD)
    if config.foresight == "actor":
        found["observation"] = joined(found["observation"], foreseen)
    return found | {"critic": foreseen} if config.foresight == "critic" else found
