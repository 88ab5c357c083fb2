"""The `[search]` table of a sweep file: which settings to try, and how."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from trundle.core.errors import UserError
from trundle.core.settings import Layer, Settings, build


class Range(Settings):
    low: int | float
    high: int | float
    log: bool = False
    """Draw evenly in the logarithm, as suits a learning rate."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low is not under high; lower it")
        if self.log and self.low <= 0:
            raise ValueError("a range with log must lie above 0; raise low")
        return self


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
            yield name, build(Range, value, prefix=f"search.space.{name}.")
        elif isinstance(value, dict):
            yield from _axes(value, f"{name}.")
        elif isinstance(value, list) and len(value) > 1:
            yield name, value
        else:
            raise UserError(f"search.space.{name} is no range or choice; give {{ low = A, high = B }} or a list.")


def ends(axis: Axis) -> list[Any]:
    """The values that stand for all of an axis when it is checked."""
    if isinstance(axis, list):
        return axis
    return [axis.low, axis.high]
