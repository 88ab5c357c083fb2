"""One map that holds every generated scene: the buildings, and above them a square tile for each of the others."""

import functools
from typing import NamedTuple, get_args

import cv2
import numpy as np

from trundle.core.portable import Array
from trundle.tasks.task import Split
from trundle.worlds import buildings, occupancy
from trundle.worlds.occupancy import Grid

HALF_M = 10.0
"""People keep this near the middle of a tile."""
_WIDTHS = {"open": (0.0,), "corridor": (5.6, 4.0, 2.6), "crossing": (4.8, 3.0), "doorway": (2.8, 1.5)}
"""Follow-Bench's come first."""
_CLUTTERED, _OBSTACLES = 8, 30
_ACROSS = 4


class Tile(NamedTuple):
    middle: Array
    width: float
    """Of its corridors or its door, in metres."""


class Floors(NamedTuple):
    grid: Grid
    tiles: dict[str, list[Tile]]
    buildings_end: float
    """The y at which the tiles begin."""


@functools.lru_cache(maxsize=3)
def make_floors(split: Split, scale: float) -> Floors:
    """`scale` widens the buildings, whose doors are 0.65 to 1.3 m at 1."""
    random, resolution = np.random.default_rng(get_args(Split).index(split)), buildings.RESOLUTION * scale
    below = buildings.make_buildings(random)
    side = len(below) // _ACROSS
    kinds = [(kind, width) for kind, widths in _WIDTHS.items() for width in widths] + [("clutter", 0.0)] * _CLUTTERED
    above = np.ones((-(-len(kinds) // _ACROSS) * side, _ACROSS * side), bool)
    tiles: dict[str, list[Tile]] = {}
    for number, (kind, width) in enumerate(kinds):
        row, column = (side * index for index in divmod(number, _ACROSS))
        above[row + 1 : row + side - 1, column + 1 : column + side - 1] = _tile(
            kind, width, side - 2, resolution, random
        )
        middle = (np.array([column, len(below) + row]) + side / 2) * resolution
        tiles.setdefault(kind, []).append(Tile(middle, width))
    return Floors(occupancy.make_grid(np.vstack([below, above]), resolution), tiles, len(below) * resolution)


def _tile(kind: str, width: float, side: int, resolution: float, random: np.random.Generator) -> Array:
    """(side, side) bools, true where blocked."""
    x, y = np.abs(np.meshgrid(*[(np.arange(side) + 0.5 - side / 2) * resolution] * 2))
    if kind == "corridor":
        return y > width / 2
    if kind == "crossing":
        return np.minimum(x, y) > width / 2
    if kind == "doorway":
        return ((x < 0.15) & (y > width / 2)) | (y > 5.0)
    plan, places = np.zeros((side, side), np.uint8), list[Array]()
    while kind == "clutter" and len(places) < _OBSTACLES:
        place = random.uniform(-0.85 * HALF_M, 0.85 * HALF_M, 2)
        if all(np.linalg.norm(place - other) > 2.0 for other in places):
            places.append(place)
            centre, size = side / 2 + place / resolution, random.uniform(0.4, 1.3, 2) / resolution
            if len(places) % 2:
                cv2.circle(plan, centre.astype(int).tolist(), int(size[0] / 2), 1, cv2.FILLED)
            else:
                corners = cv2.boxPoints((centre.tolist(), size.tolist(), random.uniform(0.0, 180.0)))
                cv2.fillConvexPoly(plan, corners.round().astype(np.int32), 1)
    return plan > 0
