"""Classical followers. They read the same memory and beams as a `full` policy, and nothing else."""

import math
from typing import NamedTuple

import numpy as np

from trundle.control import dwa as dynamic_window
from trundle.control.pursuit import pursue
from trundle.core.errors import UserError
from trundle.core.geometry import clip, norm, to_frame
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.robots.spec import to_action
from trundle.sensors import rays
from trundle.tasks.follow import senses
from trundle.tasks.follow.simulator import FollowSimulator
from trundle.tasks.follow.state import Params, World
from trundle.tasks.task import Driver

_GAIN = 1.0  # m/s for each metre of error in the gap.


class Tuning(NamedTuple):
    gap: float
    """To keep behind the leader, along its track (m)."""
    lookahead: float
    """From the nearest place on the track to the one that is steered for (m)."""
    berth: float = 1.1
    """To leave beside the line of a leader that has turned back (m)."""
    notice: float = 4.0
    """From how far off to make way for it (m)."""


def _tuned(simulator: FollowSimulator, lookahead: float, lookahead_if_hidden: float) -> Tuning:
    """From a grid search. Hanging back leaves room for a turn, but loses a leader that can hide."""
    if simulator.config.faults.line_of_sight:
        return Tuning(1.5, lookahead_if_hidden)
    return Tuning(3.5, lookahead)


@device
def _aim(world: World, memory: senses.Memory, params: Params, tuning: Tuning) -> tuple[float, float, float]:
    """The point to steer for, in the follower's frame, and the speed that keeps the distance."""
    x, y, heading = world.odometry[0], world.odometry[1], world.odometry[2]
    back = senses.nearest_place(memory, x, y, 0.0, 2.0 * params.zone.max_d)
    aim_x, aim_y = senses.track_at(memory, back - tuning.lookahead)
    ahead, left = to_frame(aim_x - x, aim_y - y, math.cos(heading), math.sin(heading))
    # Where the track doubles back, the straight distance is the one that matters.
    error = min(back - tuning.gap, norm(memory.x - x, memory.y - y) - 1.3 * params.zone.min_d)
    return ahead, left, clip(norm(memory.vx, memory.vy) + _GAIN * error, 0.0, params.robot.max_speed)


@device
def _make_way(world: World, memory: senses.Memory, params: Params, tuning: Tuning) -> tuple[bool, float, float]:
    """Whether the leader is coming at the follower, and the m/s and rad/s that take it out of the way to wait."""
    x, y, heading = world.odometry[0], world.odometry[1], world.odometry[2]
    before, aside = to_frame(x - memory.x, y - memory.y, memory.cos, memory.sin)
    if not (abs(aside) < before < tuning.notice and norm(memory.vx, memory.vy) > 0.1 and abs(aside) < tuning.berth):
        return False, 0.0, 0.0
    side = math.copysign(1.0, aside)
    ahead, left = to_frame(-side * memory.sin, side * memory.cos, math.cos(heading), math.sin(heading))
    turn_rate = clip(3.0 * math.atan2(left, ahead), -params.robot.max_turn, params.robot.max_turn)
    return True, params.robot.max_speed * max(ahead, 0.0), turn_rate


@kernel
def _pursue(state: Array, memories: Array, rules: Array, tuning: Tuning, commands: Array) -> None:
    for index in range(len(state)):
        yields, speed, turn_rate = _make_way(state[index], memories[index], rules[0], tuning)
        if not yields:
            ahead, left, speed = _aim(state[index], memories[index], rules[0], tuning)
            speed, turn_rate = pursue(ahead, left, speed, rules[0].robot.max_turn)
        commands[index, 0], commands[index, 1] = speed, turn_rate


@kernel
def _dodge(
    worlds: Array,
    state: Array,
    memories: Array,
    rules: Array,
    tuning: Tuning,
    fan: Array,
    ranges: Array,
    commands: Array,
) -> None:
    params, body, points = rules[0], rules[0].robot, np.empty((ranges.shape[1], 2))
    for index in worlds:
        ahead, left, speed = _aim(state[index], memories[index], params, tuning)
        for beam in range(len(points)):
            points[beam, 0] = params.scanner.mount[0] + ranges[index, beam] * fan[0, beam]
            points[beam, 1] = params.scanner.mount[1] + ranges[index, beam] * fan[1, beam]
        reach = 0.5 * body.acceleration, 0.5 * body.turn_acceleration, body.half_length, body.half_width
        window = dynamic_window.Window(
            0.0, max(speed, 1e-3), body.max_turn, *reach, body.radius + 0.08, 1.5, 0.3, 0.3, 0.3
        )
        follower = state[index].follower
        commands[index, 0], commands[index, 1] = dynamic_window.steer(
            points, ahead, left, follower.speed, follower.turn_rate, window
        )


def _commands(simulator: FollowSimulator) -> Array:
    if not isinstance(simulator, FollowSimulator):
        raise UserError("Behind a person, the baseline of follow is baseline:mppi; give that.")
    if simulator.config.sensors != "full":
        raise UserError("The baselines of follow read the full sensors; leave --env.sensors out.")
    return np.zeros((simulator.num_worlds, 2))


def _as_actions(simulator: FollowSimulator, commands: Array) -> Array:
    return np.column_stack(to_action(commands[:, 0], commands[:, 1], simulator.config.vehicle())).astype(np.float32)


def pursuit(simulator: FollowSimulator, tuning: Tuning | None = None) -> Driver:
    """Pure pursuit along the leader's track, keeping a distance, and making way if it turns back."""
    commands, tuning = _commands(simulator), tuning or _tuned(simulator, 0.25, 0.4)

    def drive(_: object) -> Array:
        _pursue(simulator.state, simulator.full.memories, simulator.rules, tuning, commands)
        return _as_actions(simulator, commands)

    return drive


def dwa(simulator: FollowSimulator, tuning: Tuning | None = None) -> Driver:
    """The dynamic window toward a point on the leader's track, no faster than keeps the distance."""
    commands, tuning = _commands(simulator), tuning or _tuned(simulator, 0.4, 0.6)
    fan = rays.fan(simulator.angles)

    def drive(_: object) -> Array:
        sensed = simulator.state, simulator.full.memories, simulator.rules, tuning, fan, simulator.full.ranges
        _dodge(np.flatnonzero(simulator.outcome == 0), *sensed, commands)
        return _as_actions(simulator, commands)

    return drive
