"""SOAP (Vyas et al., arXiv 2409.11321): Adam in the principal axes of each weight matrix's gradients.

Adam scales each weight alone, so it is slow where inputs move together, as beams and points on a track do.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trundle.learn.adam import Adam

_WIDEST = 512
"""A larger matrix keeps plain Adam: finding its axes would cost more than it saves."""
_NOTE_EVERY, _NOTE_SHARE = 4, 0.03
"""Steps between gradients that go into the covariances, and the weight of each."""
_FIT_EVERY, _EARLY_FITS = 96, (1, 8, 24, 48)
"""Steps at which the axes are fitted to the covariances."""


def _quickest(tensor: Tensor) -> Any:
    """The same memory. On the CPU, NumPy starts a small product sooner than torch."""
    return tensor.numpy() if tensor.is_cpu else tensor


class _Axes:
    """Of one matrix."""

    def __init__(self, vectors: Iterable[Tensor], span: slice, shape: tuple[int, ...]) -> None:
        views = [vector[span].view(shape) for vector in vectors]
        self.saved = [torch.eye(side, device=views[0].device) * scale for scale in (0, 1) for side in shape]
        """Covariances of the gradient's rows and of its columns, then the axes of each."""
        arrays = [_quickest(part) for part in (*views, *self.saved)]
        self._weights, self._gradient, self._mean, self._square = arrays[:4]
        self._rows, self._columns, self._left, self._right = arrays[4:]

    def note(self) -> None:
        self._rows += _NOTE_SHARE * (self._gradient @ self._gradient.T - self._rows)
        self._columns += _NOTE_SHARE * (self._gradient.T @ self._gradient - self._columns)

    def fit(self) -> None:
        """Take new axes, and carry Adam's moments over to them."""
        # NumPy works in float64. CUDA's float32 solver can fail on the low rank of the first covariances.
        found = (np.linalg.eigh(covariance.cpu().numpy())[1] for covariance in self.saved[:2])
        left, right = (_quickest(torch.from_numpy(axes).to(self.saved[0].device)) for axes in found)
        turn_left, turn_right = left.T @ self._left, self._right.T @ right
        self._mean[:] = turn_left @ self._mean @ turn_right
        self._square[:] = turn_left**2 @ self._square @ turn_right**2
        self._left[:], self._right[:] = left, right

    def enter(self) -> None:
        """Turn the gradient into the axes, and clear the weights to catch Adam's step alone."""
        self._gradient[:] = self._left.T @ self._gradient @ self._right
        self._before = self._weights * 1
        self._weights[:] = 0

    def leave(self) -> None:
        self._weights[:] = self._before + self._left @ self._weights @ self._right.T


class Soap(Adam):
    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        super().__init__(parameters, epsilon=1e-7, beta2=0.99)
        vectors = self.weights, self.gradient, self._mean, self._square
        self._axes = [
            _Axes(vectors, span, tuple(parameter.shape))
            for parameter, span in self._spans.items()
            if parameter.ndim == 2 and max(parameter.shape) <= _WIDEST
        ]

    def _move(self, rate: float, scale: float) -> None:
        fit = self._count % _FIT_EVERY == 0 or self._count in _EARLY_FITS
        for axes in self._axes:
            if fit or self._count % _NOTE_EVERY == 0:
                axes.note()
            if fit:
                axes.fit()
            axes.enter()
        super()._move(rate, scale)
        for axes in self._axes:
            axes.leave()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"axes": [axes.saved for axes in self._axes]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for axes, saved in zip(self._axes, state["axes"], strict=True):
            for own, part in zip(axes.saved, saved, strict=True):
                own.copy_(part)
