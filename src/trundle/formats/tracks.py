"""Race tracks: DeepRacer `.npy` files, and F1TENTH and TUMFTM tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trundle.core.errors import UserError
from trundle.formats import columns
from trundle.formats.arrays import read_npy
from trundle.formats.polyline import Place, check_coordinates, length, steps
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
    return _track(rows, f"track {path}", lambda row: f"Row {row + 1} of the track {path}", scale)


def is_track(table: Table) -> bool:
    """Whether a table can only be a track. A log with a time may have a `left` and a `right` wheel."""
    if table.header:
        return bool(columns.borders(table) or columns.widths(table)) and not columns.clocks(table)
    rows = table.values
    if table.width != 4 or not np.isfinite(rows).all():
        return table.width == 6
    is_even = not np.ptp(rows[:, 2:], axis=0).any()
    return bool((rows[:, 2:] > 0).all() and (is_even or (not _rises(rows) and _is_loop(rows[:, :2]))))


def _rises(rows: np.ndarray) -> bool:
    """Whether the first column could be a time or a frame."""
    return bool((np.diff(rows[:, 0]) >= 0).all())


def _is_loop(points: np.ndarray) -> bool:
    """A loop need not repeat its first point: then the way back is one more ordinary step."""
    gap = length(points[[0, -1]])
    return bool(gap <= 2 * steps(points).max() and gap < 0.75 * length(points))


def track_from_table(table: Table, scale: float = 1.0) -> Track:
    if table.header:
        borders = columns.borders(table)
        across = [index for point in borders for index in point[:2]] or columns.widths(table)
        rows = columns.metres(table, *columns.position(table, besides=borders)[:2], *across)
        if rows.shape[1] == 3:
            rows = rows[:, [0, 1, 2, 2]] * (1, 1, 0.5, 0.5)
    elif table.width in (2, 6) or (table.width == 4 and (is_track(table) or not _rises(table.values))):
        rows = columns.metres(table, *range(table.width))
    else:
        raise UserError(
            f"The {table.source} has {table.width} columns, and nothing shows which are x and y; "
            "add a header line that names them, such as `x_m,y_m,w_tr_right_m,w_tr_left_m`."
        )
    return _track(rows, table.source, table.place, scale)


def _track(rows: np.ndarray, source: str, place: Place, scale: float) -> Track:
    """From rows of x, y, then nothing, or the right and left widths, or a point on each border."""
    check_coordinates(rows, place)
    kept = np.flatnonzero(np.r_[True, steps(rows[:, :2]) > _SAME_POINT_M][: len(rows)])
    closed = len(kept) > 1 and length(rows[kept[[0, -1]], :2]) <= _SAME_POINT_M
    kept = kept[:-1] if closed else kept
    rows = rows[kept] * scale
    points = rows[:, :2]
    if len(points) < 3:
        raise UserError(f"The {source} has {len(points)} distinct points; a track needs at least three.")
    closed = closed or _is_loop(points)
    if rows.shape[1] == 2:
        return Track(points, None, None, closed)
    left, right = (rows[:, 3], rows[:, 2]) if rows.shape[1] == 4 else _border_widths(rows, closed, source)
    for row in kept[(np.minimum(left, right) < 0) | (left + right == 0)][:1]:
        raise UserError(f"{place(row)} has a width of zero or less; its columns are x, y, right and left width.")
    return Track(points, left, right, closed)


def _border_widths(rows: np.ndarray, closed: bool, source: str) -> tuple[np.ndarray, np.ndarray]:
    """The distances to the left and the right border. A row's border points may lie well ahead of it or behind."""
    centre, *borders = (rows[:, ::2] + 1j * rows[:, 1::2]).T
    ahead = np.roll(centre, -1) - np.roll(centre, 1) if closed else np.gradient(centre)
    across = [_nearest(border, centre, closed) - centre for border in borders]
    on_left = [float(np.mean((offset * ahead.conj()).imag > 0)) for offset in across]
    if abs(on_left[0] - on_left[1]) < 0.8:
        raise UserError(
            f"The {source} has 6 columns, and the last four are no borders on the two sides of the first two; give "
            "DeepRacer's centre, inner and outer x, y, or a header line that names the columns, such as `t,x,y`."
        )
    left, right = np.abs(across if on_left[0] > on_left[1] else across[::-1])
    return left, right


def _nearest(border: np.ndarray, centre: np.ndarray, closed: bool) -> np.ndarray:
    """The border's nearest point to each centre point, as x + iy.

    Only the stretch round the row's own border point is searched, since a track may cross itself.
    """
    reach = 2 * np.abs(border - centre)
    if closed:
        line, first = np.r_[border, border[0]], 0
    else:  # Slanted ends leave a border short, so it runs on as the centre line does.
        ends = centre[[0, -1]] - centre[[1, -2]]
        ends = border[[0, -1]] + ends / np.abs(ends) * reach[[0, -1]]
        line, first = np.r_[ends[0], border, ends[1]], 1
    along = np.r_[0.0, np.abs(np.diff(line)).cumsum()]

    def at(distances: np.ndarray) -> np.ndarray:
        return np.interp(distances % (along[-1] or 1.0) if closed else distances, along, line)

    best = along[first : first + len(border)]
    for _ in range(6):  # Each round looks four times more closely.
        tried = best + np.linspace(-1, 1, 9)[:, None] * reach
        best, reach = np.choose(np.argmin([np.abs(at(row) - centre) for row in tried], axis=0), tried), reach / 4
    return at(best)
