"""`baseline:dwa`: the dynamic window on the same scans, odometry and subgoals that a policy gets."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from trundle.control.dwa import Window, steer
from trundle.core import threads
from trundle.core.geometry import to_frame
from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.tasks.navigate import classic, senses
from trundle.tasks.navigate.baseline_tuning import tuned
from trundle.tasks.navigate.classic import CRASH_RANGE, ClassicSimulator
from trundle.tasks.navigate.differential import DifferentialSimulator
from trundle.tasks.navigate.episode import RUNNING
from trundle.tasks.task import Driver

_CLASSIC_HORIZON_S = 6.0  # Only 1.2 m at its full speed.
_SHORTEST_ARC_M = 0.6  # A slow robot's horizon is longer, to cover this.


@dataclass(frozen=True)
class Tuning:
    """For the differential drive."""

    top_speed: float = 0.8
    top_turn: float = 0.6
    reverse: float = 0.1
    """Shares of the robot's limits that it uses."""
    window: float = 0.25
    """Seconds of acceleration that a command may be away from the present speeds; a step at least."""
    horizon: float = 1.0
    aim: float = 0.6
    """How far along the path it aims, in `lookahead`s."""
    margin: float = 0.035
    """Metres beyond the scanner's noise. Inside the guard's own, the two would hold each other still."""
    comfort: float = 0.4
    clearance: float = 0.3
    heading: float = 0.3
    """As in `Window`."""


def noise_margin(noise: float) -> float:
    """Metres. Margins were tuned with 1 cm of noise. With less they would fall inside the guard's, which stays."""
    return 2.5 * max(noise, 0.01)


def beam_rays(simulator: ClassicSimulator | DifferentialSimulator) -> Array:
    """(beams, 4): each beam's origin and direction, in the robot's frame."""
    x, y, yaw = simulator.mount
    angles = simulator.scene.beams[2].astype(float) + yaw
    return np.column_stack([np.full_like(angles, x), np.full_like(angles, y), np.cos(angles), np.sin(angles)])


@kernel
def _steer_all(
    first: int,
    stop: int,
    outcomes: Array,
    odometry: Array,
    ranges: Array,
    rays: Array,
    reach: float,
    paths: Array,
    points: Array,
    at: Array,
    lookahead: float,
    window: Window,
    commands: Array,
) -> None:
    """`odometry` is (worlds, 5): x, y, heading, speed, turn rate. `rays` is (beams, 4): origin, direction."""
    hits = np.empty((len(rays), 2))
    for world in range(first, stop):
        if outcomes[world] != RUNNING:
            continue
        count = 0
        for beam in range(len(rays)):
            hits[count, 0] = rays[beam, 0] + ranges[world, beam] * rays[beam, 2]
            hits[count, 1] = rays[beam, 1] + ranges[world, beam] * rays[beam, 3]
            count += ranges[world, beam] < np.float32(reach)
        x, y, heading, speed, turn = odometry[world]
        aim_x, aim_y = senses.ahead(paths[world, : points[world]], at[world], lookahead)
        forward, left = to_frame(aim_x - x, aim_y - y, math.cos(heading), math.sin(heading))
        commands[world, 0], commands[world, 1] = steer(hits[:count], forward, left, speed, turn, window)


def _commands(
    simulator: ClassicSimulator | DifferentialSimulator,
    odometry: Array,
    ranges: Array,
    reach: float,
    lookahead: float,
    window: Window,
) -> Array:
    """(worlds, 2) speed and turn rate."""
    batch, rays, commands = simulator.batch, beam_rays(simulator), np.zeros((simulator.num_worlds, 2))
    threads.split(
        _steer_all,
        simulator.num_worlds,
        *(simulator.outcome, np.ascontiguousarray(odometry), ranges, rays, reach),
        *(batch.paths, batch.courses["points"].copy(), batch.state["at"].copy(), lookahead, window, commands),
        grain=8,
    )
    return commands


def _drive_differential(tuning: Tuning, simulator: Any) -> Array:
    config, robot = simulator.config, simulator.config.robot.spec()
    half_length, half_width, radius = robot.body
    seconds, top = max(tuning.window, config.dt), tuning.top_speed * robot.max_speed
    window = Window(
        min_speed=-tuning.reverse * robot.reverse_speed,
        max_speed=top,
        max_turn=tuning.top_turn * robot.max_turn,
        speed_change=robot.acceleration * seconds,
        turn_change=robot.turn_acceleration * seconds,
        half_length=half_length,
        half_width=half_width,
        radius=radius + tuning.margin + noise_margin(config.lidar.noise[1]),
        horizon=max(tuning.horizon, _SHORTEST_ARC_M / top),
        comfort=tuning.comfort,
        clearance_weight=tuning.clearance,
        heading_weight=tuning.heading,
    )
    sensed = simulator.rig.states["expected"], simulator.shifted, config.lidar.max_range
    commands = _commands(simulator, *sensed, config.lookahead * tuning.aim, window)
    return simulator.action_for(*commands.T)


def _drive_classic(simulator: Any) -> Array:
    state, config = simulator.state, simulator.config
    slowest, fastest = classic.SPEEDS
    max_turn = 2.0 * classic.SWERVE / fastest
    window = Window(
        min_speed=slowest,
        max_speed=fastest,
        max_turn=max_turn,
        speed_change=classic.ACCELERATION * config.dt,
        turn_change=2.0 * max_turn,
        half_length=0.0,
        half_width=0.0,
        radius=CRASH_RANGE + 0.1,
        horizon=_CLASSIC_HORIZON_S,
    )
    odometry = np.column_stack([state.x, state.y, state.heading, state.speed, state.turn_rate])
    sensed = odometry, simulator.batch.ranges, classic.RANGE
    speed, turn_rate = _commands(simulator, *sensed, config.lookahead, window).T
    # A sharper turn than the vehicle can make at this speed is made by slowing down.
    speed = np.minimum(speed, classic.SWERVE / np.maximum(np.abs(turn_rate), 1e-9))
    push = (speed - state.speed) / (classic.ACCELERATION * config.dt)
    swerve = -turn_rate * (speed + state.speed) / 2 / classic.SWERVE
    return np.clip(np.column_stack([push, swerve]), -1.0, 1.0).astype(np.float32)


def dwa(simulator: ClassicSimulator | DifferentialSimulator, tuning: Tuning | None = None) -> Driver:
    if isinstance(simulator, ClassicSimulator):
        return _drive_classic
    return partial(_drive_differential, tuning or Tuning(**tuned("dwa")))
