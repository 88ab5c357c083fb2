"""What a body can touch and a beam can hit: boxes, the border, a map, movers and the leader.

`boxes` is one world's row of `Layouts.boxes`. `grid` is None without a map, so that its code is not compiled.
"""

import math

import numpy as np

from trundle.core.geometry import FAR, bounds, norm, ray_box, ray_circle, rectangle_meets_box, to_frame
from trundle.core.jit import device, inline, kernel, lowest_bit, whole
from trundle.core.portable import Array, Record
from trundle.worlds import occupancy
from trundle.worlds.occupancy import Grid

f32 = np.float32


@device
def mover_at(world: Record, mover: int, time: float) -> tuple[float, float]:
    path = world.movers[mover]
    share = 1.0 - abs((path[5] + path[4] * time) % 2.0 - 1.0)
    return path[0] + share * (path[2] - path[0]), path[1] + share * (path[3] - path[1])


@device
def _box_gap(boxes: Array, box: np.uint64, x: float, y: float) -> np.float32:
    """From a point to a box, along the axis on which that is further; 0 from inside."""
    across, up = abs(boxes[0, box] - f32(x)) - boxes[2, box], abs(boxes[1, box] - f32(y)) - boxes[3, box]
    return max(across, up, f32(0))


@inline
def room_at(world: Record, boxes: Array, grid: Grid | None, x: float, y: float) -> float:
    """No more than the distance from a point to the nearest box or blocked cell."""
    least = f32(FAR).view(np.int32)  # Gaps order as their bits do, and only those vectorise.
    for box in range(world.boxes):
        least = min(least, f32(_box_gap(boxes, np.uint64(box), x, y)).view(np.int32))
    nearest = np.int32(least).view(np.float32)
    if grid is not None:
        return min(float(nearest), occupancy.clearance(grid, x, y) - grid.resolution)
    return np.float64(nearest)


@device
def inside_by(world: Record, x: float, y: float) -> float:
    """How far a point is within the border."""
    return min(x - world.border[0], y - world.border[1], world.border[2] - x, world.border[3] - y)


@device
def spare_room(world: Record, boxes: Array, grid: Grid | None, body: Record, size: Record) -> float:
    """How far a body can surely move, turning as it likes, before `crashed` need be asked."""
    room = room_at(world, boxes, grid, body.x, body.y) - 0.5 * norm(size.length, size.width)
    return min(room, inside_by(world, body.x, body.y))


@device
def _meets(body: Record, size: Record, upright: bool, x: float, y: float, half_x: float, half_y: float) -> bool:
    """Whether a body overlaps the upright box at (x, y)."""
    long, wide = 0.5 * size.length, 0.5 * size.width
    if upright:
        long, wide = bounds(long, wide, body.cos, body.sin)
        return abs(body.x - x) < long + half_x and abs(body.y - y) < wide + half_y
    return rectangle_meets_box(body.x - x, body.y - y, body.cos, body.sin, long, wide, half_x, half_y)


@device
def crashed(world: Record, boxes: Array, grid: Grid | None, body: Record, size: Record, upright: bool) -> bool:
    """Whether a body touches a box or the map, or has its centre past the border."""
    for box in range(world.boxes):
        x, y, half_x, half_y = np.float64(boxes[0, box]), np.float64(boxes[1, box]), boxes[2, box], boxes[3, box]
        if abs(body.x - x) < half_x + size.length + size.width and _meets(
            body, size, upright, x, y, np.float64(half_x), np.float64(half_y)
        ):
            return True
    if grid is not None:
        return occupancy.overlaps(grid, body.x, body.y, body.heading, 0.5 * size.length, 0.5 * size.width, 0.0)
    return inside_by(world, body.x, body.y) < 0.0


@device
def _leader_box(world: Record, rule: Record) -> tuple[float, float, float, float]:
    """The cosine and sine of the axes in which the leader is an upright box, and its half sides there."""
    leader, long, wide = world.leader, 0.5 * rule.leader.length, 0.5 * rule.leader.width
    if rule.upright:
        long, wide = bounds(long, wide, leader.cos, leader.sin)
        return 1.0, 0.0, long, wide
    return leader.cos, leader.sin, long, wide


@device
def robots_touch(world: Record, rule: Record) -> bool:
    follower, size = world.follower, rule.follower_hull
    cos, sin, half_x, half_y = _leader_box(world, rule)
    if rule.upright:
        return _meets(follower, size, rule.upright, world.leader.x, world.leader.y, half_x, half_y)
    x, y = to_frame(follower.x - world.leader.x, follower.y - world.leader.y, cos, sin)
    cos, sin = to_frame(follower.cos, follower.sin, cos, sin)
    return rectangle_meets_box(x, y, cos, sin, 0.5 * size.length, 0.5 * size.width, half_x, half_y)


@device
def mover_gap(world: Record, rule: Record) -> float:
    """From the follower's body to the nearest mover."""
    follower, nearest = world.follower, FAR
    for mover in range(rule.movers.count):
        x, y = mover_at(world, mover, world.frame * rule.frame_s)
        x, y = to_frame(x - follower.x, y - follower.y, follower.cos, follower.sin)
        gap = norm(max(abs(x) - 0.5 * rule.follower.length, 0.0), max(abs(y) - 0.5 * rule.follower.width, 0.0))
        nearest = min(nearest, gap - rule.movers.radius)
    return nearest


@kernel
def touching(state: Array, rules: Array, index: int) -> int:
    """What a follower that has collided touches: 0 the leader, 1 a mover, 2 the border, 3 an obstacle."""
    world, rule = state[index], rules[0]
    if robots_touch(world, rule):
        return 0
    return (
        1 if mover_gap(world, rule) <= 0.0 else 2 if inside_by(world, world.follower.x, world.follower.y) < 0.0 else 3
    )


@device
def sees_leader(world: Record, boxes: Array, grid: Grid | None, rule: Record) -> bool:
    """Whether the line between the robots' centres is free."""
    x, y, distance = world.follower.x, world.follower.y, world.distance + 1e-9
    dx, dy = (world.leader.x - x) / distance, (world.leader.y - y) / distance
    free = distance
    for box in range(world.boxes):
        half_x, half_y = np.float64(boxes[2, box]), np.float64(boxes[3, box])
        free = min(free, ray_box(x - boxes[0, box], y - boxes[1, box], dx, dy, half_x, half_y))
    for mover in range(rule.movers.count):
        at_x, at_y = mover_at(world, mover, world.frame * rule.frame_s)
        free = min(free, ray_circle(x - at_x, y - at_y, dx, dy, rule.movers.radius))
    if grid is not None:
        free = min(free, occupancy.cast(grid, x, y, dx, dy, distance))
    return free >= distance


@inline
def _aim(fan: Array, cos: float, sin: float, slopes: Array) -> None:
    """Write the reciprocals of each beam's direction, for a sensor with this heading."""
    for beam in range(fan.shape[1]):
        dx, dy = fan[0, beam] * f32(cos) - fan[1, beam] * f32(sin), fan[0, beam] * f32(sin) + fan[1, beam] * f32(cos)
        slopes[0, beam] = f32(1) / (dx if abs(dx) > f32(1e-9) else f32(1e-9))
        slopes[1, beam] = f32(1) / (dy if abs(dy) > f32(1e-9) else f32(1e-9))


@inline
def _scan_box(slopes: Array, x: float, y: float, half_x: float, half_y: float, ranges: Array) -> None:
    """`geometry.ray_box` for a whole fan at once, with the box at (x, y) from the sensor."""
    for beam in range(len(ranges)):
        along_x, slack_x = f32(x) * slopes[0, beam], f32(half_x) * abs(slopes[0, beam])
        along_y, slack_y = f32(y) * slopes[1, beam], f32(half_y) * abs(slopes[1, beam])
        enter = max(along_x - slack_x, along_y - slack_y, f32(0))
        leave = min(along_x + slack_x, along_y + slack_y, ranges[beam])
        ranges[beam] = enter if enter <= leave else ranges[beam]


@inline
def scan(
    world: Record, boxes: Array, grid: Grid | None, rule: Record, fan: Array, reach: float, slopes: Array, ranges: Array
) -> None:
    """Write how far each beam of a `shapes.fan` goes from the follower's centre. The border is not seen.

    `slopes` is (2, beams) float32, and is left holding the reciprocals of the beams' directions in the world.
    """
    follower, leader = world.follower, world.leader
    for beam in range(len(ranges)):
        ranges[beam] = reach
    cos, sin, half_x, half_y = _leader_box(world, rule)
    x, y = to_frame(leader.x - follower.x, leader.y - follower.y, cos, sin)
    cos, sin = to_frame(follower.cos, follower.sin, cos, sin)
    _aim(fan, cos, sin, slopes)
    _scan_box(slopes, x, y, half_x, half_y, ranges)
    if not rule.upright:
        _aim(fan, follower.cos, follower.sin, slopes)
    for first in range(0, world.boxes, 63):
        near = 0  # A bit for each box: that vectorises, where a branch for each would often be mispredicted.
        for bit in range(min(world.boxes - first, 63)):
            near |= whole(_box_gap(boxes, np.uint64(first + bit), follower.x, follower.y) < f32(reach)) << bit
        while near:
            box, near = first + lowest_bit(near), near & (near - 1)
            x, y = boxes[0, box] - follower.x, boxes[1, box] - follower.y
            _scan_box(slopes, x, y, np.float64(boxes[2, box]), np.float64(boxes[3, box]), ranges)
    for mover in range(rule.movers.count):
        x, y = mover_at(world, mover, world.frame * rule.frame_s)
        x, y = to_frame(follower.x - x, follower.y - y, follower.cos, follower.sin)
        if norm(x, y) < reach + rule.movers.radius:
            for beam in range(len(ranges)):
                hit = ray_circle(x, y, np.float64(fan[0, beam]), np.float64(fan[1, beam]), rule.movers.radius)
                ranges[beam] = min(ranges[beam], hit)
    if grid is not None:
        occupancy.scan(grid, follower.x, follower.y, follower.heading, fan, ranges)


@device
def scan_border(world: Record, slopes: Array, ranges: Array) -> None:
    """After `scan`, stop its beams at the border too."""
    x, y, border = world.follower.x, world.follower.y, world.border
    west, south, east, north = f32(border[0] - x), f32(border[1] - y), f32(border[2] - x), f32(border[3] - y)
    for beam in range(len(ranges)):
        across = max(west * slopes[0, beam], east * slopes[0, beam])
        up = max(south * slopes[1, beam], north * slopes[1, beam])
        ranges[beam] = max(min(ranges[beam], across, up), f32(0))


@device
def line_is_free(
    world: Record, boxes: Array, grid: Grid | None, start: tuple[float, float], end: tuple[float, float], room: float
) -> bool:
    """Whether a disc of radius `room` can go straight from one point to another."""
    points = math.ceil(norm(end[0] - start[0], end[1] - start[1]) / 0.1) + 1
    for point in range(points + 1):
        x, y = start[0] + (end[0] - start[0]) * point / points, start[1] + (end[1] - start[1]) * point / points
        if min(room_at(world, boxes, grid, x, y), inside_by(world, x, y)) < room:
            return False
    return True
