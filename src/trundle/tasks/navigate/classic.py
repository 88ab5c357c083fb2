"""The vehicle of SAC-for-Path-Planning: a point that cannot stop, with 128 beams and four rows of history."""

import math
from typing import Any

import gymnasium
import numpy as np

from trundle.core import rng, threads
from trundle.core.geometry import clip, cos_sin, norm, wrap
from trundle.core.jit import device, kernel, prefetch
from trundle.core.lanes import lanes, pick, smallest, spread
from trundle.core.layout import DRIVE, Layout, Part, Reflection, fan
from trundle.core.portable import Array
from trundle.core.records import array, one
from trundle.sensors import rays
from trundle.tasks.navigate import episode, senses
from trundle.tasks.navigate.base import NavigateSimulator
from trundle.tasks.navigate.config import ClassicConfig
from trundle.tasks.navigate.episode import COLLISION, RUNNING, SUCCESS, Batch, Params, Scene, World
from trundle.tasks.task import Split, Suite
from trundle.worlds.crowds.batch import Watcher
from trundle.worlds.crowds.bodies import HIP_M

BEAMS, ROWS = 128, 4
HALF_FIELD, RANGE = math.radians(64.0), 2.5
SPEEDS = (0.05, 0.2)
SPAN = math.hypot(20.0, 20.0)
ACCELERATION, SWERVE = 9.8 * 0.02, 9.8 * math.tan(0.005)
"""Along and across the track at full action, m/s²."""
CRASH_RANGE = 0.5
_CRAWL = 0.01  # The turn rate is divided by the speed, which can reach 0 inside a step.
_CENTRE_BEAMS = (48, 80)


class Flight(World):
    control: Array = array(2)
    """The action as applied, after `tau`."""
    first_distance: float
    centre: Array = array(2)
    """Mean and least of the centre beams' hits; -1 with none."""


class FlightParams(Params):
    tau: float
    signed: bool
    scaled: bool
    far: bool
    original: bool


@device
def _forget(vector: Array, points: Array, scaled: bool) -> None:
    """Fill the history, (4, 3) and (4, 128), as at the start of an episode."""
    points[:, :] = 0.0 if scaled else -1.0
    vector[:, :] = 0.0
    if not scaled:
        vector[:, 1], vector[:, 2] = SPEEDS[0], -math.pi


@device
def _observe(
    ranges: Array,
    aim: tuple[float, float],
    pose: tuple[float, float, float],
    speed: float,
    signed: bool,
    scaled: bool,
    far: bool,
    vector: Array,
    points: Array,
) -> None:
    """Add a row to the history. `ranges` run left to right; a miss is the full range."""
    for row in range(ROWS - 1):
        for column in range(3):
            vector[row, column] = vector[row + 1, column]
        for at in lanes(BEAMS):
            points[row, at] = points[row + 1, at]
    miss, offset, gain = (0.0, 0.1, 0.9 / RANGE) if scaled else (-1.0, 0.0, 1.0)
    miss = offset + gain * RANGE if far else miss
    for at in lanes(BEAMS):
        points[ROWS - 1, at] = pick(ranges[at] < RANGE, offset + gain * ranges[at], miss)
    dx, dy = aim[0] - pose[0], aim[1] - pose[1]
    distance, bearing = min(norm(dx, dy), SPAN), wrap(math.atan2(dy, dx) - pose[2])
    if not signed:
        bearing = min(abs(bearing), 0.5 * math.pi)
    if scaled:
        distance, bearing = distance / SPAN, bearing / math.tau + 0.5
        speed = (speed - SPEEDS[0]) / (SPEEDS[1] - SPEEDS[0])
    vector[3, 0], vector[3, 1], vector[3, 2] = distance, speed, bearing


@device
def _fly(world: Flight, dt: float) -> None:
    """Integrate one step. Speed and heading have closed forms; position takes Simpson's rule over them."""
    acceleration = ACCELERATION * world.control[0]
    swerve = -9.8 * math.tan(0.005 * world.control[1])
    slices = 4 * math.ceil(dt / 0.5)
    span, speed, heading = dt / slices, world.speed, world.heading
    cos, sin = cos_sin(heading)
    east, north = speed * cos, speed * sin
    for index in range(1, slices + 1):
        new = max(speed + acceleration * span, _CRAWL)
        if abs(new - speed) > 1e-7:
            changing = (new - speed) / acceleration
            heading += swerve * (math.log(new / speed) / acceleration + (span - changing) / new)
        else:
            heading += swerve * span / speed
        speed = new
        weight = speed * (1.0 if index == slices else 4.0 if index % 2 else 2.0)
        cos, sin = cos_sin(heading)
        east, north = east + weight * cos, north + weight * sin
    world.x += east * span / 3.0
    world.y += north * span / 3.0
    world.driven += norm(east, north) * span / 3.0
    world.turn_rate, world.heading = (heading - world.heading) / dt, wrap(heading)
    world.speed = clip(speed, SPEEDS[0], SPEEDS[1])


@device
def _read_centre(world: Flight, ranges: Array) -> None:
    total, hits, least = 0.0, 0, RANGE
    for beam in range(_CENTRE_BEAMS[0], _CENTRE_BEAMS[1]):
        if ranges[beam] < RANGE:
            total, hits, least = total + ranges[beam], hits + 1, min(least, ranges[beam])
    world.centre[0], world.centre[1] = (total / hits, least) if hits else (-1.0, -1.0)


@device
def _original_reward(world: Flight, ranges: Array, distance_before: float, outcome: int) -> float:
    bearing = wrap(math.atan2(world.goal[1] - world.y, world.goal[0] - world.x) - world.heading)
    reward = -0.01 + (2.0 if world.distance < distance_before else -1.5)
    reward += math.sin(min(abs(bearing), 0.5 * math.pi))
    mean_before, least_before = world.centre[0], world.centre[1]
    _read_centre(world, ranges)
    mean, least = world.centre[0], world.centre[1]
    if mean >= 0.0 and mean_before >= 0.0:
        growth = (mean + 1e-12) / (mean_before + 1e-12)
        reward += clip(growth, 0.2, 2.0) if least > least_before else -clip(1.0 / growth, 0.2, 2.0)
    elif mean >= 0.0 or mean_before >= 0.0:
        reward += -0.5 if mean >= 0.0 else 1.0
    nearest = world.gap + CRASH_RANGE
    penalty = min(nearest - 1.0, 0.0) + min(world.speed - 0.08, 0.17 - world.speed, 0.0) / 0.03
    reward += penalty - 5.0 if penalty < 0.0 else 0.0
    if outcome == SUCCESS:
        reward += 200.0 * max(3.5 - 2.5 * world.driven / max(world.first_distance, 1e-9), 0.5)
    return reward - 150.0 if outcome == COLLISION else reward


@device
def _sense(index: int, batch: Batch, scene: Scene, params: FlightParams, vector: Array, points: Array) -> None:
    world, course, ranges = batch.state[index], batch.courses[index], batch.ranges[index]
    parts, path = batch.parts[index, : course.parts], batch.paths[index, : course.points]
    if batch.people.shape[1]:
        facing = (world.x, world.y, math.cos(world.heading), math.sin(world.heading))
        episode.meet(world, batch.people[index], facing, (0.0, 0.0, CRASH_RANGE), 0.0)
    rays.scan(scene.grid, scene.shared, parts, (world.x, world.y, world.heading), scene.beams, RANGE, ranges)
    least = spread(RANGE)
    for at in lanes(BEAMS):
        least = np.minimum(least, ranges[at])
    world.gap = smallest(least) - CRASH_RANGE
    world.at = senses.track(path, world.at, world.x, world.y, params.lookahead)
    aim, pose = senses.ahead(path, world.at, params.lookahead), (world.x, world.y, world.heading)
    _observe(ranges, aim, pose, world.speed, params.signed, params.scaled, params.far, vector, points)


@kernel
def _begin(worlds: Array, keys: Array, batch: Batch, scene: Scene, rules: Array, vectors: Array, points: Array) -> None:
    params = rules[0]
    for order, index in enumerate(worlds):
        world = batch.state[index]
        episode.begin(world, batch.courses[index], keys[order], params)
        world.speed = rng.uniform(world.rng, SPEEDS[0], SPEEDS[1])
        world.control[0] = world.control[1] = 0.0
        world.first_distance = world.distance
        _forget(vectors[index], points[index], params.scaled)
        _sense(index, batch, scene, params, vectors[index], points[index])
        _read_centre(world, batch.ranges[index])
        episode.mark_trail(world, batch.trails[index])


@kernel
def _step(
    first: int,
    stop: int,
    actions: Array,
    batch: Batch,
    scene: Scene,
    rules: Array,
    vectors: Array,
    points: Array,
    terms: Array,
    outcomes: Array,
) -> None:
    params = rules[0]
    for index in range(first, stop):
        later = min(index + 1, stop - 1)
        prefetch(batch.state, later, batch.state.itemsize)
        prefetch(batch.courses, later, batch.courses.itemsize)
        prefetch(batch.paths[later], 0, 64)
        prefetch(points[later], 0, 4 * ROWS * BEAMS)
        if outcomes[index] != RUNNING:
            continue
        world, action, term = batch.state[index], actions[index], terms[index]
        for axis in range(2):
            world.control[axis] += params.tau * (action[axis] - world.control[axis])
        moved_from, distance_before = (world.x, world.y), world.distance
        _fly(world, params.dt)
        episode.note_action(world, action, term)
        _sense(index, batch, scene, params, vectors[index], points[index])
        path = batch.paths[index, : batch.courses[index].points]
        outcome = episode.finish_step(world, path, moved_from, world.gap < 0.0, params, term)
        if params.original:
            term.progress = term.success = term.collision = term.step = term.closeness = term.jerk = 0.0
            term.original = _original_reward(world, batch.ranges[index], distance_before, outcome)
        episode.mark_trail(world, batch.trails[index])
        outcomes[index] = outcome


class ClassicSimulator(NavigateSimulator[ClassicConfig]):
    max_speed = SPEEDS[1]

    def __init__(
        self,
        config: ClassicConfig,
        num_worlds: int,
        seed: int = 0,
        split: Split = "train",
        suite: Suite | None = None,
    ) -> None:
        super().__init__(config, num_worlds, seed, split, suite)
        self.lay_out(Flight, np.linspace(HALF_FIELD, -HALF_FIELD, BEAMS), Watcher(CRASH_RANGE, RANGE, (HIP_M, HIP_M)))
        rules = self.common_rules()
        if not self.scene.grid.room.size:
            corners = np.vstack([np.reshape(config.bounds, (2, 2)), *(p[:2] for p in (config.start, config.goal) if p)])
            rules["stray"] = max(SPAN, math.hypot(*np.ptp(corners, axis=0)))
        signed, far, original = config.bearing == "signed", config.miss == "far", config.reward == "original"
        self.rules = one(FlightParams, **rules, signed=signed, far=far, original=original)
        bounds = [(0.0, 1.0)] * 4 if config.scaled else [(-1.0, RANGE), (0.0, SPAN), SPEEDS, (-math.pi, math.pi)]
        self.layouts = {
            "seq_points": Layout(fan("beams", BEAMS, "Over ±64°, from left to right", bounds[0]), rows=ROWS),
            "seq_vector": Layout(
                Part("distance", 1, "To the goal", bounds=bounds[1]),
                Part("speed", 1, "Along the track", bounds=bounds[2]),
                Part("bearing", 1, "Of the goal, positive to the left", [0] * signed, bounds=bounds[3]),
                rows=ROWS,
            ),
        }
        self.observation_space = gymnasium.spaces.Dict({name: part.space() for name, part in self.layouts.items()})
        self.obs = {name: np.zeros((num_worlds, *part.shape), np.float32) for name, part in self.layouts.items()}
        self._arguments = (self.batch, self.scene, self.rules, self.obs["seq_vector"], self.obs["seq_points"])

    def _begin(self, worlds: Array, keys: Array) -> None:
        _begin(worlds, keys, *self._arguments)

    def _advance(self, actions: Array) -> None:
        self._move_people()
        threads.split(_step, self.num_worlds, actions, *self._arguments, self.terms, self.outcome, grain=256)

    def steer(self, forward: float, left: float) -> Array:
        return np.array([forward, -left], np.float32)

    def mirror(self) -> dict[str, Reflection]:
        return {name: layout.reflection() for name, layout in (self.layouts | {"action": DRIVE}).items()}

    def metadata(self) -> dict[str, Any]:
        return {
            "beam_angles": self.scene.beams[2].tolist(),
            "max_range": RANGE,
            "action_low": [-0.02, -0.005],
            "action_high": [0.02, 0.005],
            "action_units": ["g", "rad"],
        }

    def foreign_policy_warning(self) -> str | None:
        if self.config.bearing == "unsigned":
            return None
        return (
            "This policy has no trundle metadata. If SAC-for-Path-Planning exported it, add "
            "--env.bearing unsigned: it was trained on a bearing with no sign."
        )
