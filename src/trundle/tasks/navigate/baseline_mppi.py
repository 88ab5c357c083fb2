"""`baseline:mppi` and `baseline:mppi-predict`, on the scans, odometry, path and tracks that a policy gets."""

import math
from typing import NamedTuple

import numpy as np

from trundle.control import mppi as control
from trundle.control.mppi import WORK, Controller, Plan, Tuning
from trundle.core import records, threads
from trundle.core.errors import UserError
from trundle.core.geometry import norm, to_frame
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.sensors.people.tracks import SLOTS, Tracks
from trundle.tasks.navigate import senses
from trundle.tasks.navigate.baseline import beam_rays
from trundle.tasks.navigate.baseline_tuning import tuned
from trundle.tasks.navigate.differential import DifferentialSimulator
from trundle.tasks.navigate.episode import RUNNING, Batch
from trundle.tasks.task import Driver

_PATH_POINTS = 48
_REMEMBERED, _MEMORY_S = 128, 4.0


class _Memory(Record):
    plan: Plan
    behind: Array = array((_REMEMBERED, 3))
    """Returns that have passed out of the lidar's field: x and y in odometry's frame, and seconds left to keep them."""


class _Sensed(NamedTuple):
    """What the robots believe, with a row for each world, as of when their next commands will act."""

    odometry: Array
    """x, y, heading, speed and turn rate."""
    ranges: Array
    tracks: Array
    poses: Array
    """x, y and heading in the tracks' frame."""
    delays: Array


@device
def _near_path(path: Array, at: float, odometry: Array, length: float, out: Array) -> Array:
    """The next `length` metres of the global path, as `mppi.steer` takes them."""
    cos, sin, spacing = math.cos(odometry[2]), math.sin(odometry[2]), length / (len(out) - 1)
    for point in range(len(out)):
        x, y = senses.ahead(path, at, point * spacing)
        out[point, 0], out[point, 1] = to_frame(x - odometry[0], y - odometry[1], cos, sin)
        if x == path[-1, 0] and y == path[-1, 1]:
            break
    out[point, 2] = norm(path[-1, 0] - x, path[-1, 1] - y)
    for earlier in range(point - 1, -1, -1):
        step = norm(out[earlier + 1, 0] - out[earlier, 0], out[earlier + 1, 1] - out[earlier, 1])
        out[earlier, 2] = out[earlier + 1, 2] + step
    return out[: point + 1]


@device
def _add_remembered(memory: _Memory, odometry: Array, edge: float, dt: float, points: Array, count: int) -> int:
    """Add to `count` points those that are now behind the lidar, which sees to a bearing whose cosine is `edge`.

    Those that it sees beside the robot are noted for later.
    """
    cos, sin, seen, behind = math.cos(odometry[2]), math.sin(odometry[2]), count, memory.behind
    for row in range(len(behind)):
        x, y = to_frame(behind[row, 0] - odometry[0], behind[row, 1] - odometry[1], cos, sin)
        behind[row, 2] = behind[row, 2] - dt if x < edge * norm(x, y) else 0.0
        if behind[row, 2] > 0.0:
            points[count, 0], points[count, 1], count = x, y, count + 1
    row, last_x, last_y = 0, 1e9, 1e9
    for point in range(seen):
        x, y = points[point, 0], points[point, 1]
        while row < len(behind) and behind[row, 2] > 0.0:
            row += 1
        if row < len(behind) and x < (edge + 0.4) * norm(x, y) and norm(x - last_x, y - last_y) > 0.1:
            east, north = to_frame(x, y, cos, -sin)
            behind[row, 0], behind[row, 1], behind[row, 2] = odometry[0] + east, odometry[1] + north, _MEMORY_S
            last_x, last_y = x, y
    return count


@kernel
def _steer_all(
    first: int,
    stop: int,
    outcomes: Array,
    batch: Batch,
    sensed: _Sensed,
    rays: Array,
    reach: float,
    edge: float,
    controller: Controller,
    memories: Array,
    commands: Array,
) -> None:
    works, params = np.empty(1, WORK), controller.params[0]
    hits, tracked, near = np.empty((len(rays) + _REMEMBERED, 2)), np.empty((SLOTS, 5)), np.empty((_PATH_POINTS, 3))
    length = params.robot.max_speed * params.tuning.top_speed * params.steps * params.dt + 0.5
    for world in range(first, stop):
        if outcomes[world] != RUNNING:
            continue
        state, odometry, memory, pose = batch.state[world], sensed.odometry[world], memories[world], sensed.poses[world]
        if state.steps == 0:
            control.reset(memory.plan)
            memory.behind.fill(0.0)
        tracks = sensed.tracks[world], (pose[0], pose[1], pose[2]), sensed.delays[world]
        points, people = control.see(sensed.ranges[world], rays, reach, *tracks, hits, tracked)
        for row in range(len(people)):
            people[row, 4] += params.tuning.person_delay * sensed.delays[world]
        points = hits[: _add_remembered(memory, odometry, edge, params.period, hits, len(points))]
        path = _near_path(batch.paths[world, : batch.courses[world].points], state.at, odometry, length, near)
        commands[world, 0], commands[world, 1] = control.steer(
            memory.plan, controller, works[0], (odometry[3], odometry[4]), points, people, path, near[:0]
        )


def _driver(simulator: DifferentialSimulator, tuning: Tuning, predicts: bool) -> Driver:
    if not isinstance(simulator, DifferentialSimulator):
        raise UserError("MPPI drives a robot with wheels; add a robot preset, such as --preset jackal.")
    config, count, states = simulator.config, simulator.num_worlds, simulator.rig.states
    controller = control.make_controller(simulator.robot, config.dt, tuning, 0.5 * config.goal_radius)
    memories, commands, rays = np.asarray(records.zeros(_Memory, count)), np.zeros((count, 2)), beam_rays(simulator)
    edge = math.cos(min(0.5 * config.lidar.field + abs(simulator.mount[2]), math.pi))
    if predicts:
        tracks, poses = simulator.track_people().tracks, simulator.track_people().poses
    else:
        tracks, poses = records.zeros(Tracks, count), np.zeros((count, 3))

    def drive(_: object) -> Array:
        believed = states["expected"], simulator.shifted, tracks, poses, states["delay"]
        sensed = _Sensed(*map(np.ascontiguousarray, believed))
        arguments = simulator.outcome, simulator.batch, sensed, rays, config.lidar.max_range, edge, controller, memories
        threads.split(_steer_all, count, *arguments, commands, grain=4)
        return simulator.action_for(*commands.T)

    return drive


def mppi(simulator: DifferentialSimulator, tuning: Tuning | None = None) -> Driver:
    """Takes all that it sees as standing still, as Nav2's does."""
    return _driver(simulator, tuning or Tuning(**tuned("mppi")), predicts=False)


def mppi_predict(simulator: DifferentialSimulator, tuning: Tuning | None = None) -> Driver:
    """Takes each tracked person to go on at their present velocity."""
    return _driver(simulator, tuning or Tuning(**tuned("mppi-predict")), predicts=True)
