"""Line charts laid out for the pages' inline SVG, which costs milliseconds where Matplotlib's drawing costs seconds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator

from trundle.core.portable import Array

WIDTH, HEIGHT = 340, 190
LEFT, RIGHT, TOP, BOTTOM = 46, 324, 10, 166
"""Edges of the plot, in SVG units."""
MAX_POINTS = 400

Rows = Sequence[Mapping[str, float]]


class Line(NamedTuple):
    label: str
    steps: Array
    values: Array
    band: tuple[Array, Array] | None = None
    """The least and the greatest value at each step."""


def column(rows: Rows, name: str) -> Line:
    """One metric against steps, without the rows that lack it."""
    points = [(row["step"], row[name]) for row in rows if math.isfinite(row.get(name, math.nan))]
    steps, values = np.array(points[:: len(points) // MAX_POINTS + 1], float).reshape(-1, 2).T
    return Line(name.partition("/")[2].replace("_", " "), steps, values)


def mean_line(label: str, lines: Sequence[Line]) -> Line:
    """The mean of several runs' curves, with their range as its band."""
    lines = [line for line in lines if len(line.steps)]
    if not lines:
        return Line(label, np.zeros(0), np.zeros(0))
    steps = max((line.steps for line in lines), key=len)
    values = np.array([np.interp(steps, line.steps, line.values) for line in lines])
    return Line(label, steps, values.mean(axis=0), (values.min(axis=0), values.max(axis=0)))


def short(number: float) -> str:
    """1500000 as "1.5M"."""
    return EngFormatter(sep="")(number) if abs(number) >= 1e4 else f"{number + 0.0:.4g}"


def ticks(low: float, high: float) -> Array:
    """A few round numbers, from at most `low` to at least `high`."""
    locator = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10])
    return np.asarray(locator.tick_values(*locator.nonsingular(low, high)))


def chart(title: str, lines: Sequence[Line], share: bool = False) -> dict[str, Any] | None:
    """What the `chart` macro draws, or None with nothing to show. A `share` runs from 0 to 100%."""
    drawn = [(index, line) for index, line in enumerate(lines) if len(line.steps)]
    if not drawn:
        return None
    values = np.concatenate([part for _, line in drawn for part in line.band or (line.values,)])
    y_ticks = np.linspace(0, 1, 5) if share else ticks(values.min(), values.max())
    last = max(1.0, *(line.steps.max() for _, line in drawn))
    x_ticks = [tick for tick in ticks(0, last) if tick <= last]

    def x(steps: Any) -> Any:
        return np.round(np.interp(steps, (0, last), (LEFT, RIGHT)), 1)

    def y(values: Any) -> Any:
        return np.round(np.interp(values, y_ticks[[0, -1]], (BOTTOM, TOP)), 1)

    def points(steps: Array, values: Array) -> str:
        return " ".join(f"{across},{down}" for across, down in zip(x(steps), y(values), strict=True))

    return {
        "title": title,
        "size": (WIDTH, HEIGHT),
        "edges": (LEFT, RIGHT, BOTTOM),
        "x_ticks": [(x(tick), short(tick)) for tick in x_ticks],
        "y_ticks": [(y(tick), f"{tick:.0%}" if share else short(tick)) for tick in y_ticks],
        "lines": [
            {
                "label": line.label,
                "colour": index,
                "points": points(line.steps, line.values),
                "end": (x(line.steps[-1]), y(line.values[-1])),
                "band": line.band
                and f"{points(line.steps, line.band[0])} {points(line.steps[::-1], line.band[1][::-1])}",
            }
            for index, line in drawn
        ],
    }
