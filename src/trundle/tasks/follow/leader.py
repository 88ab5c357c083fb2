"""The leader's drive. Nothing that the follower does can change it."""

import math

from trundle.core import rng
from trundle.core.geometry import clip, norm, to_frame
from trundle.core.jit import device, inline
from trundle.core.portable import Array
from trundle.robots.motion import drive
from trundle.tasks.follow import scene
from trundle.tasks.follow.state import Params, World
from trundle.worlds.occupancy import Grid

TIMED = -1
"""The `phase` of a leader that keeps no schedule, but is at waypoint i after i times `WAYPOINT_S`."""
WAYPOINT_S = 0.1
_STANDING = 0.05  # m/s. Slower motion is a tracker's jitter, and says nothing of the heading.


@inline
def _scheduled_speed(world: World, params: Params) -> float:
    while world.frame >= params.schedule[world.phase + 1, 0]:
        world.phase += 1
    while world.frame >= params.accelerations[world.boost_phase + 1, 0]:
        world.boost_phase += 1
    world.boost += params.accelerations[world.boost_phase, 1] * params.frame_s
    share = rng.uniform(world.leader_rng, params.schedule[world.phase, 1], params.schedule[world.phase, 2])
    return clip(params.leader.max_speed * share + world.boost, 0.0, params.leader.max_speed)


@device
def _keep_time(world: World, route: Array, params: Params) -> None:
    """Be where the recording was, whatever the leader's limits."""
    leader, last = world.leader, world.waypoints - 1
    due = (world.frame + 1) * params.frame_s / WAYPOINT_S
    world.waypoint, world.finished = min(int(due) + 1, last), due >= last + params.frame_s / WAYPOINT_S
    to, share = world.waypoint, min(due - world.waypoint + 1, 1.0)
    x = route[to - 1, 0] + share * (route[to, 0] - route[to - 1, 0]) - leader.x
    y = route[to - 1, 1] + share * (route[to, 1] - route[to - 1, 1]) - leader.y
    leader.x, leader.y, moved = leader.x + x, leader.y + y, 0.0 if world.finished else norm(x, y)
    leader.speed, leader.turn_rate = moved / params.frame_s, 0.0
    if leader.speed > _STANDING:
        ahead, left = to_frame(x, y, leader.cos, leader.sin)
        leader.turn_rate = math.atan2(left, ahead) / params.frame_s
        leader.heading, leader.cos, leader.sin = math.atan2(y, x), x / moved, y / moved
    world.leader_clearance -= moved


@inline
def _near_enough(world: World, params: Params) -> float:
    return params.goal_radius if world.waypoint == world.waypoints - 1 else params.leader.reach


@inline
def move(world: World, route: Array, params: Params) -> None:
    """One frame toward the next waypoint."""
    if world.phase == TIMED:
        _keep_time(world, route, params)
        return
    leader, limits = world.leader, params.leader
    x, y = route[world.waypoint, 0] - leader.x, route[world.waypoint, 1] - leader.y
    while x * x + y * y < _near_enough(world, params) ** 2 and not world.finished:
        world.finished = world.waypoint == world.waypoints - 1
        world.waypoint += 1 - world.finished
        x, y = route[world.waypoint, 0] - leader.x, route[world.waypoint, 1] - leader.y
    if world.finished:
        leader.speed = leader.turn_rate = 0.0
        return
    ahead, left = to_frame(x, y, leader.cos, leader.sin)
    # The command is clipped unless the error is tiny, and then the error is its own tangent.
    turn = math.copysign(limits.max_turn, left)
    if abs(left) < ahead * limits.max_turn * params.frame_s:
        turn = left / (ahead * params.frame_s)
    drive(leader, _scheduled_speed(world, params), turn, 1e9, limits.turn_change, params.frame_s)
    world.leader_clearance -= leader.speed * params.frame_s


@device
def crashed(world: World, boxes: Array, grid: Grid | None, params: Params) -> bool:
    """Ask once `leader_clearance` has run out."""
    world.leader_clearance = scene.spare_room(world, boxes, grid, world.leader, params.leader_hull)
    near = world.leader_clearance <= 0.0
    return near and scene.crashed(world, boxes, grid, world.leader, params.leader_hull, params.upright)
