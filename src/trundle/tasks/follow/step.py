"""Starting and stepping episodes: motion, collisions, rewards, endings, and what the follower measures."""

import math

from trundle.control import rig as rigs
from trundle.control.rig import Rig
from trundle.core import rng
from trundle.core.geometry import norm, to_frame
from trundle.core.jit import device, inline, kernel, prefetch
from trundle.core.portable import Array
from trundle.robots.motion import drive
from trundle.robots.spec import to_command
from trundle.tasks.follow import judge, leader, scene
from trundle.tasks.follow.state import (
    BUSY_BYTES,
    COLLISION,
    LEADER_CRASH,
    LOST,
    PENALTY,
    SUCCESS,
    TIMEOUT,
    Layouts,
    Params,
    World,
)
from trundle.worlds.occupancy import Grid

_COMFORT_M = 0.3


@device
def _sight(world: World, boxes: Array, grid: Grid | None, params: Params) -> None:
    """Measure the leader. It is always seen at the start."""
    faults, time = params.faults, world.frame * params.frame_s
    while faults.missed > 0.0 and time >= world.gap[1]:
        mean_spell = 0.5 * faults.longest_gap * (1.0 - faults.missed) / faults.missed
        world.gap[0] = world.gap[1] - mean_spell * math.log(1.0 - rng.uniform(world.rng, 0.0, 1.0))
        world.gap[1] = world.gap[0] + rng.uniform(world.rng, 0.0, faults.longest_gap)
    missed = world.gap[0] <= time < world.gap[1]
    hidden = faults.line_of_sight and not scene.sees_leader(world, boxes, grid, params)
    world.seen = world.steps == 0 or not (missed or hidden)
    if world.seen:
        world.sighting[0], world.sighting[1] = world.leader.x, world.leader.y
        if faults.leader_noise > 0.0:
            world.sighting[0] += faults.leader_noise * rng.normal(world.rng)
            world.sighting[1] += faults.leader_noise * rng.normal(world.rng)


@device
def _count_wheels(world: World, ahead: float, left: float, turn: float) -> None:
    """Add a step's motion, in the frame of its start, to the odometry."""
    pose, scale = world.odometry, world.odometry_scale
    x, y = to_frame(ahead, left, math.cos(pose[2]), -math.sin(pose[2]))
    pose[0] += scale[0] * x
    pose[1] += scale[0] * y
    pose[2] += scale[1] * turn


@device
def _follower_crashed(world: World, boxes: Array, grid: Grid | None, params: Params) -> bool:
    """Renews `clearance`."""
    hull = params.robot
    room, gap = scene.spare_room(world, boxes, grid, world.follower, hull), scene.mover_gap(world, params)
    world.clearance = min(room, gap)
    return gap <= 0.0 or (room <= 0.0 and scene.crashed(world, boxes, grid, world.follower, hull, params.upright))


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
    rig: Rig | None,
) -> None:
    """Start `worlds` from these `rows` of `source`."""
    params = rules[0]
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
        if rig is not None:
            rigs.begin(rig.states[index], rig.models[0], world.follower, world.rng.copy())
        rng.skip(world.rng)
        for axis in range(2):
            world.odometry_scale[axis] = 1.0 + math.copysign(params.faults.drift, rng.uniform(world.rng, -1.0, 1.0))
        world.odometry[0], world.odometry[1] = world.follower.x, world.follower.y
        world.odometry[2], world.action[0] = world.follower.heading, -1.0
        x, y = world.leader.x - world.follower.x, world.leader.y - world.follower.y
        world.distance = norm(x, y)
        judge.extend(world, trails[index], world.distance, x / (world.distance + 1e-12), y / (world.distance + 1e-12))
        judge.locate(world, trails[index], params)
        _follower_crashed(world, boxes, grid, params)
        _sight(world, boxes, grid, params)


@inline
def _frame(world: World, boxes: Array, route: Array, trail: Array, grid: Grid | None, params: Params) -> int:
    """After the follower's move, run the rest of a frame, and return the outcome or 0.

    Each exact test waits until the robots have moved far enough for its answer to have changed.
    """
    follower, ahead, dt = world.follower, world.leader, params.frame_s
    leader.move(world, route, params)
    judge.extend(world, trail, ahead.speed * dt, ahead.cos, ahead.sin)
    world.frame += 1
    world.distance = norm(ahead.x - follower.x, ahead.y - follower.y)

    world.place_slack -= (abs(follower.speed) + ahead.speed) * dt
    if world.place_slack <= 0.0:
        judge.locate(world, trail, params)
    reward = judge.reward(world, trail, params)
    world.penalty = world.penalty + reward if reward < 0.0 else 0.0
    world.held += world.finished and world.zone_distance <= params.zone.dev

    sweep = 2.0 * (params.robot.half_length + params.robot.half_width + params.robot.radius)
    world.clearance -= abs(follower.speed) * dt
    if params.movers.count:
        world.clearance -= (params.movers.speed[1] + 0.5 * sweep * abs(follower.turn_rate)) * dt
    if world.clearance <= 0.0 and _follower_crashed(world, boxes, grid, params):
        return COLLISION
    if world.distance < 0.71 * (sweep + params.leader.length + params.leader.width) and scene.robots_touch(
        world, params
    ):
        return COLLISION
    if world.leader_clearance <= 0.0 and leader.crashed(world, boxes, grid, params):
        return LEADER_CRASH
    if world.distance > params.zone.lost * params.zone.max_d:
        return LOST
    if world.penalty < params.zone.penalty:
        return PENALTY
    if world.finished and world.held >= params.hold_frames:
        return SUCCESS
    return TIMEOUT if world.frame >= params.frame_limit else 0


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
    rig: Rig | None,
    terms: Array,
    outcomes: Array,
) -> None:
    """Take one step in `worlds[first:stop]`. With a `rig`, the commands have been sent; without, they act at once."""
    all_boxes, routes, params = live.boxes, live.route, rules[0]
    state, robot = live.state, params.robot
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
        speed, turn = to_command(world.action, robot)
        for _ in range(rng.integer(world.rng, params.frames[0], params.frames[1])):
            if rig is not None:
                rigs.drive(rig.states[index], robot, follower, world.frame * params.frame_s, params.frame_s)
            else:
                drive(follower, speed, turn, robot.acceleration, robot.turn_acceleration, params.frame_s)
            outcome = _frame(world, boxes, route, trail, grid, params)
            if outcome:
                break
        world.steps += 1
        outcomes[index] = TIMEOUT if outcome == 0 and world.steps >= params.step_limit else outcome

        judge.locate(world, trail, params)
        _follower_crashed(world, boxes, grid, params)
        term = terms[index]
        term.table = judge.reward(world, trail, params)
        term.failure = -1.0 if COLLISION <= outcome <= PENALTY else 0.0
        term.spacing = min(world.distance - params.spacing, 0.0)
        term.clearance = min(max(world.clearance, 0.0) / _COMFORT_M - 1.0, 0.0)

        if params.faults.drift > 0.0:
            x, y = to_frame(follower.x - x, follower.y - y, cos, sin)
            _count_wheels(world, x, y, follower.heading - heading)
        else:
            world.odometry[0], world.odometry[1], world.odometry[2] = follower.x, follower.y, follower.heading
        _sight(world, boxes, grid, params)
