"""Random fields of circles and boxes."""

import math

import numpy as np

from trundle.core import rng
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.worlds import shapes

FIELD_OBSTACLES = (8, 15)
FIELD_COVER = (0.2, 0.3)
FIELD_PARTS = 4 * FIELD_OBSTACLES[1]
"""The rows that a random field may need."""


@device
def _apart(placed: Array, first: int, second: int) -> float:
    """The gap between two obstacles held as boxes with round corners: x, y, half x, half y, radius."""
    dx = max(abs(placed[first, 0] - placed[second, 0]) - placed[first, 2] - placed[second, 2], 0.0)
    dy = max(abs(placed[first, 1] - placed[second, 1]) - placed[first, 3] - placed[second, 3], 0.0)
    return math.sqrt(dx * dx + dy * dy) - placed[first, 4] - placed[second, 4]


@device
def _join(placed: Array, chain: Array, new: int, passage: float) -> bool:
    """Add `new` to the chains of obstacles with no passage between, unless it overlaps or closes a ring."""
    joined = 0  # One bit for each chain.
    for other in range(new):
        gap = _apart(placed, new, other)
        if gap <= 0.0 or (gap < passage and joined >> chain[other] & 1):
            return False
        joined |= (gap < passage) << chain[other]
    for other in range(new):
        chain[other] = new if joined >> chain[other] & 1 else chain[other]
    chain[new] = new
    return True


@device
def draw_field(stream: Array, bounds: Array, passage: float, parts: Array) -> int:
    """Fill `parts` with 8-15 circles and boxes that cover 20-30% of `bounds`; returns the rows used.

    Obstacles do not overlap. They may stand closer than `passage` metres and so form bays, but never a
    closed ring: every open place has a route to every other. `passage` is capped at a tenth of the side.
    """
    width, height = bounds[2] - bounds[0], bounds[3] - bounds[1]
    passage = min(passage, 0.1 * min(width, height))
    placed, chain = np.zeros((FIELD_OBSTACLES[1], 5)), np.zeros(FIELD_OBSTACLES[1], np.int64)
    count = rng.integer(stream, FIELD_OBSTACLES[0], FIELD_OBSTACLES[1])
    cover = rng.uniform(stream, FIELD_COVER[0], FIELD_COVER[1])
    done = tries = 0
    while done < count:
        # Areas fall evenly from 1.6 to 0.4 of their mean: the large ones are easier to place first.
        area = cover * width * height / count * (1.6 - 1.2 * done / (count - 1))
        half_x = half_y = radius = 0.0
        if rng.uniform(stream, 0.0, 1.0) < 0.5:
            radius = math.sqrt(area / math.pi)
        else:
            half_x = 0.5 * math.sqrt(area) * math.exp(rng.uniform(stream, -0.5, 0.5))
            half_y = 0.25 * area / half_x
        placed[done, 0] = rng.uniform(stream, bounds[0] + half_x + radius, bounds[2] - half_x - radius)
        placed[done, 1] = rng.uniform(stream, bounds[1] + half_y + radius, bounds[3] - half_y - radius)
        placed[done, 2], placed[done, 3], placed[done, 4] = half_x, half_y, radius
        tries += 1
        done = 0 if tries % 1000 == 0 else done + _join(placed, chain, done, passage)
    rows = 0
    for owner in range(count):
        x, y = placed[owner, 0], placed[owner, 1]
        if placed[owner, 4] > 0.0:
            shapes.put_circle(parts, rows, x, y, placed[owner, 4], owner)
        else:
            shapes.put_box(parts, rows, x, y, placed[owner, 2], placed[owner, 3], owner)
        rows += 1 if placed[owner, 4] > 0.0 else 4
    return rows
