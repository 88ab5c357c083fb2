"""The actor and the critic, put together from users' own modules."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from trundle.compat import mixed
from trundle.compat.aliases import Act, ObsBatch
from trundle.core.errors import UserError
from trundle.learn.models.encoders import MISFITS, check_shape, reason
from trundle.learn.models.networks import log_probability, mlp
from trundle.learn.sac.config import SACConfig
from trundle.learn.sac.update import TwinCritic


class SAC_Actor(nn.Module):
    """`encoder` maps a batch of observations to (batch, features), and each layer maps those to (batch, actions)."""

    def __init__(
        self,
        encoder: nn.Module,
        mu_layer: nn.Module,
        log_std_layer: nn.Module,
        log_std_max: float = 2.0,
        log_std_min: float = -20.0,
    ) -> None:
        super().__init__()
        # Copies, as in the original: scripts pass one module in several places and count on that.
        self.encoder, self.mu_layer, self.log_std_layer = map(deepcopy, (encoder, mu_layer, log_std_layer))
        self.log_std_max, self.log_std_min = log_std_max, log_std_min

    def forward(
        self, obs: ObsBatch, deterministic: bool = False, with_logprob: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        """(batch, actions) in [-1, 1], and their (batch, 1) log densities."""
        features = self.encoder(obs)
        mean, log_std = self.mu_layer(features), self.log_std_layer(features).clamp(self.log_std_min, self.log_std_max)
        noise = torch.zeros_like(mean) if deterministic else torch.randn_like(mean)
        sample = mean if deterministic else mean + log_std.exp() * noise
        return sample.tanh(), log_probability(noise, log_std, sample)[:, None] if with_logprob else None

    def act(self, obs: ObsBatch, deterministic: bool = False) -> Act:
        """The (actions,) array for a batch of one observation."""
        return choose(self, obs, deterministic)

    @property
    def encoder_layer(self) -> nn.Module:
        """The original's name. Saved agents have the weights under `encoder`."""
        return self.encoder


@torch.no_grad()
def choose(actor: nn.Module, obs: ObsBatch, deterministic: bool) -> Act:
    action, _ = actor.eval()(obs, deterministic, False)
    actor.train()
    return action.cpu().numpy().ravel()


class SAC_Critic(TwinCritic):
    """Each Q layer maps the encoder's features, joined with the action, to (batch, 1)."""

    def __init__(self, encoder: nn.Module, q1_layer: nn.Module, q2_layer: nn.Module) -> None:
        super().__init__(*map(deepcopy, (encoder, q1_layer, q2_layer)))

    @property
    def encoder_layer(self) -> nn.Module:
        return self.encoder


class _Flatten(nn.Module):
    def forward(self, obs: ObsBatch) -> Tensor:
        return torch.cat([part.unsqueeze(-1).flatten(1) for part in mixed.parts(obs)], dim=1)


def default_networks(example: ObsBatch, actions: int) -> tuple[SAC_Actor, SAC_Critic]:
    """MLPs of SAC's default size, for batches like `example`."""
    inputs, config = _Flatten()(example).shape[1], SACConfig()
    encoder = nn.Sequential(_Flatten(), mlp([inputs, *config.hidden], "relu", head_gain=2**0.5), nn.ReLU())
    heads = [mlp([config.hidden[-1], actions], "relu", head_gain=0.01) for _ in range(2)]
    critics = [mlp([inputs + actions, *config.hidden, 1], "relu", head_gain=0.1) for _ in range(2)]
    return SAC_Actor(encoder, heads[0], heads[1]), SAC_Critic(_Flatten(), *critics)


def _try(name: str, network: nn.Module, inputs: Any, width: int | None) -> Tensor:
    try:
        output = network(inputs)
    except MISFITS as error:
        shapes = mixed.rebuild(inputs, (tuple(part.shape) for part in mixed.parts(inputs)))
        raise UserError(f"{name} does not fit inputs of shape {shapes} ({reason(error)}).") from error
    check_shape(name, output, width)
    return output


@torch.no_grad()
def check_networks(actor: nn.Module, critic: nn.Module, example: ObsBatch, actions: int) -> None:
    """Try each part on `example`, a batch of 2, and name the first that does not fit."""
    if isinstance(actor, SAC_Actor):
        features = _try("The actor's encoder", actor.encoder, example, None)
        for name in ("mu_layer", "log_std_layer"):
            _try(f"The actor's {name}", getattr(actor, name), features, actions)
    if isinstance(critic, SAC_Critic):
        features = _try("The critic's encoder", critic.encoder, example, None)
        for name in ("q1_layer", "q2_layer"):
            _try(f"The critic's {name}", getattr(critic, name), nn.functional.pad(features, (0, actions)), 1)


class Exported(nn.Module):
    """An actor with one positional input for each part of an observation."""

    def __init__(self, actor: nn.Module, example: ObsBatch, stochastic: bool, log_prob: bool) -> None:
        super().__init__()
        self.actor, self.stochastic, self.log_prob = deepcopy(actor).cpu(), stochastic, log_prob
        self.layout = mixed.rebuild(example, [None] * len(mixed.parts(example)))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.actor(mixed.rebuild(self.layout, inputs), not self.stochastic, self.log_prob)[: 1 + self.log_prob]
