"""Forward and backward passes of an MLP as kernels, over the same memory as its torch weights.

For small networks torch spends most of its time between operations. These kernels take a block of rows
through every layer while it is in the cache. `weights` is flat: each layer's matrix, then its bias.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  Kernels multiply with SciPy's BLAS, so `one_blas_thread` must find it loaded.
from threadpoolctl import ThreadpoolController
from torch import nn

from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.core.threads import split
from trundle.learn.batches import scale
from trundle.learn.models.networks import INPUT_LIMIT, Inputs
from trundle.learn.models.products import NO_FLOOR, linear, multiply

BLOCK = 128
"""Rows taken through the layers at once. Fixed, so that results do not depend on the thread count."""

f32 = np.float32


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A context for calling these kernels: trundle's threads share out the blocks, so BLAS must not."""
    return _controller().limit(limits=1, user_api="blas")


def sizes_of(network: nn.Sequential) -> Array:
    """(layers + 1,) widths, from the input to the output."""
    layers = [layer for layer in network if isinstance(layer, nn.Linear)]
    return np.array([layers[0].in_features, *(layer.out_features for layer in layers)], np.int64)


@device
def tanh(x: Any) -> Any:
    """Lambert's continued fraction, within 1e-5. Unlike the library's, it compiles to vector instructions."""
    x = min(max(x, f32(-6.29)), f32(6.29))
    s = x * x
    above = f32(34459425) + s * (f32(4729725) + s * (f32(135135) + s * (f32(990) + s)))
    below = f32(34459425) + s * (f32(16216200) + s * (f32(945945) + s * (f32(13860) + s * f32(45))))
    return x * above / below


@device
def _matrix(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)


@device
def scratch(sizes: Array, rows: int) -> Array:
    """Room for every layer's outputs, or for their gradients."""
    return np.empty(rows * sizes[1:].sum(), np.float32)


@device
def forward(weights: Array, sizes: Array, relu: bool, inputs: Array, outputs: Array) -> Array:
    """Run C-ordered (rows, sizes[0]) `inputs`, keep each layer's result in `outputs`, and return the last."""
    rows, at, used = len(inputs), 0, 0
    for layer in range(1, len(sizes)):
        width, before = sizes[layer], sizes[layer - 1]
        result = _matrix(outputs, used, rows, width)
        matrix, hidden = _matrix(weights, at, width, before), layer < len(sizes) - 1
        at += width * before
        linear(inputs, matrix, weights[at : at + width], f32(0) if hidden and relu else NO_FLOOR, result)
        if hidden and not relu:
            flat = outputs[used : used + rows * width]
            for index in range(len(flat)):
                flat[index] = tanh(flat[index])
        inputs, at, used = result, at + width, used + rows * width
    return inputs


@device
def backward(
    weights: Array,
    sizes: Array,
    relu: bool,
    inputs: Array,
    outputs: Array,
    grad_out: Array,
    grad_layers: Array,
    gradient: Array,
) -> Array:
    """After `forward`, backpropagate `grad_out`, the (rows, sizes[-1]) gradient by the outputs, into `gradient`.

    `grad_layers` is `scratch`. An empty `gradient` is skipped. Returns the gradient by the first layer's linear output.
    """
    rows, at = len(inputs), len(weights)
    used = rows * (sizes[1:].sum() - sizes[-1])
    for layer in range(len(sizes) - 1, 0, -1):
        width, before = sizes[layer], sizes[layer - 1]
        at, used = at - width * (before + 1), used - rows * before
        if len(gradient):
            multiply(
                grad_out.T,
                _matrix(outputs, used, rows, before) if layer > 1 else inputs,
                _matrix(gradient, at, width, before),
            )
            bias = gradient[at + width * before : at + width * (before + 1)]
            bias[:] = 0.0
            for row in range(rows):
                for unit in range(width):
                    bias[unit] += grad_out[row, unit]
        if layer > 1:
            grad_out = multiply(grad_out, _matrix(weights, at, width, before), _matrix(grad_layers, used, rows, before))
            flat, value = grad_layers[used : used + rows * before], outputs[used : used + rows * before]
            if relu:
                for index in range(len(flat)):
                    flat[index] = flat[index] if value[index] > 0 else f32(0)
            else:
                for index in range(len(flat)):
                    flat[index] *= f32(1) - value[index] * value[index]
    return grad_out


@device
def gather(rows: Array, indices: Array, block: Array) -> Array:
    """The leading columns of `rows[indices]`, copied into the top of `block`."""
    for row in range(len(indices)):
        source, target = rows[indices[row]], block[row]
        for column in range(len(target)):
            target[column] = source[column]
    return block[: len(indices)]


@kernel
def _predict(first: int, stop: int, weights: Array, sizes: Array, relu: bool, rows: Array, results: Array) -> None:
    block, outputs = np.empty((BLOCK, sizes[0]), np.float32), scratch(sizes, BLOCK)
    for start in range(first * BLOCK, stop * BLOCK, BLOCK):
        inputs = gather(rows, np.arange(start, min(start + BLOCK, len(rows))), block)
        result = forward(weights, sizes, relu, inputs, outputs)
        for row in range(len(result)):
            for unit in range(sizes[-1]):
                results[start + row, unit] = result[row, unit]


def predict(weights: Array, sizes: Array, relu: bool, rows: Array) -> Array:
    """(rows, sizes[-1]) outputs, from the leading columns of `rows`."""
    results = np.empty((len(rows), sizes[-1]), np.float32)
    split(_predict, math.ceil(len(rows) / BLOCK), weights, sizes, relu, rows, results, grain=3)
    return results


class Packer:
    """What `Inputs` and a flat encoder do, for NumPy batches: rows of scaled inputs, the critic's own last."""

    def __init__(self, inputs: Inputs) -> None:
        self._scalers = inputs.scalers
        self.width = sum(math.prod(scaler.shape) for scaler in self._scalers.values())
        self.refresh()

    def refresh(self) -> None:
        """Call after the running mean and variance have changed."""
        self._scaling = {}
        for name, scaler in self._scalers.items():
            size = math.prod(scaler.shape)
            if scaler.normalise:
                mean, gain = scaler.mean.numpy().flatten(), scaler.gain().numpy().flatten()
                self._scaling[name] = mean, gain, f32(INPUT_LIMIT)
            else:
                self._scaling[name] = np.zeros(size, f32), np.ones(size, f32), f32(np.inf)

    def __call__(self, batch: Mapping[str, Array], rows: Array | None = None) -> Array:
        """(batch, width) float32, written into `rows` if that is given."""
        count, column = len(next(iter(batch.values()))), 0
        rows = np.empty((count, self.width), f32) if rows is None else rows
        for name, (mean, gain, limit) in self._scaling.items():
            scale(self._scalers[name].rows(batch[name]), mean, gain, limit, rows, column)
            column += len(mean)
        return rows
