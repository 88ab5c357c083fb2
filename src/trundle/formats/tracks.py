"""Race tracks: DeepRacer `.npy` files, and F1TENTH and TUMFTM tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trundle.errors import UserError
from trundle.formats.arrays import read_npy
from trundle.formats.polyline import check_coordinates, length, named_xy, steps
from trundle.formats.table import MAX_ROWS, Table, read_table

_SAME_POINT_M = 1e-6


@dataclass(frozen=True)
class Track:
    points: np.ndarray
    """(points, 2) the centre line in driving order, in metres. No point repeats, not even the first."""
    left: np.ndarray | None
    """(points,) metres to the left edge, or None if the file has only a line."""
    right: np.ndarray | None
    closed: bool

    @property
    def length_m(self) -> float:
        return length(np.vstack([self.points, self.points[:1]]) if self.closed else self.points)


def read_track(path: str | Path, scale: float = 1.0) -> Track:
    """Read a track, with every length multiplied by `scale`."""
    path = Path(path)
    if path.suffix.lower() != ".npy":
        return track_from_table(read_table(path, "track"), scale)
    rows = read_npy(path, "track")
    if rows.ndim != 2 or rows.shape[1] not in (2, 4, 6) or len(rows) > MAX_ROWS:
        raise UserError(
            f"The track {path} has the shape {rows.shape}; a DeepRacer track has 6 columns "
            f"(centre, inner and outer x, y) and at most {MAX_ROWS:,} rows."
        )
    return _track(rows, f"track {path}", scale)


def width_columns(table: Table) -> tuple[int, int] | None:
    """The right and left width columns, if the header names both."""
    right = table.find("w_tr_right", "w_right", "width_right", "right_width", "right")
    left = table.find("w_tr_left", "w_left", "width_left", "left_width", "left")
    return None if right is None or left is None else (right, left)


def track_from_table(table: Table, scale: float = 1.0) -> Track:
    if xy := named_xy(table):
        rows = table.columns(*xy, *(width_columns(table) or ()))
    elif table.width in (2, 4, 6):
        rows = table.columns(*range(table.width))
    else:
        raise UserError(
            f"The {table.source} has {table.width} columns, and none named x and y; "
            "give it the header `x_m,y_m,w_tr_right_m,w_tr_left_m`."
        )
    return _track(rows, table.source, scale)


def _track(rows: np.ndarray, source: str, scale: float) -> Track:
    """From rows of x, y, then nothing, or the right and left widths, or a point on each border."""
    check_coordinates(rows, source)
    if len(rows):
        rows = rows[np.r_[True, steps(rows[:, :2]) > _SAME_POINT_M]]
    closed = len(rows) > 1 and length(rows[[0, -1], :2]) <= _SAME_POINT_M
    rows = (rows[:-1] if closed else rows) * scale
    points = rows[:, :2]
    if len(points) < 3:
        raise UserError(f"The {source} has {len(points)} distinct points; a track needs at least three.")
    # A loop need not repeat its first point: then the way back is one more ordinary step.
    gap = length(points[[0, -1]])
    closed = closed or bool(gap <= 2 * steps(points).max() and gap < 0.75 * length(points))
    if rows.shape[1] == 2:
        return Track(points, None, None, closed)
    left, right = (rows[:, 3], rows[:, 2]) if rows.shape[1] == 4 else _border_widths(rows)
    if min(left.min(), right.min()) < 0 or not (left + right).all():
        raise UserError(f"The {source} has a width of zero or less; its columns are x, y, right and left width.")
    return Track(points, left, right, closed)


def _border_widths(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre, inner, outer = rows[:, :2], rows[:, 2:4], rows[:, 4:]
    ahead, across = np.gradient(centre, axis=0), inner - outer
    inner_is_left = np.sum(ahead[:, 0] * across[:, 1] - ahead[:, 1] * across[:, 0]) > 0
    left, right = (inner, outer) if inner_is_left else (outer, inner)
    return np.linalg.norm(left - centre, axis=1), np.linalg.norm(right - centre, axis=1)
