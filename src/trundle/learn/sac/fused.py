"""The gradients of SAC's losses for plain MLPs, by hand. `update.Autograd` says the same with autograd."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from trundle.core.jit import device, kernel
from trundle.core.lanes import lanes
from trundle.core.portable import Array
from trundle.core.threads import split
from trundle.learn.adam import Adam
from trundle.learn.models import dense
from trundle.learn.models.dense import BLOCK
from trundle.learn.models.networks import Actor
from trundle.learn.sac.config import SACConfig
from trundle.learn.sac.replay import Batch

_LEAST_LOG_STD, _GREATEST_LOG_STD = Actor.LOG_STD_BOUNDS
_MOST_BLOCKS = 16
"""Each block of a batch has a gradient of its own to write to."""


class _Networks(NamedTuple):
    actor: Array
    critics: Array
    """(2, weights)."""
    targets: Array
    actor_sizes: Array
    critic_sizes: Array
    relu: bool
    block: int
    """Rows taken through the layers at once."""


@device
def _sample_actions(nets: _Networks, inputs: Array, noise: Array, outputs: Array, joined: Array) -> tuple[Array, Array]:
    """Draw actions into the last columns of `joined`. Returns the actor's outputs and the log densities."""
    head = dense.forward(nets.actor, nets.actor_sizes, nets.relu, inputs, outputs)
    actions, log_density = noise.shape[1], np.zeros(len(noise))
    for row in range(len(noise)):
        for axis in range(actions):
            log_std = min(max(head[row, actions + axis], _LEAST_LOG_STD), _GREATEST_LOG_STD)
            unbounded = head[row, axis] + math.exp(log_std) * noise[row, axis]
            decay = math.exp(-2.0 * abs(unbounded))
            joined[row, axis - actions] = math.copysign((1.0 - decay) / (1.0 + decay), unbounded)
            log_squeeze = 2.0 * (math.log(2.0 / (1.0 + decay)) - abs(unbounded))  # log(1 - tanh²)
            log_density[row] -= 0.5 * (noise[row, axis] ** 2 + math.log(math.tau)) + log_std + log_squeeze
    return head, log_density


@device
def _actor_inputs(nets: _Networks, rows: Array) -> Array:
    block = np.empty((len(rows), nets.actor_sizes[0]), np.float32)
    return dense.gather(rows, np.arange(len(rows)), block)


@kernel
def _critic_gradient(
    first: int,
    stop: int,
    nets: _Networks,
    batch: Batch,
    noise: Array,
    temperature: float,
    gradients: Array,
    errors: Array,
) -> None:
    """Write each block's share of the gradient to `gradients[block]`, and (2, batch) `errors`."""
    sizes, relu = nets.critic_sizes, nets.relu
    outputs, grad_layers = dense.scratch(nets.actor_sizes, nets.block), dense.scratch(sizes, nets.block)
    for block in range(first, stop):
        start, end = block * nets.block, (block + 1) * nets.block
        now, ahead = batch.obs[start:end], batch.next_obs[start:end]
        log_density = _sample_actions(nets, _actor_inputs(nets, ahead), noise[start:end], outputs, ahead)[1]
        least, grad_out = np.full(len(now), np.inf), np.empty((len(now), 1), np.float32)
        for twin in range(2):
            value = dense.forward(nets.targets[twin], sizes, relu, ahead, outputs)
            for row in range(len(now)):
                least[row] = min(least[row], value[row, 0])
        for twin in range(2):
            value = dense.forward(nets.critics[twin], sizes, relu, now, outputs)
            for row in range(len(now)):
                at = start + row
                target = batch.reward[at] + batch.discount[at] * (least[row] - temperature * log_density[row])
                errors[twin, at] = value[row, 0] - target
                grad_out[row, 0] = batch.weight[at] * errors[twin, at] / len(noise)
            dense.backward(nets.critics[twin], sizes, relu, now, outputs, grad_out, grad_layers, gradients[block, twin])


@device
def _keep_rows(sizes: Array, outputs: Array, rows: int, indices: Array, kept: Array) -> None:
    """Lay out `kept` as `dense.forward` would have laid out `outputs` for the rows `indices` alone."""
    before = 0
    for width in sizes[1:-1]:
        source = outputs[rows * before : rows * (before + width)].reshape(rows, width)
        target = kept[len(indices) * before : len(indices) * (before + width)].reshape(len(indices), width)
        dense.gather(source, indices, target)
        before += width


@device
def _min_q(nets: _Networks, joined: Array, actions: int) -> tuple[Array, Array]:
    """The lesser critic's value of each row, and its (rows, actions) gradient by the action."""
    sizes, rows = nets.critic_sizes, len(joined)
    outputs = dense.scratch(sizes, rows), dense.scratch(sizes, rows)
    kept, grad_layers = dense.scratch(sizes, rows), dense.scratch(sizes, rows)
    least, lesser = np.full(rows, np.inf), np.zeros(rows, np.int64)
    for twin in range(2):
        value = dense.forward(nets.critics[twin], sizes, nets.relu, joined, outputs[twin])
        for row in range(rows):
            if value[row, 0] < least[row]:
                least[row], lesser[row] = value[row, 0], twin
    by_action, ones = np.empty((rows, actions), np.float32), np.ones((rows, 1), np.float32)
    for twin in range(2):  # Each row goes back through its lesser critic alone.
        weights, indices = nets.critics[twin], np.nonzero(lesser == twin)[0]
        _keep_rows(sizes, outputs[twin], rows, indices, kept)
        count = len(indices)
        by_unit = dense.backward(
            weights, sizes, nets.relu, joined[:count], kept, ones[:count], grad_layers, weights[:0]
        )
        for axis in range(actions):
            column = weights[sizes[0] - actions + axis : sizes[0] * sizes[1] : sizes[0]].copy()
            for row in range(count):
                total = np.float32(0)
                for unit in range(len(column)):
                    total += by_unit[row, unit] * column[unit]
                by_action[indices[row], axis] = total
    return least, by_action


@kernel
def _actor_gradient(
    first: int,
    stop: int,
    nets: _Networks,
    rows: Array,
    noise: Array,
    temperature: float,
    gradients: Array,
    sums: Array,
) -> None:
    """Write each block's share of the gradient, and its sums of value and entropy."""
    actions, sizes = noise.shape[1], nets.actor_sizes
    outputs, grad_layers = dense.scratch(sizes, nets.block), dense.scratch(sizes, nets.block)
    for block in range(first, stop):
        start, end = block * nets.block, (block + 1) * nets.block
        joined, drawn = rows[start:end], noise[start:end]
        inputs = _actor_inputs(nets, joined)
        head, log_density = _sample_actions(nets, inputs, drawn, outputs, joined)
        value, by_action = _min_q(nets, joined, actions)
        grad_out = np.zeros((len(joined), 2 * actions), np.float32)
        for row in range(len(joined)):
            for axis in range(actions):
                action, log_std = joined[row, axis - actions], head[row, actions + axis]
                by_mean = 2.0 * temperature * action - by_action[row, axis] * (1.0 - action * action)
                grad_out[row, axis] = by_mean / len(noise)
                if _LEAST_LOG_STD <= log_std <= _GREATEST_LOG_STD:
                    by_log_std = by_mean * math.exp(log_std) * drawn[row, axis] - temperature
                    grad_out[row, actions + axis] = by_log_std / len(noise)
        dense.backward(nets.actor, sizes, nets.relu, inputs, outputs, grad_out, grad_layers, gradients[block])
        sums[block, 0], sums[block, 1] = value.sum(), -log_density.sum()


@kernel
def _add_up(shares: Array, whole: Array) -> None:
    for at in lanes(len(whole)):
        total = shares[0, at]
        for share in range(1, len(shares)):
            total += shares[share, at]
        whole[at] = total


@kernel
def _polyak_update(target: Array, source: Array, tau: Any) -> None:
    for index in range(len(target)):
        target[index] += tau * (source[index] - target[index])


class FusedEngine:
    """Takes an observation as one row: its scaled inputs, then room for an action."""

    def __init__(self, model: Any, actor: Adam, critic: Adam, config: SACConfig) -> None:
        self._pack = dense.Packer(model.actor.inputs)
        self.refresh = self._pack.refresh
        targets = parameters_to_vector(model.target.parameters()).detach()
        vector_to_parameters(targets, model.target.parameters())  # The parameters become views of the vector.
        self._nets = _Networks(
            actor=actor.weights.numpy(),
            critics=critic.weights.numpy().reshape(2, -1),
            targets=targets.numpy().reshape(2, -1),
            actor_sizes=dense.sizes_of(model.actor.head),
            critic_sizes=dense.sizes_of(model.critic.q1_layer),
            relu=config.activation == "relu",
            block=max(BLOCK, math.ceil(config.batch / _MOST_BLOCKS)),
        )
        self._actor_total, self._critic_total = actor.gradient.numpy(), critic.gradient.numpy().reshape(2, -1)
        # Summed in the blocks' order afterwards, so that rounding does not depend on the thread count.
        self._blocks = math.ceil(config.batch / self._nets.block)
        self._actor_shares = np.empty((self._blocks, *self._actor_total.shape), np.float32)
        self._critic_shares = np.empty((self._blocks, *self._critic_total.shape), np.float32)
        self._grain = 1 if len(self._actor_total) > 10_000 else 2

    def _rows(self, obs: Mapping[str, Array]) -> Array:
        count = len(next(iter(obs.values())))
        return self._pack(obs, np.empty((count, self._nets.critic_sizes[0]), np.float32))

    def policy(self, obs: Mapping[str, Array]) -> tuple[Array, Array]:
        nets = self._nets
        head = dense.predict(nets.actor, nets.actor_sizes, nets.relu, self._rows(obs))
        actions = head.shape[1] // 2
        return head[:, :actions], head[:, actions:].clip(_LEAST_LOG_STD, _GREATEST_LOG_STD)

    def prepare(self, batch: Batch) -> Batch:
        return batch._replace(obs=self._rows(batch.obs), next_obs=self._rows(batch.next_obs))

    def critic_gradient(self, batch: Batch, noise: Array, temperature: float) -> tuple[float, Array]:
        batch.obs[:, self._pack.width :] = batch.action
        errors = np.empty((2, len(noise)), np.float32)
        work = self._nets, batch, noise, temperature, self._critic_shares, errors
        split(_critic_gradient, self._blocks, *work, grain=self._grain)
        _add_up(self._critic_shares.reshape(self._blocks, -1), self._critic_total.ravel())
        return float(np.vdot(batch.weight * errors, errors)) / errors.size, 0.5 * (abs(errors[0]) + abs(errors[1]))

    def actor_gradient(self, batch: Batch, noise: Array, temperature: float) -> tuple[float, float]:
        sums = np.empty((self._blocks, 2))
        work = self._nets, batch.obs, noise, temperature, self._actor_shares, sums
        split(_actor_gradient, self._blocks, *work, grain=self._grain)
        _add_up(self._actor_shares, self._actor_total)
        value, entropy = (sums.sum(axis=0) / len(noise)).tolist()
        return value, entropy

    def move_targets(self, tau: float) -> None:
        _polyak_update(self._nets.targets.ravel(), self._nets.critics.ravel(), np.float32(tau))
