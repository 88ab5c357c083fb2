"""People, as discs that walk in straight legs. They pass through each other.

A walker is a row of six numbers: the x and y of both ends of its leg, legs a second, and the legs walked by 0 s.
"""

import math

from trundle.core import rng
from trundle.core.geometry import norm
from trundle.core.jit import device
from trundle.core.portable import Array, Numbers, portable
from trundle.worlds import occupancy, shapes
from trundle.worlds.occupancy import Grid

RADIUS = 0.25
_CROWD_RADIUS = 8.0


@portable
def place(walker: Array, time: float) -> tuple[float, float]:
    """Where a walker is. Left to itself, it goes to and fro along its leg."""
    share = 1.0 - abs((walker[5] + walker[4] * time) % 2.0 - 1.0)
    return walker[0] + share * (walker[2] - walker[0]), walker[1] + share * (walker[3] - walker[1])


@device
def cross(
    walker: Array, point: tuple[float, float], heading: float, reach: Numbers, speed: Numbers, stream: Array
) -> None:
    """Draw a leg across a route that passes `point` with this heading. `reach` (m) and `speed` (m/s) are ranges."""
    angle = heading + rng.uniform(stream, 0.25 * math.pi, 0.75 * math.pi)
    for end in range(2):
        side = rng.uniform(stream, reach[0], reach[1]) * (2 * end - 1)
        walker[2 * end], walker[2 * end + 1] = point[0] + side * math.cos(angle), point[1] + side * math.sin(angle)
    walker[4] = rng.uniform(stream, speed[0], speed[1]) / (norm(walker[2] - walker[0], walker[3] - walker[1]) + 1e-9)
    walker[5] = rng.uniform(stream, 0.0, 2.0)


@device
def _room(around: tuple[Grid, Array, Array], x: float, y: float) -> float:
    room = min(shapes.clearance(around[1], x, y), shapes.clearance(around[2], x, y))
    return min(room, occupancy.clearance(around[0], x, y)) - RADIUS


@device
def wander(
    walker: Array,
    around: tuple[Grid, Array, Array],
    robot: tuple[float, float, float],
    top_speed: float,
    time: float,
    dt: float,
    stream: Array,
) -> None:
    """Give a walker its next leg, which ends at `time`: on, or away from a map and shapes `around` and from a robot.

    `robot` is its x, y and reach. One left far behind, as all are at 0 s, reappears near it. A leg is a metre long,
    and the walker has just reached its first end.
    """
    x, y, heading = walker[0], walker[1], math.atan2(walker[3] - walker[1], walker[2] - walker[0])
    distance = norm(x - robot[0], y - robot[1])
    if time == 0.0 or distance > _CROWD_RADIUS + robot[2]:
        x = y = 1e9
        for _ in range(20):
            distance = robot[2] + rng.uniform(stream, 3.0 if time else 1.0, _CROWD_RADIUS)
            angle = rng.uniform(stream, -math.pi, math.pi)
            new_x, new_y = robot[0] + distance * math.cos(angle), robot[1] + distance * math.sin(angle)
            if _room(around, new_x, new_y) > 0.0:
                x, y = new_x, new_y
                break
        heading = rng.uniform(stream, -math.pi, math.pi)
        walker[4] = rng.uniform(stream, 1.0 / 3.0, 1.0) * top_speed
    else:
        heading += rng.uniform(stream, -1.0, 1.0) * math.sqrt(0.5 * dt)
        stride = walker[4] * dt
        new_x, new_y = x + stride * math.cos(heading), y + stride * math.sin(heading)
        polite = norm(new_x - robot[0], new_y - robot[1]) > min(distance, robot[2] + 3.0 * RADIUS)
        if polite and _room(around, new_x, new_y) > max(0.5 * stride - RADIUS, 0.0):
            x, y = new_x, new_y
        else:
            heading = rng.uniform(stream, -math.pi, math.pi)
    walker[0], walker[1], walker[2], walker[3] = x, y, x + math.cos(heading), y + math.sin(heading)
    walker[5] = -walker[4] * time
