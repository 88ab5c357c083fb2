"""Navigating with the shared differential-drive robot."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trundle.control import rig as rigs
from trundle.control.rig import Rig
from trundle.core import records, rng, threads
from trundle.core.geometry import wrap
from trundle.core.jit import device, kernel, prefetch, whole
from trundle.core.lanes import lanes, smallest, spread
from trundle.core.layout import DRIVE, Reflection
from trundle.core.portable import Array
from trundle.robots import motion
from trundle.robots.spec import RobotSpec, to_action, to_command
from trundle.sensors import extras, rays
from trundle.tasks.navigate import barn, episode, senses
from trundle.tasks.navigate.base import NavigateSimulator
from trundle.tasks.navigate.config import DifferentialConfig
from trundle.tasks.navigate.episode import RUNNING, Batch, Params, Scene, World
from trundle.tasks.navigate.senses import Guidance, Senses
from trundle.tasks.navigate.tracking import Tracking
from trundle.tasks.task import Split, Suite
from trundle.worlds import occupancy, shapes
from trundle.worlds.crowds.batch import Watcher

_FASTEST_PERSON = 6.0
_SLOWINGS = (0.0, 0.4, 0.7, 1.0, 1.0)  # The two ends are what is scored, and what a pilot assumes.


class DriveParams(Params):
    sweep: float
    """Metres from its centre that the body can reach in a step."""
    slices: int
    closing: float
    """The most m/s at which a person and the body can near each other."""


class Kit(NamedTuple):
    """A batch's robots, and what turns their measurements into observations."""

    rig: Rig
    senses: Senses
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
def _drive(
    world: World,
    state: rigs.State,
    robot: RobotSpec,
    scene: Scene,
    parts: Array,
    people: Array,
    near: Array,
    params: DriveParams,
) -> bool:
    """Move for one step, or until the body touches something. Returns whether it did. People have moved already."""
    count = _gather(scene.shared, world.x, world.y, params.sweep, near, 0)
    near = near[: _gather(parts[2 * len(people) :], world.x, world.y, params.sweep, near, count)]
    dt, apart, size = params.dt / params.slices, 0.0, (robot.half_length, robot.half_width, robot.radius)
    by_wall = occupancy.clearance(scene.grid, world.x, world.y) <= params.sweep + 2.0 * scene.grid.resolution
    for index in range(params.slices):
        rigs.drive(state, robot, world, state.time + index * dt, dt)
        world.driven += abs(world.speed) * dt
        body = (world.x, world.y, world.heading, robot.half_length, robot.half_width, robot.radius)
        apart -= params.closing * dt
        if len(people) and (apart <= 0.0 or index == params.slices - 1):
            pose, ago = (world.x, world.y, world.cos, world.sin), params.dt - (index + 1) * dt
            apart = episode.meet(world, people, pose, size, ago)
            if apart <= 0.0:
                return True
        if len(near) and shapes.overlaps(near, *body):
            return True
        if by_wall and occupancy.overlaps(scene.grid, *body):
            return True
    return False


@device
def _sense(index: int, batch: Batch, scene: Scene, params: DriveParams, kit: Kit) -> None:
    """The policy is shown the moment at which its command will act."""
    world, course, ranges, shifted = batch.state[index], batch.courses[index], batch.ranges[index], kit.shifted[index]
    parts, path = batch.parts[index, : course.parts], batch.paths[index, : course.points]
    state, lidar = kit.rig.states[index], kit.rig.models[0].lidar
    rays.scan(scene.grid, scene.shared, parts, rigs.lidar_pose(world, lidar), scene.beams, lidar.max_range, ranges)
    gaps = spread(1e9)
    for at in lanes(len(ranges)):
        gaps = np.minimum(gaps, ranges[at] - kit.senses.body[at])
    world.gap = smallest(gaps)
    rigs.sense(state, kit.rig, world, world.steps * params.dt, ranges, world.rng)
    ahead, expected = state.forecast, state.expected
    pose, speeds = (expected[0], expected[1], expected[2]), (expected[3], expected[4])
    world.at = senses.track(path, world.at, pose[0], pose[1], params.lookahead)
    senses.shift(kit.senses, ranges, (ahead[0], ahead[1], ahead[2]), shifted)
    senses.observe(kit.senses, shifted, path, world.at, pose, speeds, world.action, kit.obs[index])


@device
def _fetch(index: int, batch: Batch, kit: Kit) -> None:
    """Start to load a world, while the one before it is stepped."""
    prefetch(batch.state, index, batch.state.itemsize)
    prefetch(batch.courses, index, batch.courses.itemsize)
    prefetch(kit.rig.states, index, kit.rig.states.itemsize)
    prefetch(batch.paths[index], 0, 256)
    prefetch(batch.parts[index], 0, min(batch.parts.strides[0], 2048))
    prefetch(batch.ranges[index], 0, batch.ranges.strides[0])
    prefetch(kit.obs[index], 0, kit.obs.strides[0])


@kernel
def _begin(worlds: Array, keys: Array, batch: Batch, scene: Scene, rules: Array, kit: Kit) -> None:
    params = rules[0]
    for order, index in enumerate(worlds):
        world = batch.state[index]
        episode.begin(world, batch.courses[index], keys[order], params)
        motion.place(world, world.x, world.y, world.heading)
        state = kit.rig.states[index]
        if len(kit.rig.models) > 1:
            state.model = rng.integer(world.rng, whole(0), len(kit.rig.models) - 1)
        rigs.begin(state, kit.rig.models[state.model], world, world.rng)
        _sense(index, batch, scene, params, kit)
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
    params, near = rules[0], np.empty((len(scene.shared) + batch.parts.shape[1], shapes.COLUMNS))
    for index in range(first, stop):
        _fetch(min(index + 1, stop - 1), batch, kit)
        if outcomes[index] != RUNNING:
            continue
        world, course, action, state = batch.state[index], batch.courses[index], actions[index], kit.rig.states[index]
        model, before = kit.rig.models[state.model], (world.x, world.y, world.heading)
        terms[index].guard = rigs.command(state, model, to_command(action, model.robot), params.dt)
        parts = batch.parts[index, : course.parts]
        crashed = _drive(world, state, model.robot, scene, parts, batch.people[index], near, params)
        world.heading = wrap(world.heading)
        episode.note_action(world, action, terms[index])
        _sense(index, batch, scene, params, kit)
        path = batch.paths[index, : course.points]
        outcomes[index] = episode.finish_step(world, path, before[:2], crashed, params, terms[index])
        radius = 0.5 * (model.limits.reach + model.robot.half_width + model.robot.radius)
        terms[index].ramming = min(max(world.closing, 0.0), 1.0)
        terms[index].crowding = episode.crowding(world, batch.people[index], radius)
        if batch.flows.shape[1]:
            terms[index].progress = barn.gain(batch.flows[index], before, world, terms[index].progress)
        episode.mark_trail(world, batch.trails[index])


class DifferentialSimulator(NavigateSimulator[DifferentialConfig]):
    def __init__(
        self,
        config: DifferentialConfig,
        num_worlds: int,
        seed: int = 0,
        split: Split = "train",
        suite: Suite | None = None,
    ) -> None:
        super().__init__(config if suite else config.for_split(split), num_worlds, seed, split, suite)
        robot, lidar = self.robot, self.lidar = config.robot.spec(), config.lidar.spec()
        self.max_speed, self.body, self.mount = robot.max_speed, robot.body, lidar.mount
        self.lay_out(World, lidar.angles(), Watcher(robot.reach, lidar.max_range, lidar.height))
        sweep = robot.reach + max(robot.max_speed, robot.reverse_speed) * robot.gain[1] * config.dt
        closing = (sweep - robot.reach) / config.dt + robot.reach * robot.max_turn + _FASTEST_PERSON
        slices = rigs.slices_in_step(robot, config.dt)
        self.rules = records.one(DriveParams, **self.common_rules(), sweep=sweep, slices=slices, closing=closing)
        self._extras = {name: setting for name, setting in config.extras.model_dump().items() if setting}
        least, tracked = config.randomise.least_acceleration, config.tracker.observed
        layout = senses.layout(lidar, self._extras, tracked)
        guidance = Guidance(config.goal_radius, config.lookahead, tracked, least)
        self.specs = {"robot": robot, "lidar": lidar, "extras": self._extras, "guidance": guidance}
        self.layouts, self.observation_space = {"observation": layout}, layout.space()
        self.obs, self.shifted = np.zeros((num_worlds, layout.size), np.float32), np.zeros_like(self.batch.ranges)
        slower = [robot.slowed(least, share) for share in _SLOWINGS] if least and split == "train" else []
        self.rig = rigs.make_rig(robot, lidar, config.guard, num_worlds, slower)
        self.rig.models["outlined"] |= tracked
        kit = Kit(self.rig, senses.make_senses(robot, lidar, config.lookahead), self.shifted, self.obs)
        self._arguments = (self.batch, self.scene, self.rules, kit)
        self._tracking: Tracking | None = None
        if tracked:
            self.track_people()

    def track_people(self) -> Tracking:
        """Keep the robots' tracks from now on, whether or not the policy observes them."""
        if self._tracking is None:
            config, world = self.config, (self.batch, self.scene, self.rig)
            self._tracking = Tracking(config.tracker, self.lidar, config.dt, self.split == "train", world)
            if self._counts[1]:
                self._tracking.begin(np.flatnonzero(self.outcome == RUNNING))
        return self._tracking

    def _begin(self, worlds: Array, keys: Array) -> None:
        _begin(worlds, keys, *self._arguments)
        if self._tracking:
            self._tracking.begin(worlds)
        self._add_inputs()

    def _advance(self, actions: Array) -> None:
        running = np.flatnonzero(self.outcome == RUNNING)
        self._move_people()
        threads.split(_step, self.num_worlds, actions, *self._arguments, self.terms, self.outcome, grain=32)
        if self._tracking:
            self._tracking.update(running)
        self._add_inputs()

    def _add_inputs(self) -> None:
        """Those that follow the kernels' own."""
        if self._tracking and self.config.tracker.observed:
            first = self.layouts["observation"].starts["dangers"]
            self.obs[:, first : first + self._tracking.obs.shape[1]] = self._tracking.obs
        if self._extras:
            values = extras.read(self._extras, extras.Readings(self.rig.states["expected"], self.shifted, self.lidar))
            self.obs[:, -values.shape[1] :] = values

    def arrays(self) -> dict[str, Array]:
        own = records.fields("rig", self.rig.states) | {"shifted": self.shifted}
        return super().arrays() | own | (self._tracking.arrays() if self._tracking else {})

    def measures(self) -> dict[str, Array]:
        guarded = {"guarded": self.rig.states["guarded"], "steps": self.state.steps}
        return super().measures() | (guarded if self.config.guard else {})

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        return super().summarise(measures, success) | rigs.guard_share(measures)

    def mirror(self) -> dict[str, Reflection] | None:
        reflections = {"action": DRIVE.reflection(), "observation": self.layouts["observation"].reflection()}
        return None if any(self.mount[1:]) else reflections

    def action_for(self, speed: Array, turn: Array) -> Array:
        """The action that commands these m/s and rad/s."""
        return np.clip(np.stack(to_action(speed, turn, self.robot), axis=-1), -1.0, 1.0).astype(np.float32)

    def steer(self, forward: float, left: float) -> Array:
        return self.action_for(np.array(forward * self.max_speed), np.array(left * self.robot.max_turn))

    def metadata(self) -> dict[str, Any]:
        beams = {"beam_angles": self.lidar.bearings().tolist(), "max_range": self.lidar.max_range}
        return {**beams, **self.robot.action_scales()}
