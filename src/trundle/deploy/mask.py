"""Cells of the floor where a robot must not go: a keep-out zone, or the walls of a map."""

import copy
import math

import numpy as np
from numpy.typing import ArrayLike

from trundle.control.outline import COS, SECTORS, SIN
from trundle.core.errors import UserError
from trundle.core.geometry import compose, relative
from trundle.core.portable import Array
from trundle.deploy.odometer import Pose

_CELL_M = 0.05
_STRIDE_M = 0.025  # Of a ray. It cannot step over a cell.
_RAYS = COS + 1j * SIN
_MOST_CELLS = 64_000_000


class Mask:
    def __init__(self, cells: ArrayLike, resolution: float, origin: Pose = (0.0, 0.0, 0.0)) -> None:
        """`cells` are (rows, columns) bools, true where forbidden, with row 0 at the bottom as in an `OccupancyGrid`.

        `resolution` is the metres along a cell's side, and `origin` the x, y and yaw of the outer corner of cell
        (0, 0). Fine cells are merged to about 5 cm, so that a thin line is never missed.
        """
        grid = np.asarray(cells)
        if grid.dtype != bool or grid.ndim != 2 or not 0 < grid.size <= _MOST_CELLS:
            raise UserError(
                f"A grid cannot be {grid.shape} cells of {grid.dtype}; "
                f"give (rows, columns) bools, such as `cells == 100`, from 1 to {_MOST_CELLS:,} of them."
            )
        if not (1e-4 <= resolution <= 100.0 and np.shape(origin) == (3,) and np.isfinite(origin).all()):
            raise UserError(
                f"A grid cannot have the resolution {resolution:g} and the origin {origin}; "
                "give the metres along a cell's side, and a finite x, y and yaw."
            )
        merged = max(round(_CELL_M / resolution), 1)
        self.cells: Array = grid[::merged, ::merged].copy()
        for row, column in np.ndindex(merged, merged):
            part = grid[row::merged, column::merged]
            self.cells[: part.shape[0], : part.shape[1]] |= part
        self.resolution, self.origin = merged * float(resolution), origin

    def moved(self, frame: Pose) -> "Mask":
        """The same cells, seen from another frame, in which their own frame stands at `frame`."""
        mask = copy.copy(self)
        mask.origin = compose(frame, self.origin)
        return mask

    def covers(self, x: float, y: float) -> bool:
        along, up, _ = relative((x, y, 0.0), self.origin)
        row, column = math.floor(up / self.resolution), math.floor(along / self.resolution)
        return 0 <= row < self.cells.shape[0] and 0 <= column < self.cells.shape[1] and bool(self.cells[row, column])

    def cast(self, pose: Pose, reach: float) -> Array:
        """(SECTORS,) metres from `pose` to the first forbidden cell in each of the guard's sectors, or inf."""
        x, y, heading = relative(pose, self.origin)
        x, y, span = x / self.resolution, y / self.resolution, math.ceil(reach / self.resolution) + 1
        left, bottom, side = math.floor(x) - span, math.floor(y) - span, 2 * span + 1
        near = self.cells[max(bottom, 0) : max(bottom + side, 0), max(left, 0) : max(left + side, 0)]
        if not near.any():
            return np.full(SECTORS, np.inf)
        window = np.zeros((side, side), bool)  # No ray leaves it, wherever the mask ends.
        window[max(-bottom, 0) :, max(-left, 0) :][: near.shape[0], : near.shape[1]] = near
        turn = complex(math.cos(heading), math.sin(heading)) * _STRIDE_M / self.resolution
        strides, rays = np.arange(1, reach / _STRIDE_M, dtype=np.float32), (turn * _RAYS).astype(np.complex64)[:, None]
        rows = (rays.imag * strides + np.float32(y - bottom)).astype(np.int32)
        columns = (rays.real * strides + np.float32(x - left)).astype(np.int32)
        hits = window.take(rows * side + columns)
        first = hits.argmax(axis=1)
        return np.where(hits[np.arange(SECTORS), first], (first + 0.5) * _STRIDE_M, np.inf)


def place(points: Array, frame: Pose) -> Array:
    """(n, 2) `points` of a frame that stands at `frame`, in the frame round it."""
    cos, sin = math.cos(frame[2]), math.sin(frame[2])
    return points @ np.array([[cos, sin], [-sin, cos]]) + frame[:2]
