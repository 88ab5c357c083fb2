"""What a body can touch and a beam can hit: boxes, the border, a map, movers and the leader.

`boxes` is one world's row of `Layouts.boxes`. `grid` is None without a map, so that its code is not compiled.
"""

import math

import numpy as np

from trundle.core.geometry import FAR, bounds, box_distance, norm, rectangle_meets_box, to_frame
from trundle.core.jit import device, inline, kernel, whole
from trundle.core.lanes import lanes, local
from trundle.core.portable import Array
from trundle.robots.motion import Body
from trundle.robots.spec import RobotSpec
from trundle.sensors import rays
from trundle.tasks.follow.state import Params, World
from trundle.worlds import boxes as upright_boxes
from trundle.worlds import occupancy, people
from trundle.worlds.occupancy import Grid

Pose = tuple[float, float, float, float, float]
"""A sensor's x, y and heading, and that heading's cosine and sine."""


@inline
def room_at(world: World, boxes: Array, grid: Grid | None, x: float, y: float) -> float:
    """No more than the distance from a point to the nearest box or blocked cell."""
    nearest = upright_boxes.clearance(boxes, world.boxes, x, y)
    if grid is not None:
        return min(nearest, occupancy.clearance(grid, x, y) - grid.resolution)
    return nearest


@device
def inside_by(world: World, x: float, y: float) -> float:
    """How far a point is within the border."""
    return min(x - world.border[0], y - world.border[1], world.border[2] - x, world.border[3] - y)


@device
def spare_room(world: World, boxes: Array, grid: Grid | None, body: Body, size: RobotSpec) -> float:
    """How far a body can surely move, turning as it likes, before `crashed` need be asked."""
    room = room_at(world, boxes, grid, body.x, body.y) - norm(size.half_length, size.half_width) - size.radius
    return min(room, inside_by(world, body.x, body.y))


@device
def _meets(body: Body, size: RobotSpec, upright: bool, x: float, y: float, half_x: float, half_y: float) -> bool:
    """Whether a body overlaps the upright box at (x, y)."""
    long, wide = size.half_length, size.half_width
    if size.radius:
        return box_distance(body.x - x, body.y - y, half_x, half_y) < size.radius
    if upright:
        long, wide = bounds(long, wide, body.cos, body.sin)
        return abs(body.x - x) < long + half_x and abs(body.y - y) < wide + half_y
    return rectangle_meets_box(body.x - x, body.y - y, body.cos, body.sin, long, wide, half_x, half_y)


@device
def crashed(world: World, boxes: Array, grid: Grid | None, body: Body, size: RobotSpec, upright: bool) -> bool:
    """Whether a body touches a box or the map, or has its centre past the border."""
    for box in range(world.boxes):
        x, y, half_x, half_y = np.float64(boxes[0, box]), np.float64(boxes[1, box]), boxes[2, box], boxes[3, box]
        if abs(body.x - x) < half_x + size.half_length + size.half_width + size.radius and _meets(
            body, size, upright, x, y, np.float64(half_x), np.float64(half_y)
        ):
            return True
    if grid is not None:
        return occupancy.overlaps(grid, body.x, body.y, body.heading, size.half_length, size.half_width, size.radius)
    return inside_by(world, body.x, body.y) < 0.0


@device
def _leader_box(world: World, params: Params) -> tuple[float, float, float, float]:
    """The cosine and sine of the axes in which the leader is an upright box, and its half sides there."""
    leader, long, wide = world.leader, 0.5 * params.leader.length, 0.5 * params.leader.width
    if params.upright:
        long, wide = bounds(long, wide, leader.cos, leader.sin)
        return 1.0, 0.0, long, wide
    return leader.cos, leader.sin, long, wide


@device
def robots_touch(world: World, params: Params) -> bool:
    follower, size = world.follower, params.robot
    cos, sin, half_x, half_y = _leader_box(world, params)
    if params.upright:
        return _meets(follower, size, params.upright, world.leader.x, world.leader.y, half_x, half_y)
    x, y = to_frame(follower.x - world.leader.x, follower.y - world.leader.y, cos, sin)
    if size.radius:
        return box_distance(x, y, half_x, half_y) < size.radius
    cos, sin = to_frame(follower.cos, follower.sin, cos, sin)
    return rectangle_meets_box(x, y, cos, sin, size.half_length, size.half_width, half_x, half_y)


@device
def mover_gap(world: World, params: Params) -> float:
    """From the follower's body to the nearest mover."""
    follower, nearest = world.follower, FAR
    for mover in range(params.movers.count):
        x, y = people.place(world.movers[mover], world.frame * params.frame_s)
        x, y = to_frame(x - follower.x, y - follower.y, follower.cos, follower.sin)
        gap = box_distance(x, y, params.robot.half_length, params.robot.half_width) - params.robot.radius
        nearest = min(nearest, gap - params.movers.radius)
    return nearest


@kernel
def touching(state: Array, rules: Array, index: int) -> int:
    """What a follower that has collided touches: 0 the leader, 1 a mover, 2 the border, 3 an obstacle."""
    world, params = state[index], rules[0]
    if robots_touch(world, params):
        return 0
    return (
        1 if mover_gap(world, params) <= 0.0 else 2 if inside_by(world, world.follower.x, world.follower.y) < 0.0 else 3
    )


@inline
def _scan_obstacles(
    world: World,
    boxes: Array,
    grid: Grid | None,
    params: Params,
    pose: Pose,
    fan: Array,
    reach: float,
    inverses: Array,
    ranges: Array,
) -> None:
    """After `rays.aim`."""
    x, y, heading, cos, sin = pose
    rays.scan_boxes(boxes, world.boxes, x, y, inverses, reach, ranges)
    for mover in range(params.movers.count):
        ahead, left = people.place(world.movers[mover], world.frame * params.frame_s)
        ahead, left = to_frame(ahead - x, left - y, cos, sin)
        if norm(ahead, left) < reach + params.movers.radius:
            rays.scan_circle(fan, whole(0), len(ranges), ahead, left, params.movers.radius, ranges)
    if grid is not None:
        rays.scan_grid(grid, x, y, heading, fan, ranges)


@device
def sees_leader(world: World, boxes: Array, grid: Grid | None, params: Params) -> bool:
    """Whether the line between the robots' centres is free."""
    x, y, distance = world.follower.x, world.follower.y, world.distance + 1e-9
    cos, sin = (world.leader.x - x) / distance, (world.leader.y - y) / distance
    room = local((6, 1), np.float32)
    beam, inverses, ranges = room[:3], room[3:5], room[5]
    beam[0, 0], beam[1, 0], ranges[0] = 1.0, 0.0, distance
    rays.aim(beam, cos, sin, inverses)
    _scan_obstacles(
        world, boxes, grid, params, (x, y, math.atan2(sin, cos), cos, sin), beam, distance, inverses, ranges
    )
    return ranges[0] > distance - 1e-4


@inline
def centre(world: World) -> Pose:
    follower = world.follower
    return follower.x, follower.y, follower.heading, follower.cos, follower.sin


@inline
def scan(
    world: World,
    boxes: Array,
    grid: Grid | None,
    params: Params,
    pose: Pose,
    fan: Array,
    reach: float,
    inverses: Array,
    ranges: Array,
) -> None:
    """Write how far each beam of a `rays.fan` goes. `inverses` is left as `rays.scan_border` needs it."""
    for at in lanes(len(ranges)):
        ranges[at] = reach
    cos, sin, half_x, half_y = _leader_box(world, params)
    x, y = to_frame(world.leader.x - pose[0], world.leader.y - pose[1], cos, sin)
    cos, sin = to_frame(pose[3], pose[4], cos, sin)
    rays.aim(fan, cos, sin, inverses)
    rays.scan_box(inverses, x, y, half_x, half_y, ranges)
    if not params.upright:
        rays.aim(fan, pose[3], pose[4], inverses)
    _scan_obstacles(world, boxes, grid, params, pose, fan, reach, inverses, ranges)


@device
def line_is_free(
    world: World, boxes: Array, grid: Grid | None, start: tuple[float, float], end: tuple[float, float], room: float
) -> bool:
    """Whether a disc of radius `room` can go straight from one point to another."""
    points = math.ceil(norm(end[0] - start[0], end[1] - start[1]) / 0.1) + 1
    for point in range(points + 1):
        x, y = start[0] + (end[0] - start[0]) * point / points, start[1] + (end[1] - start[1]) * point / points
        if min(room_at(world, boxes, grid, x, y), inside_by(world, x, y)) < room:
            return False
    return True
