"""PPO's loss and its gradient for plain MLPs, by hand. `ppo.TorchEngine` says the same with autograd."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trundle.core.jit import constants, device, kernel
from trundle.core.portable import Array, Record
from trundle.core.threads import split
from trundle.learn.adam import Adam
from trundle.learn.models import dense
from trundle.learn.models.dense import BLOCK
from trundle.learn.ppo.config import PPOConfig

_LANES = 8
"""Partial sums of the gradient. Fixed, so that the sum's rounding does not depend on the thread count."""


class Samples(NamedTuple):
    """A rollout, flattened over steps and worlds. All float32."""

    action: Array
    """(samples, actions) as drawn, before clipping."""
    log_probability: Array
    advantage: Array
    target: Array
    """The return, in the critic's units."""


@device
def _actor_slope(
    mean: Array,
    log_std: Array,
    samples: Samples,
    picks: Array,
    clip: float,
    slope: Array,
    std_slope: Array,
    figures: Array,
) -> None:
    """The clipped objective's slope by each mean and by `log_std`, summed over samples, not averaged."""
    precision, offset = np.exp(-log_std), -log_std.sum() - 0.5 * math.log(math.tau) * len(log_std)
    for row, pick in enumerate(picks):
        log_ratio = offset - samples.log_probability[pick]
        for axis in range(len(log_std)):
            slope[row, axis] = noise = (samples.action[pick, axis] - mean[row, axis]) * precision[axis]
            log_ratio -= 0.5 * noise * noise
        ratio, advantage = math.exp(log_ratio), samples.advantage[pick]
        free, bound = advantage * ratio, advantage * min(max(ratio, 1.0 - clip), 1.0 + clip)
        by_log_probability = 0.0 if free > bound else -free
        for axis in range(len(log_std)):
            noise = slope[row, axis]
            std_slope[axis] += by_log_probability * (noise * noise - 1.0)
            slope[row, axis] = by_log_probability * noise * precision[axis]
        figures[0] -= min(free, bound)
        figures[2] += ratio - 1.0 - log_ratio
        figures[3] += abs(ratio - 1.0) > clip


@kernel
def _differentiate(
    first: int,
    stop: int,
    weights: Array,
    actor_sizes: Array,
    critic_sizes: Array,
    setup: Array,
    rows: Array,
    samples: Samples,
    minibatch: Array,
    lanes: Array,
    figures: Array,
) -> None:
    """Weights lie as log_std, actor, critic. Each lane sums the gradient over its share of the blocks."""
    rule: Record = setup[0]
    actions, middle = actor_sizes[-1], rule.critic_start
    log_std, actor, critic = weights[:actions], weights[actions:middle], weights[middle:]
    actor_block = np.empty((BLOCK, actor_sizes[0]), np.float32)
    critic_block = np.empty((BLOCK, critic_sizes[0]), np.float32)
    outputs, slopes = dense.scratch(actor_sizes, BLOCK), dense.scratch(actor_sizes, BLOCK)
    mean_slope, value_slope = np.empty((BLOCK, actions), np.float32), np.empty((BLOCK, 1), np.float32)
    spare = np.empty(len(weights), np.float32)
    for lane in range(first, stop):
        for start in range(lane * BLOCK, len(minibatch), len(lanes) * BLOCK):
            picks = minibatch[start : start + BLOCK]
            count, gradient = len(picks), lanes[lane] if start == lane * BLOCK else spare
            gradient[:actions] = -rule.entropy * count

            inputs = dense.gather(rows, picks, critic_block)
            value = dense.forward(critic, critic_sizes, rule.relu, inputs, outputs)
            for row, pick in enumerate(picks):
                error = value[row, 0] - samples.target[pick]
                value_slope[row, 0] = 2.0 * rule.value_weight * error
                figures[lane, 1] += error * error
            dense.backward(
                critic,
                critic_sizes,
                rule.relu,
                inputs,
                outputs,
                value_slope[:count],
                slopes,
                gradient[middle:],
            )

            if actor_sizes[0] < critic_sizes[0]:
                inputs = dense.gather(rows, picks, actor_block)
            mean = dense.forward(actor, actor_sizes, rule.relu, inputs, outputs)
            _actor_slope(mean, log_std, samples, picks, rule.clip, mean_slope, gradient, figures[lane])
            dense.backward(
                actor,
                actor_sizes,
                rule.relu,
                inputs,
                outputs,
                mean_slope[:count],
                slopes,
                gradient[actions:middle],
            )
            if start != lane * BLOCK:
                _add(lanes[lane], spare)


@device
def _add(total: Array, more: Array) -> None:
    for index in range(len(total)):
        total[index] += more[index]


@kernel
def _average(lanes: Array, count: int, gradient: Array) -> None:
    for lane in range(1, len(lanes)):
        _add(lanes[0], lanes[lane])
    for index in range(len(gradient)):
        gradient[index] = lanes[0, index] * np.float32(1.0 / count)


class FusedEngine:
    """Stores observations already scaled and flattened, as one row each."""

    def __init__(self, model: Any, optimiser: Adam, config: PPOConfig) -> None:
        self._pack = dense.Packer(model.actor.inputs)
        self.refresh = self._pack.refresh
        self.layout = {"rows": ((self._pack.width,), np.dtype(np.float32))}
        self._weights, self._gradient = optimiser.weights.numpy(), optimiser.gradient.numpy()
        self._relu = config.activation == "relu"
        actor, critic = optimiser.span(model.actor.head), optimiser.span(model.critic)
        self._log_std = self._weights[: actor.start]
        self._actor = self._weights[actor], dense.sizes_of(model.actor.head)
        self._critic = self._weights[critic], dense.sizes_of(model.critic)
        self._lanes = np.empty((_LANES, len(self._weights)), np.float32)
        self._setup = constants(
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

    def differentiate(self, inputs: Mapping[str, Array], samples: Samples, picks: Array) -> Array:
        lanes = self._lanes[: math.ceil(len(picks) / BLOCK)]
        figures = np.zeros((len(lanes), 8))  # A cache line each, or the threads would fight over one.
        network = self._weights, self._actor[1], self._critic[1], self._setup
        split(_differentiate, len(lanes), *network, inputs["rows"], samples, picks, lanes, figures, grain=2)
        _average(lanes, len(picks), self._gradient)
        return figures.sum(axis=0)[:4] / len(picks)
