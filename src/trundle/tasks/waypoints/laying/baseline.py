"""`baseline:shortest`: A* with the whole course in view, pulled tight, and smoothed until its turns are gentle."""

import math
from typing import Any

import numpy as np

from trundle.core.portable import Array
from trundle.tasks.simulator import RUNNING
from trundle.tasks.task import Driver
from trundle.tasks.waypoints import planner
from trundle.tasks.waypoints.laying.courses import Course, Maker
from trundle.tasks.waypoints.laying.simulator import NEARLY, LayingSimulator

_SPARE_M, _THERE_M = 1e-3, 0.02  # For the rounding of actions.


def plan(maker: Maker, course: Course, points: int, max_turn: float) -> tuple[Array, bool]:
    """(n, 2) from the start to the goal, and whether it is clear and has only gentle turns."""
    route = maker.shortest(course)
    turns = np.abs(np.diff(np.unwrap(np.arctan2(*np.diff(route, axis=0).T[::-1]))))
    bounds = np.array([*route.min(axis=0) - 5.0, *route.max(axis=0) + 5.0])
    scene, least = maker.scene(course)._replace(margin=_SPARE_M), math.ceil(turns.sum() / (0.5 * max_turn)) + 2
    for count in least, 2 * least:
        path, valid = planner.fit(scene, route, min(count, points), bounds, max_turn)
        if valid:
            break
    return path, valid


def shortest(simulator: LayingSimulator) -> Driver:
    config, paths = simulator.config, dict[int, Array]()

    def drive(_: Any) -> Array:
        actions = np.zeros((simulator.num_worlds, 2), np.float32)
        for world in np.flatnonzero(simulator.outcome == RUNNING).tolist():
            if not simulator.state.steps[world]:
                max_turn = NEARLY**2 * math.radians(config.max_turn)
                paths[world] = plan(simulator.maker, simulator.state.course[world], config.points, max_turn)[0]
            if len(paths[world]) > 1 and math.dist(paths[world][0], simulator.path(world)[-1]) < _THERE_M:
                paths[world] = paths[world][1:]
            actions[world] = simulator.action_toward(world, paths[world][0])
        return actions

    return drive
