"""PPO's loss and its gradient for plain MLPs, by hand. `TorchEngine` says the same with autograd."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.core.records import Record, one
from trundle.core.threads import split
from trundle.learn.adam import Adam
from trundle.learn.models import dense
from trundle.learn.models.dense import BLOCK
from trundle.learn.ppo.config import PPOConfig

_PARTIAL_SUMS = 8
"""Partial sums of the gradient. Fixed, so that the sum's rounding does not depend on the thread count."""


class Params(Record):
    actor_start: int
    critic_start: int
    relu: bool
    clip: float
    entropy: float
    value_weight: float


class Samples(NamedTuple):
    """A rollout, flattened over steps and worlds. All float32."""

    action: Array
    """(samples, actions) as drawn, before clipping."""
    log_probability: Array
    advantage: Array
    target: Array
    """The return, in the critic's units."""


@device
def _clipped_objective(log_ratio: float, advantage: float, clip: float, metrics: Array) -> float:
    """Returns the gradient by the log-probability."""
    ratio = math.exp(log_ratio)
    free, bound = advantage * ratio, advantage * min(max(ratio, 1.0 - clip), 1.0 + clip)
    metrics[0] -= min(free, bound)
    metrics[2] += ratio - 1.0 - log_ratio
    metrics[3] += abs(ratio - 1.0) > clip
    return 0.0 if free > bound else -free


@device
def _categorical_gradient(
    logits: Array, samples: Samples, indices: Array, config: Params, grad: Array, metrics: Array
) -> None:
    choices = logits.shape[1]
    for row, index in enumerate(indices):
        most, total, log_ratio, entropy = -1e30, 0.0, -np.float64(samples.log_probability[index]), 0.0
        for choice in range(choices):
            most = logits[row, choice] if logits[row, choice] > most else most
        for choice in range(choices):
            total += math.exp(logits[row, choice] - most)
        offset = most + math.log(total)
        for choice in range(choices):
            log = logits[row, choice] - offset
            grad[row, choice] = math.exp(log)
            log_ratio, entropy = log_ratio + samples.action[index, choice] * log, entropy - grad[row, choice] * log
        by_log_probability = _clipped_objective(log_ratio, samples.advantage[index], config.clip, metrics)
        for choice in range(choices):
            chance = grad[row, choice]
            by_entropy = config.entropy * chance * (logits[row, choice] - offset + entropy)
            grad[row, choice] = by_log_probability * (samples.action[index, choice] - chance) + by_entropy


@device
def actor_gradient(
    mean: Array,
    log_std: Array,
    samples: Samples,
    indices: Array,
    config: Params,
    grad_mean: Array,
    grad_log_std: Array,
    metrics: Array,
) -> None:
    """The clipped objective's gradient by each mean and by `log_std`, summed over samples, not averaged.

    With an empty `log_std`, the means are logits.
    """
    if not len(log_std):
        return _categorical_gradient(mean, samples, indices, config, grad_mean, metrics)
    for axis in range(len(log_std)):
        grad_log_std[axis] = -config.entropy * len(indices)
    precision, offset = np.exp(-log_std), -log_std.sum() - 0.5 * math.log(math.tau) * len(log_std)
    for row, index in enumerate(indices):
        log_ratio = offset - samples.log_probability[index]
        for axis in range(len(log_std)):
            grad_mean[row, axis] = noise = (samples.action[index, axis] - mean[row, axis]) * precision[axis]
            log_ratio -= 0.5 * noise * noise
        by_log_probability = _clipped_objective(log_ratio, samples.advantage[index], config.clip, metrics)
        for axis in range(len(log_std)):
            noise = grad_mean[row, axis]
            grad_log_std[axis] += by_log_probability * (noise * noise - 1.0)
            grad_mean[row, axis] = by_log_probability * noise * precision[axis]
    return None


@device
def critic_gradient(
    value: Array, samples: Samples, indices: Array, weight: float, grad_value: Array, metrics: Array
) -> None:
    for row, index in enumerate(indices):
        error = value[row, 0] - samples.target[index]
        grad_value[row, 0] = 2.0 * weight * error
        metrics[1] += error * error


@kernel
def _differentiate(
    first: int,
    stop: int,
    weights: Array,
    actor_sizes: Array,
    critic_sizes: Array,
    packed_config: Array,
    rows: Array,
    samples: Samples,
    minibatch: Array,
    partials: Array,
    metrics: Array,
) -> None:
    """Weights lie as log_std, actor, critic. Each of `partials` sums the gradient over its share of the blocks."""
    config: Params = packed_config[0]
    actions, head, middle = actor_sizes[-1], config.actor_start, config.critic_start
    log_std, actor, critic = weights[:head], weights[head:middle], weights[middle:]
    actor_block = np.empty((BLOCK, actor_sizes[0]), np.float32)
    critic_block = np.empty((BLOCK, critic_sizes[0]), np.float32)
    outputs, grad_layers = dense.scratch(actor_sizes, BLOCK), dense.scratch(actor_sizes, BLOCK)
    grad_mean, grad_value = np.empty((BLOCK, actions), np.float32), np.empty((BLOCK, 1), np.float32)
    spare = np.empty(len(weights), np.float32)
    for part in range(first, stop):
        for start in range(part * BLOCK, len(minibatch), len(partials) * BLOCK):
            indices = minibatch[start : start + BLOCK]
            count, gradient = len(indices), partials[part] if start == part * BLOCK else spare

            inputs = dense.gather(rows, indices, critic_block)
            value = dense.forward(critic, critic_sizes, config.relu, inputs, outputs)
            critic_gradient(value, samples, indices, config.value_weight, grad_value, metrics[part])
            dense.backward(
                critic,
                critic_sizes,
                config.relu,
                inputs,
                outputs,
                grad_value[:count],
                grad_layers,
                gradient[middle:],
            )

            if actor_sizes[0] < critic_sizes[0]:
                inputs = dense.gather(rows, indices, actor_block)
            mean = dense.forward(actor, actor_sizes, config.relu, inputs, outputs)
            actor_gradient(mean, log_std, samples, indices, config, grad_mean, gradient, metrics[part])
            dense.backward(
                actor,
                actor_sizes,
                config.relu,
                inputs,
                outputs,
                grad_mean[:count],
                grad_layers,
                gradient[head:middle],
            )
            if start != part * BLOCK:
                add(partials[part], spare)


@device
def add(total: Array, more: Array) -> None:
    for index in range(len(total)):
        total[index] += more[index]


@kernel
def average(partials: Array, count: int, gradient: Array) -> None:
    for part in range(1, len(partials)):
        add(partials[0], partials[part])
    for index in range(len(gradient)):
        gradient[index] = partials[0, index] * np.float32(1.0 / count)


class FusedEngine:
    """Stores observations already scaled and flattened, as one row each."""

    def __init__(self, model: Any, optimiser: Adam, config: PPOConfig) -> None:
        self._pack = dense.Packer(model.actor.inputs)
        self.refresh = self._pack.refresh
        self.layout: dict[str, Any] = {"rows": ((self._pack.width,), np.dtype(np.float32))}
        self._weights, self._gradient = optimiser.weights.numpy(), optimiser.gradient.numpy()
        self._relu = config.activation == "relu"
        actor, critic = optimiser.span(model.actor.head), optimiser.span(model.critic)
        self._log_std = self._weights[: actor.start]
        self._actor = self._weights[actor], dense.sizes_of(model.actor.head)
        self._critic = self._weights[critic], dense.sizes_of(model.critic)
        self._partials = np.empty((_PARTIAL_SUMS, len(self._weights)), np.float32)
        self._config = one(
            Params,
            actor_start=actor.start,
            critic_start=critic.start,
            relu=self._relu,
            clip=config.clip,
            entropy=config.entropy,
            value_weight=config.value_weight,
        )

    def encode(self, obs: Mapping[str, Array], into: dict[str, Array] | None = None) -> dict[str, Array]:
        return {"rows": self._pack(obs, into["rows"] if into else None)}

    def policy(self, inputs: Mapping[str, Array]) -> tuple[Array, Array]:
        return dense.predict(*self._actor, self._relu, inputs["rows"]), self._log_std

    def values(self, inputs: Mapping[str, Array]) -> Array:
        return dense.predict(*self._critic, self._relu, inputs["rows"])[:, 0]

    def differentiate(self, inputs: Mapping[str, Array], samples: Samples, indices: Array) -> Array:
        partials = self._partials[: math.ceil(len(indices) / BLOCK)]
        metrics = np.zeros((len(partials), 8))  # A cache line each, or the threads would fight over one.
        network = self._weights, self._actor[1], self._critic[1], self._config
        split(_differentiate, len(partials), *network, inputs["rows"], samples, indices, partials, metrics, grain=2)
        average(partials, len(indices), self._gradient)
        return metrics.sum(axis=0)[:4] / len(indices)
