"""The guard between a follower's actions and its wheels. It has a whole scan of its own, as on a robot."""

from typing import NamedTuple

import numpy as np

from trundle.control import outline, simulated
from trundle.control.guard import TIMING_S, Limits, guard, horizon
from trundle.core.geometry import norm
from trundle.core.jit import borrow, kernel
from trundle.core.portable import Array
from trundle.robots import commands
from trundle.tasks.follow import scene, senses
from trundle.tasks.follow.config import FollowConfig
from trundle.tasks.follow.state import Layouts
from trundle.worlds.occupancy import Grid
from trundle.worlds.shapes import fan


class Kit(NamedTuple):
    limits: Limits
    fan: Array
    slices: outline.Slices
    state: Array
    """(worlds,) the commands `sent`, and the count of steps `guarded`."""
    allowed: Array
    """(worlds, 2) float32: the last actions, as cut."""


def make_kit(config: FollowConfig, count: int) -> Kit:
    angles = np.arctan2(outline.SIN, outline.COS)
    limits = senses.guard_limits(config.follower.model_dump(), config.scanner.range)
    state = np.zeros(count, np.dtype([("guarded", "i8"), ("sent", commands.SENT)], align=True))
    return Kit(limits, fan(angles), outline.slice_beams(angles), state, np.zeros((count, 2), np.float32))


@kernel
def cut(
    first: int, stop: int, worlds: Array, live: Layouts, grid: Grid | None, rules: Array, kit: Kit, actions: Array
) -> None:
    """Write `kit.allowed` for `worlds[first:stop]`."""
    rule, limits, scratch, slices = rules[0], kit.limits, simulated.make_scratch(), simulated.borrowed(kit.slices)
    boxes, actions, beams, view = borrow(live.boxes), borrow(actions), borrow(kit.fan), scratch.views[0]
    slopes, ranges = np.empty((2, outline.SECTORS), np.float32), np.empty(outline.SECTORS, np.float32)
    period, leader_reach = rule.frames[1] * rule.frame_s, 0.5 * norm(rule.leader.length, rule.leader.width)
    view.doubt[:] = 0.0
    for index in worlds[first:stop]:
        world, own = live.state[index], kit.state[index]
        if world.steps == 0:
            own.guarded = own.sent.count = 0
        now, body, scale = world.frame * rule.frame_s, world.follower, world.odometry_scale
        speed, turn_rate = body.speed * scale[0], body.turn_rate * scale[1]
        ahead = commands.forecast(own.sent, limits, now - world.lag * rule.frame_s, now, speed, turn_rate)
        doubt = TIMING_S * abs(speed), TIMING_S * abs(turn_rate)
        asked = allowed = senses.command(actions[index], rule.follower)
        room = min(
            world.clearance + limits.reach, world.distance - leader_reach, scene.inside_by(world, body.x, body.y)
        )
        if room < ahead[5] + horizon(limits, ahead, doubt, asked, period):
            scene.scan(world, boxes[index], grid, rule, beams, limits.max_range, slopes, ranges)
            scene.scan_border(world, slopes, ranges)
            outline.look(view, ranges, slices, limits, scratch.nearest)
            allowed = guard(limits, view, ahead, doubt, asked, period, scratch.points)
        commands.send(own.sent, now, allowed[0], allowed[1])
        own.guarded += allowed != asked
        kit.allowed[index, 0] = 2.0 * allowed[0] / rule.follower.max_speed - 1.0
        kit.allowed[index, 1] = allowed[1] / rule.follower.max_turn
