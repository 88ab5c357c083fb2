"""Measures of a path, (points, 2) metres from the start to the goal, among the obstacles of a scene."""

import math
from typing import NamedTuple

from trundle.core.geometry import norm, wrap
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.worlds import occupancy, shapes
from trundle.worlds.occupancy import Grid


class Scene(NamedTuple):
    parts: Array
    """Obstacles, as in `worlds.shapes`."""
    margin: float
    """Metres to keep from `parts`."""
    grid: Grid
    """A map whose walls have already grown by the margin."""


@device
def _blocked_stretches(grid: Grid, x: float, y: float, end_x: float, end_y: float) -> int:
    length = norm(end_x - x, end_y - y) + 1e-12
    cos, sin = (end_x - x) / length, (end_y - y) / length
    count, at = 0, 0.0
    while at < length:
        free = occupancy.cast(grid, x + at * cos, y + at * sin, cos, sin, length - at)
        if free >= length - at:
            break
        count, at = count + 1, at + free + grid.resolution
        while at < length and grid.room[occupancy.cell_at(grid, x + at * cos, y + at * sin)] == 0:
            at += grid.resolution
    return count


@kernel
def touches(scene: Scene, x: float, y: float, end_x: float, end_y: float) -> int:
    """How many obstacles a segment touches."""
    if scene.grid.room.size:
        return _blocked_stretches(scene.grid, x, y, end_x, end_y)
    return shapes.touches(scene.parts, x, y, end_x, end_y, scene.margin)


@device
def count_touches(scene: Scene, path: Array) -> int:
    count = 0
    for index in range(1, len(path)):
        count += touches(scene, path[index - 1, 0], path[index - 1, 1], path[index, 0], path[index, 1])
    return count


@device
def measure(path: Array, max_turn: float) -> tuple[float, float, int, float]:
    """The length, the sum of the turns, how many reach `max_turn`, and by how much in all. Radians."""
    length = turning = excess = before = 0.0
    sharp = 0
    for index in range(1, len(path)):
        dx, dy = path[index, 0] - path[index - 1, 0], path[index, 1] - path[index - 1, 1]
        heading = math.atan2(dy, dx)
        turn = abs(wrap(heading - before)) if index > 1 else 0.0
        length, turning, before = length + norm(dx, dy), turning + turn, heading
        sharp, excess = sharp + (turn >= max_turn), excess + max(turn - max_turn, 0.0)
    return length, turning, sharp, excess
