"""The GRU's step, and PPO's gradient through time, by hand. `RecurrentTorchEngine` says the same with autograd."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trundle.core.jit import device, kernel, whole
from trundle.core.portable import Array
from trundle.core.threads import split
from trundle.learn.adam import Adam
from trundle.learn.models import dense
from trundle.learn.models.dense import BLOCK, f32, tanh
from trundle.learn.models.memory import MEMORY
from trundle.learn.models.products import multiply
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.ppo.fused import FusedEngine, Params, Samples, actor_gradient, add, average, critic_gradient

CARRIED = "memory/carried"
"""In a rollout, 1 where a step goes on from the state of the one before, and 0 where an episode begins."""
_SEQUENCES = 16
"""Taken through time at once. Fixed, so that results do not depend on the thread count."""


class _Network(NamedTuple):
    """One of the MLPs that lie in the flat weights."""

    start: int
    stop: int
    sizes: Array


class _Networks(NamedTuple):
    actor: _Network
    critic: _Network
    reading: _Network
    recurrent: _Network


@device
def _sigmoid(x: Any) -> Any:
    return f32(0.5) + f32(0.5) * tanh(f32(0.5) * x)


@device
def _columns(weights: Array, network: _Network, count: int) -> Array:
    """A copy of the leading columns of a network's first matrix."""
    matrix = np.empty((network.sizes[1], count), np.float32)
    for unit in range(len(matrix)):
        for column in range(count):
            matrix[unit, column] = weights[network.start + unit * network.sizes[0] + column]
    return matrix


@device
def _transposed(matrix: Array) -> Array:
    turned = np.empty((matrix.shape[1], matrix.shape[0]), np.float32)
    for row in range(len(turned)):
        for column in range(len(matrix)):
            turned[row, column] = matrix[column, row]
    return turned


@device
def _copy(source: Array, first: int, target: Array, to: int, count: int) -> None:
    """`target[:, to:][:, :count] = source[:, first:][:, :count]`."""
    for row in range(len(source)):
        for column in range(count):  # Unsigned, so that it vectorises.
            target[row, np.uint64(to + column)] = source[row, np.uint64(first + column)]


@device
def _gather(rows: Array, indices: Array, first: int, block: Array) -> Array:
    """`dense.gather`, from the column `first` on."""
    for row in range(len(indices)):
        index = indices[row]
        for column in range(block.shape[1]):
            block[row, column] = rows[index, np.uint64(first + column)]
    return block[: len(indices)]


@device
def _cell(read: Array, before: Array, turned: Array, bias: Array, own: Array, after: Array) -> None:
    """One step of some rows. Leaves the gates and the candidate in `read`, and the recurrent part in `own`."""
    size = np.uint64(before.shape[1])
    multiply(before, turned, own)
    for row in range(len(before)):
        for unit in range(size + size):
            read[row, unit] = _sigmoid(read[row, unit] + own[row, unit] + bias[unit])
        for unit in range(size + size, size + size + size):
            own[row, unit] += bias[unit]
        for unit in range(size):
            last = size + size + unit
            after[row, unit] = tanh(read[row, last] + read[row, unit] * own[row, last])
        for unit in range(size):
            candidate = read[row, size + size + unit] = after[row, unit]
            after[row, unit] = candidate + read[row, size + unit] * (before[row, unit] - candidate)


@device
def _cell_gradient(gates: Array, own: Array, before: Array, grad: Array, grad_read: Array, grad_own: Array) -> None:
    """From `grad` by the state after `_cell`, the gradients by its two linear parts. Leaves in `grad` the share of
    the gradient by the state before that passes by the matrix."""
    size = np.uint64(before.shape[1])
    for row in range(len(before)):
        for unit in range(size):
            update, candidate = gates[row, size + unit], gates[row, size + size + unit]
            grad_read[row, size + size + unit] = grad[row, unit] * (f32(1) - update) * (f32(1) - candidate * candidate)
        for unit in range(size):
            grad[row, unit] *= gates[row, size + unit]
        for unit in range(size):
            change = before[row, unit] - gates[row, size + size + unit]
            grad_read[row, size + unit] = grad[row, unit] * (f32(1) - gates[row, size + unit]) * change
        for unit in range(size):
            grad_own[row, size + size + unit] = grad_read[row, size + size + unit] * gates[row, unit]
        for unit in range(size):
            by_reset = grad_own[row, size + size + unit] * own[row, size + size + unit]
            grad_read[row, unit] = by_reset * (f32(1) - gates[row, unit])
        for unit in range(size + size):
            grad_own[row, unit] = grad_read[row, unit]


@kernel
def _remember(
    first: int, stop: int, weights: Array, nets: _Networks, relu: bool, scaled: Array, before: Array, rows: Array
) -> None:
    """Write each of `rows` as the state after a step, and then that step's `scaled` inputs."""
    size, reading = before.shape[1], nets.reading
    turned = _transposed(_columns(weights, nets.recurrent, size))
    bias = weights[nets.recurrent.stop - 3 * size : nets.recurrent.stop]
    block, outputs = np.empty((BLOCK, reading.sizes[0]), np.float32), dense.scratch(reading.sizes, BLOCK)
    own, after = np.empty((BLOCK, 3 * size), np.float32), np.empty((BLOCK, size), np.float32)
    for start in range(first * BLOCK, stop * BLOCK, BLOCK):
        end, zero = min(start + BLOCK, len(rows)), whole(0)
        inputs = dense.gather(scaled, np.arange(start, end), block)
        read = dense.forward(weights[reading.start : reading.stop], reading.sizes, relu, inputs, outputs)
        _cell(read, before[start:end], turned, bias, own[: end - start], after)
        _copy(after[: end - start], zero, rows[start:end], zero, size)
        _copy(scaled[start:end], zero, rows[start:end], size, scaled.shape[1])


@device
def _backward(
    weights: Array, net: _Network, relu: bool, inputs: Array, outputs: Array, grad: Array, spare: Array, gradient: Array
) -> Array:
    own, own_gradient = weights[net.start : net.stop], gradient[net.start : net.stop]
    return dense.backward(own, net.sizes, relu, inputs, outputs, grad, spare, own_gradient)


@device
def _forward(weights: Array, net: _Network, relu: bool, inputs: Array, outputs: Array) -> Array:
    return dense.forward(weights[net.start : net.stop], net.sizes, relu, inputs, outputs)


@kernel
def _differentiate(
    first: int,
    stop: int,
    weights: Array,
    nets: _Networks,
    packed_config: Array,
    rows: Array,
    states: Array,
    carried: Array,
    samples: Samples,
    minibatch: Array,
    partials: Array,
    metrics: Array,
) -> None:
    """`minibatch` is (steps, sequences) rows. In a block, all sequences' first steps come first."""
    config: Params = packed_config[0]
    (length, sequences), size, actions, relu = minibatch.shape, states.shape[1], nets.actor.sizes[-1], config.relu
    most, zero = length * _SEQUENCES, whole(0)
    matrix = _columns(weights, nets.recurrent, size)
    turned, bias = _transposed(matrix), weights[nets.recurrent.stop - 3 * size : nets.recurrent.stop]
    to_actor, to_critic = _columns(weights, nets.actor, size), _columns(weights, nets.critic, size)
    read_block = np.empty((most, nets.reading.sizes[0]), np.float32)
    actor_block = np.empty((most, nets.actor.sizes[0]), np.float32)
    critic_block = np.empty((most, nets.critic.sizes[0]), np.float32)
    read_outputs, read_spare = dense.scratch(nets.reading.sizes, most), dense.scratch(nets.reading.sizes, most)
    outputs, head_spare = dense.scratch(nets.actor.sizes, most), dense.scratch(nets.actor.sizes, most)
    before, after = np.empty((most, size), np.float32), np.empty((most, size), np.float32)
    grad, grad_more = np.empty((most, size), np.float32), np.empty((most, size), np.float32)
    own, grad_own = np.empty((most, 3 * size), np.float32), np.empty((most, 3 * size), np.float32)
    grad_read = np.empty((most, 3 * size), np.float32)
    grad_mean, grad_value = np.empty((most, actions), np.float32), np.empty((most, 1), np.float32)
    all_indices, spare = np.empty(most, np.int64), np.empty(len(weights), np.float32)
    for part in range(first, stop):
        for start in range(part * _SEQUENCES, sequences, len(partials) * _SEQUENCES):
            width = min(_SEQUENCES, sequences - start)
            count, gradient = length * width, partials[part] if start == part * _SEQUENCES else spare
            indices = all_indices[:count]
            for row in range(count):
                indices[row] = minibatch[row // width, start + row % width]

            features = _gather(rows, indices, size, read_block)
            gates = _forward(weights, nets.reading, relu, features, read_outputs)
            dense.gather(states, indices[:width], before)
            for at in range(0, count, width):
                end = at + width
                _cell(gates[at:end], before[at:end], turned, bias, own[at:end], after[at:end])
                for row in range(end, min(end + width, count)):
                    kept = carried[indices[row]]
                    for unit in range(size):
                        before[row, unit] = kept * after[np.uint64(row - width), unit]

            inputs = dense.gather(rows, indices, critic_block)
            _copy(after[:count], zero, inputs, zero, size)
            value = _forward(weights, nets.critic, relu, inputs, outputs)
            critic_gradient(value, samples, indices, config.value_weight, grad_value, metrics[part])
            by_layer = _backward(weights, nets.critic, relu, inputs, outputs, grad_value[:count], head_spare, gradient)
            multiply(by_layer, to_critic, grad[:count])

            if nets.actor.sizes[0] < nets.critic.sizes[0]:
                _copy(inputs, zero, actor_block, zero, nets.actor.sizes[0])
                inputs = actor_block[:count]
            mean = _forward(weights, nets.actor, relu, inputs, outputs)
            actor_gradient(
                mean, weights[: nets.actor.start], samples, indices, config, grad_mean, gradient, metrics[part]
            )
            by_layer = _backward(weights, nets.actor, relu, inputs, outputs, grad_mean[:count], head_spare, gradient)
            multiply(by_layer, to_actor, grad_more[:count])
            add(grad[:count].reshape(count * size), grad_more[:count].reshape(count * size))

            for at in range(count - width, -1, -width):
                end = at + width
                _cell_gradient(
                    gates[at:end], own[at:end], before[at:end], grad[at:end], grad_read[at:end], grad_own[at:end]
                )
                if at:
                    multiply(grad_own[at:end], matrix, grad_more[at:end])
                    for row in range(at, end):
                        kept = carried[indices[row]]
                        for unit in range(size):
                            grad[np.uint64(row - width), unit] += kept * (grad[row, unit] + grad_more[row, unit])
            _backward(weights, nets.recurrent, relu, before[:count], outputs, grad_own[:count], head_spare, gradient)
            _backward(weights, nets.reading, relu, features, read_outputs, grad_read[:count], read_spare, gradient)
            if start != part * _SEQUENCES:
                add(partials[part], spare)


class RecurrentFusedEngine(FusedEngine):
    """A row holds the state after its step and then the inputs, so the heads read it as a plain network would."""

    def __init__(self, model: Any, optimiser: Adam, config: PPOConfig) -> None:
        super().__init__(model, optimiser, config)
        self._size, gru = config.memory, model.actor.gru
        shapes = {"rows": (self._size + self._pack.width,), MEMORY: (self._size,), CARRIED: ()}
        self.layout = {name: (shape, np.dtype(np.float32)) for name, shape in shapes.items()}
        parts = [(optimiser.span(net), net) for net in (model.actor.head, model.critic, gru.reading, gru.recurrent)]
        self._nets = _Networks(*(_Network(span.start, span.stop, dense.sizes_of(net)) for span, net in parts))

    def encode(self, obs: Mapping[str, Array], into: dict[str, Array] | None = None) -> dict[str, Array]:
        before = np.ascontiguousarray(obs[MEMORY], np.float32)
        rows = into["rows"] if into else np.empty((len(before), *self.layout["rows"][0]), np.float32)
        blocks = math.ceil(len(rows) / BLOCK)
        split(_remember, blocks, self._weights, self._nets, self._relu, self._pack(obs), before, rows, grain=2)
        if into:
            into[MEMORY][...] = before
        return {"rows": rows}

    def state_after(self, inputs: Mapping[str, Array]) -> Array:
        return inputs["rows"][..., : self._size]

    def differentiate(self, inputs: Mapping[str, Array], samples: Samples, indices: Array) -> Array:
        partials = self._partials[: math.ceil(indices.shape[1] / _SEQUENCES)]
        metrics = np.zeros((len(partials), 8))
        network, rollout = (self._weights, self._nets, self._config), (inputs["rows"], inputs[MEMORY], inputs[CARRIED])
        split(_differentiate, len(partials), *network, *rollout, samples, indices, partials, metrics, grain=1)
        average(partials, indices.size, self._gradient)
        return metrics.sum(axis=0)[:4] / indices.size
