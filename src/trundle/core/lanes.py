"""Loops that take many items at once. A kernel takes `WIDTH` in a vector register, and a robot takes all in NumPy.

    for ray in lanes(len(nearest)):
        least = FAR
        for point in across(len(xs)):
            least = lower(least, pick(xs[point] > 0, xs[point] / cosines[ray], FAR))
        nearest[ray] = least

In plain Python each loop runs once, with an index that broadcasts. So the body must not branch, and indexes arrays:
as `array[ray]`, `array[row, ray]`, or by a vector of integers. It may use arithmetic, comparisons, `&`, `|`, `~`,
`abs`, and NumPy's `sqrt`, `floor`, `minimum` and `maximum`. A plain number takes the type of the vector that it meets.
`core.vectors` compiles all this.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from trundle.core.geometry import arctan
from trundle.core.portable import Array, compiled_as, portable

WIDTH = 8


def lanes(count: int) -> Iterable[Any]:
    """Where a last vector is not full, its spare lanes repeat its first, and are not stored."""
    return [slice(0, count)]


@compiled_as(lambda count: range(np.uint64(count)))
def across(count: int) -> Iterable[Any]:
    return [(slice(count), None)] if count else []


def numbers(at: Any) -> Any:
    """The index of each of these lanes."""
    return np.arange(at.start, at.stop, dtype=np.int32)


def spread(number: Any) -> Any:
    """The same in every lane."""
    return np.float32(number)


def lower(kept: Any, new: Any) -> Any:
    """The least of a lane's value and those that the loop `across` gives it."""
    return np.minimum(kept, new.min(axis=0))


def pick(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(condition, yes, no)


def truncate(values: Any) -> Any:
    return values.astype(np.int32)


def smallest(values: Any) -> Any:
    """Over the lanes."""
    return values.min()


def total(values: Any) -> Any:
    """Over the lanes, spare ones too."""
    return values.sum()


def local(shape: int | tuple[int, int], kind: Any) -> Array:
    """`np.empty`. A kernel has it on the stack, so it must be small, made outside any loop, and never returned."""
    return np.empty(shape, kind)


def _list_true(flags: Array, room: Array) -> Array:
    count = np.uint64(0)
    for index in range(len(flags)):
        room[count] = index
        count += np.uint64(flags[index])
    return room[:count]


@compiled_as(_list_true)
def where(flags: Array, room: Array) -> Iterable[int]:
    """The indices of the true `flags`, with no branch for each to mispredict. `room` holds as many integers."""
    return np.flatnonzero(flags).tolist()


@portable
def angles_of(x: Any, y: Any) -> Any:
    """`geometry.angle_of` in each lane."""
    long, short = abs(x), abs(y)
    angle = arctan(np.minimum(long, short) / (np.maximum(long, short) + 1e-30))
    angle = pick(short > long, 0.5 * math.pi - angle, angle)
    angle = pick(x < 0.0, math.pi - angle, angle)
    return pick(y < 0.0, -angle, angle)
