"""The simulator's side of `senses`, and the truth that `foresight` adds to it."""

import numpy as np

from trundle.core.geometry import norm, to_frame
from trundle.core.jit import borrow, device, kernel, prefetch
from trundle.core.portable import Array, Record
from trundle.tasks.follow import scene, senses
from trundle.tasks.follow.state import BUSY_BYTES, Layouts
from trundle.worlds.occupancy import Grid

_AHEADS = (1.0, 2.5, 4.5, 7.0)
FORESIGHT = 2 * len(_AHEADS) + 15
"""Entries that `foresee` writes."""
LEFTWARD = (7, 9, 11, 13, *range(16, FORESIGHT, 2))
"""Those of them that change sign in a mirror."""


@kernel
def read(
    first: int,
    stop: int,
    worlds: Array,
    live: Layouts,
    grid: Grid | None,
    rules: Array,
    fan: Array,
    memories: Array,
    all_ranges: Array,
    obs: Array,
) -> None:
    """Write the `obs` of `worlds[first:stop]`, and the (worlds, beams) ranges that went into it."""
    boxes, all_ranges, obs, fan, rule = borrow(live.boxes), borrow(all_ranges), borrow(obs), borrow(fan), rules[0]
    slopes = np.empty((2, fan.shape[1]), np.float32)
    for at in range(first, stop):
        index, later = worlds[at], worlds[min(at + 1, stop - 1)]
        prefetch(live.state, later, BUSY_BYTES)
        prefetch(memories, later, 1024)
        world, memory, ranges = live.state[index], memories[index], all_ranges[index]
        follower = world.follower
        scene.scan(world, boxes[index], grid, rule, fan, rule.scanner.range, slopes, ranges)
        scene.scan_border(world, slopes, ranges)
        if world.steps == 0:
            memory.points = 0
        sighting = to_frame(world.sighting[0] - follower.x, world.sighting[1] - follower.y, follower.cos, follower.sin)
        dt = senses.remember(memory, rule, world.frame * rule.frame_s, world.odometry, world.seen != 0, sighting)
        rates = follower.speed * world.odometry_scale[0], follower.turn_rate * world.odometry_scale[1]
        senses.observe(memory, rule, dt, world.odometry, rates, world.action, ranges, obs[index])


@device
def _put(follower: Record, x: float, y: float, out: Array, at: int) -> None:
    out[at], out[at + 1] = to_frame(x, y, follower.cos, follower.sin)


@kernel
def foresee(first: int, stop: int, worlds: Array, live: Layouts, rules: Array, obs: Array) -> None:
    """Write the last `FORESIGHT` columns of `obs`: the true state, the nearest mover and the route ahead."""
    routes, obs, rule, at = borrow(live.route), borrow(obs), rules[0], obs.shape[1] - FORESIGHT
    for index in worlds[first:stop]:
        world, route, out = live.state[index], routes[index], obs[index]
        follower, leader, time = world.follower, world.leader, world.frame * rule.frame_s
        out[at], out[at + 1], out[at + 2] = follower.speed, world.distance, world.zone_distance
        out[at + 3], out[at + 4] = min(world.clearance, 1.0), world.penalty / (rule.zone.penalty - 1e-9)
        out[at + 5] = leader.speed
        _put(follower, leader.x - follower.x, leader.y - follower.y, out, at + 6)
        _put(follower, leader.cos, leader.sin, out, at + 8)

        nearest = rule.scanner.range
        out[at + 10] = out[at + 11] = out[at + 12] = out[at + 13] = 0.0
        for mover in range(rule.movers.count):
            (x, y), (next_x, next_y) = scene.mover_at(world, mover, time), scene.mover_at(world, mover, time + 1.0)
            distance = norm(x - follower.x, y - follower.y)
            if distance < nearest:
                nearest = distance
                _put(follower, x - follower.x, y - follower.y, out, at + 10)
                _put(follower, next_x - x, next_y - y, out, at + 12)

        point = world.waypoint
        along = norm(route[point, 0] - leader.x, route[point, 1] - leader.y)
        for mark in range(len(_AHEADS)):
            while along < _AHEADS[mark] and point + 1 < world.waypoints:
                dx, dy = route[point + 1, 0] - route[point, 0], route[point + 1, 1] - route[point, 1]
                along, point = along + np.sqrt(dx * dx + dy * dy), point + 1
            _put(follower, route[point, 0] - follower.x, route[point, 1] - follower.y, out, at + 15 + 2 * mark)
        out[at + 14] = min(along, _AHEADS[-1])
