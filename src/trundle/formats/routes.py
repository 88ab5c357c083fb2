"""Recorded routes: TUM, KITTI, CARMEN, pedestrians' tracks, plain x,y tables and a bag's odometry."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trundle.core.errors import UserError
from trundle.formats import carmen, columns
from trundle.formats.bags import is_bag, read_bag
from trundle.formats.columns import Point
from trundle.formats.ground import on_ground
from trundle.formats.polyline import check_coordinates, length
from trundle.formats.table import Table, parse_table, read_lines

PEDESTRIAN_ROW_S = 0.4
_PEDESTRIAN_ROW_FRAMES = (6, 10, 12)  # What 0.4 s is at 15, 25 and 30 frames a second, as ETH/UCY's scenes have it.
_RATE = r"(?<![\d.])(\d+(?:[.,]\d+)?)"
_STATED_RATE = re.compile(
    rf"(?:frame[ _-]?rate|\bfps|frames[ _]per[ _]second)(?:\W*(?:fps|hz|is|of))?[\s:=,;|\])\"]*{_RATE}"
    rf"|{_RATE}\s*(?:fps|hz|frames\s*(?:per|a|/)\s*s)",
    re.I,
)


@dataclass(frozen=True)
class Route:
    points: np.ndarray
    """(points, 2) float64 metres in the file's frame, which may be UTM: subtract before going to float32."""
    times: np.ndarray | None
    """(points,) seconds from the first point, never decreasing; None if the file has no times."""
    walked: bool = False
    """Whether it is a pedestrian's: the file says who each row is about."""
    start: float = 0.0
    """The time of the first point, on the file's clock."""

    @property
    def length_m(self) -> float:
        return length(self.points)


class Recording(NamedTuple):
    routes: list[Route]
    format: str
    axes: str = "x, y"
    """The file's axes that were taken as the ground's."""


class _Layout(NamedTuple):
    format: str
    point: Point
    times: np.ndarray | None = None
    people: np.ndarray | None = None


def read_routes(path: str | Path, topic: str | None = None, flag: str = "--env.route_topic") -> list[Route]:
    """The route in a file, or one for each pedestrian. `topic`, which users set by `flag`, is a bag's odometry."""
    return read_recording(Path(path), topic, flag).routes


def read_recording(path: Path, topic: str | None, flag: str) -> Recording:
    if is_bag(path):
        odometry = read_bag(path).odometry(topic, flag)
        check_coordinates(odometry.poses[:, :2], lambda row: f"Odometry message {row + 1} of the bag {path}")
        return Recording(_usable([_route(odometry.poses[:, :2], odometry.times)], f"bag {path}"), "bag")
    lines, source = read_lines(path, "route"), f"route {path}"
    return from_carmen(lines, source) if carmen.is_carmen(lines) else from_table(parse_table(lines, source))


def from_carmen(lines: list[str], source: str) -> Recording:
    return Recording(_usable([_route(*carmen.read_poses(lines, source))], source), "carmen")


def from_table(table: Table) -> Recording:
    name, point, times, people = _named_layout(table) if table.header else _bare_layout(table)
    points, axes = columns.metres(table, point.x, point.y), "x, y"
    check_coordinates(points, table.place)
    if people is not None:
        order = np.argsort(people, kind="stable") if times is None else np.lexsort((times, people))
        groups = np.split(order, np.flatnonzero(np.diff(people[order])) + 1)
        routes = [_route(points[rows], None if times is None else times[rows], walked=True) for rows in groups]
        return Recording(_usable(routes, table.source), name)
    if point.z is not None and np.isfinite(table.values[:, point.z]).all():
        points = np.column_stack([points, columns.metres(table, point.z, point.x, point.y)[:, 0]])
        check_coordinates(points, table.place)
        points, axes = on_ground(points, table.source)
    return Recording(_usable([_route(points, times)], table.source), name, axes)


def _named_layout(table: Table) -> _Layout:
    point, people, times = columns.position(table), columns.people(table), columns.seconds(table)
    if times is None and (frame := columns.frame(table)) is not None:
        times = _frame_times(table, table.columns(frame)[:, 0], people)
        return _Layout("csv" if people is None else "eth/ucy", point, times, people)
    is_tum = table.width == 8 and table.header[7].lower() == "qw"
    return _Layout("tum" if is_tum else "csv", point, times, people)


def _bare_layout(table: Table) -> _Layout:
    """With no header, a format is known by its number of columns, if they also hold what it holds."""
    values = table.columns(*range(table.width))
    rising = (np.diff(values[:, 0]) >= 0).all()  # As a time is.
    if table.width == 2 or (table.width == 3 and not rising and np.ptp(values[:, 2]) == 0):
        return _Layout("csv", Point(0, 1))
    if table.width == 8 and np.median(np.abs(np.linalg.norm(values[:, 4:], axis=1) - 1)) < 0.01:
        if (np.diff(values[:, 0]) < 0).sum() <= len(values) / 4:
            return _Layout("tum", Point(1, 2, 3), columns.unix_s(values[:, 0]))
    elif table.width == 4 or (table.width == 8 and not values[:, [3, 6]].any()):  # obsmat has no z or vz.
        name, point = ("eth/ucy", Point(2, 3)) if table.width == 4 else ("eth obsmat", Point(2, 4))
        if _are_pedestrians(values[:, [0, 1, point.x, point.y]]):
            return _Layout(name, point, _frame_times(table, values[:, 0], values[:, 1]), values[:, 1])
    elif table.width == 12:
        turns = values.reshape(-1, 3, 4)[..., :3]
        if np.median(np.abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))) < 0.02:
            return _Layout("kitti", Point(3, 7, 11))
    raise UserError(
        f"The {table.source} has {table.width} columns, and nothing shows which are x and y; "
        "add a header line that names them, such as `t,x,y`."
    )


def _are_pedestrians(rows: np.ndarray) -> bool:
    """Whether (rows, 4) numbers can only be frame, person, x and y."""
    if (rows[:, :2] % 1).any() or (rows[:, :2] < 0).any() or len(np.unique(rows[:, :2], axis=0)) < 0.99 * len(rows):
        return False

    def stride(frame: int, person: int) -> float:
        ordered = rows[np.lexsort((rows[:, frame], rows[:, person]))]
        moves = np.diff(ordered, axis=0)[np.diff(ordered[:, person]) == 0]
        # People are seen for many rows on end, at one rate.
        steady = len(moves) >= len(rows) / 2 and np.mean(moves[:, frame] == np.median(moves[:, frame])) >= 0.5
        return float(np.hypot(*moves[:, 2:].T).mean()) if steady else np.inf

    return 0 < stride(0, 1) < stride(1, 0)


def _frame_times(table: Table, frames: np.ndarray, people: np.ndarray | None) -> np.ndarray | None:
    """Seconds, by the frame rate that a comment states, or else by ETH/UCY's rule if the frames follow it."""
    stated = (first or second for note in table.notes for first, second in _STATED_RATE.findall(note))
    rates = sorted({float(rate.replace(",", ".")) for rate in stated})
    if len(rates) > 1 or (rates and not 1e-3 <= rates[0] <= 1e6):
        raise UserError(
            f"The {table.source} states the frame rate as {' and '.join(f'{rate:g}' for rate in rates[:4])}; "
            "keep one line such as `# framerate: 25 fps`."
        )
    if rates:
        return frames / rates[0]
    if people is not None:
        order = np.lexsort((frames, people))
        gaps = np.diff(frames[order])[np.diff(people[order]) == 0]
        if gaps.any() and (gap := np.median(gaps[gaps > 0])) in _PEDESTRIAN_ROW_FRAMES:
            return frames * PEDESTRIAN_ROW_S / gap
    warnings.warn(
        f"The {table.source} counts frames and states no rate, so it is read without times; "
        "begin it with a line such as `# framerate: 25 fps`.",
        stacklevel=2,
    )
    return None


def _route(points: np.ndarray, times: np.ndarray | None, walked: bool = False) -> Route:
    if times is None:
        return Route(points, None, walked)
    fresh = np.r_[True, (np.diff(times) != 0) | np.diff(points, axis=0).any(axis=1)]
    # Loggers stamp out of order, but write in order, so the rows stay put and the clock waits.
    return Route(points[fresh], np.maximum.accumulate(times[fresh] - times[0]), walked, float(times[0]))


def _usable(routes: list[Route], source: str) -> list[Route]:
    if not any(len(route.points) >= 2 for route in routes):
        raise UserError(f"The {source} has no route of two points or more; record a longer one.")
    return routes
