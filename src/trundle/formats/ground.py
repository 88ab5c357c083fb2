"""Which two of three coordinates lie in the ground. Pose files do not say, and a ground robot cannot climb."""

import math

import numpy as np

from trundle.core.errors import UserError

_STEEP = 0.35  # Rise over run, beyond any ramp.
_CHORDS = 40  # So few that each is long beside the noise.
_LEVEL = math.radians(2)


def on_ground(points: np.ndarray, source: str) -> tuple[np.ndarray, str]:
    """(points, 2) from (points, 3) metres, and the axes taken: "x, y", or "x, z" for a camera's."""
    spread = np.ptp(points, axis=0)
    if spread[2] <= max(0.1, 0.02 * spread[:2].max()):
        return points[:, :2], "x, y"
    x, y, z = np.diff(points[np.linspace(0, len(points) - 1, _CHORDS + 1).astype(int)], axis=0).T
    # A camera that looks a little down or up has the ground at a slant between its y and z.
    pitch = 0.5 * math.atan2(2 * (y @ z), z @ z - y @ y)
    cos, sin = (math.cos(pitch), math.sin(pitch)) if _LEVEL < abs(pitch) < math.pi / 4 else (1.0, 0.0)
    if_z_is_up = _steep_share(z, np.hypot(x, y))
    if_y_is_up = _steep_share(cos * y - sin * z, np.hypot(x, cos * z + sin * y))
    if if_z_is_up < 0.02 or if_z_is_up < min(0.2, if_y_is_up / 2):
        return points[:, :2], "x, y"
    if if_y_is_up < 0.1:
        return np.column_stack([points[:, 0], points[:, 1:] @ (sin, cos)]), "x, z"
    raise UserError(
        f"The {source} is level neither in x and y nor in x and z, as a camera's axes are, so nothing shows which "
        "way is up; keep only the two columns on the ground, named x and y."
    )


def _steep_share(rise: np.ndarray, run: np.ndarray) -> float:
    lengths = np.hypot(rise, run)
    return float(lengths[np.abs(rise) > _STEEP * run].sum() / (lengths.sum() or 1.0))
