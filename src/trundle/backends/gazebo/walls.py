"""A world's obstacles as one mesh. Hundreds of separate shapes would cost Gazebo more than all the rest.

*Edges* are (n, 4): x and y of a start and of an end, in metres in the world frame, with the obstacle on their left.
"""

import math

import cv2
import numpy as np

from trundle.core.portable import Array
from trundle.worlds import shapes
from trundle.worlds.occupancy import Grid

_BULGE_M = 0.001  # The most by which a circle's polygon stands out from it.


def part_edges(parts: Array) -> Array:
    """Of circles and polygons, as in `worlds.shapes`. A circle gets a polygon round it, so no gap is made wider."""
    is_circle = parts[:, shapes.RADIUS] > 0
    edges = [parts[~is_circle, : shapes.RADIUS]]
    for x, y, radius in parts[is_circle][:, [shapes.X, shapes.Y, shapes.RADIUS]]:
        sides = max(math.ceil(math.pi / math.acos(radius / (radius + _BULGE_M))), 4)
        angles, reach = np.arange(sides) * math.tau / sides, radius / math.cos(math.pi / sides)
        corners = np.column_stack([x + reach * np.cos(angles), y + reach * np.sin(angles)])
        edges.append(np.hstack([corners, np.roll(corners, -1, axis=0)]))
    return np.vstack(edges)


def grid_edges(grid: Grid, x: float, y: float) -> Array:
    """The cells' sides round the free space that holds (x, y), with those in a line joined."""
    if not grid.room.size:
        return np.zeros((0, 4))
    corner, axes = np.array([grid.x, grid.y]), np.array([[grid.cos, grid.sin], [-grid.sin, grid.cos]])
    column, row = (axes @ ((x, y) - corner) / grid.resolution).astype(int)
    _, regions = cv2.connectedComponents((grid.room > 0).view(np.uint8), connectivity=4)
    free = regions == regions[row, column]
    sides = [
        _runs(free[:-1] & ~free[1:]),  # A wall above the free cells, so it runs toward +x.
        _runs(~free[:-1] & free[1:])[:, [2, 3, 0, 1]],
        _runs(free.T[:-1] & ~free.T[1:])[:, [3, 2, 1, 0]],
        _runs(~free.T[:-1] & free.T[1:])[:, [1, 0, 3, 2]],
    ]
    return (corner + np.vstack(sides).reshape(-1, 2) * grid.resolution @ axes).reshape(-1, 4)


def _runs(between: Array) -> Array:
    """(n, 4) column and row of both ends of each run of True. Row r of `between` is the line above row r of cells."""
    changes = np.diff(np.pad(between, ((0, 0), (1, 1))).view(np.int8))
    (rows, starts), (_, ends) = (changes > 0).nonzero(), (changes < 0).nonzero()
    return np.column_stack([starts, rows + 1, ends, rows + 1])


def mesh(edges: Array, height: float) -> str:
    """Wavefront OBJ of an upright wall on each edge, facing the free side."""
    lines = ["o walls"]
    for number, (x, y, end_x, end_y) in enumerate(edges[(edges[:, :2] != edges[:, 2:]).any(axis=1)].tolist(), 1):
        start, end, length = f"{x:.4f} {y:.4f}", f"{end_x:.4f} {end_y:.4f}", math.hypot(end_x - x, end_y - y)
        lines += [f"v {start} 0", f"v {end} 0", f"v {end} {height}", f"v {start} {height}"]
        lines.append(f"vn {(end_y - y) / length:.4f} {(x - end_x) / length:.4f} 0")
        a, b, c, d = (f"{4 * number - back}//{number}" for back in (3, 2, 1, 0))
        lines += [f"f {a} {b} {c}", f"f {a} {c} {d}"]
    return "\n".join(lines) + "\n"
