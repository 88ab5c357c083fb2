"""Fixed tracks as roads: the Unity simulator's loop and users' files."""

import math
import warnings

import numpy as np
from scipy.ndimage import gaussian_filter1d

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.formats.polyline import steps
from trundle.formats.tracks import Track, read_track
from trundle.worlds.tracks.road import COURSE, ROAD_WIDTH, RUN_OFF, SPACING

LENGTHS_M = 2.0, 10_000.0
MAX_WIDTH_M = 20.0

# Runs of 0.25 m segments, and the degrees that each turns to the right. From sdsandbox v22.05.30.
_UNITY_RUNS = 11, 9, 10, 7, 2, 15, 5, 9, 10, 8, 10, 1, 11
_UNITY_TURNS = 0, 15.5, 0, 10, 0, -5, 0, 15, 0, 11, 0, 3, 0


def generated_track() -> Track:
    headings = -np.radians(np.cumsum(np.repeat(_UNITY_TURNS, _UNITY_RUNS)))
    moves = 0.25 * np.stack([np.cos(headings), np.sin(headings)], axis=1)
    moves -= moves.mean(axis=0)  # The loop as listed does not quite close.
    return Track(np.cumsum(moves, axis=0) - moves, None, None, closed=True)


def load_roads(name: str, scale: float, width: float | None, turning_radius: float) -> tuple[Array, Array]:
    """The roads and the `COURSE`s of a fixed track: as it is given, and in reverse. `width` overrules the file's."""
    track = generated_track() if name.lower() == "generated_track" else read_track(name, scale)
    fix = f"change the setting scale, now {scale:g}"
    if not LENGTHS_M[0] <= track.length_m <= LENGTHS_M[1]:
        raise UserError(
            f"The track {name} is {track.length_m:,.1f} m long, and the limits are "
            f"{LENGTHS_M[0]:g} and {LENGTHS_M[1]:,.0f} m; {fix}."
        )
    widths = np.full((len(track.points), 2), (width or ROAD_WIDTH) / 2)
    if width is None and track.left is not None:
        widths[:, 0], widths[:, 1] = track.left, track.right
    if (widest := widths.sum(axis=1).max()) > MAX_WIDTH_M:
        raise UserError(
            f"The track {name} is up to {widest:,.0f} m wide, and the limit is {MAX_WIDTH_M:g} m; "
            f"set road_width, or {fix}."
        )
    # Roads are float32, which is too coarse for map coordinates.
    origin = track.points[0] if np.abs(track.points[0]).max() > 1000 else 0.0
    road, spacing = _even_out(np.hstack([track.points - origin, widths]), track.closed)
    _warn_of_tight_bends(road, spacing, name, turning_radius)
    if not track.closed:
        road = _run_on(_run_on(road, spacing)[::-1], spacing)[::-1]
    courses = np.zeros(2, COURSE)
    courses["road"], courses["points"] = (0, 1), len(road)
    courses["spacing"], courses["closed"] = spacing, track.closed
    return np.stack([road, road[::-1, [0, 1, 3, 2]]]).astype(np.float32, order="C"), courses


def _even_out(rows: Array, closed: bool) -> tuple[Array, float]:
    """Evenly spaced rows, with the corners between the given points rounded off."""
    rounding = min(float(np.median(steps(rows[:, :2]))) / 2, 0.3)
    rows, spacing = _resample(np.vstack([rows, rows[:1]]) if closed else rows, SPACING / 4)
    if closed:
        rows = gaussian_filter1d(rows[:-1], rounding / spacing, axis=0, mode="wrap")
        return _resample(np.vstack([rows, rows[:1]]), SPACING)
    return _resample(gaussian_filter1d(rows, rounding / spacing, axis=0, mode="nearest"), SPACING)


def _resample(rows: Array, most: float) -> tuple[Array, float]:
    along = np.r_[0.0, np.cumsum(steps(rows[:, :2]))]
    wanted = np.linspace(0.0, along[-1], max(8, math.ceil(along[-1] / most)) + 1)
    return np.stack([np.interp(wanted, along, column) for column in rows.T], axis=1), float(wanted[1])


def _run_on(road: Array, spacing: float) -> Array:
    """Carry an open end straight on, so that the camera still sees a line at the finish."""
    move = np.r_[road[-1, :2] - road[-2, :2], 0.0, 0.0]
    return np.vstack([road, road[-1] + move * np.arange(1, round(RUN_OFF / spacing) + 1)[:, None]])


def _warn_of_tight_bends(road: Array, spacing: float, name: str, turning_radius: float) -> None:
    moves = np.diff(road[:, :2], axis=0)
    headings, span = np.unwrap(np.arctan2(moves[:, 1], moves[:, 0])), 4
    turns = np.abs(headings[span:] - headings[:-span])
    radius = span * spacing / max(turns.max(), 1e-9)
    if radius < turning_radius:
        warnings.warn(
            f"The track {name} has a bend of radius {radius:.2f} m, {turns.argmax() * spacing:.1f} m "
            f"from its start, and the car turns no tighter than {turning_radius:.2f} m; "
            "raise the setting scale or car.max_steering_deg.",
            stacklevel=2,
        )
