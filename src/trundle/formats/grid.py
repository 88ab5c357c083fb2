"""An occupancy grid, whichever format it came from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trundle.core.errors import UserError

FREE, OCCUPIED, UNKNOWN = 0, 100, -1
MAX_CELLS = 64_000_000


@dataclass(frozen=True)
class GridMap:
    cells: np.ndarray
    """(rows, columns) int8, row 0 at the bottom: 0 free, 100 occupied, -1 unknown, 1-99 partly occupied."""
    resolution: float
    """Metres per cell."""
    origin: tuple[float, float, float]
    """x, y and yaw in the map frame of the outer corner of cell (0, 0)."""
    image: Path | None = None
    """The picture that a ROS map's cells came from."""

    @property
    def blocked(self) -> np.ndarray:
        """(rows, columns) bool: every cell that is not known to be free."""
        return self.cells != FREE

    def to_world(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) metres along the columns and rows, to the map frame."""
        cos, sin = np.cos(self.origin[2]), np.sin(self.origin[2])
        return np.asarray(points) @ np.array([[cos, sin], [-sin, cos]]) + self.origin[:2]


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_CELLS:
        raise UserError(
            f"The map {path} has {width} x {height} cells, over the limit of {MAX_CELLS:,}; "
            "crop it or save it at a coarser resolution."
        )
