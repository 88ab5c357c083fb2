"""Settings that are one number, or the [least, most] to draw from. Either is stored as a pair."""

from typing import Annotated

from pydantic import AfterValidator


def _pair(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) not in (1, 2) or not 0 <= values[0] <= values[-1]:
        raise ValueError("give one number or [least, most], none of them negative")
    return values[0], values[-1]


Span = Annotated[tuple[float, ...], AfterValidator(_pair)]
Counts = Annotated[tuple[int, ...], AfterValidator(_pair)]
