"""A rollout's actions: drawn from the policy, and kept with what the update needs of them."""

import math

import numpy as np
from scipy.special import log_softmax

from trundle.core.portable import Array


class GaussianDraws:
    """For a Box. `size` is (steps, worlds, actions)."""

    def __init__(self, rng: np.random.Generator, size: tuple[int, int, int]) -> None:
        self._noise = rng.standard_normal(size, np.float32)
        self.actions, self._log_stds = np.empty_like(self._noise), np.empty_like(self._noise)

    def draw(self, step: int, mean: Array, log_std: Array) -> Array:
        self.actions[step], self._log_stds[step] = mean + np.exp(log_std) * self._noise[step], log_std
        return self.actions[step]

    def log_probability(self) -> Array:
        return -np.einsum("swa->sw", 0.5 * self._noise**2 + self._log_stds + 0.5 * math.log(math.tau))

    def metrics(self) -> dict[str, float]:
        return {"ppo/noise": math.exp(self._log_stds[-1].mean())}


class CategoricalDraws:
    """For a Discrete space. An action is kept as a row of zeros with a one at the choice."""

    def __init__(self, rng: np.random.Generator, size: tuple[int, int, int]) -> None:
        self._noise = rng.gumbel(size=size)
        self.actions, self._logits = np.empty((2, *size), np.float32)

    def draw(self, step: int, logits: Array, _: Array) -> Array:
        self._logits[step] = logits
        self.actions[step] = (logits + self._noise[step]).argmax(axis=1)[:, None] == np.arange(logits.shape[1])
        return self.actions[step]

    def log_probability(self) -> Array:
        return (log_softmax(self._logits, axis=2) * self.actions).sum(axis=2)

    def metrics(self) -> dict[str, float]:
        logs = log_softmax(self._logits[-1], axis=1)
        return {"ppo/entropy": -float((np.exp(logs) * logs).sum(axis=1).mean())}
