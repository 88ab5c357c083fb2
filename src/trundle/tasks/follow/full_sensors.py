"""The simulator's side of `senses`, and the truth that `foresight` adds to it."""

import math
from typing import NamedTuple

import numpy as np

from trundle.control import rig as rigs
from trundle.control.rig import Rig
from trundle.core import records
from trundle.core.geometry import norm, to_frame
from trundle.core.jit import device, kernel, prefetch
from trundle.core.lanes import local
from trundle.core.layout import Layout, Part, vectors
from trundle.core.portable import Array
from trundle.robots.motion import Body
from trundle.sensors import rays
from trundle.sensors.spec import LidarSpec
from trundle.tasks.follow import scene, senses
from trundle.tasks.follow.state import BUSY_BYTES, Layouts
from trundle.worlds import people
from trundle.worlds.occupancy import Grid

_AHEADS = (1.0, 2.5, 4.5, 7.0)
_ANY = (-1e4, 1e4)
FORESIGHT = Layout(
    Part(
        "state",
        6,
        "The follower's speed, distance, zone distance, clearance and penalty; the leader's speed",
        bounds=_ANY,
    ),
    vectors("true_leader", 2, "Its position and heading", _ANY),
    vectors("mover", 2, "The nearest one's position and velocity", _ANY),
    Part("route_left", 1, "Metres, at most 7", bounds=_ANY),
    vectors("route", len(_AHEADS), "Points of the leader's route, 1 to 7 m on", _ANY),
)
_AT, _FORESEEN = FORESIGHT.offsets(), FORESIGHT.size


class Kit(NamedTuple):
    """The `full` sensors of a batch."""

    fan: Array
    memories: Array
    ranges: Array
    """(worlds, beams) float32: the last scan."""
    odometry: Array
    """(worlds, 5) the x, y, heading, m/s and rad/s last measured."""


def make_kit(lidar: LidarSpec, count: int) -> Kit:
    memories, ranges = records.zeros(senses.Memory, count), np.zeros((count, lidar.beams), np.float32)
    return Kit(rays.fan(lidar.angles()), memories, ranges, np.zeros((count, 5)))


@kernel
def read(
    first: int,
    stop: int,
    worlds: Array,
    live: Layouts,
    grid: Grid | None,
    rules: Array,
    kit: Kit,
    rig: Rig | None,
    obs: Array,
) -> None:
    """Write the `obs` of `worlds[first:stop]`. A `rig` adds its robot's noise."""
    boxes, all_ranges, fan, params = live.boxes, kit.ranges, kit.fan, rules[0]
    memories, odometries, lidar = kit.memories, kit.odometry, params.scanner
    inverses, sectors = local((2, lidar.beams), np.float32), local(lidar.sectors, np.float32)
    yaw_cos, yaw_sin = math.cos(lidar.mount[2]), math.sin(lidar.mount[2])
    for at in range(first, stop):
        index, later = worlds[at], worlds[min(at + 1, stop - 1)]
        prefetch(live.state, later, BUSY_BYTES)
        prefetch(memories, later, 1024)
        world, memory, ranges, odometry = live.state[index], memories[index], all_ranges[index], odometries[index]
        follower, time, scale = world.follower, world.frame * params.frame_s, world.odometry_scale
        pose = rigs.lidar_pose(follower, lidar) + to_frame(yaw_cos, yaw_sin, follower.cos, -follower.sin)
        scene.scan(world, boxes[index], grid, params, pose, fan, lidar.max_range, inverses, ranges)
        rays.scan_border(world.border, pose[0], pose[1], inverses, ranges)
        odometry[0], odometry[1], odometry[2] = world.odometry[0], world.odometry[1], world.odometry[2]
        odometry[3], odometry[4] = follower.speed * scale[0], follower.turn_rate * scale[1]
        if rig is not None:
            state = rig.states[index]
            rigs.sense(state, rig, follower, time, ranges, world.rng)
            for axis in range(3):
                odometry[axis] += state.noise.pose_error[axis]
            odometry[3], odometry[4] = state.odometry[3] * scale[0], state.odometry[4] * scale[1]
            for sector in range(lidar.sectors):
                sectors[sector] = ranges[
                    sector * lidar.beams // lidar.sectors : (sector + 1) * lidar.beams // lidar.sectors
                ].min()
            ranges = sectors
        if world.steps == 0:
            memory.points = 0
        sighting = to_frame(world.sighting[0] - follower.x, world.sighting[1] - follower.y, follower.cos, follower.sin)
        dt = senses.remember(memory, params.tracking.leader_noise, time, odometry, world.seen != 0, sighting)
        senses.observe(
            memory, params.tracking, dt, odometry, (odometry[3], odometry[4]), world.action, ranges, obs[index]
        )


@device
def _put(follower: Body, x: float, y: float, out: Array, at: int) -> None:
    out[at], out[at + 1] = to_frame(x, y, follower.cos, follower.sin)


@kernel
def foresee(first: int, stop: int, worlds: Array, live: Layouts, rules: Array, obs: Array) -> None:
    """Write the `FORESIGHT` into the last columns of `obs`."""
    routes, params, at = live.route, rules[0], obs.shape[1] - _FORESEEN
    for index in worlds[first:stop]:
        world, route, out = live.state[index], routes[index], obs[index, at:]
        follower, leader, time = world.follower, world.leader, world.frame * params.frame_s
        out[0], out[1], out[2] = follower.speed, world.distance, world.zone_distance
        out[3], out[4] = min(world.clearance, 1.0), world.penalty / (params.zone.penalty - 1e-9)
        out[5] = leader.speed
        _put(follower, leader.x - follower.x, leader.y - follower.y, out, _AT.true_leader)
        _put(follower, leader.cos, leader.sin, out, _AT.true_leader + 2)

        nearest = params.scanner.max_range
        out[_AT.mover : _AT.route_left] = 0.0
        for mover in range(params.movers.count):
            (x, y), (next_x, next_y) = (
                people.place(world.movers[mover], time),
                people.place(world.movers[mover], time + 1.0),
            )
            distance = norm(x - follower.x, y - follower.y)
            if distance < nearest:
                nearest = distance
                _put(follower, x - follower.x, y - follower.y, out, _AT.mover)
                _put(follower, next_x - x, next_y - y, out, _AT.mover + 2)

        point = world.waypoint
        along = norm(route[point, 0] - leader.x, route[point, 1] - leader.y)
        for mark in range(len(_AHEADS)):
            while along < _AHEADS[mark] and point + 1 < world.waypoints:
                dx, dy = route[point + 1, 0] - route[point, 0], route[point + 1, 1] - route[point, 1]
                along, point = along + np.sqrt(dx * dx + dy * dy), point + 1
            _put(follower, route[point, 0] - follower.x, route[point, 1] - follower.y, out, _AT.route + 2 * mark)
        out[_AT.route_left] = min(along, _AHEADS[-1])
