"""The kernels: begin an episode, and take a step after the crowd has."""

import math
from typing import NamedTuple

import numpy as np

from trundle.control import rig as rigs
from trundle.control.outline import Sectors
from trundle.control.rig import Rig
from trundle.core import rng
from trundle.core.geometry import clip, norm, to_frame, wrap
from trundle.core.jit import device, kernel, whole
from trundle.core.lanes import local
from trundle.core.portable import Array
from trundle.robots import motion
from trundle.robots.spec import UNIT_SPREAD, RobotSpec
from trundle.sensors import rays
from trundle.sensors.people import model as tracker
from trundle.tasks.follow.person import senses, walk
from trundle.tasks.follow.person.state import (
    COLLISION,
    LOST,
    RUNNING,
    SUCCESS,
    TIMEOUT,
    WALL,
    Batch,
    Rules,
    Terms,
    World,
)
from trundle.worlds import occupancy
from trundle.worlds.crowds import bodies
from trundle.worlds.occupancy import Grid

PERSONAL_ZONE = (0.45, 1.2)
"""Metres between bodies."""
_HOLD_S = 2.0  # After the walk's end, in which the robot must not run into them.
_COMFORT_M, _MOST_NOISE_M = 0.4, 0.05
_HEADWAY_S = 0.7  # A robot at a walk needs about this much more to stop for someone who turns back.
_CREEP = 0.1  # m/s. A robot that closes more slowly was walked into.


class Setup(NamedTuple):
    """What every world of a batch has in common."""

    rules: Array
    grid: Grid
    rig: Rig
    """With a model for each robot that an episode may draw."""
    narrow: Sectors
    """For the guard of one with a blind back."""


@device
def _drive(world: World, state: rigs.State, robot: RobotSpec, people: Array, grid: Grid, rules: Rules) -> bool:
    """Move for one step, or until the body touches something. Returns whether it did."""
    dt, body = rules.dt / rules.slices, (robot.half_length, robot.half_width, robot.radius)
    crowded = world.gap < (robot.max_speed + 4.0) * rules.dt
    for index in range(rules.slices):
        rigs.drive(state, robot, world, state.time + index * dt, dt)
        if occupancy.overlaps(grid, world.x, world.y, world.heading, *body):
            world.hit, world.drove_into = WALL, True
            return True
        if crowded or index == rules.slices - 1:
            pose, ago = (world.x, world.y, world.cos, world.sin), (rules.slices - 1 - index) * dt
            world.gap, world.hit = bodies.gap(people, pose, body, ago)
            if world.gap <= 0.0:
                closing = bodies.closing(people[world.hit], pose, body, world.speed, world.turn_rate, ago)
                world.drove_into = closing > _CREEP
                return True
    return False


@device
def _sight(world: World, people: Array) -> None:
    """Measure where the person is. The first step always does: the robot has been shown whom to follow."""
    model, x, y = world.tracker, people[0].x, people[0].y
    world.sighted = model.seen[0] != 0
    if world.told or world.steps == 0:
        spread = UNIT_SPREAD * world.noise
        x, y = x + rng.uniform(world.rng, -spread, spread), y + rng.uniform(world.rng, -spread, spread)
        world.sighted = world.sighted or world.steps == 0
    elif world.sighted:
        slot = model.slot[0]
        world.sighted, x, y = slot >= 0 and model.tracks.unseen[slot] == 0.0, model.tracks.x[slot], model.tracks.y[slot]
    world.sighting[0], world.sighting[1] = to_frame(x - world.x, y - world.y, world.cos, world.sin)


@device
def _sense(index: int, batch: Batch, setup: Setup, places: Array) -> None:
    world, ranges, rules, state = batch.state[index], batch.ranges[index], setup.rules[0], setup.rig.states[index]
    count, masked = batch.crowds[index].slots, rules.masked if state.model and world.shown.blind_back else 0
    rig = Rig(setup.rig.models, setup.rig.states, setup.rig.beams, setup.narrow if masked else setup.rig.sectors)
    people, parts, model = batch.people[index], batch.parts[index], rig.models[state.model]
    scanner, reach, time = rigs.lidar_pose(world, model.lidar), model.lidar.max_range, world.steps * rules.dt
    rays.scan(setup.grid, parts[:0], parts[: 2 * count], scanner, rig.beams, reach, ranges)
    for beam in range(masked):
        ranges[beam] = ranges[-1 - beam] = 0.0
    xs, ys, radii = places[0, :count], places[1, :count], places[2, :count]
    for row in range(count):
        xs[row], ys[row], radii[row] = people[row].x if people[row].present else 1e9, people[row].y, people[row].radius
    tracker.step(world.tracker, world.rng, rules.dt, xs, ys, radii, scanner, rig.beams, ranges, reach)
    rigs.sense(state, rig, world, time, ranges, world.rng)
    _sight(world, people)
    world.distance = norm(people[0].x - world.x, people[0].y - world.y)
    world.unseen = 0.0 if world.tracker.seen[0] else world.unseen + rules.dt
    pose, ahead = (world.x, world.y, world.heading), rigs.outlook(state)[0]
    senses.remember(world.memory, time, pose, world.sighted, (world.sighting[0], world.sighting[1]))
    senses.observe(
        world.shown, model.robot, world.memory, world.tracker.tracks, state.outline, pose, ahead, batch.obs[index]
    )
    walk.steer(world, people, rules, model.robot.max_speed)
    batch.robots[index, 0], batch.robots[index, 1] = world.x, world.y


@device
def _judge(world: World, people: Array, robot: RobotSpec, crashed: bool, rules: Rules, term: Terms) -> int:
    """Write the reward terms that follow from the new state, and return the outcome."""
    beyond, pose = world.distance - world.shown.distance, (world.x, world.y, world.cos, world.sin)
    headway = _HEADWAY_S * norm(people[0].vx, people[0].vy)
    term.near = max(1.0 - max(-beyond, 0.04 * beyond, 0.5 * (beyond - headway)), -0.6)
    term.hidden = world.unseen > 0.0
    ahead, _ = to_frame(people[0].x - world.x, people[0].y - world.y, world.cos, world.sin)
    term.facing = 0.5 - 0.5 * ahead / (world.distance + 1e-9)
    aside = abs((world.y - people[0].y) * people[0].cos - (world.x - people[0].x) * people[0].sin)
    slow_back = 1.0 if world.shown.blind_back else clip(1.5 - robot.reverse_speed, 0.0, 1.0)
    term.wake = slow_back * max(1.0 - aside / (robot.half_width + robot.radius + people[0].radius + _COMFORT_M), 0.0)
    term.closeness = clip(1.0 - world.gap / _COMFORT_M, 0.0, 1.0)
    gap, _ = bodies.gap(people[:1], pose, (robot.half_length, robot.half_width, robot.radius), 0.0)
    world.total_distance += world.distance
    world.personal += PERSONAL_ZONE[0] <= gap <= PERSONAL_ZONE[1]
    world.hidden += world.unseen > 0.0
    if crashed:
        term.collision = 1.0
        return COLLISION
    if world.unseen > rules.patience:
        term.lost = 1.0
        return LOST
    if world.finished >= _HOLD_S and world.unseen == 0.0:
        return SUCCESS
    return TIMEOUT if world.steps >= world.limit else RUNNING


@device
def _begin(index: int, key: int, batch: Batch, setup: Setup) -> None:
    world, rules, state, people = batch.state[index], setup.rules[0], setup.rig.states[index], batch.people[index]
    stream, view, course = world.rng, world.shown, world.course
    stream[0], state.model, view.distance, view.blind_back = key, 0, rules.distance, rules.blind_back
    heading = math.atan2(course.route[0, 1] - course.start[1], course.route[0, 0] - course.start[0])
    if rng.uniform(stream, 0.0, 1.0) < rules.variety:
        state.model = rng.integer(stream, whole(1), len(setup.rig.models) - 1)
        view.blind_back = rules.blind_back or rng.uniform(stream, 0.0, 1.0) < 0.4
        heading += 0.6 * rng.normal(stream)
        if rng.uniform(stream, 0.0, 1.0) < 0.5:
            view.distance = rng.uniform(stream, rules.distances[0], rules.distances[1])
    model = setup.rig.models[state.model]
    motion.place(world, course.start[0], course.start[1], heading)
    rigs.begin(state, model, world, stream)
    tracker.reset(world.tracker, stream, _MOST_NOISE_M)
    walk.begin(world, people, batch.crowds[index], rules, model.robot.max_speed)
    bodies.outline(people, batch.crowds[index].height, batch.parts[index])
    world.told = rng.uniform(stream, 0.0, 1.0) < rules.told
    world.noise, view.delay = rng.uniform(stream, rules.noise[0], rules.noise[1]), state.delay
    world.steps = world.personal = world.hidden = world.memory.points = 0
    world.gap = world.unseen = world.total_distance = world.turning = view.action[0] = view.action[1] = 0.0


@kernel
def run(
    first: int,
    stop: int,
    worlds: Array,
    keys: Array,
    actions: Array,
    batch: Batch,
    setup: Setup,
    terms: Array,
    ends: Array,
) -> None:
    """Begin episodes in `worlds` if there are `keys`, and else step them. As two kernels it would compile twice."""
    rules, places, crashed = setup.rules[0], local((3, batch.people.shape[1]), np.float64), False
    for order in range(first, stop):
        index = worlds[order]
        world, state, action, term = batch.state[index], setup.rig.states[index], actions[index], terms[index]
        people, model = batch.people[index, : batch.crowds[index].slots], setup.rig.models[state.model]
        if len(keys):
            _begin(index, keys[order], batch, setup)
        else:
            asked, last = senses.to_command(action, model.robot), world.shown.action
            term.guard = rigs.command(state, model, asked, rules.dt)
            crashed = _drive(world, state, model.robot, people, setup.grid, rules)
            term.jerk = (action[0] - last[0]) ** 2 + (action[1] - last[1]) ** 2
            world.turning += abs(action[1] - last[1])
            world.heading, world.steps, last[0], last[1] = wrap(world.heading), world.steps + 1, action[0], action[1]
        _sense(index, batch, setup, places)
        if not len(keys):
            ends[index] = _judge(world, people, model.robot, crashed, rules, term)
