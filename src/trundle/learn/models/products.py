"""Float32 matrix products for the layers of an MLP, with the running sums held in vector registers.

At these sizes BLAS spends much of its time copying both matrices and clearing the result. Here only the
right one is copied, a panel of columns at a time, and a layer's bias and ReLU cost nothing. Numba cannot keep
a tile of sums in registers, so the two innermost pieces are written in LLVM's vector instructions. A network's
thin last layer has plain loops, and other shapes that fit the tiles badly go to BLAS.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from trundle.core.jit import device
from trundle.core.lanes import WIDTH, lanes, spread, total
from trundle.core.portable import Array
from trundle.core.vectors import block

_LANES = 16
_ROWS = 6
_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_COLUMNS = 64 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 16
"""A tile of sums then takes 24 of the 32 registers of AVX-512 or NEON, or 12 of the 16 of AVX2."""
_DEEPEST = 1024
"""Rows of a panel. A longer one would not stay in the cache."""

_VECTOR = ir.VectorType(ir.FloatType(), _LANES)
_SWAPS = {
    1: ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    2: ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    4: ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
}
"""To transpose: for rows so far apart, the two shuffles that replace them. Each is one instruction."""
NO_FLOOR = np.float32(-np.inf)

intrinsic: Any = extending.intrinsic  # Its own annotation keeps the typing context, which callers do not pass.


def _locator(context: Any, builder: Any, kind: Any, value: Any) -> Callable[..., Any]:
    """A function from an array's indices to a pointer: to a vector, or with `to`, to another type."""
    array = context.make_array(kind)(context, builder, value)
    shape, strides = (cgutils.unpack_tuple(builder, part) for part in (array.shape, array.strides))

    def locate(*indices: Any, to: Any = _VECTOR) -> Any:
        item = cgutils.get_item_pointer2(context, builder, array.data, shape, strides, kind.layout, indices)
        return builder.bitcast(item, to.as_pointer())

    return locate


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def _splat(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return _shuffle(builder, vector, vector, [0] * _LANES)


@intrinsic
def _tile(typing: Any, left: Any, panel: Any, out: Any, row: Any, column: Any, depth: Any, floor: Any) -> Any:
    """out[row:, column:] = max(left[row:] @ panel[:depth] + panel[depth], floor), for `_ROWS` by `_COLUMNS`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, panel, out = (_locator(context, builder, signature.args[at], arguments[at]) for at in range(3))
        row, column, depth, floor = arguments[3:]
        rows = [builder.add(row, row.type(offset)) for offset in range(_ROWS)]
        offsets = [column.type(offset) for offset in range(0, _COLUMNS, _LANES)]
        bias = [builder.load(panel(depth, offset), align=4) for offset in offsets]
        sums = [[cgutils.alloca_once_value(builder, start) for start in bias] for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            vectors = [builder.load(panel(loop.index, offset), align=4) for offset in offsets]
            for at, totals in zip(rows, sums, strict=True):
                factor = _splat(builder, builder.load(left(at, loop.index, to=ir.FloatType())))
                for vector, running in zip(vectors, totals, strict=True):
                    product = builder.fmul(factor, vector, flags=["contract"])
                    builder.store(builder.fadd(builder.load(running), product, flags=["contract"]), running)
        floor = _splat(builder, floor)
        for at, totals in zip(rows, sums, strict=True):
            for offset, running in zip(offsets, map(builder.load, totals), strict=True):
                kept = builder.select(builder.fcmp_ordered("<", running, floor), floor, running)  # A NaN stays.
                builder.store(kept, out(at, builder.add(column, offset)), align=4)
        return context.get_dummy_value()

    return numba.void(left, panel, out, numba.intp, numba.intp, numba.intp, numba.float32), generate


@intrinsic
def _transpose(typing: Any, matrix: Any, panel: Any, row: Any, column: Any, offset: Any) -> Any:
    """panel[column:, offset:] = matrix[row:, column:].T, for a square of 8."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrix, panel = (_locator(context, builder, signature.args[at], arguments[at]) for at in range(2))
        row, column, offset = arguments[2:]
        short = ir.VectorType(ir.FloatType(), 8)
        vectors = [builder.load(matrix(builder.add(row, row.type(at)), column, to=short), align=4) for at in range(8)]
        for apart, orders in _SWAPS.items():
            for first in (at for at in range(8) if not at & apart):
                pair = vectors[first], vectors[first + apart]
                vectors[first], vectors[first + apart] = (_shuffle(builder, *pair, order) for order in orders)
        for at, vector in zip((0, 2, 1, 3, 4, 6, 5, 7), vectors, strict=True):
            builder.store(vector, panel(builder.add(column, column.type(at)), offset, to=short), align=4)
        return context.get_dummy_value()

    return numba.void(matrix, panel, numba.intp, numba.intp, numba.intp), generate


@device
def _fits(rows: int, depth: int, columns: int) -> bool:
    """A last tile overlaps the one before, which must not waste much."""
    return rows >= _ROWS and depth <= _DEEPEST and columns >= max(_COLUMNS, 3 * (-columns % _COLUMNS))


@device
def _new_panel(depth: int) -> Array:
    """(depth + 1, `_COLUMNS`), starting on a cache line. The last row is for the bias."""
    memory = np.empty((depth + 1) * _COLUMNS + _LANES, np.float32)
    start = -(np.int64(memory.ctypes.data) // 4) % _LANES
    return memory[start : start + (depth + 1) * _COLUMNS].reshape(depth + 1, _COLUMNS)


@device
def _multiply_few(left: Array, right: Array, out: Array) -> None:
    for row in range(len(left)):
        for at in lanes(right.shape[1]):
            out[row, at] = 0.0
        for step in range(len(right)):
            factor = left[row, step]
            for at in lanes(right.shape[1]):
                out[row, at] += factor * right[step, at]


@device
def _linear_few(inputs: Array, matrix: Array, bias: Array, floor: Any, out: Array) -> None:
    depth = matrix.shape[1]
    for unit in range(len(matrix)):
        for row in range(len(inputs)):
            sums, rest = spread(0.0), bias[unit]
            for step in range(0, depth - WIDTH + 1, WIDTH):
                sums += inputs[row, block(step)] * matrix[unit, block(step)]
            for step in range(depth - depth % WIDTH, depth):
                rest += inputs[row, step] * matrix[unit, step]
            rest += total(sums)
            out[row, unit] = floor if rest < floor else rest


@device
def multiply(left: Array, right: Array, out: Array) -> Array:
    """`out` = `left @ right`. `right` and `out` are C-ordered."""
    (rows, depth), columns = left.shape, right.shape[1]
    if rows < _ROWS:
        _multiply_few(left, right, out)
        return out
    if not _fits(rows, depth, columns):
        return np.dot(left, right, out)
    panel = _new_panel(depth)
    for offset in range(_COLUMNS):
        panel[depth, offset] = 0.0
    for column in range(0, columns, _COLUMNS):
        column = min(column, columns - _COLUMNS)
        for step in range(depth):
            for offset in range(0, _COLUMNS, WIDTH):
                panel[step, block(offset)] = right[step, block(column + offset)]
        for row in range(0, rows, _ROWS):
            _tile(left, panel, out, min(row, rows - _ROWS), column, depth, NO_FLOOR)
    return out


@device
def linear(inputs: Array, matrix: Array, bias: Array, floor: Any, out: Array) -> None:
    """`out` = max(`inputs @ matrix.T + bias`, `floor`). All are C-ordered."""
    rows, (columns, depth) = len(inputs), matrix.shape
    if columns < WIDTH:
        _linear_few(inputs, matrix, bias, floor, out)
        return
    if not _fits(rows, depth, columns):
        np.dot(inputs, matrix.T, out)
        for row in range(rows):
            for unit in range(columns):
                out[row, unit] = max(out[row, unit] + bias[unit], floor)
        return
    panel, whole = _new_panel(depth), depth - depth % 8
    for column in range(0, columns, _COLUMNS):
        column = min(column, columns - _COLUMNS)
        for offset in range(0, _COLUMNS, 8):
            for step in range(0, whole, 8):
                _transpose(matrix, panel, column + offset, step, offset)
        for offset in range(_COLUMNS):
            for step in range(whole, depth):
                panel[step, offset] = matrix[column + offset, step]
            panel[depth, offset] = bias[column + offset]
        for row in range(0, rows, _ROWS):
            _tile(inputs, panel, out, min(row, rows - _ROWS), column, depth, floor)
