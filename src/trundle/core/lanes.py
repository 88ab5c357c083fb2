"""Loops over every pair of two sets, for `portable` functions. Kernels vectorise them, and a robot runs them in NumPy.

    for point in across(len(xs)):
        for ray in lanes(len(nearest)):
            nearest[ray] = lower(nearest[ray], pick(xs[point] > 0, xs[point] / cosines[ray], FAR))

In plain Python each loop runs once, with an index that broadcasts. So the body must not branch, and indexes arrays.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from trundle.core.portable import compiled_as


@compiled_as(lambda count: range(np.uint64(count)))
def across(count: int) -> Iterable[Any]:
    return [(slice(count), None)] if count else []


@compiled_as(lambda count: range(np.uint64(count)))
def lanes(count: int) -> Iterable[Any]:
    return [slice(count)]


@compiled_as(lambda kept, new: new if new < kept else kept)
def lower(kept: Any, new: Any) -> Any:
    """The least of a lane's value and those that the loop `across` gives it."""
    return np.minimum(kept, new.min(axis=0))


@compiled_as(lambda condition, yes, no: yes if condition else no)
def pick(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(condition, yes, no)
