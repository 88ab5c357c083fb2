"""Adam over one flat vector of weights, which torch modules and kernels share."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from trundle.core.errors import UserError
from trundle.core.jit import kernel
from trundle.core.portable import Array

_BETA1, _BETA2 = 0.9, 0.999


@kernel
def _norm(gradient: Array) -> float:
    total = 0.0
    for index in range(len(gradient)):
        total += np.float64(gradient[index]) ** 2
    return math.sqrt(total)


@kernel
def _adam_step(weights: Array, gradient: Array, mean: Array, square: Array, factors: Array) -> None:
    scale, rate, unbias, epsilon, share = factors[0], factors[1], factors[2], factors[3], factors[4]
    tiny = np.float32(1e-30)
    for index in range(len(weights)):
        scaled = gradient[index] * scale
        first = mean[index] + np.float32(1 - _BETA1) * (scaled - mean[index])
        second = square[index] + share * (scaled * scaled - square[index])
        # The moments of a dead unit decay into subnormal numbers, which are very slow.
        mean[index] = first if abs(first) > tiny else np.float32(0)
        square[index] = max(second, tiny)
        weights[index] -= rate * first / (np.sqrt(second) * unbias + epsilon)


class Adam:
    """Moves `parameters` into `weights`, and their gradients into `gradient`, in order."""

    def __init__(self, parameters: Iterable[nn.Parameter], epsilon: float = 1e-5) -> None:
        parameters = list(parameters)
        self.weights = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
        self.gradient, self._mean, self._square = (torch.zeros_like(self.weights) for _ in range(3))
        self._epsilon, self._count = epsilon, 0
        self._spans: dict[nn.Parameter, slice] = {}
        at = 0
        for parameter in parameters:
            span = self._spans[parameter] = slice(at, at := at + parameter.numel())
            parameter.data = self.weights[span].view_as(parameter)
            parameter.grad = self.gradient[span].view_as(parameter)
        vectors = (self.weights, self.gradient, self._mean, self._square)
        self._arrays = [vector.numpy() for vector in vectors] if self.weights.is_cpu else None

    def span(self, module: nn.Module) -> slice:
        """Where a module's parameters lie in the flat vectors."""
        spans = [self._spans[parameter] for parameter in module.parameters()]
        return slice(spans[0].start, spans[-1].stop)

    def step(self, rate: float, max_norm: float = math.inf) -> float:
        """Descend along `gradient`, scaled down to `max_norm`, and return its norm. Does not zero it."""
        norm = _norm(self._arrays[1]) if self._arrays else float(self.gradient.norm())
        if not math.isfinite(norm):
            raise UserError("The loss became NaN or infinite; lower the learning rate or the reward weights.")
        self._count += 1
        scale = min(1.0, max_norm / (norm + 1e-6))
        rate, unbias = rate / (1 - _BETA1**self._count), (1 - _BETA2**self._count) ** -0.5
        if self._arrays:
            weights, gradient, mean, square = self._arrays
            factors = np.array([scale, rate, unbias, self._epsilon, 1 - _BETA2], np.float32)
            _adam_step(weights, gradient, mean, square, factors)
        else:
            scaled = self.gradient * scale
            self._mean.lerp_(scaled, 1 - _BETA1)
            self._square.lerp_(scaled * scaled, 1 - _BETA2)
            self.weights.addcdiv_(self._mean, self._square.sqrt() * unbias + self._epsilon, value=-rate)
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self._mean, "square": self._square, "count": self._count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._mean.copy_(state["mean"])
        self._square.copy_(state["square"])
        self._count = state["count"]
