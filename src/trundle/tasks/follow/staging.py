"""From a route to an episode that is ready to run: line the robots up, rehearse the leader, add the movers."""

import math

import numpy as np

from trundle.core import rng
from trundle.core.geometry import norm, segment_distance
from trundle.core.jit import borrow, device, kernel, whole
from trundle.core.portable import Array, Record
from trundle.robots.motion import place
from trundle.tasks.follow import leader, scene
from trundle.tasks.follow.state import Layouts
from trundle.worlds.occupancy import Grid

_SAMPLE_S = 0.25
_SPARE_S = 3.0  # The follower gets this long, besides `hold_s`, after a generated leader has finished.


@device
def point(route: Array, index: int) -> tuple[float, float]:
    return np.float64(route[index, 0]), np.float64(route[index, 1])


@device
def _away(world: Record, route: Array, start: int, metres: float, step: int) -> int:
    """The first waypoint from `start`, going by `step`, that is `metres` from it in a straight line; or the last."""
    index, (x, y) = start, point(route, start)
    while 0 <= index + step < world.waypoints and norm(route[index, 0] - x, route[index, 1] - y) < metres:
        index += step
    return index


@device
def line_up(world: Record, boxes: Array, route: Array, grid: Grid | None, rule: Record, start: int) -> bool:
    """Stand the follower on a waypoint, facing the leader further along. False if the way between is not free."""
    gap = rng.uniform(world.rng, rule.start_gap[0], rule.start_gap[1])
    world.waypoint = _away(world, route, start, gap, whole(1))
    (x, y), (leader_x, leader_y) = point(route, start), point(route, world.waypoint)
    next_x, next_y = point(route, _away(world, route, world.waypoint, rule.leader.reach, whole(1)))
    place(world.follower, x, y, math.atan2(leader_y - y, leader_x - x))
    place(world.leader, leader_x, leader_y, math.atan2(next_y - leader_y, next_x - leader_x))
    room = 0.5 * norm(rule.follower.length, rule.follower.width)
    apart = rule.start_gap[0] <= norm(leader_x - x, leader_y - y) <= gap + 1.5
    return apart and scene.line_is_free(world, boxes, grid, (x, y), (leader_x, leader_y), room)


@device
def cut_drill(world: Record, boxes: Array, route: Array, grid: Grid | None, rule: Record, goal: int) -> bool:
    """If the leader turns back at the waypoint `goal`, cut the episode down to that, and say whether it was."""
    before, after = _away(world, route, goal, 2.0, whole(-1)), _away(world, route, goal, 2.0, whole(1))
    (x, y), (from_x, from_y), (to_x, to_y) = point(route, goal), point(route, before), point(route, after)
    if (from_x - x) * (to_x - x) + (from_y - y) * (to_y - y) <= 0.0:
        return False
    start = _away(world, route, goal, rule.start_gap[1] + rng.uniform(world.rng, 1.5, 3.0), whole(-1))
    if not line_up(world, boxes, route, grid, rule, start) or world.waypoint >= goal:
        return False
    world.waypoints = _away(world, route, goal, rng.uniform(world.rng, 6.0, 9.0), whole(1)) + 1
    world.frame = rule.drill_frame
    return True


@device
def _rehearse(world: Record, boxes: Array, route: Array, grid: Grid | None, rule: Record, path: Array) -> int:
    """Drive the leader alone, noting (x, y, time) now and then. Returns how many notes, negated if it fails."""
    notes, last_frame = 0, rule.frame_limit - rule.hold_frames - round(_SPARE_S / rule.frame_s)
    while not world.finished and notes < len(path):
        path[notes, 0], path[notes, 1], path[notes, 2] = world.leader.x, world.leader.y, world.frame * rule.frame_s
        notes += 1
        for _ in range(math.ceil(_SAMPLE_S / rule.frame_s)):
            leader.move(world, route, rule)
            world.frame += 1
            if world.leader_clearance <= 0.0 and leader.crashed(world, boxes, grid, rule):
                return -notes
    return notes if world.finished and world.frame <= last_frame else -notes


@device
def _draw_mover(world: Record, boxes: Array, grid: Grid | None, rule: Record, mover: int, path: Array) -> bool:
    """Try a crossing of the leader's `path`. It must miss the leader, and where the follower starts."""
    movers, stream, row = rule.movers, world.rng, world.movers[mover]
    at = rng.integer(stream, whole(0), len(path) - 1)
    before, after = max(at - 4, 0), min(at + 4, len(path) - 1)
    angle = math.atan2(path[after, 1] - path[before, 1], path[after, 0] - path[before, 0])
    angle += rng.uniform(stream, 0.25 * math.pi, 0.75 * math.pi)
    for end in range(2):
        reach = rng.uniform(stream, movers.reach[0], movers.reach[1]) * (2 * end - 1)
        row[2 * end], row[2 * end + 1] = path[at, 0] + reach * math.cos(angle), path[at, 1] + reach * math.sin(angle)
    row[4] = rng.uniform(stream, movers.speed[0], movers.speed[1]) / (norm(row[2] - row[0], row[3] - row[1]) + 1e-9)
    row[5] = rng.uniform(stream, 0.0, 2.0)
    keep = movers.radius + 0.5 * norm(rule.leader.length, rule.leader.width) + 0.2
    if segment_distance(world.follower.x, world.follower.y, row[0], row[1], row[2], row[3]) < 2.0 * keep:
        return False
    for note in range(len(path) + math.ceil((rule.zone.hold_s + _SPARE_S) / _SAMPLE_S)):
        last = min(note, len(path) - 1)
        x, y = scene.mover_at(world, mover, path[last, 2] + (note - last) * _SAMPLE_S)
        if norm(x - path[last, 0], y - path[last, 1]) < keep:
            return False
    return scene.line_is_free(world, boxes, grid, (row[0], row[1]), (row[2], row[3]), movers.radius)


@kernel
def stage(first: int, stop: int, slots: Array, pool: Layouts, grid: Grid | None, rules: Array, fine: Array) -> None:
    """For the `slots` that are `fine` so far, draw the leader's luck and the movers, and say if the leader arrives."""
    rule, all_boxes, routes = rules[0], borrow(pool.boxes), borrow(pool.route)
    double, path = np.empty_like(pool.state[:1]), np.empty((math.ceil(rule.time_limit / _SAMPLE_S) + 1, 3))
    for at in range(first, stop):
        if not fine[at]:
            continue
        world, boxes = pool.state[slots[at]], all_boxes[slots[at]]
        world.leader_rng[0] = np.uint64(rng.uniform(world.rng, 0.0, 2.0**53))
        double[0] = world
        notes = _rehearse(double[0], boxes, routes[slots[at]], grid, rule, path)
        fine[at] = notes > 0
        for mover in range(rule.movers.count):
            for _ in range(300):
                if _draw_mover(world, boxes, grid, rule, mover, path[: abs(notes)]):
                    break
            else:
                world.movers[mover, :4], fine[at] = 1e6, False
