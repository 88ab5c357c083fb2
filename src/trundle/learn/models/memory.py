"""An actor that remembers: a GRU beside the plain network, whose state the actor and the critic both read."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from trundle.core.errors import UserError
from trundle.learn.config import LearnerConfig, NetConfig
from trundle.learn.models.networks import Actor, mlp

MEMORY, NEXT_MEMORY = "memory", "next_memory"
"""The input that holds the state from the step before, and an exported policy's output for the step after."""


class GRU(nn.Module):
    """`nn.GRUCell` behind one hidden layer. Written out, so that it exports as plain operations."""

    def __init__(self, features: int, size: int, activation: str) -> None:
        super().__init__()
        self.size = size
        self.reading = mlp([features, size, 3 * size], activation, head_gain=1.0)
        """Both give the reset gate, the update gate and the candidate, in that order."""
        self.recurrent = mlp([size, 3 * size], activation, head_gain=1.0)
        with torch.no_grad():  # Units begin by keeping their state for anything from one step to twenty.
            self.recurrent.get_parameter("0.bias")[size : 2 * size] = torch.linspace(-2.0, 3.0, size)

    def forward(self, read: Tensor, before: Tensor) -> Tensor:
        """The (batch, size) state after a step, from `reading` of its features."""
        reset, update, candidate = read.chunk(3, dim=1)
        own_reset, own_update, own_candidate = self.recurrent(before).chunk(3, dim=1)
        candidate = torch.tanh(candidate + torch.sigmoid(reset + own_reset) * own_candidate)
        return candidate + torch.sigmoid(update + own_update) * (before - candidate)


class RecurrentActor(Actor):
    """Its head reads the state after the present step, and then the features."""

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        net: NetConfig,
        config: LearnerConfig,
        log_std: float | None,
        size: int,
    ) -> None:
        super().__init__(observation_space, action_space, net, config, squash=False, log_std=log_std, remembered=size)
        if MEMORY in self.inputs.spaces:
            raise UserError(f"The observation has a part named '{MEMORY}', which ppo.memory needs; rename it.")
        self.gru = GRU(self.width, size, config.activation)

    def step(self, scaled: Mapping[str, Tensor], before: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean, the log standard deviation and the state after."""
        features = self.features(scaled)
        after = self.gru(self.gru.reading(features), before)
        return *self.decide(torch.cat([after, features], dim=1)), after
