"""The window and the charts of the two environments."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import pyplot
from matplotlib.figure import Figure

from trundle.compat.aliases import PathLike
from trundle.files import replacing
from trundle.sim.portable import Array

_WINDOW = "trundle"


def show(picture: Array) -> None:
    figure = pyplot.figure(_WINDOW, figsize=(7, 7))
    if figure.canvas.required_interactive_framework is None:
        return  # There is no screen.
    figure.clear()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.imshow(picture)
    pyplot.pause(0.001)


def close() -> None:
    pyplot.close(_WINDOW)


def save(file: PathLike, picture: Array, log: Sequence[Mapping[str, Mapping[str, float]]]) -> None:
    """The picture, beside a chart for each title in the log, which has one row a step."""
    figure = Figure(figsize=(12, 6), layout="constrained")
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
        figure.savefig(temporary)
