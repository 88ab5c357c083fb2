"""Routes for the leader through a user's map."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core import rng
from trundle.core.jit import kernel, whole
from trundle.core.portable import Array
from trundle.tasks.follow import staging
from trundle.tasks.follow.config import FollowConfig
from trundle.tasks.follow.state import Layouts
from trundle.worlds import occupancy, search
from trundle.worlds.maps import find_room
from trundle.worlds.occupancy import Grid, Places

_LEG_M = (5.0, 20.0)  # From one goal to the next, in a straight line.
_LONGEST_LEG_M = 35.0
_ROOMY_M = 0.9


class Site(NamedTuple):
    """A map as routes are planned on it."""

    grid: Grid
    """Every few cells of the map: about `arena.cell` apart."""
    places: Places
    costs: Array
    nodes: Array


def survey(grid: Grid, config: FollowConfig) -> Site:
    stride = max(int(config.arena.cell / grid.resolution + 1e-6), 1)
    x, y = occupancy.centre_of(grid, -stride / 2, -stride / 2)
    room, clearance = (np.ascontiguousarray(part[::stride, ::stride]) for part in (grid.room, grid.clearance))
    coarse = Grid(room, clearance, grid.resolution * stride, x, y, grid.cos, grid.sin)
    radius = max(math.hypot(body.length, body.width) for body in (config.leader, config.follower)) / 2
    to_pass = radius + 0.1  # The leader cuts corners.
    places = find_room(coarse, config.map, to_pass, to_pass, _LEG_M[0])
    costs = (coarse.clearance > to_pass).astype(np.uint8)
    costs[(costs > 0) & (coarse.clearance < _ROOMY_M)] = 2
    costs[(costs > 0) & (coarse.clearance < (to_pass + _ROOMY_M) / 2)] = 4
    return Site(coarse, places, costs, search.workspace(costs.size))


def capacity(site: Site, config: FollowConfig) -> tuple[int, int]:
    """The most boxes and waypoints in a world."""
    return 0, config.goals * math.ceil(_LONGEST_LEG_M / site.grid.resolution) + 1


@kernel
def plan(slots: Array, pool: Layouts, grid: Grid, rules: Array, site: Site, fine: Array) -> None:
    """Try once for a route in each of `slots`, whose state is blank but for its stream."""
    rule, limit = rules[0], 2.0 * _LONGEST_LEG_M / site.grid.resolution
    for at, slot in enumerate(slots):
        world, boxes, route = pool.state[slot], pool.boxes[slot], pool.route[slot]
        world.border[:2], world.border[2:] = -1e6, 1e6
        x, y = occupancy.draw_place(site.grid, site.places, world.rng)
        route[0, 0], route[0, 1], world.waypoints, turn = x, y, 1, 0
        for _ in range(rule.goals):
            here, turn = occupancy.cell_at(site.grid, x, y), world.waypoints - 1
            fine[at], x, y = occupancy.draw_place_near(site.grid, site.places, world.rng, x, y, *_LEG_M, 0.0)
            path = search.shortest_path(site.costs, here, occupancy.cell_at(site.grid, x, y), False, limit, site.nodes)
            fine[at] = fine[at] and 2 <= len(path) <= len(route) - world.waypoints
            if not fine[at]:
                break
            for step in range(1, len(path)):
                route[world.waypoints, 0], route[world.waypoints, 1] = occupancy.centre_of(
                    site.grid, path[step, 0], path[step, 1]
                )
                world.waypoints += 1
        if fine[at] and turn and rng.uniform(world.rng, 0.0, 1.0) < rule.drills:
            fine[at] = staging.cut_drill(world, boxes, route, grid, rule, turn)
        elif fine[at]:
            fine[at] = staging.line_up(world, boxes, route, grid, rule, whole(0))
