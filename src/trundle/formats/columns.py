"""Find a table's positions, times, people and widths by its header, in metres and seconds."""

import re
import warnings
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from trundle.core.errors import UserError
from trundle.formats.names import AXES, DEGREES, DURATIONS, GEOGRAPHIC, LENGTHS, PIXELS, TIMES, Name, parse_name
from trundle.formats.table import Table


def _words(text: str) -> set[str]:
    return set(text.split())


_PLAIN = _words("t p pos position pose field translation transform point coord coordinate loc location utm axis")
_OWNERS = _words(
    "robot odom odometry map world global local base car vehicle ego gt true est estimate estimated ref reference "
    "center centre centerline centreline line inner outer left right enu ned raw filtered smoothed"
)
"""What may follow the axis in a name. Any other word there could be a unit."""
_NO_POSITION = _words(
    "v vel velocity speed twist linear lin angular ang a acc accel acceleration gyro gyr w omega mag imu force torque "
    "q quat quaternion orientation ori rot rotation euler angle cov covariance std sigma var variance err error "
    "d delta diff offset b bias cmd command joy scale size dir normal goal target"
)
_IN_PICTURE = PIXELS | _words("image img screen cell grid")
_NO_CLOCK = _words("delta d dt step loop cycle lap scan increment cpu compute solve exposure of to zone")
_WALKERS = _words("pedestrian ped person human agent subject participant walker")
_TRACKED = _WALKERS | _words("track tracking object obj robot vehicle")  # The others only with one of `_IDS`.
_IDS = _words("id no nr number idx index")
_WIDTH_WORDS = _words("w tr width track lane half dist distance to border edge bound boundary")
_STATED_UNIT = re.compile(
    r"(?:\bunits?\b\W*(?:(?:are|is|in)\s+)*"
    r"|(?:^|\b(?:coord\w*|positions?|[xyz]|values|lengths|all|route|track|path|(?:way)?points))"
    r"\W+(?:(?:are|is|all|given)\s+)*in\s+)(?!yard\b)([a-z]+)\b(?!/)",
    re.I,
)


class Point(NamedTuple):
    """The columns of one position."""

    x: int
    y: int
    z: int | None = None


def names(table: Table) -> list[Name]:
    return [parse_name(name) for name in table.header]


def listed(table: Table) -> str:
    return ", ".join(name[:40] or "(no name)" for name in table.header[:30]) + ", ..." * (table.width > 30)


def points(table: Table) -> dict[tuple[str, ...], Point]:
    """Each position that the header names, by the other words in its name."""
    found: dict[tuple[str, ...], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, (words, _) in enumerate(names(table)):
        at = [i for i, word in enumerate(words) if word in AXES]
        if len(at) != 1 or _NO_POSITION & set(words) or set(words[at[0] + 1 :]) - _PLAIN - _OWNERS:
            continue
        owner = (*words[: at[0]], *words[at[0] + 1 :]) + ("utm",) * (len(words[at[0]]) > 1)
        found[owner][AXES[words[at[0]]]].append(index)
    pairs = {owner: axes for owner, axes in found.items() if "x" in axes and "y" in axes}
    if any(len(axes["x"] + axes["y"]) > 2 for axes in pairs.values()):
        raise UserError(f"The {table.source} names x or y twice ({listed(table)}); keep one column of each.")
    return {owner: Point(axes["x"][0], axes["y"][0], *axes["z"][:1]) for owner, axes in pairs.items()}


def position(table: Table, besides: tuple[Point, ...] = ()) -> Point:
    """The one position that the header names. A plain `x` goes before `pos_x`, and that before `odom_x`."""
    ranked = defaultdict(list)
    for owner, point in points(table).items():
        if point not in besides:
            ranked[bool(owner) + bool(set(owner) - _PLAIN)].append(point)
    fix = "name the two to read x and y, with any unit but metres, as in `x_mm` or `x (ft)`"
    if not ranked:
        if any(GEOGRAPHIC & set(name.words) for name in names(table)):
            raise _in_degrees(table)
        raise UserError(f"The {table.source} has the columns {listed(table)}, and needs both x and y; {fix}.")
    if len(best := ranked[min(ranked)]) > 1:
        pairs = " or ".join(f"{table.header[point.x]}, {table.header[point.y]}" for point in best[:4])
        raise UserError(
            f"The {table.source} has the columns {listed(table)}, and its position could be {pairs}; {fix}."
        )
    return best[0]


def _in_degrees(table: Table) -> UserError:
    return UserError(
        f"The {table.source} is in degrees of latitude and longitude ({listed(table)}); "
        "project it to metres, as UTM does, and name those columns x and y."
    )


def metres(table: Table, *indexes: int) -> np.ndarray:
    """(rows, len(indexes)) lengths, by the unit in each name or else the one that a comment states."""
    named = names(table) or [Name((), "")] * table.width
    units = [named[index].unit for index in indexes]
    for index, unit in zip(indexes, units, strict=True):
        if unit in DEGREES:
            raise _in_degrees(table)
        if _IN_PICTURE & {unit, *named[index].words} or (unit and unit not in LENGTHS):
            raise UserError(
                f"The column '{table.header[index][:40]}' of the {table.source} is in no unit of length that is known; "
                "convert it to m, cm, mm, km, in, ft or yd, and name it so, as in `x_m`."
            )
    values = table.columns(*indexes)
    if all(units):
        return values * [LENGTHS[unit] for unit in units]
    stated = _stated_unit(table)
    factors = [LENGTHS[unit or stated or "m"] for unit in units]
    if not stated and set(factors) != {1.0}:
        raise UserError(
            f"The column '{table.header[indexes[units.index('')]][:40]}' of the {table.source} has no unit, where "
            f"others are in {max(units)}; add its own to its name."
        )
    if not stated and not any(units) and _look_like_degrees(values[:, :2]):
        raise UserError(
            f"The {table.source} moves by under 0.05 in all, as degrees of latitude and longitude do; "
            "project it to metres or, if it is in metres, name the columns x_m and y_m."
        )
    return values * factors


def _stated_unit(table: Table) -> str:
    words = {word.lower() for note in table.notes for word in _STATED_UNIT.findall(note)}
    if words & PIXELS:
        raise UserError(f"The {table.source} says that it is in pixels; convert it, and name the columns x_m and y_m.")
    units = {LENGTHS[word]: word for word in sorted(words) if word in LENGTHS}
    if len(units) > 1:
        raise UserError(
            f"The comments of the {table.source} state {' and '.join(units.values())}; "
            "put the unit in the columns' names, as in `x_mm`."
        )
    return next(iter(units.values()), "")


def _look_like_degrees(values: np.ndarray) -> bool:
    reach = np.abs(values).max(axis=0)
    return bool(reach.min() <= 90 and 1 < reach.max() <= 180 and 0 < np.ptp(values, axis=0).max() < 0.05)


def clocks(table: Table) -> list[int]:
    """The columns that could be the time. A plain `time` goes before `ros_time`."""
    ranked = defaultdict(list)
    for index, (words, _) in enumerate(names(table)):
        is_unit = len(words) == 1 and words[0] in DURATIONS and len(words[0]) > 1 and words[0] != "min"
        is_time = TIMES & set(words[-1:] if len(words) > 1 and words[0] == "t" else words)
        if (is_unit or is_time) and not (_NO_CLOCK | AXES.keys()) & set(words):
            ranked[not (is_unit or set(words) <= TIMES)].append(index)
    return ranked[min(ranked)] if ranked else []


def seconds(table: Table) -> np.ndarray | None:
    """(rows,) the time of each row, if a column has it."""
    named, found = names(table), {}
    for index in clocks(table):
        words, unit = named[index]
        unit = unit or (words[0] if words[0] in DURATIONS else "")
        if not np.isfinite(table.values[:, index]).any():
            if (dates := _dates(table, index)) is not None:
                found[index] = dates, 1.0
        elif unit and unit not in DURATIONS and unit not in ("unix", "epoch", "utc"):
            raise UserError(
                f"The column '{table.header[index][:40]}' of the {table.source} is in no unit of time that is known; "
                "convert it to s, ms, us, ns, min or h, and name it so, as in `time_ms`."
            )
        else:
            values = table.columns(index)[:, 0]
            found[index] = (values * DURATIONS[unit], DURATIONS[unit]) if unit in DURATIONS else (unix_s(values), 1.0)
    times = [values for values, _ in sorted(found.values(), key=lambda entry: -entry[1])]
    if len(times) == 2 and not (times[0] % 1).any() and times[1].max() < 1:
        return times[0] + times[1]  # ROS splits a stamp into whole seconds and nanoseconds.
    if len(times) > 1 and not np.allclose([np.ptp(values) for values in times], np.ptp(times[0]), rtol=0.01):
        raise UserError(
            f"The {table.source} has several times that disagree ({', '.join(table.header[i] for i in found)}); "
            "name only the one to read `time`."
        )
    return times[0] if times else None


def unix_s(times: np.ndarray) -> np.ndarray:
    """Seconds, from those or from Unix time in ms, µs or ns, as `rostopic echo -p` writes it."""
    usual = float(np.median(times))
    return times / 1000.0 ** round(np.log10(usual / 1e9) / 3) if usual > 1e11 else times


def _dates(table: Table, column: int) -> np.ndarray | None:
    times: list[float] = []
    for row in range(len(table.values)):
        text = table.text(row, column)
        try:
            date = datetime.fromisoformat(f"2000-01-01 {text}" if text[2:3] == ":" else text)
        except ValueError:
            if text or times:
                warnings.warn(
                    f"{table.place(row)} has the time {text[:40]!r}, which is neither a number nor an ISO date, "
                    "so the route is read without times.",
                    stacklevel=2,
                )
            return None
        times.append(date.replace(tzinfo=date.tzinfo or UTC).timestamp())
    return np.unwrap(times, period=86_400) if text[2:3] == ":" else np.array(times)


def frame(table: Table) -> int | None:
    """The column that counts a video's frames. ROS's `frame_id` is text."""
    for index, (words, _) in enumerate(names(table)):
        if (
            set(words) - _IDS in ({"frame"}, {"frames"}, {"fr"}, {"frameid"})
            and np.isfinite(table.values[:, index]).any()
        ):
            return index
    return None


def people(table: Table) -> np.ndarray | None:
    """(rows,) a number for whoever each row is about, if a column says so. `ped_id` goes before `id`."""
    named = [set(name.words) for name in names(table)]
    allowed = [_TRACKED if words & _IDS else _WALKERS for words in named]
    walkers = [i for i, words in enumerate(named) if words - _IDS and words - _IDS <= allowed[i]]
    plain = [i for i, words in enumerate(named) if words in ({"id"}, {"pid"}, {"pedid"}, {"trackid"})]
    for index in walkers + plain:
        if np.isfinite(table.values[:, index]).any():
            ids = table.columns(index)[:, 0]
        elif any(labels := [table.text(row, index) for row in range(len(table.values))]):
            ids = np.unique(labels, return_inverse=True)[1]
        else:
            continue
        if len(np.unique(ids)) < len(ids):  # Or else it numbers the rows.
            return ids
    return None


def widths(table: Table) -> tuple[int, ...]:
    """The columns of the right and the left width, or the one of the whole width, or none."""
    named = [set(name.words) for name in names(table)]
    sides = [
        [i for i, words in enumerate(named) if side in words and words - {side} <= _WIDTH_WORDS] or
        [i for i, words in enumerate(named) if words in ({f"w{side[0]}"}, {"w", side[0]}, {"width", side[0]})]
        for side in ("right", "left")
    ]  # fmt: skip
    if all(sides):
        return sides[0][0], sides[1][0]
    whole = [i for i, words in enumerate(named) if "width" in words and words <= {"width", "track", "lane", "road"}]
    return tuple(whole[:1])


def borders(table: Table) -> tuple[Point, ...]:
    """The points on a track's two borders, or none."""
    found = points(table)
    for sides in (("inner", "outer"), ("left", "right")):
        pair = [point for side in sides for owner, point in found.items() if side in owner]
        if len(pair) == 2:
            return tuple(pair)
    return ()
