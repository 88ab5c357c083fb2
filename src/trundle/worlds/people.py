"""People, as discs that walk in straight legs. They pass through each other.

A walker is a row of six numbers: the x and y of both ends of its leg, legs a second, and the legs walked by 0 s.
"""

import math

from trundle.core import rng
from trundle.core.geometry import norm
from trundle.core.jit import device
from trundle.core.portable import Array, Numbers, portable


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
