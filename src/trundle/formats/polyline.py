"""What routes, tracks and reference paths share: a line of points in the plane."""

from collections.abc import Callable

import numpy as np

from trundle.core.errors import UserError

MAX_COORDINATE_M = 1e8  # Beyond any UTM or Earth-centred position.

Place = Callable[[int], str]
"""Where a row is, as a message begins: "Line 7 of the route lab.csv"."""


def steps(points: np.ndarray) -> np.ndarray:
    """(points - 1,) distances between neighbours."""
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


def length(points: np.ndarray) -> float:
    return float(steps(points).sum())


def check_coordinates(rows: np.ndarray, place: Place) -> None:
    for row in np.flatnonzero(~(np.abs(rows) <= MAX_COORDINATE_M).all(axis=1))[:1]:
        raise UserError(f"{place(row)} has a position that is NaN or beyond {MAX_COORDINATE_M:g} m; remove it.")
