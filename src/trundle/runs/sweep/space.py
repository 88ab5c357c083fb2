"""The `[search]` table of a sweep file: which settings to try, and how."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from trundle.core.errors import UserError
from trundle.core.settings import Layer, Settings, build


class Range(Settings):
    low: int | float
    high: int | float
    log: bool = False
    """Draw evenly in the logarithm, as suits a learning rate."""


Axis = Range | list[Any]


class Search(Settings):
    space: dict[str, Any]
    """For each dotted setting, a `Range` or a list of values."""
    trials: int = Field(30, ge=1, le=10_000)
    random_trials: int = Field(8, ge=1)
    """So many finish before earlier ones guide the next, and before any is pruned."""
    metric: Literal["success", "mean_reward"] | None = None
    """What to raise, on validation worlds. Unset: success, or for a Gymnasium id the reward."""
    prune: bool = True

    def axes(self) -> dict[str, Axis]:
        if not (axes := dict(_axes(self.space))):
            raise UserError("search.space is empty; give it a setting, such as ppo.epochs = { low = 2, high = 8 }.")
        return axes


def _axes(space: Layer, prefix: str = "") -> Iterator[tuple[str, Axis]]:
    for key, value in space.items():
        name = prefix + key
        if isinstance(value, dict) and value.keys() & {"low", "high"}:
            yield name, _range(f"search.space.{name}", value)
        elif isinstance(value, dict):
            yield from _axes(value, f"{name}.")
        elif isinstance(value, list) and len(value) > 1:
            yield name, value
        else:
            raise UserError(f"search.space.{name} is no range or choice; give {{ low = A, high = B }} or a list.")


def _range(name: str, table: Layer) -> Range:
    span = build(Range, table, prefix=f"{name}.")
    if span.low >= span.high:
        raise UserError(f"In {name}, low is not under high; lower it.")
    if span.log and span.low <= 0:
        raise UserError(f"With log, {name} must lie above 0; raise low.")
    return span


def ends(axis: Axis) -> list[Any]:
    """The values that stand for all of an axis when it is checked."""
    if isinstance(axis, list):
        return axis
    return [axis.low, axis.high]
