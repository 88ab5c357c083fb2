"""A simulated robot with its pilot: delay, noisy senses, the forecast and the guard, for any task to drive.

In each step a task calls `command`, then `drive` for each slice of time, then casts the lidar from `lidar_pose` and
gives the exact ranges to `sense`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trundle.control import guard, outline
from trundle.control.guard import TIMING_S
from trundle.control.limits import Limits, make_limits
from trundle.control.outline import SECTORS, Outline, Sectors
from trundle.core import records, rng
from trundle.core.geometry import compose, relative
from trundle.core.jit import device, inline
from trundle.core.lanes import lanes, local
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.robots import commands, motion
from trundle.robots.commands import Motion, Sent
from trundle.robots.motion import Body
from trundle.robots.spec import RobotSpec, speed_errors
from trundle.sensors import noise, rays
from trundle.sensors.noise import Noise
from trundle.sensors.spec import LidarSpec

_OUTLINE = records.dtype(Outline)


class Model(Record):
    robot: RobotSpec
    lidar: LidarSpec
    limits: Limits
    guard: bool
    outlined: bool
    """Whether the outline is kept. The guard needs it, and so do some observations."""


class State(Record):
    model: int
    """Which of the rig's `models` this episode has."""
    delay: float
    gain: Array = array(2)
    skid: float
    noise: Noise
    time: float
    pose: Array = array(3)
    """The true x, y and heading at that `time` of the last reading."""
    odometry: Array = array(5)
    """x, y, heading, m/s and rad/s, as odometry and localisation give them."""
    estimate: Array = array(2)
    """The pilot's own m/s and rad/s."""
    forecast: Array = array(7)
    """The `commands.Motion` until the next command reaches the wheels."""
    expected: Array = array(5)
    """`odometry`, as it will be by then."""
    guarded: int
    """Steps in which the guard has cut the command."""
    sent: Sent
    outline: Outline


class Rig(NamedTuple):
    """A batch of one kind of robot."""

    models: Array
    """One `Model`, or one for each robot that an episode may draw."""
    states: Array
    beams: Array
    """The lidar's `rays.fan`."""
    sectors: Sectors


def make_model(robot: RobotSpec, lidar: LidarSpec, guarded: bool) -> Array:
    limits = make_limits(robot, lidar)
    return records.one(Model, robot=robot, lidar=lidar, limits=limits, guard=guarded, outlined=guarded)


def make_rig(robot: RobotSpec, lidar: LidarSpec, guarded: bool, count: int, others: Sequence[RobotSpec] = ()) -> Rig:
    models = records.zeros(Model, 1 + len(others))
    for index, each in enumerate((robot, *others)):
        models[index] = make_model(each, lidar, guarded)[0]
    return Rig(
        models,
        records.zeros(State, count),
        rays.fan(lidar.angles()),
        outline.by_sector(outline.slice_beams(lidar.bearings())),
    )


def guard_share(measures: Mapping[str, Array]) -> dict[str, float | None]:
    """For an evaluation's summary, from each episode's `guarded` and `steps`, if there was a guard."""
    return {"guard_share": float(measures["guarded"].sum() / measures["steps"].sum())} if "guarded" in measures else {}


@device
def begin(state: State, model: Model, body: Body, stream: Array) -> None:
    """Draw the robot for an episode that starts with `body` at rest."""
    robot = model.robot
    state.delay = rng.uniform(stream, robot.delay[0], robot.delay[1])
    for axis in range(2):
        state.gain[axis], state.estimate[axis] = rng.uniform(stream, robot.gain[0], robot.gain[1]), 0.0
    noise.draw(state.noise, robot, model.lidar, stream)
    state.skid = rng.uniform(stream, robot.skid[0], robot.skid[1]) if robot.skid[1] else 0.0
    state.gain[1] *= 1.0 + state.skid
    state.sent.count = state.guarded = 0
    state.time, state.pose[0], state.pose[1], state.pose[2] = 0.0, body.x, body.y, body.heading
    outline.start(state.outline, model.limits)


@device
def outlook(state: State) -> tuple[Motion, tuple[float, float]]:
    """The forecast, and its doubt, as the guard takes them."""
    ahead, doubt = state.forecast, (TIMING_S * abs(state.estimate[0]), TIMING_S * abs(state.estimate[1]))
    return (ahead[0], ahead[1], ahead[2], ahead[3], ahead[4], ahead[5], ahead[6]), doubt


@device
def command(state: State, model: Model, asked: tuple[float, float], period: float) -> float:
    """Send m/s and rad/s, through any guard, to hold for at most `period`. Returns the share that the guard took."""
    allowed = asked
    if model.guard:
        ahead, doubt = outlook(state)
        allowed = guard.guard(model.limits, state.outline, ahead, doubt, asked, period)
    commands.send(state.sent, state.time, allowed[0], allowed[1])
    state.guarded += allowed != asked
    return 0.5 * (
        abs(asked[0] - allowed[0]) / model.robot.max_speed + abs(asked[1] - allowed[1]) / model.robot.max_turn
    )


@inline
def drive(state: State, robot: RobotSpec, body: Body, time: float, dt: float) -> None:
    """Move from `time` for a short while, by the command that has reached the wheels."""
    speed, turn_rate, _ = commands.in_force(state.sent, time + 0.5 * dt - state.delay)
    motion.drive(
        body, speed * state.gain[0], turn_rate * state.gain[1], robot.acceleration, robot.turn_acceleration, dt
    )
    left = -state.skid * body.speed * body.turn_rate * dt
    body.x, body.y = body.x - left * body.sin, body.y + left * body.cos


@device
def lidar_pose(body: Body, lidar: LidarSpec) -> tuple[float, float, float]:
    x, y = lidar.mount[0], lidar.mount[1]
    return body.x + body.cos * x - body.sin * y, body.y + body.sin * x + body.cos * y, body.heading + lidar.mount[2]


@device
def foresee(state: State, model: Model, time: float) -> None:
    """From `odometry`, read at `time`, work out what will be when the next command reaches the wheels."""
    measured, (speed_error, turn_error) = state.odometry, speed_errors(model.robot)
    due, dt, state.time = time - state.delay, time - state.time, time
    last = commands.forecast(state.sent, model.robot, due - dt, due, state.estimate[0], state.estimate[1])
    state.estimate[0] = commands.estimate(last[3], measured[3], speed_error)
    state.estimate[1] = commands.estimate(last[4], measured[4], turn_error)
    ahead = commands.forecast(state.sent, model.robot, due, time, state.estimate[0], state.estimate[1])
    for at, value in enumerate(ahead):
        state.forecast[at] = value
    for at, value in enumerate(compose((measured[0], measured[1], measured[2]), ahead[:3]) + ahead[3:5]):
        state.expected[at] = value


@device
def sense(state: State, rig: Rig, body: Body, time: float, ranges: Array, stream: Array) -> None:
    """Make the exact `ranges` noisy, read the odometry, and do with both as a pilot does."""
    model, pose, measured = rig.models[state.model], state.pose, state.odometry
    noise.spoil_ranges(state.noise, model.lidar, stream, ranges)
    measured[0], measured[1], measured[2], measured[3], measured[4] = (
        body.x,
        body.y,
        body.heading,
        body.speed,
        body.turn_rate,
    )
    noise.spoil_odometry(state.noise, model.robot, stream, time - state.time, measured)
    moved = relative((body.x, body.y, body.heading), (pose[0], pose[1], pose[2]))
    moved = noise.count_wheels(state.noise, stream, moved) if time else moved
    pose[0], pose[1], pose[2] = body.x, body.y, body.heading
    known, last = state.outline, local(1, _OUTLINE)[0]
    if model.outlined:
        for at in lanes(SECTORS):
            last.x[at], last.y[at], last.doubt[at] = known.x[at], known.y[at], known.doubt[at]
            last.kind[at], last.misses[at] = known.kind[at], known.misses[at]
        outline.look(known, ranges, rig.sectors, model.limits)
        outline.complete(known, last, moved, model.limits)
    foresee(state, model, time)


def slices_in_step(robot: RobotSpec, dt: float, sweep: float = 0.03) -> int:
    """How often a step must test for a collision, for no point of the body to move over `sweep` metres between."""
    swing = math.hypot(robot.half_length, robot.half_width) * robot.max_turn * (1.0 + robot.skid[1])
    return max(math.ceil((max(robot.max_speed, robot.reverse_speed) + swing) * robot.gain[1] * dt / sweep), 4)
