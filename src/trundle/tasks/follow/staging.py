"""From a route to an episode that is ready to run: line the robots up, rehearse the leader, add the movers."""

import math

import numpy as np

from trundle.core import rng
from trundle.core.geometry import norm, segment_distance
from trundle.core.jit import device, kernel, whole
from trundle.core.portable import Array
from trundle.robots.motion import place
from trundle.tasks.follow import leader, scene
from trundle.tasks.follow.state import Layouts, Params, World
from trundle.worlds import people
from trundle.worlds.occupancy import Grid

_SAMPLE_S = 0.25
_SPARE_S = 3.0  # The follower gets this long, besides `hold_s`, after a generated leader has finished.


@device
def point(route: Array, index: int) -> tuple[float, float]:
    return np.float64(route[index, 0]), np.float64(route[index, 1])


@device
def _away(world: World, route: Array, start: int, metres: float) -> int:
    """The first waypoint from `start` that is `metres` from it in a straight line; or the last."""
    index, (x, y) = start, point(route, start)
    while index + 1 < world.waypoints and norm(route[index, 0] - x, route[index, 1] - y) < metres:
        index += 1
    return index


@kernel
def line_up(pool: Layouts, slot: int, grid: Grid, rules: Array) -> bool:
    """Stand the follower at the route's start, facing the leader further along. False if the way is not free."""
    world, boxes, route, params, start = pool.state[slot], pool.boxes[slot], pool.route[slot], rules[0], whole(0)
    gap = rng.uniform(world.rng, params.start_gap[0], params.start_gap[1])
    world.waypoint = _away(world, route, start, gap)
    (x, y), (leader_x, leader_y) = point(route, start), point(route, world.waypoint)
    next_x, next_y = point(route, _away(world, route, world.waypoint, params.leader.reach))
    place(world.follower, x, y, math.atan2(leader_y - y, leader_x - x))
    place(world.leader, leader_x, leader_y, math.atan2(next_y - leader_y, next_x - leader_x))
    apart = params.start_gap[0] <= norm(leader_x - x, leader_y - y) <= gap + 1.5
    return apart and scene.line_is_free(world, boxes, grid, (x, y), (leader_x, leader_y), params.reach)


@device
def _rehearse(world: World, boxes: Array, route: Array, grid: Grid | None, params: Params, path: Array) -> int:
    """Drive the leader alone, noting (x, y, time) now and then. Returns how many notes, negated if it fails."""
    notes, last_frame = 0, params.frame_limit - params.hold_frames - round(_SPARE_S / params.frame_s)
    while not world.finished and notes < len(path):
        path[notes, 0], path[notes, 1], path[notes, 2] = world.leader.x, world.leader.y, world.frame * params.frame_s
        notes += 1
        for _ in range(math.ceil(_SAMPLE_S / params.frame_s)):
            leader.move(world, route, params)
            world.frame += 1
            if world.leader_clearance <= 0.0 and leader.crashed(world, boxes, grid, params):
                return -notes
    return notes if world.finished and world.frame <= last_frame else -notes


@device
def _draw_mover(world: World, boxes: Array, grid: Grid | None, params: Params, mover: int, path: Array) -> bool:
    """Try a crossing of the leader's `path`. It must miss the leader, and where the follower starts."""
    movers, stream, row = params.movers, world.rng, world.movers[mover]
    at = rng.integer(stream, whole(0), len(path) - 1)
    before, after = max(at - 4, 0), min(at + 4, len(path) - 1)
    angle = math.atan2(path[after, 1] - path[before, 1], path[after, 0] - path[before, 0])
    people.cross(row, (path[at, 0], path[at, 1]), angle, movers.reach, movers.speed, stream)
    keep = movers.radius + 0.5 * norm(params.leader.length, params.leader.width) + 0.2
    if segment_distance(world.follower.x, world.follower.y, row[0], row[1], row[2], row[3]) < 2.0 * keep:
        return False
    for note in range(len(path) + math.ceil((params.zone.hold_s + _SPARE_S) / _SAMPLE_S)):
        last = min(note, len(path) - 1)
        x, y = people.place(row, path[last, 2] + (note - last) * _SAMPLE_S)
        if norm(x - path[last, 0], y - path[last, 1]) < keep:
            return False
    return scene.line_is_free(world, boxes, grid, (row[0], row[1]), (row[2], row[3]), movers.radius)


@kernel
def stage(first: int, stop: int, slots: Array, pool: Layouts, grid: Grid | None, rules: Array, fine: Array) -> None:
    """For the `slots` that are `fine` so far, draw the leader's speeds and the movers, and say if it arrives."""
    params, all_boxes, routes = rules[0], pool.boxes, pool.route
    double, path = np.empty_like(pool.state[:1]), np.empty((math.ceil(params.time_limit / _SAMPLE_S) + 1, 3))
    for at in range(first, stop):
        if not fine[at]:
            continue
        world, boxes = pool.state[slots[at]], all_boxes[slots[at]]
        world.leader_rng[0] = np.uint64(rng.uniform(world.rng, 0.0, 2.0**53))
        double[0] = world
        notes = _rehearse(double[0], boxes, routes[slots[at]], grid, params, path)
        fine[at] = notes > 0
        for mover in range(params.movers.count):
            for _ in range(300):
                if _draw_mover(world, boxes, grid, params, mover, path[: abs(notes)]):
                    break
            else:
                world.movers[mover, :4], fine[at] = 1e6, False
