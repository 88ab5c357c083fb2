"""A follower's commands on their way through the guard and the delay."""

import math

import numpy as np

from trundle.control import outline
from trundle.control import rig as rigs
from trundle.control.guard import horizon
from trundle.control.rig import Rig
from trundle.core.geometry import norm
from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.robots import commands
from trundle.robots.spec import to_command
from trundle.sensors import rays
from trundle.sensors.spec import LidarSpec
from trundle.tasks.follow import scene
from trundle.tasks.follow.config import FollowConfig, RobotFollowConfig
from trundle.tasks.follow.state import Layouts
from trundle.worlds.occupancy import Grid


def make_rig(config: FollowConfig, count: int) -> Rig | None:
    """None for the paper's follower with neither delay nor guard."""
    if isinstance(config, RobotFollowConfig):
        return rigs.make_rig(config.vehicle(), config.beams(), config.guard, count)
    whole_scan = LidarSpec(outline.SECTORS, math.tau, 0.0, config.scanner.range, (0.0, 0.0, 0.0), outline.SECTORS)
    needed = config.guard or config.faults.lag[1]
    return rigs.make_rig(config.vehicle(), whole_scan, config.guard, count) if needed else None


@kernel
def send(
    first: int,
    stop: int,
    worlds: Array,
    live: Layouts,
    grid: Grid | None,
    rules: Array,
    rig: Rig,
    actions: Array,
    sensed: bool,
) -> None:
    """Unless the rig has `sensed` already, its guard gets a whole scan of its own, as on a robot."""
    params, model, boxes, limits = rules[0], rig.models[0], live.boxes, rig.models[0].limits
    inverses, ranges = np.empty((2, outline.SECTORS), np.float32), np.empty(outline.SECTORS, np.float32)
    period, leader_reach = params.frames[1] * params.frame_s, 0.5 * norm(params.leader.length, params.leader.width)
    for index in worlds[first:stop]:
        world, state, asked = live.state[index], rig.states[index], to_command(actions[index], params.robot)
        body, scale = world.follower, world.odometry_scale
        if not sensed:
            state.odometry[3], state.odometry[4] = body.speed * scale[0], body.turn_rate * scale[1]
            rigs.foresee(state, model, world.frame * params.frame_s)
            ahead, doubt = rigs.outlook(state)
            room = min(
                world.clearance + limits.reach, world.distance - leader_reach, scene.inside_by(world, body.x, body.y)
            )
            if room >= ahead[5] + horizon(limits, ahead, doubt, asked, period):
                commands.send(state.sent, state.time, asked[0], asked[1])
                continue
            scene.scan(
                world, boxes[index], grid, params, scene.centre(world), rig.beams, limits.max_range, inverses, ranges
            )
            rays.scan_border(world.border, body.x, body.y, inverses, ranges)
            outline.look(state.outline, ranges, rig.sectors, limits)
        rigs.command(state, model, asked, period)
