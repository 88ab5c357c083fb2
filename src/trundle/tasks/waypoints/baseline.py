"""`baseline:shortest`: plan with the whole map in view, then move the points there."""

import math
from typing import Any

import numpy as np

from trundle.core.portable import Array
from trundle.tasks.task import Driver
from trundle.tasks.waypoints import planner
from trundle.tasks.waypoints.laying import baseline as laying
from trundle.tasks.waypoints.laying.simulator import LayingSimulator
from trundle.tasks.waypoints.simulator import WaypointsSimulator


def shortest(simulator: WaypointsSimulator | LayingSimulator) -> Driver:
    if isinstance(simulator, LayingSimulator):
        return laying.shortest(simulator)
    course, config = simulator.course, simulator.config
    path, _ = planner.fit(course.scene, course.route, config.points, course.bounds, math.radians(config.max_turn))

    def drive(simulator: Any) -> Array:
        to_go = ((path[1:-1] - simulator.state.points) / simulator.stride).reshape(simulator.num_worlds, -1)
        # The first valid path ends the episode. Arriving by a full step makes an earlier, longer one unlikely.
        later = np.maximum(np.ceil(np.abs(to_go).max(axis=1, keepdims=True) - 1e-6) - 1, 0)
        return (to_go - to_go.clip(-later, later)).astype(np.float32)

    return drive
