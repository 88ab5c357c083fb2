"""Starting and stepping episodes: motion, collisions, rewards, endings, and what the follower measures."""

import math

import numpy as np

from trundle.core import rng
from trundle.core.geometry import norm, to_frame
from trundle.core.jit import borrow, device, inline, kernel, prefetch
from trundle.core.portable import Array, Record
from trundle.robots.motion import drive
from trundle.tasks.follow import judge, leader, scene
from trundle.tasks.follow.config import LAG_FRAMES
from trundle.tasks.follow.senses import command
from trundle.tasks.follow.state import BUSY_BYTES, COLLISION, LEADER_CRASH, LOST, PENALTY, SUCCESS, TIMEOUT, Layouts
from trundle.worlds.occupancy import Grid

_COMFORT_M = 0.3


@device
def _sight(world: Record, boxes: Array, grid: Grid | None, rule: Record) -> None:
    """Measure the leader. It is always seen at the start."""
    faults, time = rule.faults, world.frame * rule.frame_s
    while faults.missed > 0.0 and time >= world.gap[1]:
        mean_spell = 0.5 * faults.longest_gap * (1.0 - faults.missed) / faults.missed
        world.gap[0] = world.gap[1] - mean_spell * math.log(1.0 - rng.uniform(world.rng, 0.0, 1.0))
        world.gap[1] = world.gap[0] + rng.uniform(world.rng, 0.0, faults.longest_gap)
    missed = world.gap[0] <= time < world.gap[1]
    hidden = faults.line_of_sight and not scene.sees_leader(world, boxes, grid, rule)
    world.seen = world.steps == 0 or not (missed or hidden)
    if world.seen:
        world.sighting[0], world.sighting[1] = world.leader.x, world.leader.y
        if faults.leader_noise > 0.0:
            world.sighting[0] += faults.leader_noise * rng.normal(world.rng)
            world.sighting[1] += faults.leader_noise * rng.normal(world.rng)


@device
def _count_wheels(world: Record, ahead: float, left: float, turn: float) -> None:
    """Add a step's motion, in the frame of its start, to the odometry."""
    pose, scale = world.odometry, world.odometry_scale
    x, y = to_frame(ahead, left, math.cos(pose[2]), -math.sin(pose[2]))
    pose[0] += scale[0] * x
    pose[1] += scale[0] * y
    pose[2] += scale[1] * turn


@device
def _follower_crashed(world: Record, boxes: Array, grid: Grid | None, rule: Record) -> bool:
    """Renews `clearance`."""
    hull = rule.follower_hull
    room, gap = scene.spare_room(world, boxes, grid, world.follower, hull), scene.mover_gap(world, rule)
    world.clearance = min(room, gap)
    return gap <= 0.0 or (room <= 0.0 and scene.crashed(world, boxes, grid, world.follower, hull, rule.upright))


@kernel
def begin(
    worlds: Array,
    rows: Array,
    keys: Array,
    source: Layouts,
    live: Layouts,
    trails: Array,
    grid: Grid | None,
    rules: Array,
) -> None:
    """Start `worlds` from these `rows` of `source`."""
    rule = rules[0]
    for at in range(len(worlds)):
        index, row = worlds[at], rows[at]
        live.state[index] = source.state[row]
        world, boxes = live.state[index], live.boxes[index]
        for part in range(4):
            for box in range(world.boxes):
                boxes[part, box] = source.boxes[row, part, box]
        for point in range(world.waypoints):
            for axis in range(2):
                live.route[index, point, axis] = source.route[row, point, axis]
        world.rng[0] = keys[at]
        world.lag = round(rng.uniform(world.rng, rule.faults.lag[0], rule.faults.lag[1]) / rule.frame_s)
        for axis in range(2):
            world.odometry_scale[axis] = 1.0 + math.copysign(rule.faults.drift, rng.uniform(world.rng, -1.0, 1.0))
        world.odometry[0], world.odometry[1] = world.follower.x, world.follower.y
        world.odometry[2], world.action[0] = world.follower.heading, -1.0
        x, y = world.leader.x - world.follower.x, world.leader.y - world.follower.y
        world.distance = norm(x, y)
        judge.extend(world, trails[index], world.distance, x / (world.distance + 1e-12), y / (world.distance + 1e-12))
        judge.locate(world, trails[index], rule)
        _follower_crashed(world, boxes, grid, rule)
        _sight(world, boxes, grid, rule)


@inline
def _frame(
    world: Record, boxes: Array, route: Array, trail: Array, grid: Grid | None, rule: Record, speed: float, turn: float
) -> int:
    """Run one frame, and return the outcome or 0.

    Each exact test waits until the robots have moved far enough for its answer to have changed.
    """
    follower, ahead, dt = world.follower, world.leader, rule.frame_s
    if world.lag:
        now, then = world.frame % LAG_FRAMES, (world.frame - world.lag) % LAG_FRAMES
        world.commands[now, 0], world.commands[now, 1] = speed, turn
        speed, turn = world.commands[then, 0], world.commands[then, 1]
    drive(follower, speed, turn, rule.follower.acceleration, rule.follower.turn_change, dt)
    leader.move(world, route, rule)
    judge.extend(world, trail, ahead.speed * dt, ahead.cos, ahead.sin)
    world.frame += 1
    world.distance = norm(ahead.x - follower.x, ahead.y - follower.y)

    world.place_slack -= (follower.speed + ahead.speed) * dt
    if world.place_slack <= 0.0:
        judge.locate(world, trail, rule)
    reward = judge.reward(world, trail, rule)
    world.penalty = world.penalty + reward if reward < 0.0 else 0.0
    world.held += world.finished and world.zone_distance <= rule.zone.dev

    sweep = rule.follower.length + rule.follower.width
    world.clearance -= follower.speed * dt
    if rule.movers.count:
        world.clearance -= (rule.movers.speed[1] + 0.5 * sweep * abs(follower.turn_rate)) * dt
    if world.clearance <= 0.0 and _follower_crashed(world, boxes, grid, rule):
        return COLLISION
    if world.distance < 0.71 * (sweep + rule.leader.length + rule.leader.width) and scene.robots_touch(world, rule):
        return COLLISION
    if world.leader_clearance <= 0.0 and leader.crashed(world, boxes, grid, rule):
        return LEADER_CRASH
    if world.distance > rule.zone.lost * rule.zone.max_d:
        return LOST
    if world.penalty < rule.zone.penalty:
        return PENALTY
    if world.finished and world.held >= rule.hold_frames:
        return SUCCESS
    return TIMEOUT if world.frame >= rule.frame_limit else 0


@kernel
def advance(
    first: int,
    stop: int,
    worlds: Array,
    live: Layouts,
    trails: Array,
    grid: Grid | None,
    rules: Array,
    actions: Array,
    allowed: Array,
    terms: Array,
    outcomes: Array,
) -> None:
    """Take one step in `worlds[first:stop]`. The wheels get `allowed`: what the guard, if any, left of `actions`."""
    all_boxes, routes, trails, rule = borrow(live.boxes), borrow(live.route), borrow(trails), rules[0]
    state = borrow(live.state)
    for at in range(first, stop):
        prefetch(state, worlds[min(at + 2, stop - 1)], BUSY_BYTES)
        index, later = worlds[at], worlds[min(at + 1, stop - 1)]
        prefetch(routes[later], 2 * state[later].waypoint, 64)
        prefetch(all_boxes[later], 0, 640)
        for axis in range(2):
            prefetch(trails[later, axis], state[later].trail_points - 79, 384)
        world, boxes, route, trail = state[index], all_boxes[index], routes[index], trails[index]
        follower, outcome = world.follower, 0
        x, y, heading, cos, sin = follower.x, follower.y, follower.heading, follower.cos, follower.sin
        world.action[0], world.action[1] = actions[index, 0], actions[index, 1]
        speed, turn = command((np.float64(allowed[index, 0]), np.float64(allowed[index, 1])), rule.follower)
        for _ in range(rng.integer(world.rng, rule.frames[0], rule.frames[1])):
            outcome = _frame(world, boxes, route, trail, grid, rule, speed, turn)
            if outcome:
                break
        world.steps += 1
        outcomes[index] = TIMEOUT if outcome == 0 and world.steps >= rule.step_limit else outcome

        judge.locate(world, trail, rule)
        _follower_crashed(world, boxes, grid, rule)
        term = terms[index]
        term.table = judge.reward(world, trail, rule)
        term.failure = -1.0 if COLLISION <= outcome <= PENALTY else 0.0
        term.spacing = min(world.distance - rule.spacing, 0.0)
        term.clearance = min(max(world.clearance, 0.0) / _COMFORT_M - 1.0, 0.0)

        if rule.faults.drift > 0.0:
            x, y = to_frame(follower.x - x, follower.y - y, cos, sin)
            _count_wheels(world, x, y, follower.heading - heading)
        else:
            world.odometry[0], world.odometry[1], world.odometry[2] = follower.x, follower.y, follower.heading
        _sight(world, boxes, grid, rule)
