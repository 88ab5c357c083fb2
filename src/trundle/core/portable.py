"""Plain Python functions that kernels can call too, so that the simulator and the robot share them."""

from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Numbers = Any
"""An array in a kernel. On a robot, a list or a memoryview, which plain Python indexes several times faster."""

F = TypeVar("F", bound=Callable[..., Any])

unregistered: list[tuple[Callable[..., Any], Callable[..., Any]]] = []
"""Portable functions that Numba has not been told of yet, each with what it is to compile for it."""


def portable(function: F) -> F:
    """Leave `function` as it is, and let kernels compile it when they call it. Does not import Numba."""
    return compiled_as(function)(function)


def compiled_as(body: Callable[..., Any]) -> Callable[[F], F]:
    """`portable`, for a function in whose place kernels compile `body`."""

    def register(function: F) -> F:
        unregistered.append((function, body))
        return function

    return register
