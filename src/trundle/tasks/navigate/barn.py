"""The BARN benchmark's rules and score, and a generator of worlds like its own to train on.

Perille, Truong, Xiao and Stone, "Benchmarking Metric Ground Navigation" (SSRR 2020).
"""

import cv2
import numpy as np

from trundle.sim.portable import Array

GOAL_RADIUS = 1.0
TIME_LIMIT_S = 100.0
BODY = (0.508, 0.430)
"""The Jackal's length and width."""
MAX_CYLINDERS = 400

_PITCH, _RADIUS = 0.15, 0.075
_COLUMNS, _ROWS, _FIELD_ROWS = 30, 64, 30
_CORNER = (-4.425, 0.075)
_PASSAGE = 0.68  # The Jackal's diagonal is 0.666 m.
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)


def score(succeeded: Array, seconds: Array, reference_m: Array) -> Array:
    """Each run's score on the scale used since 2024: at most 0.5, for any time up to twice the optimal."""
    optimal = reference_m / 2.0
    return succeeded * optimal / np.clip(seconds, 2.0 * optimal, 8.0 * optimal)


def make_cylinders(random: np.random.Generator) -> Array:
    """(n, 3) x, y and radius: a walled lane that ends in a cellular-automaton field with a way through."""
    while True:
        lattice = np.zeros((_ROWS, _COLUMNS), np.uint8)
        lattice[-_FIELD_ROWS:] = _grow_field(random)
        lattice[0] = lattice[:, 0] = lattice[:, -1] = 1
        if lattice.sum() <= MAX_CYLINDERS and _passable(lattice):
            break
    buried = cv2.erode(lattice, np.ones((3, 3), np.uint8), borderValue=1)  # No beam reaches these.
    buried[-1] = 0
    rows, columns = np.nonzero(lattice - buried)
    return np.column_stack([_CORNER[0] + _PITCH * columns, _CORNER[1] + _PITCH * rows, np.full(len(rows), _RADIUS)])


def _grow_field(random: np.random.Generator) -> Array:
    field = (random.random((_FIELD_ROWS, _COLUMNS)) < random.uniform(0.18, 0.38)).astype(np.uint8)
    field[:, 0] = field[:, -1] = 1
    for _ in range(random.integers(2, 5)):
        neighbours = cv2.filter2D(field, -1, _NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)
        field[neighbours >= 5] = 1
        field[neighbours <= 1] = 0
    return field


def _passable(lattice: Array) -> bool:
    """Whether a disc `_PASSAGE` across gets from the lane to the open end, tried on a lattice twice as fine."""
    free = np.ones((2 * _FIELD_ROWS + 24, 2 * _COLUMNS - 1), np.uint8)
    free[: 2 * _FIELD_ROWS + 12 : 2, ::2] = 1 - lattice[-_FIELD_ROWS - 6 :]
    gap = cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * _PITCH / 2 - _RADIUS
    _, region = cv2.connectedComponents((gap > _PASSAGE / 2).view(np.uint8))
    return bool(region[0, _COLUMNS] == region[-1, _COLUMNS])
