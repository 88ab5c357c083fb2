"""Encoders turn named, scaled inputs into one (batch, features) tensor."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from trundle.core.errors import UserError, unknown

Shapes = Mapping[str, tuple[int, ...]]
Factory = Callable[[Shapes], nn.Module]

WIDE = 32
"""Rows at least this long are taken for range scans."""
BUILT_IN = ("mlp", "pooled", "cnn", "gru", "cnn-gru")
MISFITS = (RuntimeError, LookupError, TypeError, ValueError, AttributeError)
"""What a network raises when its inputs have other shapes or names than it was written for."""

_own: dict[str, Factory] = {}


def encoder(factory: Factory) -> Factory:
    """Offer a class or function as `--net.encoder NAME`, under its own name.

    It gets each input's shape by name. The module that it returns maps a dict of (batch, *shape) tensors to
    (batch, features).
    """
    _own[factory.__name__] = factory
    return factory


class _Picture(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(channels, 16, 4, 4), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()),
            *(nn.Conv2d(32, 32, 3, 2, 1), nn.ReLU()),
            nn.Flatten(),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        return self.layers(pictures.permute(0, 3, 1, 2))


class _Scan(nn.Module):
    """Convolves along the beams, with the window's rows as channels."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = (math.prod(shape[:-1]), shape[-1])
        self.layers = nn.Sequential(
            nn.Conv1d(self.shape[0], 16, 8, 4, 2), nn.ReLU(), nn.Conv1d(16, 16, 4, 4), nn.ReLU(), nn.Flatten()
        )

    def forward(self, rows: Tensor) -> Tensor:
        return self.layers(rows.reshape(-1, *self.shape))


class _Window(nn.Module):
    """A GRU over the rows, oldest first. It keeps nothing between steps, so the policy stays stateless."""

    def __init__(self, width: int, features: int = 64) -> None:
        super().__init__()
        self.cell = nn.GRUCell(width, features)

    def forward(self, rows: Tensor) -> Tensor:
        hidden = None
        for row in rows.unbind(1):
            hidden = self.cell(row, hidden)
        assert hidden is not None
        return hidden


class _Flat(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values.flatten(1) if values.dim() > 1 else values[:, None]


class Joined(nn.Module):
    """One part for each input, side by side."""

    def __init__(self, kind: str, shapes: Shapes, pictures: set[str]) -> None:
        super().__init__()
        self.names = list(shapes)
        self.parts = nn.ModuleList(_part(kind, shape, name in pictures) for name, shape in shapes.items())

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([part(inputs[name]) for name, part in zip(self.names, self.parts, strict=True)], dim=1)


def _part(kind: str, shape: tuple[int, ...], picture: bool) -> nn.Module:
    if picture:
        return _Picture(shape[2])
    if "cnn" in kind and shape and shape[-1] >= WIDE:
        return _Scan(shape)
    if "gru" in kind and len(shape) == 2:
        return _Window(shape[1])
    return _Flat()


def is_flat(module: nn.Module) -> bool:
    """Whether the encoder only lays its inputs side by side."""
    return isinstance(module, Joined) and all(isinstance(part, _Flat) for part in module.parts)


def reads_rows(module: nn.Module) -> bool:
    """Whether the encoder has a 1-D CNN or a GRU."""
    return any(isinstance(part, _Scan | _Window) for part in module.modules())


def make_encoder(kind: str, shapes: Shapes, pictures: set[str]) -> tuple[nn.Module, int]:
    """The encoder, and how many features it gives."""
    if kind not in _own and kind not in BUILT_IN:
        problem = unknown("encoder", kind, [*BUILT_IN, *_own])
        raise UserError(f"{str(problem)[:-1]}, or pass --plugin with the file that defines it.")
    try:
        module = _own[kind](shapes) if kind in _own else Joined(kind, shapes, pictures)
        with torch.no_grad():
            features = module.eval()({name: torch.zeros(2, *shape) for name, shape in shapes.items()})
    except MISFITS as error:
        raise UserError(f"The encoder '{kind}' does not fit the inputs {dict(shapes)} ({reason(error)}).") from error
    if kind in ("cnn", "gru", "cnn-gru") and is_flat(module):
        raise UserError(
            f"The encoder '{kind}' finds nothing to read in the inputs {dict(shapes)}: a CNN needs rows of at "
            f"least {WIDE} values, and a GRU a window of rows; use mlp."
        )
    check_shape(f"The encoder '{kind}'", features, None)
    return module.train(), features.shape[1]


def reason(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def check_shape(network: str, output: object, width: int | None) -> None:
    """Refuse a network's output for a batch of 2 unless it is (2, `width`). None takes any width."""
    found = tuple(output.shape) if isinstance(output, Tensor) else None
    if found is None or len(found) != 2 or found != (2, width or found[1]):
        gave = f"a {type(output).__name__}" if found is None else f"shape {found}"
        raise UserError(f"{network} gave {gave} for a batch of 2; return (batch, {width or 'features'}).")
