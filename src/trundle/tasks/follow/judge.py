"""The leader's trail, the zone on it, and the reward table.

`trail` is (2, points) float32 x and y, a point every `SPACING` metres of the leader's drive.
"""

import math

import numpy as np

from trundle.core.geometry import norm
from trundle.core.jit import device, inline, whole
from trundle.core.lanes import WIDTH, smallest, spread
from trundle.core.portable import Array
from trundle.core.vectors import lanes_from
from trundle.tasks.follow.state import Params, World

SPACING = 0.1
"""Judging by points this far apart misplaces the trail's edge by under 3 mm."""


@inline
def extend(world: World, trail: Array, length: float, cos: float, sin: float) -> None:
    """The leader has come `length` metres in this direction."""
    world.trail_m += length
    while world.trail_points * SPACING <= world.trail_m and world.trail_points < trail.shape[1]:
        back = world.trail_m - world.trail_points * SPACING
        trail[0, world.trail_points] = world.leader.x - back * cos
        trail[1, world.trail_points] = world.leader.y - back * sin
        world.trail_points += 1


@inline
def _nearest(trail: Array, first: int, stop: int, x: float, y: float) -> float:
    least = spread(1e18)
    for point in range(first, stop, WIDTH):
        at = lanes_from(point, stop)
        dx, dy = trail[0, at] - x, trail[1, at] - y
        least = np.minimum(least, dx * dx + dy * dy)
    return math.sqrt(smallest(least))


@device
def zone_start(world: World, params: Params) -> float:
    """The zone's far end, as an index into the trail with a fraction."""
    return min(max(world.trail_m - params.zone.max_d, 0.0) / SPACING, world.trail_points - 1.0)


@device
def locate(world: World, trail: Array, params: Params) -> None:
    """Find `zone_distance` and `place_reward`, and how long they can be trusted."""
    x, y, zone, table = world.follower.x, world.follower.y, params.zone, params.table
    start = zone_start(world, params)
    older, newer = int(start), min(int(start) + 1, world.trail_points - 1)
    end_x = trail[0, older] + (start - older) * (trail[0, newer] - trail[0, older])
    end_y = trail[1, older] + (start - older) * (trail[1, newer] - trail[1, older])
    away = min(_nearest(trail, newer, world.trail_points, x, y), norm(end_x - x, end_y - y), world.distance)
    world.zone_distance, world.place_slack = away, abs(zone.dev - away)
    if away <= zone.dev:
        world.place_reward = table.core if away <= zone.eps else table.zone
        if min(table.core, table.zone) < 0.0:  # The two then count differently toward a penalty.
            world.place_slack = min(world.place_slack, abs(zone.eps - away))
    else:
        from_trail = _nearest(trail, whole(0), newer, x, y)
        world.place_reward = table.trail if from_trail <= zone.eps else table.astray
        world.place_slack = min(world.place_slack, abs(zone.eps - from_trail))


@device
def too_close_along_trail(world: World, trail: Array, params: Params) -> bool:
    """Whether the follower is in the zone, at a place within `min_d` of the leader along it."""
    x, y, points = world.follower.x, world.follower.y, world.trail_points
    start = int(zone_start(world, params))
    edge = min(max(math.ceil((world.trail_m - params.zone.min_d) / SPACING), start), points)
    near = min(_nearest(trail, edge, points, x, y), world.distance)
    return near <= min(_nearest(trail, start, edge, x, y), params.zone.dev)


@inline
def reward(world: World, trail: Array, params: Params) -> float:
    """The table's reward, with `place_reward` up to date."""
    close = too_close_along_trail(world, trail, params) if params.along_trail else world.distance <= params.zone.min_d
    return params.table.too_close if close else world.place_reward
