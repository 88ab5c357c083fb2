"""Pieces from which a task says how its observations and actions look in a mirror."""

from collections.abc import Sequence

import numpy as np

from trundle.core.layout import Reflection
from trundle.core.portable import Array


def negating(size: int, leftward: Sequence[int], middle: float = 0.0) -> Reflection:
    """The entries `leftward` turn about `middle`."""
    turns = np.isin(np.arange(size), leftward)
    return Reflection(np.arange(size), np.where(turns, -1.0, 1.0), 2 * middle * turns)


def swapping(order: Array) -> Reflection:
    return negating(order.size, [])._replace(order=order.ravel())


def joined(first: Reflection, second: Reflection) -> Reflection:
    second = second._replace(order=second.order + len(first.order))
    return Reflection(*map(np.concatenate, zip(first, second, strict=True)))
