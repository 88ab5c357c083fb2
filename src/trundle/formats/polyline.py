"""What routes, tracks and reference paths share: a line of points in the plane."""

import numpy as np

from trundle.errors import UserError
from trundle.formats.table import Table

MAX_COORDINATE_M = 1e8  # Beyond any UTM or Earth-centred position.


def steps(points: np.ndarray) -> np.ndarray:
    """(points - 1,) distances between neighbours."""
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


def length(points: np.ndarray) -> float:
    return float(steps(points).sum())


def check_coordinates(values: np.ndarray, source: str) -> None:
    if not (np.abs(values) <= MAX_COORDINATE_M).all():
        raise UserError(f"The {source} has a position that is NaN or beyond {MAX_COORDINATE_M:g} m; remove it.")


def named_xy(table: Table) -> tuple[int, int] | None:
    """The x and y columns, if the header names both."""
    x = table.find("x", "tx", "px", "pos_x", "position_x", "pose_x", "x_pos", "utm_x", "easting", "east")
    y = table.find("y", "ty", "py", "pos_y", "position_y", "pose_y", "y_pos", "utm_y", "northing", "north")
    if x is not None and y is not None:
        return x, y
    if table.find("lat", "latitude", "lat_deg", "latitude_deg") is not None:
        raise UserError(f"The {table.source} is in latitude and longitude; project it to metres, as UTM does.")
    return None
