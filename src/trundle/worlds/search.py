"""Shortest 8-connected paths on a grid (A*). A search costs what it visits, however large the grid."""

import math

import numpy as np

from trundle.core.jit import device, kernel
from trundle.core.portable import Array, portable

_NODE = np.dtype([("cost", "f4"), ("search", "u2"), ("step", "i1"), ("closed", "?")], align=True)
_ROWS = (0, 0, 1, -1, 1, 1, -1, -1)
_COLUMNS = (1, -1, 0, 0, 1, -1, 1, -1)
_DIAGONAL = math.sqrt(2.0)
_CELL_BITS = 28  # A queue entry is its priority above its cell's index.
_PRIORITY_STEPS = 4096.0


@portable
def workspace(cells: int) -> Array:
    """Memory for searches on a grid of this many cells. Reuse it, one for each thread."""
    return np.zeros(cells + 1, _NODE)


@device
def _push(queue: Array, size: int, entry: int) -> None:
    while size > 0 and queue[(size - 1) >> 1] > entry:
        queue[size] = queue[(size - 1) >> 1]
        size = (size - 1) >> 1
    queue[size] = entry


@device
def _pop(queue: Array, size: int) -> int:
    """Take the least entry; `size` is what remains."""
    least, last, at = queue[0], queue[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and queue[child + 1] < queue[child]
        if queue[child] >= last:
            break
        queue[at] = queue[child]
        at = child
    queue[at] = last
    return least


@device
def _octile(rows: int, columns: int) -> float:
    return max(abs(rows), abs(columns)) + (_DIAGONAL - 1.0) * min(abs(rows), abs(columns))


@device
def _expand(costs: Array, start: int, goal: int, cut_corners: bool, limit: float, nodes: Array) -> bool:
    height, width = costs.shape
    if nodes[-1].search == 0xFFFF:
        for node in nodes:
            node.search = 0
    nodes[-1].search += 1  # Stamping nodes with the search's number saves clearing them.
    search, goal_row, goal_column = nodes[-1].search, goal // width, goal % width
    nodes[start].cost, nodes[start].search, nodes[start].closed = 0.0, search, False
    queue, size = np.empty(4096, np.int64), 1
    queue[0] = start
    while size > 0:
        size -= 1
        cell = _pop(queue, size) & ((1 << _CELL_BITS) - 1)
        if cell == goal:
            return True
        if nodes[cell].closed:
            continue
        nodes[cell].closed = True
        if size + 8 > len(queue):
            queue = np.concatenate((queue, queue))
        row, column = cell // width, cell % width
        for step in range(8):
            r, c = row + _ROWS[step], column + _COLUMNS[step]
            if r < 0 or c < 0 or r >= height or c >= width or costs[r, c] == 0:
                continue
            if step >= 4 and not cut_corners and (costs[row, c] == 0 or costs[r, column] == 0):
                continue
            node = nodes[r * width + c]
            cost = nodes[cell].cost + costs[r, c] * (_DIAGONAL if step >= 4 else 1.0)
            if node.search == search and (node.closed or cost > node.cost - 1e-3):
                continue
            least = cost + _octile(r - goal_row, c - goal_column)
            if least <= limit:
                node.cost, node.search, node.step, node.closed = cost, search, step, False
                _push(queue, size, (int(least * _PRIORITY_STEPS) << _CELL_BITS) | (r * width + c))
                size += 1
    return False


@kernel
def shortest_path(
    costs: Array, start: tuple[int, int], goal: tuple[int, int], cut_corners: bool, limit: float, nodes: Array
) -> Array:
    """(points, 2) int64 (row, column) from `start` to `goal`, both included; empty if there is no path.

    `costs` is uint8: 0 blocks a cell, and k makes a step into it cost k times its length. Paths that cost
    more than `limit` are not looked for. Without `cut_corners`, a diagonal step needs both cells beside it free.
    `nodes` is a `workspace`.
    """
    width = costs.shape[1]
    first, last = start[0] * width + start[1], goal[0] * width + goal[1]
    if costs[goal] == 0 or not _expand(costs, first, last, cut_corners, limit, nodes):
        return np.empty((0, 2), np.int64)
    points, cell = 1, last
    while cell != first:
        cell -= _ROWS[nodes[cell].step] * width + _COLUMNS[nodes[cell].step]
        points += 1
    path = np.empty((points, 2), np.int64)
    for point in range(points - 1, -1, -1):
        path[point, 0], path[point, 1] = last // width, last % width
        last -= _ROWS[nodes[last].step] * width + _COLUMNS[nodes[last].step]
    return path
