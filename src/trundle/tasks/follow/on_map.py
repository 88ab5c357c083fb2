"""Routes for the leader through a user's map."""

import math

import numpy as np

from trundle.core.portable import Array
from trundle.formats import polyline
from trundle.tasks.follow import staging
from trundle.tasks.follow.config import FollowConfig
from trundle.tasks.follow.state import Layouts
from trundle.worlds import occupancy, shapes
from trundle.worlds.occupancy import Grid
from trundle.worlds.routes import Router

_LEG_M = (5.0, 20.0)  # From one goal to the next, in a straight line.
_LONGEST_LEG_M = 35.0
_ROOMY_M = 0.9
_NO_SHAPES = np.zeros((0, shapes.COLUMNS))


def survey(grid: Grid, config: FollowConfig) -> Router:
    """A router on every few cells of the map, about `arena.cell` apart."""
    stride = max(int(config.arena.cell / grid.resolution + 1e-6), 1)
    x, y = occupancy.centre_of(grid, -stride / 2, -stride / 2)
    room, clearance = (np.ascontiguousarray(part[::stride, ::stride]) for part in (grid.room, grid.clearance))
    coarse = grid._replace(room=room, clearance=clearance, resolution=grid.resolution * stride, x=x, y=y)
    radius = max(math.hypot(config.leader.length, config.leader.width) / 2, config.vehicle().reach)
    to_pass = radius + 0.1  # The leader cuts corners.
    return Router(coarse, config.map, to_pass, to_pass, max(_ROOMY_M - to_pass, 0.3), _LEG_M[0])


def capacity(router: Router, config: FollowConfig) -> tuple[int, int]:
    """The most boxes and waypoints in a world."""
    return 0, config.goals * (math.ceil(_LONGEST_LEG_M / router.grid.resolution) + 1)


def plan(pool: Layouts, slot: int, grid: Grid, rules: Array, router: Router) -> bool:
    """Try once for a route in a slot whose state is blank but for its stream."""
    ends, legs = np.full((2, 2), np.nan), []
    for _ in range(rules["goals"][0]):
        found = router.draw_ends(ends, _LEG_M, pool.state["rng"][slot], _NO_SHAPES, blind=False)
        if not found or (path := router.plan(*ends)) is None or polyline.length(path) > _LONGEST_LEG_M:
            return False
        along = np.r_[0.0, polyline.steps(path).cumsum()]
        marks = np.linspace(0.0, along[-1], math.ceil(along[-1] / router.grid.resolution) + 1)
        legs.append(np.column_stack([np.interp(marks, along, axis) for axis in path.T]))
        ends = np.array([ends[1], (np.nan, np.nan)])
    route = np.vstack(legs)
    pool.route[slot, : len(route)], pool.state["waypoints"][slot] = route, len(route)
    pool.state["border"][slot] = -1e6, -1e6, 1e6, 1e6
    return staging.line_up(pool, slot, grid, rules)
