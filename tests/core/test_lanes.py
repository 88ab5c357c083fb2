"""Kernels' vectors against NumPy, which runs the same source."""

import numpy as np
import pytest

from trundle.core.geometry import cos_sin
from trundle.core.jit import kernel
from trundle.core.lanes import (
    across,
    angles_of,
    lanes,
    local,
    lower,
    numbers,
    pick,
    smallest,
    total,
    truncate,
    where,
)
from trundle.core.vectors import bits, block, lanes_from


def everything(x, y, wide, levels, table, out, flags, small):
    least, kept = 1e9, local((2, len(x)), np.float32)
    for at in lanes(len(x)):
        kept[1, at] = (x[at] + 2) * y[at] / (1.5 + abs(x[at])) - np.floor(-y[at])
        out[0, at] = np.sqrt(np.maximum(kept[1, at], 0)) + np.minimum(x[at], y[at])
        out[1, at] = pick((x[at] > y[at]) & ~(x[at] >= 1) | (levels[at] == 200), wide[at] * x[at], -1)
        out[2, at] = table[truncate(abs(x[at]))] + table[levels[at]] + numbers(at) * 3 - (y[at] <= 0)
        out[3, at] = angles_of(x[at], y[at])
        nearest = 9.0
        for other in across(len(y)):
            nearest = lower(nearest, abs(y[other] - x[at]))
        out[4, at], flags[at], small[at] = nearest, x[at] < y[at], -truncate(y[at])
        least = min(least, smallest(x[at] + 10))
    found = 0
    for index in where(flags, local(len(flags), np.int32)):
        found = 2 * found + index
    return least, found


compiled = kernel(everything)


@pytest.mark.parametrize("count", [1, 7, 8, 9, 36])
def test_a_kernel_gives_what_numpy_does_and_writes_nothing_past_the_end(count):
    random = np.random.default_rng(count)
    x, y = random.uniform(-3, 3, (2, count)).astype(np.float32)
    given = x, y, random.random(count), random.choice(np.uint8([3, 200]), count), random.integers(-99, 99, 256, np.int8)
    results = []
    for function in everything, compiled:
        out, flags, small = np.full((5, count + 8), 7.0), np.ones(count + 8, bool), np.full(count + 8, 7, np.int8)
        returned = function(*given[:4], given[4].astype(np.float32), out, flags[:count], small)
        results.append([returned, out, flags, small])
    for expected, got in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
    assert results[1][1][3, :count] == pytest.approx(np.arctan2(y, x), abs=2e-5)


def test_single_vectors():
    @kernel
    def look(values):
        return (
            total(values[block(1)]),
            bits(values[block(0)] < -1),
            values[lanes_from(7, 9)][1],
            values[lanes_from(7, 9)][2],
        )

    assert look(np.int8([-2, 0, -5, 1, 1, 1, 1, 2, 30])) == (31, 0b101, 30, 2)


def test_a_kernels_cosine_and_sine():
    both = kernel(lambda angle: cos_sin(angle))
    for angle in [*np.linspace(-7, 7, 1001), np.pi / 2, 1234.5]:
        assert both(angle) == pytest.approx((np.cos(angle), np.sin(angle)), abs=1e-12)
