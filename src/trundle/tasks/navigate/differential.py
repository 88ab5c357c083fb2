"""A differential-drive robot with a body, limits, delay and noisy senses."""

import math
from typing import Any

import gymnasium
import numpy as np

from trundle import threads
from trundle.sim import motion, occupancy, rng, shapes
from trundle.sim.geometry import clip, wrap
from trundle.sim.jit import borrow, constants, device, kernel
from trundle.sim.portable import Array, Record
from trundle.tasks.navigate import barn, episode, senses
from trundle.tasks.navigate.base import NavigateSimulator
from trundle.tasks.navigate.config import NavigateConfig
from trundle.tasks.navigate.episode import RUNNING, Batch, Scene
from trundle.tasks.navigate.robots import MAX_DELAY_STEPS, body_along_beams
from trundle.tasks.navigate.senses import Senses
from trundle.tasks.task import Split, Suite

_SWEEP_M = 0.03  # No point of the body moves farther between two tests for a collision.
_POSE_MEMORY_S = 3.0
_UNIT_SPREAD = math.sqrt(3.0)  # Uniform noise within ± this has a standard deviation of 1.

_FIELDS = [
    ("cos", "f8"),
    ("sin", "f8"),
    ("commands", "f8", (MAX_DELAY_STEPS + 1, 2)),  # Speed and turn rate, newest first.
    ("pose_error", "f8", 3),
    ("believed", "f8", 5),  # x, y, heading, speed and turn rate, as odometry and localisation give them.
    # Drawn for each episode.
    ("delay", "f8"),
    ("gain", "f8", 2),
    ("odometry_noise", "f8"),
    ("pose_noise", "f8"),
    ("range_noise", "f8"),
    ("dropout", "f8"),
]


@device
def _gather(parts: Array, x: float, y: float, reach: float, near: Array, count: int) -> int:
    """Append to `near` the parts that may lie within `reach`, and return how many it then holds."""
    for row in range(len(parts)):
        dx, dy, radius = parts[row, shapes.X] - x, parts[row, shapes.Y] - y, parts[row, shapes.RADIUS]
        if radius == 0.0 or dx * dx + dy * dy <= (reach + radius) ** 2:
            for column in range(shapes.COLUMNS):
                near[count, column] = parts[row, column]
            count += 1
    return count


@device
def _drive(world: Record, action: Array, scene: Scene, parts: Array, near: Array, rule: Record) -> bool:
    """Move for one step, or until the body touches something. Returns whether it did."""
    for age in range(MAX_DELAY_STEPS, 0, -1):
        world.commands[age, 0], world.commands[age, 1] = (
            world.commands[age - 1, 0],
            world.commands[age - 1, 1],
        )
    speed, turn = senses.command(action, rule.reverse_speed, rule.max_speed, rule.max_turn)
    world.commands[0, 0], world.commands[0, 1] = speed * world.gain[0], turn * world.gain[1]
    count = _gather(scene.shared, world.x, world.y, rule.sweep, near, 0)
    near = near[: _gather(parts, world.x, world.y, rule.sweep, near, count)]
    dt = rule.dt / rule.slices
    for index in range(rule.slices):
        age = max(math.ceil((world.delay - (index + 0.5) * dt) / rule.dt), 0)
        speed, turn = world.commands[age, 0], world.commands[age, 1]
        motion.drive(world, speed, turn, rule.acceleration, rule.turn_acceleration, dt)
        world.driven += abs(world.speed) * dt
        body = (world.x, world.y, world.heading, rule.body[0], rule.body[1], rule.body[2])
        if len(near) and shapes.overlaps(near, *body):
            return True
        if scene.grid.room.size and occupancy.overlaps(scene.grid, *body):
            return True
    return False


@device
def _sense(index: int, batch: Batch, scene: Scene, rule: Record, fixed: Senses, obs: Array) -> None:
    world, course, ranges = batch.state[index], batch.courses[index], batch.ranges[index]
    parts, path = batch.parts[index, : course.parts], batch.paths[index, : course.points]
    if batch.walks.shape[1]:
        episode.move_people(world, scene, parts, batch.walks[index], rule)
    x = world.x + world.cos * rule.mount[0] - world.sin * rule.mount[1]
    y = world.y + world.sin * rule.mount[0] + world.cos * rule.mount[1]
    episode.scan(scene, parts, x, y, world.heading + rule.mount[2], rule.max_range, ranges)

    stream, gap, full = world.rng, 1e9, np.float32(rule.max_range)
    dropout, spread = world.dropout, _UNIT_SPREAD * world.range_noise
    for beam in range(len(ranges)):
        gap = min(gap, ranges[beam] - fixed.body[beam])
        luck = rng.uniform(stream, 0.0, 1.0)  # One draw serves both: what is over `dropout` is uniform too.
        noisy = ranges[beam] + spread * (2.0 * (luck - dropout) / (1.0 - dropout) - 1.0)
        seen = (ranges[beam] < full) & (luck >= dropout)
        ranges[beam] = clip(noisy, rule.min_range, rule.max_range) if seen else full
    world.gap = gap

    keep = math.exp(-rule.dt / _POSE_MEMORY_S) if world.steps else 0.0
    for axis, true in enumerate((world.x, world.y, world.heading)):
        fresh = world.pose_noise * math.sqrt(1.0 - keep * keep) * rng.uniform(stream, -_UNIT_SPREAD, _UNIT_SPREAD)
        world.pose_error[axis] = keep * world.pose_error[axis] + fresh
        world.believed[axis] = true + world.pose_error[axis]
    spread = _UNIT_SPREAD * world.odometry_noise
    world.believed[3] = world.speed + rule.max_speed * rng.uniform(stream, -spread, spread)
    world.believed[4] = world.turn_rate + rule.max_turn * rng.uniform(stream, -spread, spread)
    pose, speeds = (
        (world.believed[0], world.believed[1], world.believed[2]),
        (world.believed[3], world.believed[4]),
    )
    world.at = senses.track(path, world.at, pose[0], pose[1], rule.lookahead)
    senses.observe(fixed, ranges, path, world.at, pose, speeds, world.action, obs)


@kernel
def _begin(worlds: Array, keys: Array, batch: Batch, scene: Scene, rules: Array, fixed: Senses, obs: Array) -> None:
    rule = rules[0]
    for order, index in enumerate(worlds):
        world = batch.state[index]
        episode.begin(world, batch.courses[index], keys[order], rule)
        motion.place(world, world.x, world.y, world.heading)
        world.commands[:, :] = 0.0
        world.delay = rng.uniform(world.rng, rule.delay[0], rule.delay[1])
        for axis in range(2):
            world.gain[axis] = rng.uniform(world.rng, rule.gain[0], rule.gain[1])
        world.odometry_noise = rng.uniform(world.rng, rule.odometry_noise[0], rule.odometry_noise[1])
        world.pose_noise = rng.uniform(world.rng, rule.pose_noise[0], rule.pose_noise[1])
        world.range_noise = rng.uniform(world.rng, rule.noise[0], rule.noise[1])
        world.dropout = rng.uniform(world.rng, rule.dropout[0], rule.dropout[1])
        _sense(index, batch, scene, rule, fixed, obs[index])
        episode.mark_trail(world, batch.trails[index])


@kernel
def _step(
    first: int,
    stop: int,
    actions: Array,
    batch: Batch,
    scene: Scene,
    rules: Array,
    fixed: Senses,
    obs: Array,
    terms: Array,
    outcomes: Array,
) -> None:
    rule, (batch, scene) = rules[0], episode.borrowed(batch, scene)
    actions, obs, fixed = borrow(actions), borrow(obs), Senses(borrow(fixed.body), borrow(fixed.rays), *fixed[2:])
    near = np.empty((len(scene.shared) + batch.parts.shape[1], shapes.COLUMNS))
    for index in range(first, stop):
        if outcomes[index] != RUNNING:
            continue
        world, course, action = batch.state[index], batch.courses[index], actions[index]
        before = (world.x, world.y, world.heading)
        crashed = _drive(world, action, scene, batch.parts[index, : course.parts], near, rule)
        world.heading = wrap(world.heading)
        episode.note_action(world, action, terms[index])
        _sense(index, batch, scene, rule, fixed, obs[index])
        path = batch.paths[index, : course.points]
        outcomes[index] = episode.finish_step(world, path, before[:2], crashed, rule, terms[index])
        if batch.flows.shape[1]:
            terms[index].progress = barn.gain(batch.flows[index], before, world, terms[index].progress)
        episode.mark_trail(world, batch.trails[index])


class DifferentialSimulator(NavigateSimulator):
    def __init__(
        self,
        config: NavigateConfig,
        num_worlds: int,
        seed: int = 0,
        split: Split = "train",
        suite: Suite | None = None,
    ) -> None:
        super().__init__(config, num_worlds, seed, split, suite)
        robot, lidar = config.robot, config.lidar
        self.max_speed, self.mount = robot.max_speed, lidar.mount
        self.lay_out(_FIELDS, lidar.angles())
        travel = max(robot.max_speed, robot.reverse_speed) * robot.gain[1] * config.dt
        swing = math.hypot(*robot.body[:2]) * robot.max_turn * robot.gain[1] * config.dt
        self.rules = constants(
            **self.common_rules(),
            **robot.model_dump(exclude={"footprint"}),
            **lidar.model_dump(),
            body=robot.body,
            sweep=robot.reach + travel,
            slices=max(math.ceil((travel + swing) / _SWEEP_M), 4),
        )
        self._angles = lidar.angles() + lidar.mount[2]
        self.senses = senses.make_senses(config.model_dump(), self._angles, body_along_beams(robot, lidar))
        inputs = 2 * lidar.sectors + senses.STATE_INPUTS
        self.observation_space = gymnasium.spaces.Box(-1.0, 1.0, (inputs,))
        self.obs = np.zeros((num_worlds, inputs), np.float32)
        self._arguments = (self.batch, self.scene, self.rules, self.senses, self.obs)

    def _begin(self, worlds: Array, keys: Array) -> None:
        _begin(worlds, keys, *self._arguments)

    def _advance(self, actions: Array) -> None:
        threads.split(_step, self.num_worlds, actions, *self._arguments, self.terms, self.outcome, grain=32)

    def action_for(self, speed: Array, turn: Array) -> Array:
        """The action that commands these m/s and rad/s."""
        robot = self.config.robot
        forward = 2.0 * (speed + robot.reverse_speed) / (robot.max_speed + robot.reverse_speed) - 1.0
        return np.clip(np.stack([forward, turn / robot.max_turn], axis=-1), -1.0, 1.0).astype(np.float32)

    def steer(self, forward: float, left: float) -> Array:
        return self.action_for(np.array(forward * self.max_speed), np.array(left * self.config.robot.max_turn))

    def metadata(self) -> dict[str, Any]:
        robot = self.config.robot
        return {
            "beam_angles": self._angles.tolist(),
            "body_along_beams": self.senses.body.tolist(),
            "max_range": self.config.lidar.max_range,
            "action_low": [0.0 - robot.reverse_speed, -robot.max_turn],
            "action_high": [robot.max_speed, robot.max_turn],
            "action_units": ["m/s", "rad/s"],
        }
