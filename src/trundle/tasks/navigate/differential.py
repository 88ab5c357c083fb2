"""A differential-drive robot with a body, limits, delay and noisy senses."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from trundle.control import outline, simulated
from trundle.control.guard import TIMING_S, guard
from trundle.control.simulated import Scratch
from trundle.core import rng, threads
from trundle.core.geometry import clip, compose, relative, wrap
from trundle.core.jit import borrow, constants, device, kernel
from trundle.core.portable import Array, Record
from trundle.robots import commands, motion
from trundle.tasks.navigate import barn, episode, senses
from trundle.tasks.navigate.base import NavigateSimulator
from trundle.tasks.navigate.config import NavigateConfig
from trundle.tasks.navigate.episode import RUNNING, Batch, Scene
from trundle.tasks.navigate.robots import body_along_beams
from trundle.tasks.navigate.senses import Senses, guard_limits, speed_blur
from trundle.tasks.reflections import Reflection, joined, negating, swapping
from trundle.tasks.task import Split, Suite
from trundle.worlds import occupancy, shapes

_SWEEP_M = 0.03  # No point of the body moves farther between two tests for a collision.
_POSE_MEMORY_S = 3.0
_UNIT_SPREAD = math.sqrt(3.0)  # Uniform noise within ± this has a standard deviation of 1.

_FIELDS = [
    ("cos", "f8"),
    ("sin", "f8"),
    ("pose_error", "f8", 3),
    ("believed", "f8", 5),  # x, y, heading, speed and turn rate, as odometry and localisation give them.
    # Drawn for each episode.
    ("delay", "f8"),
    ("gain", "f8", 2),
    ("odometry_noise", "f8"),
    ("pose_noise", "f8"),
    ("range_noise", "f8"),
    ("dropout", "f8"),
    # What a pilot works out.
    ("estimate", "f8", 2),  # The present speed and turn rate.
    ("forecast", "f8", 7),  # The `commands.Motion` until the next command reaches the wheels.
    ("expected", "f8", 5),  # `believed`, as it will be by then.
    ("guarded", "i8"),  # Steps in which the guard has cut the command.
    ("sent", commands.SENT),
    ("outline", outline.OUTLINE),
]


class Kit(NamedTuple):
    """What turns the measurements of a batch into observations."""

    senses: Senses
    slices: outline.Slices
    shifted: Array
    """(worlds, beams) float32: the last scan, as from where the robot will be when its next command arrives."""
    obs: Array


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
def _command(world: Record, action: Array, rule: Record, scratch: Scratch) -> float:
    """Send an action to the wheels, through the guard. Returns the share of it that the guard took away."""
    asked = allowed = senses.command(action, rule.reverse_speed, rule.max_speed, rule.max_turn)
    if rule.guard:
        ahead = world.forecast
        foreseen = (ahead[0], ahead[1], ahead[2], ahead[3], ahead[4], ahead[5], ahead[6])
        doubt = TIMING_S * abs(world.estimate[0]), TIMING_S * abs(world.estimate[1])
        allowed = guard(rule.limits, world.outline, foreseen, doubt, asked, rule.dt, scratch.points)
    commands.send(world.sent, world.steps * rule.dt, allowed[0], allowed[1])
    world.guarded += allowed != asked
    return 0.5 * (abs(asked[0] - allowed[0]) / rule.max_speed + abs(asked[1] - allowed[1]) / rule.max_turn)


@device
def _drive(world: Record, scene: Scene, parts: Array, near: Array, rule: Record) -> bool:
    """Move for one step, or until the body touches something. Returns whether it did."""
    count = _gather(scene.shared, world.x, world.y, rule.sweep, near, 0)
    near = near[: _gather(parts, world.x, world.y, rule.sweep, near, count)]
    dt = rule.dt / rule.slices
    for index in range(rule.slices):
        speed, turn, _ = commands.in_force(world.sent, world.steps * rule.dt + (index + 0.5) * dt - world.delay)
        motion.drive(world, speed * world.gain[0], turn * world.gain[1], rule.acceleration, rule.turn_acceleration, dt)
        world.driven += abs(world.speed) * dt
        body = (world.x, world.y, world.heading, rule.body[0], rule.body[1], rule.body[2])
        if len(near) and shapes.overlaps(near, *body):
            return True
        if scene.grid.room.size and occupancy.overlaps(scene.grid, *body):
            return True
    return False


@device
def _measure(index: int, batch: Batch, scene: Scene, rule: Record, fixed: Senses) -> None:
    """Write the scan and `believed`."""
    world, ranges, parts = batch.state[index], batch.ranges[index], batch.parts[index, : batch.courses[index].parts]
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


@device
def _wheel_odometry(world: Record, before: tuple[float, float, float]) -> tuple[float, float, float]:
    """The motion since the pose `before`, in its frame, as the wheels count it."""
    spread = _UNIT_SPREAD * world.odometry_noise
    run, turn = 1.0 + rng.uniform(world.rng, -spread, spread), 1.0 + rng.uniform(world.rng, -spread, spread)
    x, y, heading = relative((world.x, world.y, world.heading), before)
    return run * x, run * y, turn * heading


@device
def _observe(
    index: int, batch: Batch, moved: tuple[float, float, float], rule: Record, kit: Kit, scratch: Scratch
) -> None:
    """Do as a pilot does: renew the outline, and show the policy the moment at which its command will act."""
    world, ranges, shifted = batch.state[index], batch.ranges[index], kit.shifted[index]
    if rule.guard:
        simulated.update(world.outline, ranges, kit.slices, moved, rule.limits, scratch)
    now, believed = world.steps * rule.dt, world.believed
    due = now - world.delay
    last = commands.forecast(world.sent, rule.limits, due - rule.dt, due, world.estimate[0], world.estimate[1])
    speeds = (
        commands.estimate(last[3], believed[3], rule.blur[0]),
        commands.estimate(last[4], believed[4], rule.blur[1]),
    )
    ahead = commands.forecast(world.sent, rule.limits, due, now, speeds[0], speeds[1])
    pose = compose((believed[0], believed[1], believed[2]), ahead[:3])
    world.estimate[0], world.estimate[1] = speeds
    for at, value in enumerate(ahead):
        world.forecast[at] = value
    for at, value in enumerate(pose + ahead[3:5]):
        world.expected[at] = value
    path = batch.paths[index, : batch.courses[index].points]
    world.at = senses.track(path, world.at, pose[0], pose[1], rule.lookahead)
    senses.shift(kit.senses, ranges, ahead[:3], shifted)
    senses.observe(kit.senses, shifted, path, world.at, pose, ahead[3:5], world.action, kit.obs[index])


@kernel
def _begin(worlds: Array, keys: Array, batch: Batch, scene: Scene, rules: Array, kit: Kit) -> None:
    rule, scratch = rules[0], simulated.make_scratch()
    for order, index in enumerate(worlds):
        world = batch.state[index]
        episode.begin(world, batch.courses[index], keys[order], rule)
        motion.place(world, world.x, world.y, world.heading)
        world.sent.count = world.guarded = 0
        world.estimate[0] = world.estimate[1] = 0.0
        outline.start(world.outline, rule.limits)
        world.delay = rng.uniform(world.rng, rule.delay[0], rule.delay[1])
        for axis in range(2):
            world.gain[axis] = rng.uniform(world.rng, rule.gain[0], rule.gain[1])
        world.odometry_noise = rng.uniform(world.rng, rule.odometry_noise[0], rule.odometry_noise[1])
        world.pose_noise = rng.uniform(world.rng, rule.pose_noise[0], rule.pose_noise[1])
        world.range_noise = rng.uniform(world.rng, rule.noise[0], rule.noise[1])
        world.dropout = rng.uniform(world.rng, rule.dropout[0], rule.dropout[1])
        _measure(index, batch, scene, rule, kit.senses)
        _observe(index, batch, (0.0, 0.0, 0.0), rule, kit, scratch)
        episode.mark_trail(world, batch.trails[index])


@kernel
def _step(
    first: int,
    stop: int,
    actions: Array,
    batch: Batch,
    scene: Scene,
    rules: Array,
    kit: Kit,
    terms: Array,
    outcomes: Array,
) -> None:
    rule, (batch, scene) = rules[0], episode.borrowed(batch, scene)
    actions, fixed = borrow(actions), Senses(borrow(kit.senses.body), borrow(kit.senses.rays), *kit.senses[2:])
    kit = Kit(fixed, simulated.borrowed(kit.slices), borrow(kit.shifted), borrow(kit.obs))
    scratch = simulated.make_scratch()
    near = np.empty((len(scene.shared) + batch.parts.shape[1], shapes.COLUMNS))
    for index in range(first, stop):
        if outcomes[index] != RUNNING:
            continue
        world, course, action = batch.state[index], batch.courses[index], actions[index]
        before = (world.x, world.y, world.heading)
        terms[index].guard = _command(world, action, rule, scratch)
        crashed = _drive(world, scene, batch.parts[index, : course.parts], near, rule)
        world.heading = wrap(world.heading)
        episode.note_action(world, action, terms[index])
        _measure(index, batch, scene, rule, fixed)
        _observe(index, batch, _wheel_odometry(world, before), rule, kit, scratch)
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
        self.max_speed, self.body, self.mount = robot.max_speed, robot.body, lidar.mount
        self.lay_out(_FIELDS, lidar.angles())
        travel = max(robot.max_speed, robot.reverse_speed) * robot.gain[1] * config.dt
        swing = math.hypot(*robot.body[:2]) * robot.max_turn * robot.gain[1] * config.dt
        self.rules = constants(
            limits=constants(**guard_limits(config.model_dump())._asdict())[0],
            **self.common_rules(),
            **robot.model_dump(exclude={"footprint"}),
            **lidar.model_dump(),
            body=robot.body,
            guard=config.guard,
            blur=speed_blur(config.model_dump()),
            sweep=robot.reach + travel,
            slices=max(math.ceil((travel + swing) / _SWEEP_M), 4),
        )
        self._angles = lidar.angles() + lidar.mount[2]
        self.senses = senses.make_senses(config.model_dump(), self._angles, body_along_beams(robot, lidar))
        inputs = 2 * lidar.sectors + senses.STATE_INPUTS
        self.observation_space = gymnasium.spaces.Box(-1.0, 1.0, (inputs,))
        self.obs = np.zeros((num_worlds, inputs), np.float32)
        self.shifted = np.zeros_like(self.batch.ranges)
        kit = Kit(self.senses, outline.slice_beams(self._angles), self.shifted, self.obs)
        self._arguments = (self.batch, self.scene, self.rules, kit)

    def _begin(self, worlds: Array, keys: Array) -> None:
        _begin(worlds, keys, *self._arguments)

    def _advance(self, actions: Array) -> None:
        threads.split(_step, self.num_worlds, actions, *self._arguments, self.terms, self.outcome, grain=32)

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"shifted": self.shifted}

    def measures(self) -> dict[str, Array]:
        return super().measures() | {"guarded": self.state.guarded, "steps": self.state.steps}

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        share = float(measures["guarded"].sum() / measures["steps"].sum())
        return super().summarise(measures, success) | ({"guard_share": share} if self.config.guard else {})

    def mirror(self) -> dict[str, Reflection] | None:
        if any(self.mount[1:]):
            return None
        sectors = swapping(np.arange(self.config.lidar.sectors)[::-1])
        rest = negating(senses.STATE_INPUTS, senses.LEFTWARD)
        return {"action": negating(2, [1]), "observation": joined(sectors, joined(sectors, rest))}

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
