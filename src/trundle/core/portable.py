"""Plain Python functions that kernels can call too, so that the simulator and the robot share them."""

from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Numbers = Any
"""An array in a kernel. On a robot, a list or a memoryview, which plain Python indexes several times faster."""

F = TypeVar("F", bound=Callable[..., Any])

unregistered: list[Callable[..., Any]] = []
"""Portable functions that Numba has not been told of yet."""


def portable(function: F) -> F:
    """Leave `function` as it is, and let kernels compile it when they call it. Does not import Numba."""
    unregistered.append(function)
    return function
