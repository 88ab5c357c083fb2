"""Kernels over batches of observations. All arrays are C-ordered, and values are float32.

Torch would do as much, but its threads spin for milliseconds afterwards, on cores that the other kernels need.
"""

from typing import Any

import numpy as np

from trundle.core.jit import kernel
from trundle.core.portable import Array

POOL = 8
"""Beams that the `pooled` encoder takes together."""


@kernel
def pool(lines: Array, pooled: Array) -> None:
    """For each line, write the least of each `POOL` values, and then the greatest."""
    groups = lines.shape[1] // POOL
    for line in range(len(lines)):
        for group in range(groups):
            least = greatest = lines[line, group * POOL]
            for beam in range(1, POOL):
                value = lines[line, group * POOL + beam]
                least, greatest = min(least, value), max(greatest, value)
            pooled[line, group], pooled[line, groups + group] = least, greatest


@kernel
def scale(values: Array, mean: Array, gain: Array, limit: Any, rows: Array, column: int) -> None:
    """Write the scaled and clipped `values` into `rows`, from `column` on."""
    for row in range(len(values)):
        for index in range(len(mean)):
            scaled = (values[row, index] - mean[index]) * gain[index]
            rows[row, np.uint64(column + index)] = min(max(scaled, -limit), limit)  # Unsigned, so that it vectorises.


@kernel
def thin(pictures: Array, indices: Array, stride: int, scaled: Array) -> None:
    """`scaled` = `pictures[indices, ::stride, ::stride] / 127.5 - 1`, from uint8."""
    channels = pictures.shape[3]
    for order, index in enumerate(indices):
        for row in range(scaled.shape[1]):
            source, target = pictures[index, row * stride].ravel(), scaled[order, row].ravel()
            for channel in range(np.uint64(channels)):
                for column in range(np.uint64(scaled.shape[2])):
                    at = column * np.uint64(channels)
                    target[at + channel] = source[at * np.uint64(stride) + channel] / np.float32(127.5) - np.float32(1)


@kernel
def reflect(values: Array, order: Array, signs: Array, shifts: Array, images: Array) -> None:
    """`images` = `values[:, order] * signs + shifts`."""
    for row in range(len(values)):
        for index in range(len(order)):
            images[row, index] = values[row, order[index]] * signs[index] + shifts[index]


@kernel
def _add_up(values: Array, sums: Array, squares: Array) -> None:
    for row in range(len(values)):
        for index in range(len(sums)):
            offset = np.float64(values[row, index]) - values[0, index]
            sums[index] += offset
            squares[index] += offset * offset


def moments(values: Array) -> tuple[Array, Array]:
    """The mean and variance of each column. Sums count from the first row, so that a large mean costs no digits."""
    sums, squares = np.zeros((2, values.shape[1]))
    _add_up(values, sums, squares)
    shift = sums / len(values)
    return values[0] + shift, squares / len(values) - shift**2
