"""The networks that the learners share. The actor holds its own input and action scaling."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trundle.core.portable import Array
from trundle.learn.batches import POOL, moments, pool, thin
from trundle.learn.config import LearnerConfig, NetConfig
from trundle.learn.models.encoders import WIDE, make_encoder, reads_rows
from trundle.learn.spaces import CRITIC_ONLY, action_bounds, choices, input_spaces, is_picture, named

INPUT_LIMIT = 10.0
"""Normalised inputs are clipped to this many standard deviations."""


class Scaler(nn.Module):
    """Prepares one input: pools wide rows if asked, then removes the running mean and spread."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, space: Any, net: NetConfig) -> None:
        super().__init__()
        self.picture = is_picture(space)
        shape = space.shape
        self.pooled = net.encoder == "pooled" and not self.picture and len(shape) > 1
        self.pooled = self.pooled and shape[-1] >= WIDE and shape[-1] % POOL == 0
        self.shape: tuple[int, ...] = (*shape[:-1], 2 * shape[-1] // POOL) if self.pooled else shape
        self.stride = net.picture_stride if self.picture else 1
        if self.picture:
            self.shape = (math.ceil(shape[0] / self.stride), math.ceil(shape[1] / self.stride), shape[2])
        self.normalise = net.normalise and not self.picture
        size = self.shape if self.normalise else ()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    def _pool(self, values: Tensor) -> Tensor:
        if not self.pooled:
            return values.float()
        groups = values.float().unflatten(-1, (-1, POOL))
        return torch.cat([groups.amin(-1), groups.amax(-1)], dim=-1)

    def gain(self) -> Tensor:
        return (self.variance + 1e-4).rsqrt()

    def forward(self, values: Tensor) -> Tensor:
        if self.picture:
            return values[:, :: self.stride, :: self.stride].float() / 127.5 - 1.0
        values = self._pool(values)
        return ((values - self.mean) * self.gain()).clamp(-INPUT_LIMIT, INPUT_LIMIT) if self.normalise else values

    def rows(self, batch: Array) -> Array:
        """A NumPy batch, pooled and flattened but not scaled, as C-ordered float32."""
        values = np.ascontiguousarray(batch, np.float32)
        if self.pooled:
            lines = values.reshape(-1, values.shape[-1])
            values = np.empty((len(lines), self.shape[-1]), np.float32)
            pool(lines, values)
        return values.reshape(len(batch), -1)

    def update(self, batch: Array) -> None:
        """Take a batch into the running mean and variance (Chan's pairwise formula)."""
        if not self.normalise:
            return
        mean, variance = (self.mean.new_tensor(part).view(self.shape) for part in moments(self.rows(batch)))
        self.count += len(batch)
        share, shift = len(batch) / int(self.count), mean - self.mean
        self.mean += share * shift
        self.variance += share * (variance - self.variance + (1 - share) * shift**2)


class Inputs(nn.Module):
    """A `Scaler` for each named input. It has no trained weights, so the actor and the critics share one."""

    def __init__(self, observation_space: Any, net: NetConfig) -> None:
        super().__init__()
        self.spaces, self._encoder = input_spaces(observation_space), net.encoder
        self.scalers = {name: Scaler(space, net) for name, space in self.spaces.items()}
        self.parts = nn.ModuleList(self.scalers.values())

    def tensors(self, obs: Any) -> dict[str, Tensor]:
        """A batch of observations as named tensors on this module's device, not yet scaled."""
        device = next(self.buffers()).device
        return {name: torch.as_tensor(part, device=device) for name, part in named(obs).items()}

    def forward(self, raw: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: scaler(raw[name]) for name, scaler in self.scalers.items() if name in raw}

    def scaled(self, batch: Mapping[str, Array], indices: Any) -> dict[str, Tensor]:
        """`forward` of some rows of a NumPy batch. Torch is slow to thin pictures on the CPU, so a kernel does."""
        scaled, on_cpu = {}, next(self.buffers()).is_cpu
        for name, scaler in self.scalers.items():
            if scaler.picture and on_cpu and name in batch:
                rows = np.arange(len(batch[name]))[indices]
                pictures = np.empty((len(rows), *scaler.shape), np.float32)
                thin(np.ascontiguousarray(batch[name]), rows, scaler.stride, pictures)
                scaled[name] = torch.from_numpy(pictures)
            elif name in batch:
                scaled[name] = scaler(self.tensors({name: batch[name][indices]})[name])
        return scaled

    def update(self, batches: Sequence[Mapping[str, Array]]) -> None:
        for name, scaler in self.scalers.items():
            scaler.update(np.concatenate([batch[name] for batch in batches]))

    def encoder(self, for_critic: bool) -> tuple[nn.Module, int]:
        """A new encoder of the scaled inputs, and its number of features."""
        seen = {name: part for name, part in self.scalers.items() if for_critic or name != CRITIC_ONLY}
        pictures = {name for name, part in seen.items() if part.picture}
        return make_encoder(self._encoder, {name: part.shape for name, part in seen.items()}, pictures)

    def unused(self) -> dict[str, str]:
        """The `net` settings that have no effect on these inputs, and why."""
        unused, scalers = {}, self.scalers.values()
        if all(scaler.picture for scaler in scalers):
            unused["net.normalise"] = "the inputs are pictures, which have a fixed scale"
        if not any(scaler.picture for scaler in scalers):
            unused["net.picture_stride"] = "no input is a picture"
        if self._encoder == "pooled" and not any(scaler.pooled for scaler in scalers):
            unused["net.encoder"] = f"no input is a window of rows of {WIDE} or more values, in groups of {POOL}"
        if self._encoder in ("cnn", "gru", "cnn-gru") and not reads_rows(self.encoder(for_critic=True)[0]):
            unused["net.encoder"] = "pictures always get a 2-D CNN, and no other input suits that encoder"
        return unused


def mlp(sizes: Sequence[int], activation: str, head_gain: float) -> nn.Sequential:
    """Linear layers of orthogonal weights, with the activation between them."""
    layers: list[nn.Module] = []
    for index in range(1, len(sizes)):
        last = index == len(sizes) - 1
        linear = nn.Linear(sizes[index - 1], sizes[index])
        nn.init.orthogonal_(linear.weight, head_gain if last else math.sqrt(2))
        nn.init.zeros_(linear.bias)
        layers += [linear] if last else [linear, nn.Tanh() if activation == "tanh" else nn.ReLU()]
    return nn.Sequential(*layers)


class ActorBase(nn.Module):
    """What `export` needs of any actor: a Gaussian over flat actions in units of [-1, 1].

    For a Discrete space, the mean holds a logit for each choice, and there is no standard deviation.
    """

    middle: Tensor
    half_range: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, observation_space: Any, action_space: Any, squash: bool) -> None:
        super().__init__()
        self.spaces = {name: part for name, part in input_spaces(observation_space).items() if name != CRITIC_ONLY}
        self.squash = squash
        """Whether a sample passes through tanh (SAC) or is clipped (PPO)."""
        self.is_discrete = bool(choices(action_space)) and not squash
        if self.is_discrete:
            self.actions, self._first_choice = choices(action_space), int(action_space.start)
            return
        middle, half_range = action_bounds(action_space)
        self.actions = middle.size
        scaling = {
            "middle": middle,
            "half_range": half_range,
            "low": action_space.low,
            "high": action_space.high,
        }
        for name, values in scaling.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def distribution(self, raw: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """(batch, actions) mean and log standard deviation, from unscaled inputs."""
        raise NotImplementedError

    def command(self, sample: Tensor) -> Tensor:
        """A sample of the Gaussian as an action within the environment's bounds."""
        if self.is_discrete:
            return sample.argmax(dim=1) + self._first_choice
        unit = (sample.tanh() if self.squash else sample).reshape(-1, *self.middle.shape)
        return torch.minimum(torch.maximum(self.middle + self.half_range * unit, self.low), self.high)


class Actor(ActorBase):
    """Scaling, an encoder and an MLP. With `log_std` None, the MLP outputs the log standard deviations too."""

    LOG_STD_BOUNDS = (-5.0, 2.0)

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        net: NetConfig,
        config: LearnerConfig,
        squash: bool,
        log_std: float | None,
        remembered: int = 0,
    ) -> None:
        super().__init__(observation_space, action_space, squash)
        if self.is_discrete:
            self.log_std: Tensor | None = nn.Parameter(torch.zeros(0))
        else:
            self.log_std = None if log_std is None else nn.Parameter(torch.full((self.actions,), log_std))
        self.inputs = Inputs(observation_space, net)
        self.encoder, self.width = self.inputs.encoder(for_critic=False)
        outputs = self.actions * (2 if self.log_std is None else 1)
        self.head = mlp([remembered + self.width, *config.hidden, outputs], config.activation, head_gain=0.01)

    def forward(self, scaled: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self.decide(self.features(scaled))

    def features(self, scaled: Mapping[str, Tensor]) -> Tensor:
        return self.encoder({name: scaled[name] for name in self.spaces})

    def decide(self, features: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.head(features)
        if self.log_std is not None:
            return outputs, self.log_std.expand(outputs.shape[0], -1)
        return outputs[:, : self.actions], outputs[:, self.actions :].clamp(*self.LOG_STD_BOUNDS)

    def distribution(self, raw: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self(self.inputs(raw))


def log_probability(noise: Tensor, log_std: Tensor, sample: Tensor | None = None) -> Tensor:
    """(batch,) log density of mean + std * noise. Pass that `sample` if it is then squashed by tanh."""
    density = -0.5 * noise**2 - log_std - 0.5 * math.log(math.tau)
    if sample is not None:
        density = density - 2.0 * (math.log(2.0) - sample - nn.functional.softplus(-2.0 * sample))
    return density.sum(-1)
