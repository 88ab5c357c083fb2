"""The BARN benchmark's rules and score, and a generator of worlds like its own to train on.

Perille, Truong, Xiao and Stone, "Benchmarking Metric Ground Navigation" (SSRR 2020).
"""

import math

import cv2
import numpy as np

from trundle.core.geometry import wrap
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.robots.motion import Body

GOAL_RADIUS = 1.0
TIME_LIMIT_S = 100.0
BODY = (0.508, 0.430)
"""The Jackal's length and width."""
LIMITS = {"max_speed": 2.0, "max_turn": 4.0, "acceleration": 20.0, "turn_acceleration": 25.0}
FIELD = 1.5 * math.pi
MAX_CYLINDERS = 400

_PITCH, _RADIUS = 0.15, 0.075
_COLUMNS, _ROWS, _FIELD_ROWS = 30, 64, 30
_CORNER = (-4.425, 0.075)
_PASSAGE = 0.68  # The Jackal's diagonal is 0.666 m.
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)

FLOW_SHAPE = (140, 2 * _COLUMNS - 1)
_CELL = _PITCH / 2
_METRES_PER_RADIAN = 0.3
_TIGHT, _ROOMY = 0.27, 0.45  # Metres of clearance, between which a step's cost falls from 4 times to its length.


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


def make_open_floor(random: np.random.Generator) -> tuple[Array, Array]:
    """A path of three points, far from where `make_flow` reaches; and short walls of cylinders that leave it free."""
    legs = random.uniform(0.7, 4.0, 2) * np.exp(
        1j * np.cumsum([random.uniform(-np.pi, np.pi), random.uniform(-1.6, 1.6)])
    )
    path = 100.0 + np.r_[0.0, legs.cumsum()]
    walls = random.integers(0, 8)
    middles = random.choice(path, walls) + random.normal(0.0, 1.5, (walls, 2)) @ (1.0, 1.0j)
    along = _PITCH * np.arange(-8, 9) * np.exp(1j * random.uniform(0.0, np.pi, (walls, 1)))
    centres = (middles[:, None] + along).ravel()
    passed = np.interp(np.linspace(0.0, 2.0, 80), (0, 1, 2), path)
    centres = centres[np.abs(centres[:, None] - passed).min(axis=1) > _PASSAGE / 2 + 2 * _RADIUS]
    circles = np.column_stack([centres.real, centres.imag, np.full(len(centres), _RADIUS)])
    return np.column_stack([path.real, path.imag]), circles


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


def make_flow(cylinders: Array, goal: tuple[float, ...]) -> Array:
    """`FLOW_SHAPE` int8: from each place, the direction of the best way round the cylinders, in 256ths of a turn.

    Progress in a straight line would pay the robot to enter dead ends, and fine it for leaving them.
    """
    free = np.ones(FLOW_SHAPE, np.uint8)
    cells = np.rint((cylinders[:, 1::-1] - _CORNER[::-1]) / _CELL).astype(int)
    free[tuple(cells[((cells >= 0) & (cells < FLOW_SHAPE)).all(axis=1)].T)] = 0
    gap = cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * _CELL - _RADIUS
    costs = np.where(gap < _TIGHT, 50.0, 1.0 + 3.0 * ((_ROOMY - gap) / (_ROOMY - _TIGHT)).clip(0.0) ** 2)
    to_go = np.full(FLOW_SHAPE, 1e9, np.float32)
    goal_column, goal_row = (np.array(goal) - _CORNER) / _CELL
    to_go[-1] = np.hypot(np.arange(FLOW_SHAPE[1]) - goal_column, FLOW_SHAPE[0] - goal_row)
    cell = np.arange(to_go.size)
    onward = cell.copy()
    _relax(costs.astype(np.float32), to_go, onward)
    for _ in range(2):  # Four cells on, for finer directions than a king's eight.
        onward = onward[onward]
    north, east = np.subtract(np.divmod(onward, FLOW_SHAPE[1]), np.divmod(cell, FLOW_SHAPE[1]), dtype=np.float32)
    north[-FLOW_SHAPE[1] :] = 1.0
    return np.rint(np.arctan2(north, east) * (128 / np.pi)).astype(np.int16).astype(np.int8).reshape(FLOW_SHAPE)


@kernel
def _relax(costs: Array, to_go: Array, onward: Array) -> None:
    """Sweep down and up until no cell has a cheaper way through a neighbour; `onward` gets that neighbour's index."""
    rows, columns = costs.shape
    step, changed = -1, True
    while changed:
        changed = False
        for row in range(rows - 2 if step < 0 else 1, -1 if step < 0 else rows, step):
            for column in range(columns - 1 if step < 0 else 0, -1 if step < 0 else columns, step):
                for up, across, length in ((1, 0, 1.0), (0, 1, 1.0), (1, 1, 1.414), (1, -1, 1.414)):
                    near_row, near_column = row - up * step, min(max(column - across * step, 0), columns - 1)
                    through = to_go[near_row, near_column] + length * costs[row, column]
                    if through < to_go[row, column] - 0.01:
                        to_go[row, column], changed = through, True
                        onward[row * columns + column] = near_row * columns + near_column
        step = -step


@device
def gain(flow: Array, before: tuple[float, float, float], world: Body, elsewhere: float) -> float:
    """Metres that a move from the pose `before` went along the flow, or `elsewhere` beyond the flow's edge.

    Turning toward the flow counts too, or nothing would pay for the first steps out of a dead end.
    """
    x, y, heading = before
    row, column = math.floor((y - _CORNER[1]) / _CELL + 0.5), math.floor((x - _CORNER[0]) / _CELL + 0.5)
    if not (0 <= row < flow.shape[0] and 0 <= column < flow.shape[1]):
        return elsewhere
    angle = flow[row, column] * (math.pi / 128)
    turned = abs(wrap(heading - angle)) - abs(wrap(world.heading - angle))
    return (world.x - x) * math.cos(angle) + (world.y - y) * math.sin(angle) + _METRES_PER_RADIAN * turned
