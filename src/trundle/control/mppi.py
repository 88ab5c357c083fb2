"""Model predictive path integral control (Williams and others, 2017), with critics after those of Nav2's controller.

Each step rolls out `SAMPLES` variations of the last plan, and takes their mean, weighed by cost. Unlike Nav2's, the
noise is smooth, some samples are fixed manoeuvres that lead out of a local minimum, and people can be predicted.
Everything is in the robot's frame at the moment when the command will act, in metres and seconds.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trundle.control import costmap
from trundle.control.costmap import Costmap, cell_at, clamp, least
from trundle.core import records
from trundle.core.geometry import norm, to_frame
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.robots.spec import RobotSpec
from trundle.sensors.people.tracks import SLOTS, STIRRING, Tracks

SAMPLES, MOST_STEPS = 192, 20
_MANOEUVRES, _NOISES = 80, 4096
_SHORTEST_PLAN_M = 1.6
_STRIDE_M = 0.12  # That a person's returns may lie outside their disc.
_PATH_EVERY = 3  # Steps between looks at the path.

f32 = np.float32


@dataclass(frozen=True)
class Tuning(Record):
    """Costs are for each second of a rollout, in metres of way still to go."""

    horizon: float = 2.4
    """Seconds. A slow robot's is longer, to cover 1.6 m."""
    temperature: float = 0.05
    speed_noise: float = 0.3
    turn_noise: float = 0.2
    """Shares of the limits."""
    top_speed: float = 1.0
    """The share of the robot's that it uses."""
    path_align: float = 1.3
    """What a metre off the path costs, where one along it costs 1."""
    path_angle: float = 0.6
    """The way to go is measured from this share of the body's reach ahead of its centre, so that facing it pays."""
    path_comfort: float = 0.2
    """Metres to spare that the way would rather have."""
    margin: float = 0.05
    """Metres from a return that count as a collision."""
    collision: float = 30.0
    inflation: float = 0.3
    """Metres from the body within which a return costs something."""
    obstacle: float = 1.0
    """That cost at the body, falling with the square of the gap."""
    haste: float = 1.0
    """And how much more it is for each m/s."""
    reverse: float = 1.0
    """For each m/s backward."""
    effort: float = 0.05
    """For a change of the turn command by its limit, squared."""
    discount: float = 0.5
    """Costs of obstacles and people fall by this share for each second ahead."""
    person_margin: float = 0.1
    person_collision: float = 30.0
    person_space: float = 0.5
    person: float = 5.0
    person_haste: float = 0.2
    """The same five, for a predicted person."""
    person_doubt: float = 0.2
    """Metres by which their space grows for each second ahead."""
    person_delay: float = 0.1
    """And for the caller to grow their radius by, for each second of delay."""
    follow: float = 2.0
    """For each metre from the distance to keep from a moving target."""
    face: float = 0.5
    """For facing away from it."""


class Params(Record):
    tuning: Tuning
    robot: RobotSpec
    period: float
    steps: int
    dt: float
    """A rollout has `steps` steps of `dt` seconds."""
    cell: float
    reach: float
    goal_radius: float


class Controller(NamedTuple):
    """What a batch of robots has in common."""

    params: Array
    """(1,) `Params`."""
    noise: Array
    manoeuvres: Array
    """(2, MOST_STEPS, n) float32 m/s and rad/s."""


class Plan(Record):
    """One robot's memory. Zeros are a fresh start."""

    commands: Array = array((2, MOST_STEPS))
    count: int


class Work(Record):
    """One thread's working space. Each row has an entry for each sample, so that loops over them vectorise."""

    map: Costmap
    commands: Array = array((2, MOST_STEPS, SAMPLES), "f4")
    x: Array = array(SAMPLES, "f4")
    y: Array = array(SAMPLES, "f4")
    cos: Array = array(SAMPLES, "f4")
    sin: Array = array(SAMPLES, "f4")
    speed: Array = array(SAMPLES, "f4")
    turn: Array = array(SAMPLES, "f4")
    cost: Array = array(SAMPLES, "f4")
    going: Array = array(SAMPLES, "f4")
    """1 until it reaches the goal, then 0."""
    struck: Array = array(SAMPLES, "f4")
    """1 from a collision on."""
    gap: Array = array(SAMPLES, "f4")
    spare: Array = array(SAMPLES, "f4")
    cells: Array = array(SAMPLES, "u4")


WORK = records.dtype(Work)
"""A kernel makes its own: `np.empty(1, WORK)`."""


def make_controller(robot: RobotSpec, period: float, tuning: Tuning, goal_radius: float = 0.0) -> Controller:
    """For a command every `period` seconds. A rollout ends within `goal_radius` of a path's end."""
    top = robot.max_speed * tuning.top_speed
    horizon = max(tuning.horizon, _SHORTEST_PLAN_M / top)
    steps = min(max(round(horizon / period), 4), MOST_STEPS)
    dt, cell = max(horizon / steps, period), 1.5 * (min(top * horizon, 4.0) + robot.reach) / costmap.CELLS
    cell = max(cell, (robot.half_width + robot.radius + 0.15) / costmap.MARKED)
    params = records.one(
        Params,
        tuning=tuning,
        robot=robot,
        period=period,
        steps=steps,
        dt=dt,
        cell=cell,
        reach=robot.reach,
        goal_radius=goal_radius,
    )
    random, times = np.random.default_rng(0), np.arange(MOST_STEPS)[:, None] * dt
    knots = np.exp(-0.5 * ((times - np.linspace(0.0, horizon, 7)) / (horizon / 8)) ** 2)
    noise = knots / np.linalg.norm(knots, axis=1, keepdims=True).clip(1e-9) @ random.normal(size=(2, 7, _NOISES))
    noise *= np.exp(random.uniform(-1.5, 0.5, _NOISES))  # Some refine the plan, and some leave it.
    noise *= np.reshape((tuning.speed_noise * top, tuning.turn_noise * robot.max_turn), (2, 1, 1))
    return Controller(params, noise.astype(f32), _manoeuvres(robot, top, times).astype(f32))


def _manoeuvres(robot: RobotSpec, top: float, times: Array) -> Array:
    """Turn by some angle at one speed, then go straight at another."""
    angles = np.array([0.25, 0.55, 0.9, 1.4, 2.0, 2.8])
    angles, back = np.r_[0.0, angles, -angles], -robot.reverse_speed
    pairs = (top, top), (0.5 * top, top), (0.0, top), (0.3 * top, 0.3 * top), (0.0, 0.0), (back, back)
    rows = [(during, after, angle) for during, after in pairs for angle in angles]
    rows += [(back, 0.5 * top, angle) for angle in (1.6, -1.6)]
    during, after, angle = np.transpose(rows)
    rate, dt = 0.7 * robot.max_turn, times[1, 0]
    turning = np.clip((np.abs(angle) / rate - times) / dt, 0.0, 1.0)
    return np.array([after + turning * (during - after), turning * rate * np.sign(angle)])


@device
def reset(plan: Plan) -> None:
    plan.count = 0
    for step in range(MOST_STEPS):
        plan.commands[0, step] = plan.commands[1, step] = 0.0


@device
def _sample(work: Work, plan: Plan, controller: Controller, params: Params) -> None:
    """The manoeuvres, the last plan as it now stands, and variations of that."""
    robot, shift = params.robot, params.period / params.dt
    first = plan.count * 1237 % (_NOISES - SAMPLES)
    for axis in range(2):
        low = f32(-robot.max_turn if axis else -robot.reverse_speed)
        high = f32(robot.max_turn if axis else robot.max_speed * params.tuning.top_speed)
        for step in range(params.steps):
            old, noise = plan.commands[axis, step], controller.noise[axis, step, first:]
            mean = f32(old + shift * (plan.commands[axis, min(step + 1, params.steps - 1)] - old))
            row, fixed = work.commands[axis, step], controller.manoeuvres[axis, step]
            for k in range(_MANOEUVRES):
                row[k] = fixed[k]
            for k in range(_MANOEUVRES, SAMPLES):
                row[k] = clamp(mean + noise[k], low, high)
            row[_MANOEUVRES] = mean


@device
def _advance(work: Work, step: int, params: Params) -> None:
    """Move every sample on within the limits, and charge it for reversing and for steering."""
    robot, tuning, dt = params.robot, params.tuning, f32(params.dt)
    push, twist = f32(robot.acceleration * params.dt), f32(robot.turn_acceleration * params.dt)
    reverse, effort = f32(tuning.reverse * params.dt), f32(tuning.effort / robot.max_turn**2)
    for k in range(SAMPLES):
        work.gap[k], work.spare[k] = work.commands[0, step, k], work.commands[1, step, k]
    for k in range(SAMPLES):
        faster, change = clamp(work.gap[k] - work.speed[k], -push, push), work.spare[k] - work.turn[k]
        work.cost[k] += effort * change * change - reverse * least(work.gap[k], f32(0))
        change = clamp(change, -twist, twist)
        run, half = (work.speed[k] + f32(0.5) * faster) * dt, (work.turn[k] + f32(0.5) * change) * dt * f32(0.5)
        square = half * half
        cos, sin = f32(1) - square * (f32(1 / 2) - square * f32(1 / 24)), half * (f32(1) - square * f32(1 / 6))
        middle_cos, middle_sin = work.cos[k] * cos - work.sin[k] * sin, work.sin[k] * cos + work.cos[k] * sin
        work.cos[k], work.sin[k] = middle_cos * cos - middle_sin * sin, middle_sin * cos + middle_cos * sin
        work.x[k], work.y[k] = work.x[k] + run * middle_cos, work.y[k] + run * middle_sin
        work.speed[k], work.turn[k] = work.speed[k] + faster, work.turn[k] + change


@device
def _measure_gaps(work: Work, params: Params) -> None:
    """From each body to the nearest point. A box is taken as its inner disc and, near a point, four in its corners."""
    robot, scale, cell = params.robot, f32(1.0 / params.cell), f32(params.cell)
    inner = min(robot.half_length, robot.half_width)
    for k in range(SAMPLES):
        work.cells[k] = cell_at(work.x[k], work.y[k], scale)
    for k in range(SAMPLES):
        work.gap[k] = work.map.squares[work.cells[k]]
    radius = f32(inner + robot.radius)
    for k in range(SAMPLES):
        work.gap[k] = np.sqrt(work.gap[k]) * cell - radius
    if robot.half_length == robot.half_width == 0.0:
        return
    near = f32(norm(robot.half_length, robot.half_width) - inner + params.tuning.margin + params.cell)
    along, across = f32(robot.half_length - 0.45 * inner), f32(robot.half_width - 0.45 * inner)
    radius = f32(0.55 * inner + robot.radius)
    for k in range(SAMPLES):
        if work.gap[k] < near and work.struck[k] == 0:
            x, y, cos, sin, nearest = work.x[k], work.y[k], work.cos[k], work.sin[k], f32(1e6)
            for left in (across, -across):
                dx, dy = along * cos - left * sin, along * sin + left * cos
                both = least(
                    work.map.squares[cell_at(x + dx, y + dy, scale)], work.map.squares[cell_at(x - dx, y - dy, scale)]
                )
                nearest = least(nearest, both)
            work.gap[k] = least(work.gap[k], np.sqrt(nearest) * cell - radius)


@device
def _obstacle_critic(work: Work, params: Params, floor: f32, weight: float) -> None:
    tuning, robot = params.tuning, params.robot
    marked = costmap.MARKED * params.cell - min(robot.half_length, robot.half_width) - robot.radius
    per_metre, haste = f32(1.0 / min(tuning.inflation, marked)), f32(tuning.haste)
    obstacle, collision = f32(weight * tuning.obstacle), f32(weight * tuning.collision)
    for k in range(SAMPLES):
        near = f32(1) - least(work.gap[k] * per_metre, f32(1))
        work.struck[k] = f32(1) if work.gap[k] < floor else work.struck[k]
        cost = obstacle * near * near * (f32(1) + haste * abs(work.speed[k])) + collision * work.struck[k]
        work.cost[k] += work.going[k] * cost


@device
def _people_critic(work: Work, people: Array, params: Params, time: float, weight: float) -> None:
    tuning, robot = params.tuning, params.robot
    space, body = tuning.person_space + tuning.person_doubt * time, norm(robot.half_length, robot.half_width)
    per_metre, margin, haste = f32(1.0 / space), f32(tuning.person_margin), f32(tuning.person_haste)
    comfort, collision = f32(weight * tuning.person), f32(weight * tuning.person_collision)
    for row in range(len(people)):
        x, y = f32(people[row, 0] + time * people[row, 2]), f32(people[row, 1] + time * people[row, 3])
        radius = f32(people[row, 4] + body + robot.radius)
        if norm(np.float64(x), np.float64(y)) > radius + space + robot.max_speed * time:
            continue
        for k in range(SAMPLES):
            dx, dy = work.x[k] - x, work.y[k] - y
            gap = np.sqrt(dx * dx + dy * dy) - radius
            near = f32(1) - least(gap * per_metre, f32(1))
            work.cost[k] += work.going[k] * (
                comfort * near * near * (f32(1) + haste * abs(work.speed[k])) + (collision if gap < margin else f32(0))
            )


@device
def _path_critic(work: Work, params: Params, weight: float) -> None:
    """Nav2's PathFollow, PathAlign and PathAngle in one: the way to go, back to the path and then along it."""
    scale, nose = f32(1.0 / params.cell), f32(params.tuning.path_angle * params.reach)
    for k in range(SAMPLES):
        to_go = costmap.way_to_go(work.map, work.x[k] + nose * work.cos[k], work.y[k] + nose * work.sin[k], scale)
        work.cost[k] += work.going[k] * f32(weight) * to_go


@device
def _goal_critic(work: Work, x: float, y: float, radius: float) -> None:
    for k in range(SAMPLES):
        dx, dy = work.x[k] - f32(x), work.y[k] - f32(y)
        work.going[k] = f32(0) if (dx * dx + dy * dy < f32(radius * radius)) & (work.struck[k] == 0) else work.going[k]


@device
def _target_critic(work: Work, target: Array, params: Params) -> None:
    x, y, keep = f32(target[0]), f32(target[1]), f32(target[2])
    follow, face = f32(params.tuning.follow * params.dt), f32(params.tuning.face * params.dt)
    for k in range(SAMPLES):
        dx, dy = x - work.x[k], y - work.y[k]
        distance = np.sqrt(dx * dx + dy * dy + f32(1e-4))
        work.cost[k] += follow * abs(distance - keep) - face * (dx * work.cos[k] + dy * work.sin[k]) / distance


@device
def steer(
    plan: Plan,
    controller: Controller,
    work: Work,
    speeds: tuple[float, float],
    points: Array,
    people: Array,
    path: Array,
    targets: Array,
) -> tuple[float, float]:
    """The next m/s and rad/s, from the present `speeds`. Any of the four float64 arrays may have no rows.

    `points` (n, 2) stand still. `people` (n, 5) are x, y, vx, vy and radius; leave their returns out of `points`.
    `path` (n, 3) has a point about every 0.1 m: x, y and the metres to go from there, which are 0 at a goal alone.
    `targets` (steps, 3) is a moving goal after each step of a rollout: x, y and the distance to keep from it.
    """
    params = controller.params[0]
    costmap.mark(work.map, points, params.cell)
    if len(path):
        width = params.robot.half_width + params.robot.radius + params.tuning.margin
        costmap.spread(work.map, path, params.cell, width, params.tuning.path_comfort, params.tuning.path_align)
    _sample(work, plan, controller, params)
    for k in range(SAMPLES):
        work.x[k] = work.y[k] = work.sin[k] = work.cost[k] = work.struck[k] = 0.0
        work.cos[k], work.going[k], work.speed[k], work.turn[k] = 1.0, 1.0, speeds[0], speeds[1]
    _measure_gaps(work, params)
    floor = f32(min(params.tuning.margin, work.gap[0] - 0.005))  # Inside its margin, it may still move away.
    for step in range(params.steps):
        time = (step + 1) * params.dt
        weight = params.dt * (1.0 - params.tuning.discount) ** time
        _advance(work, step, params)
        _measure_gaps(work, params)
        _obstacle_critic(work, params, floor, weight)
        _people_critic(work, people, params, time, weight)
        if len(targets):
            _target_critic(work, targets[step], params)
        if len(path) and path[-1, 2] == 0.0:
            _goal_critic(work, path[-1, 0], path[-1, 1], params.goal_radius)
        if len(path) and (params.steps - 1 - step) % _PATH_EVERY == 0:
            _path_critic(work, params, _PATH_EVERY * params.dt)
    cheapest, total = work.cost.min(), 0.0
    for k in range(SAMPLES):
        work.spare[k] = (work.cost[k] - cheapest) / params.tuning.temperature
        work.spare[k] = math.exp(-work.spare[k]) if work.spare[k] < 8.0 else 0.0
        total += work.spare[k]
    for axis in range(2):
        for step in range(params.steps):
            mean = f32(0)
            for k in range(SAMPLES):
                mean += work.spare[k] * work.commands[axis, step, k]
            plan.commands[axis, step] = mean / total
    plan.count += 1
    return plan.commands[0, 0], plan.commands[1, 0]


@device
def see(
    ranges: Array,
    rays: Array,
    reach: float,
    tracks: Tracks,
    pose: tuple[float, float, float],
    delay: float,
    points: Array,
    people: Array,
) -> tuple[Array, Array]:
    """The rows of `points` (beams, 2) and `people` (SLOTS, 5) that `steer` takes, from a scan and its tracks.

    `rays` (beams, 4) are each beam's origin and direction, and `reach` the range of a miss. The robot will be at
    `pose`, in the tracks' frame, `delay` seconds after their time; `ranges` are as from there.
    """
    cos, sin, walkers, count = math.cos(pose[2]), math.sin(pose[2]), 0, 0
    for slot in range(SLOTS):
        if tracks.id[slot] and tracks.sure[slot] >= STIRRING:
            row = people[walkers]
            row[0], row[1] = to_frame(tracks.x[slot] - pose[0], tracks.y[slot] - pose[1], cos, sin)
            row[2], row[3] = to_frame(tracks.vx[slot], tracks.vy[slot], cos, sin)
            row[4], walkers = tracks.radius[slot], walkers + 1
    for beam in range(len(ranges)):
        x, y = rays[beam, 0] + ranges[beam] * rays[beam, 2], rays[beam, 1] + ranges[beam] * rays[beam, 3]
        still = ranges[beam] < reach - 1e-3
        for row in people[:walkers]:
            still &= (x - row[0]) ** 2 + (y - row[1]) ** 2 > (row[4] + _STRIDE_M) ** 2
        points[count, 0], points[count, 1] = x, y
        count += still
    for row in people[:walkers]:
        row[0], row[1] = row[0] + delay * row[2], row[1] + delay * row[3]
    return points[:count], people[:walkers]
