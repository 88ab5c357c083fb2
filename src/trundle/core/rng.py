"""Random streams held in arrays (SplitMix64), so that a world's randomness is part of its state.

A stream is a uint64 array of one element, usually the field `rng` of a world's record.
"""

import math

import numpy as np

from trundle.core.jit import device, kernel
from trundle.core.portable import Array

STREAM = ("rng", np.uint64, (1,))
"""The field to put in a world's dtype."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NO_KEY = np.zeros(1, np.uint64)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@device
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


@kernel
def _mix_in(mixed: Array, part: Array) -> None:
    """Into `part`. `mixed` is one key or as many."""
    for at in range(len(part)):
        part[at] = _scramble((mixed[min(at, len(mixed) - 1)] + _GOLDEN) ^ part[at])


def keys(*parts: int | Array, root: Array = _NO_KEY) -> Array:
    """uint64 seeds for streams, unrelated for any two different tuples of non-negative `parts`, which broadcast.

    `keys(c, root=keys(a, b))` is `keys(a, b, c)`.
    """
    mixed = root
    for part in parts:
        part = np.array(part, ndmin=1).astype(np.uint64, order="C")
        if mixed.shape != (1,):
            mixed, part = (np.array(each, order="C") for each in np.broadcast_arrays(mixed, part))
        _mix_in(mixed.ravel(), part.ravel())
        mixed = part
    return mixed


@device
def uniform(stream: Array, low: float, high: float) -> float:
    stream[0] += _GOLDEN
    return low + (high - low) * np.int64(_scramble(stream[0]) >> np.uint64(11)) * 2.0**-53


@device
def take(stream: Array, count: int) -> np.uint64:
    """Pass over `count` numbers, and return the key from which `nth` gives them. A loop over those vectorises."""
    key = stream[0]
    stream[0] += np.uint64(count) * _GOLDEN
    return key


@device
def nth(key: np.uint64, index: int) -> np.float32:
    """Uniform in [0, 1)."""
    bits = _scramble(key + np.uint64(index + 1) * _GOLDEN) >> np.uint64(40)
    return np.float32(np.int32(bits)) * np.float32(2.0**-24)


@device
def skip(stream: Array) -> None:
    """Pass over a number, so that a seed keeps the world that its published scores were taken on."""
    stream[0] += _GOLDEN


@device
def integer(stream: Array, low: int, high: int) -> int:
    """Uniform in `low..high`, both included."""
    return low + min(int(uniform(stream, 0.0, high - low + 1.0)), high - low)


@device
def normal(stream: Array) -> float:
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(stream, 0.0, 1.0)))
    return radius * math.cos(uniform(stream, 0.0, math.tau))
