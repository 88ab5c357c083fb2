"""Recorded routes: TUM, KITTI, ETH/UCY, plain x,y tables and a bag's odometry."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trundle.errors import UserError
from trundle.formats.bags import is_bag, read_bag
from trundle.formats.polyline import check_coordinates, length, named_xy
from trundle.formats.table import Table, read_table

PEDESTRIAN_ROW_S = 0.4
_TIME = ("t", "time", "timestamp", "time_stamp", "stamp", "seconds")


@dataclass(frozen=True)
class Route:
    points: np.ndarray
    """(points, 2) float64 metres in the file's frame, which may be UTM: subtract before going to float32."""
    times: np.ndarray | None
    """(points,) seconds from the first point, never decreasing; None if the file has no times."""

    @property
    def length_m(self) -> float:
        return length(self.points)


@dataclass(frozen=True)
class Layout:
    """Which column of a table holds what."""

    name: str
    x: int
    y: int
    time: int | None = None
    person: int | None = None


def read_routes(path: str | Path, topic: str | None = None, flag: str = "--env.route_topic") -> list[Route]:
    """The route in a file, or one for each pedestrian. `topic`, which users set by `flag`, is a bag's odometry."""
    path = Path(path)
    if not is_bag(path):
        return routes_from_table(read_table(path, "route"))
    odometry = read_bag(path).odometry(topic, flag)
    return _usable([_route(odometry.poses[:, :2], odometry.times)], f"bag {path}")


def routes_from_table(table: Table) -> list[Route]:
    layout = route_layout(table)
    points = table.columns(layout.x, layout.y)
    times = None if layout.time is None else table.columns(layout.time)[:, 0]
    if layout.person is None:
        return _usable([_route(points, times)], table.source)
    people = table.columns(layout.person)[:, 0]
    order = np.argsort(people, kind="stable") if times is None else np.lexsort((times, people))
    groups = np.split(order, np.flatnonzero(np.diff(people[order])) + 1)
    if times is not None and layout.name != "csv":
        # The scenes count frames at different rates, but all are annotated every 0.4 s.
        gaps = np.diff(times[order])[np.diff(people[order]) == 0]
        times = times * PEDESTRIAN_ROW_S / (np.median(gaps[gaps > 0]) if gaps.any() else 1.0)
    return _usable([_route(points[rows], None if times is None else times[rows]) for rows in groups], table.source)


def route_layout(table: Table) -> Layout:
    """Go by the header's names if it has x and y, and otherwise by the columns' number and content."""
    if xy := named_xy(table):
        person = table.find("pedestrian_id", "ped_id", "person_id", "track_id", "pedestrian", "ped", "id")
        if person is not None and len(np.unique(table.values[:, person])) == len(table.values):
            person = None  # It numbers the rows.
        frame = table.find("frame", "frame_id", "frame_number")
        if person is not None and frame is not None:
            return Layout("eth/ucy", *xy, frame, person)
        time = table.find(*_TIME)
        if time is not None and np.isnan(table.values[:, time]).all():
            time = None  # Dates as text.
        return Layout("tum" if table.find("qw") == 7 else "csv", *xy, time, person)
    values = table.values
    counted = table.counts(0, 1)
    rising = bool((np.diff(values[:, 0]) >= 0).all())  # As a time is.
    if table.width == 2 or (table.width == 3 and not rising and np.ptp(values[:, 2]) == 0):
        if table.find(*_TIME) in (0, 1):
            raise UserError(f"The {table.source} has the columns {', '.join(table.header)}; it needs both x and y.")
        return Layout("csv", 0, 1)
    if table.width == 4 and counted:
        return Layout("eth/ucy", 2, 3, time=0, person=1)
    if table.width == 8:
        # A level TUM pose has no qx, where ETH has y. ETH has no z or vz, where TUM has tz and qz.
        obsmat = counted and not values[:, [3, 6]].any() and values[:, 4].any()
        return Layout("eth obsmat", 2, 4, time=0, person=1) if obsmat else Layout("tum", 1, 2, time=0)
    if table.width == 12:
        return Layout("kitti", 3, 11)
    raise UserError(
        f"The {table.source} has {table.width} columns, and nothing shows which are x and y; "
        "add a header line that names them, such as `t,x,y`."
    )


def _route(points: np.ndarray, times: np.ndarray | None) -> Route:
    if times is None:
        return Route(points, None)
    fresh = np.r_[True, (np.diff(times) != 0) | np.diff(points, axis=0).any(axis=1)]
    if times[0] > 1e11:  # Unix time in ms, µs or ns, as `rostopic echo -p` writes it.
        times = times / 1000 ** round(np.log10(times[0] / 1e9) / 3)
    # Loggers stamp out of order, but write in order, so the rows stay put and the clock waits.
    return Route(points[fresh], np.maximum.accumulate(times[fresh] - times[0]))


def _usable(routes: list[Route], source: str) -> list[Route]:
    for route in routes:
        check_coordinates(route.points, source)
    if not any(len(route.points) >= 2 for route in routes):
        raise UserError(f"The {source} has no route of two points or more; record a longer one.")
    return routes
