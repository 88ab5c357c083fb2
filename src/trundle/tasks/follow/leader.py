"""The leader's drive. Nothing that the follower does can change it."""

import math

from trundle.core import rng
from trundle.core.geometry import clip, norm, to_frame
from trundle.core.jit import device, inline
from trundle.core.portable import Array, Record
from trundle.robots.motion import drive
from trundle.tasks.follow import scene
from trundle.worlds.occupancy import Grid

TIMED = -1
"""The `phase` of a leader that keeps no schedule, but is at waypoint i after i times `WAYPOINT_S`."""
WAYPOINT_S = 0.1
_STANDING = 0.05  # m/s. Slower motion is a tracker's jitter, and says nothing of the heading.


@inline
def _scheduled_speed(world: Record, rule: Record) -> float:
    while world.frame >= rule.schedule[world.phase + 1, 0]:
        world.phase += 1
    while world.frame >= rule.accelerations[world.boost_phase + 1, 0]:
        world.boost_phase += 1
    world.boost += rule.accelerations[world.boost_phase, 1] * rule.frame_s
    share = rng.uniform(world.leader_rng, rule.schedule[world.phase, 1], rule.schedule[world.phase, 2])
    return clip(rule.leader.max_speed * share + world.boost, 0.0, rule.leader.max_speed)


@device
def _keep_time(world: Record, route: Array, rule: Record) -> None:
    """Be where the recording was, whatever the leader's limits."""
    leader, last = world.leader, world.waypoints - 1
    due = (world.frame + 1) * rule.frame_s / WAYPOINT_S
    world.waypoint, world.finished = min(int(due) + 1, last), due >= last + rule.frame_s / WAYPOINT_S
    to, share = world.waypoint, min(due - world.waypoint + 1, 1.0)
    x = route[to - 1, 0] + share * (route[to, 0] - route[to - 1, 0]) - leader.x
    y = route[to - 1, 1] + share * (route[to, 1] - route[to - 1, 1]) - leader.y
    leader.x, leader.y, moved = leader.x + x, leader.y + y, 0.0 if world.finished else norm(x, y)
    leader.speed, leader.turn_rate = moved / rule.frame_s, 0.0
    if leader.speed > _STANDING:
        ahead, left = to_frame(x, y, leader.cos, leader.sin)
        leader.turn_rate = math.atan2(left, ahead) / rule.frame_s
        leader.heading, leader.cos, leader.sin = math.atan2(y, x), x / moved, y / moved
    world.leader_clearance -= moved


@inline
def move(world: Record, route: Array, rule: Record) -> None:
    """One frame toward the next waypoint."""
    if world.phase == TIMED:
        _keep_time(world, route, rule)
        return
    leader, limits = world.leader, rule.leader
    x, y = route[world.waypoint, 0] - leader.x, route[world.waypoint, 1] - leader.y
    while x * x + y * y < limits.reach**2 and not world.finished:
        world.finished = world.waypoint == world.waypoints - 1
        world.waypoint += 1 - world.finished
        x, y = route[world.waypoint, 0] - leader.x, route[world.waypoint, 1] - leader.y
    if world.finished:
        leader.speed = leader.turn_rate = 0.0
        return
    ahead, left = to_frame(x, y, leader.cos, leader.sin)
    # The command is clipped unless the error is tiny, and then the error is its own tangent.
    turn = math.copysign(limits.max_turn, left)
    if abs(left) < ahead * limits.max_turn * rule.frame_s:
        turn = left / (ahead * rule.frame_s)
    drive(leader, _scheduled_speed(world, rule), turn, 1e9, limits.turn_change, rule.frame_s)
    world.leader_clearance -= leader.speed * rule.frame_s


@device
def crashed(world: Record, boxes: Array, grid: Grid | None, rule: Record) -> bool:
    """Ask once `leader_clearance` has run out."""
    world.leader_clearance = scene.spare_room(world, boxes, grid, world.leader, rule.leader_hull)
    near = world.leader_clearance <= 0.0
    return near and scene.crashed(world, boxes, grid, world.leader, rule.leader_hull, rule.upright)
