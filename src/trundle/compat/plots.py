"""The window and the charts of the two environments."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import shapely.plotting
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trundle.compat.aliases import PathLike
from trundle.core.files import replacing
from trundle.core.portable import Array

_WINDOW = "trundle"

Inches = Sequence[float]
"""A figure's width and height."""


def show(picture: Array, figsize: Inches, dpi: float | None) -> None:
    """The size is the new window's: one that is open keeps its own."""
    size: dict[str, Any] = {} if pyplot.fignum_exists(_WINDOW) else {"figsize": tuple(figsize), "dpi": dpi}
    figure = pyplot.figure(_WINDOW, **size)
    if figure.canvas.required_interactive_framework is None:
        return  # There is no screen.
    figure.clear()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.imshow(picture)
    pyplot.pause(0.001)


def draw_map(plan: Any, axes: Axes, title: str) -> None:
    """The obstacles of anything like `MAP`, with z down the page."""
    (left, top), (right, bottom) = plan.size
    axes.clear()
    for part in shapely.get_parts(list(plan.obstacles)):
        draw = shapely.plotting.plot_polygon if part.area else shapely.plotting.plot_line
        draw(part, ax=axes, add_points=False, color="0.3")
    axes.set(title=title, xlabel="x", ylabel="z", xlim=(left, right), ylim=(bottom, top), aspect="equal")


def show_map(plan: Any) -> None:
    figure, axes = pyplot.subplots()
    plan.plot(axes)
    axes.plot(*plan.start_pos, "x", label="start")
    axes.plot(*plan.end_pos, "o", label="goal")
    axes.legend()
    if figure.canvas.required_interactive_framework is not None:
        pyplot.show(block=True)


def close() -> None:
    pyplot.close(_WINDOW)


def save(
    file: PathLike, picture: Array, log: Sequence[Mapping[str, Mapping[str, float]]], figsize: Inches, dpi: float
) -> None:
    """The picture, beside a chart for each title in the log, which has one row a step."""
    figure = Figure(figsize=(figsize[0], figsize[1]), dpi=dpi, layout="constrained")
    panels = figure.subplot_mosaic([["Path", title] for title in log[0]])
    panels["Path"].imshow(picture)
    panels["Path"].set_axis_off()
    for title, lines in log[0].items():
        for name in lines:
            panels[title].plot([row[title][name] for row in log], label=name)
        panels[title].set(xlabel="step", ylabel=title)
        panels[title].legend()
    path = Path(file)
    with replacing(path if path.suffix else path.with_suffix(".png")) as temporary:
        figure.savefig(temporary, dpi=dpi)
