"""The paper's worlds: a wall with a bridge, rocks, and the shortest route through the goals."""

import math

import numpy as np

from trundle.core import rng
from trundle.core.geometry import norm
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.robots.motion import place
from trundle.tasks.follow import scene
from trundle.tasks.follow.config import FollowConfig
from trundle.tasks.follow.state import Layouts, Params, World
from trundle.worlds import search

Pair = tuple[float, float]

_EDGE_M = 0.4  # Goals keep this far from the border.


def grid_shape(config: FollowConfig) -> tuple[int, int]:
    """Rows and columns of the route's grid. Cell (r, c) is centred on (c, r) times `arena.cell`."""
    width, height = (math.ceil(side / config.arena.cell) for side in config.arena.size)
    return height, width


def capacity(config: FollowConfig) -> tuple[int, int]:
    """The most boxes and waypoints in a world."""
    return config.rocks + 2, config.goals * sum(grid_shape(config))


@device
def _draw_cell(world: World, cell: float, low: float, high: float) -> int:
    first = math.ceil(low / cell - 1e-6)
    return rng.integer(world.rng, first, max(math.floor(high / cell + 1e-6), first))


@device
def _add_box(world: World, boxes: Array, costs: Array, cell: float, x: Pair, y: Pair, grow: Pair) -> None:
    """Add the box that spans `x` and `y`, and block the cells under it once it has grown."""
    box = world.boxes
    boxes[0, box], boxes[1, box] = 0.5 * (x[0] + x[1]), 0.5 * (y[0] + y[1])
    boxes[2, box], boxes[3, box] = 0.5 * (x[1] - x[0]), 0.5 * (y[1] - y[0])
    world.boxes += x[1] > x[0] and y[1] > y[0]
    west, east = math.ceil((x[0] - grow[0]) / cell - 1e-6), math.ceil((x[1] + grow[0]) / cell - 1e-6)
    south, north = math.ceil((y[0] - grow[1]) / cell - 1e-6), math.ceil((y[1] + grow[1]) / cell - 1e-6)
    for row in range(max(south, 0), min(north, costs.shape[0]) if world.boxes > box else 0):
        for column in range(max(west, 0), min(east, costs.shape[1])):
            costs[row, column] = 0


@device
def _scatter(world: World, boxes: Array, costs: Array, params: Params, start_x: float, start_y: float) -> bool:
    arena, cell, half = params.arena, params.arena.cell, 0.5 * params.arena.rock_size
    wall, grow = (arena.wall_x[0], arena.wall_x[1]), (arena.wall_margin, arena.margin)
    _add_box(world, boxes, costs, cell, wall, (arena.bridge_y[1], arena.size[1]), grow)
    _add_box(world, boxes, costs, cell, wall, (0.0, arena.bridge_y[0]), grow)
    wanted = world.boxes + params.rocks
    for _ in range(50 * params.rocks):
        x = cell * _draw_cell(world, cell, arena.rock_x[0], arena.rock_x[1])
        y = cell * _draw_cell(world, cell, arena.rock_y[0], arena.rock_y[1])
        in_approach = (
            arena.approach_x[0] <= x <= arena.approach_x[1] and arena.approach_y[0] <= y <= arena.approach_y[1]
        )
        if not (in_approach or wall[0] <= x <= wall[1] or norm(x - start_x, y - start_y) <= arena.start_clear):
            _add_box(
                world, boxes, costs, cell, (x - half, x + half), (y - half, y + half), (arena.margin, arena.margin)
            )
        if world.boxes == wanted:
            break
    return world.boxes == wanted


@device
def _draw_goal(world: World, costs: Array, params: Params, leg: int, from_row: int) -> tuple[int, int]:
    """The first goal is in the left half; each later one is in the other vertical half from the one before."""
    cell, width, height = params.arena.cell, params.arena.size[0], params.arena.size[1]
    right, low, high = (width - _EDGE_M if leg else 0.5 * width), _EDGE_M, height - _EDGE_M
    if leg:
        low, high = (low, 0.5 * height) if from_row * cell >= 0.5 * height else (0.5 * height, high)
    row = column = 0
    for _ in range(50):
        row = min(_draw_cell(world, cell, low, high), costs.shape[0] - 1)
        column = min(_draw_cell(world, cell, _EDGE_M, right), costs.shape[1] - 1)
        if costs[row, column]:
            break
    return row, column


@device
def _plan(world: World, boxes: Array, route: Array, params: Params, costs: Array, nodes: Array) -> bool:
    arena, cell = params.arena, params.arena.cell
    world.border[2], world.border[3] = arena.size[0], arena.size[1]
    row = _draw_cell(world, cell, arena.start_y[0], arena.start_y[1])
    column = _draw_cell(world, cell, arena.start_x[0], arena.start_x[1])
    x, y = column * cell, row * cell
    costs[:] = 1
    if row >= costs.shape[0] or column >= costs.shape[1] or not _scatter(world, boxes, costs, params, x, y):
        return False
    route[0, 0], route[0, 1], world.waypoints = x, y, 1
    rng.skip(world.rng)
    for leg in range(params.goals):
        here, goal = (row, column), _draw_goal(world, costs, params, leg, row)
        # Searching from either end varies which of the many shortest paths is found.
        backward = rng.uniform(world.rng, 0.0, 1.0) < 0.5
        path = search.shortest_path(costs, goal if backward else here, here if backward else goal, True, 1e6, nodes)
        if not 2 <= len(path) <= len(route) - world.waypoints:
            return False
        for step in range(1, len(path)):
            at = len(path) - 1 - step if backward else step
            route[world.waypoints, 0], route[world.waypoints, 1] = path[at, 1] * cell, path[at, 0] * cell
            world.waypoints += 1
        row, column = goal
    if params.goals > 1:
        rng.skip(world.rng)
    heading = math.atan2(route[1, 1] - y, route[1, 0] - x)
    gap = rng.uniform(world.rng, params.start_gap[0], params.start_gap[1])
    behind = x - gap * math.cos(heading), y - gap * math.sin(heading)
    place(world.leader, x, y, heading)
    place(world.follower, behind[0], behind[1], heading)
    return scene.line_is_free(world, boxes, None, behind, (x, y), params.reach)


@kernel
def plan(first: int, stop: int, slots: Array, pool: Layouts, rules: Array, shape: tuple[int, int], fine: Array) -> None:
    """Try once for a world in each of `slots`, whose state is blank but for its stream."""
    boxes, routes, costs = pool.boxes, pool.route, np.empty(shape, np.uint8)
    nodes = search.workspace(costs.size)
    for at in range(first, stop):
        fine[at] = _plan(pool.state[slots[at]], boxes[slots[at]], routes[slots[at]], rules[0], costs, nodes)
