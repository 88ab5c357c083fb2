"""One update of soft actor-critic (Haarnoja et al., arXiv 1812.05905), for any networks and optimisers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from trundle.core.portable import Array
from trundle.learn.models.networks import log_probability
from trundle.learn.sac.replay import Batch


class Engine(Protocol):
    """Writes the gradients of SAC's losses over the old ones. `noise` is (batch, actions), standard normal."""

    def critic_gradient(self, batch: Batch, noise: Array, temperature: float) -> tuple[float, Array]:
        """Returns the loss, and each transition's absolute error, averaged over the two critics."""

    def actor_gradient(self, batch: Batch, noise: Array, temperature: float) -> tuple[float, float]:
        """Returns the mean value of the actor's actions, and its entropy."""

    def move_targets(self, tau: float) -> None:
        """Move the target critics this share of the way to the critics."""


class OptimiserSteps(NamedTuple):
    """Functions that each take one optimiser step, along the gradient that is in place."""

    critic: Callable[[], Any]
    actor: Callable[[], Any]
    temperature: Callable[[], Any]


class Metrics(NamedTuple):
    critic_loss: float
    actor_loss: float
    value: float
    entropy: float
    temperature: float


def update(
    engine: Engine,
    step: OptimiserSteps,
    log_temperature: Tensor,
    batch: Batch,
    noise: Array,
    target_entropy: float,
    tau: float,
) -> tuple[Metrics, Array]:
    """Also returns each transition's error. `noise` is (2, batch, actions)."""
    temperature = math.exp(log_temperature.item())
    critic_loss, errors = engine.critic_gradient(batch, noise[0], temperature)
    step.critic()
    value, entropy = engine.actor_gradient(batch, noise[1], temperature)
    step.actor()
    # The paper's loss has the temperature where this has its logarithm. The fixed point is the same, and the
    # gradient does not vanish with the temperature.
    assert log_temperature.grad is not None
    log_temperature.grad.fill_(entropy - target_entropy)
    step.temperature()
    engine.move_targets(tau)
    return Metrics(critic_loss, -value - temperature * entropy, value, entropy, temperature), errors


class TwinCritic(nn.Module):
    """Two Q functions of one encoder's features and the action. The actor never shares that encoder."""

    def __init__(self, encoder: nn.Module, q1_layer: nn.Module, q2_layer: nn.Module) -> None:
        super().__init__()
        self.encoder, self.q1_layer, self.q2_layer = encoder, q1_layer, q2_layer

    def forward(self, obs: Any, action: Tensor) -> tuple[Tensor, Tensor]:
        """Each critic's (batch, 1) values."""
        joined = torch.cat([self.encoder(obs), action], dim=1)
        return self.q1_layer(joined), self.q2_layer(joined)


class Autograd:
    """The losses for any networks, on any device. `fused.FusedEngine` does the same for plain MLPs.

    `actor` maps a batch's observations to the Gaussian's mean and log standard deviation, and `loss` maps
    values and their targets to one loss each.
    """

    def __init__(
        self,
        actor: nn.Module,
        critic: nn.Module,
        target: nn.Module,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        self._actor, self._critic, self._target = actor, critic, target
        self._loss = loss or nn.MSELoss(reduction="none")

    def sample(self, obs: Any, noise: Array) -> tuple[Tensor, Tensor]:
        """(batch, actions) in [-1, 1], and their log densities."""
        mean, log_std = self._actor(obs)
        drawn = torch.as_tensor(noise, device=mean.device)
        unbounded = mean + log_std.exp() * drawn
        return unbounded.tanh(), log_probability(drawn, log_std, unbounded)

    def critic_gradient(self, batch: Batch, noise: Array, temperature: float) -> tuple[float, Array]:
        with torch.no_grad():
            action, log_density = self.sample(batch.next_obs, noise)
            ahead = torch.minimum(*self._target(batch.next_obs, action))[:, 0] - temperature * log_density
            target = batch.reward + batch.discount * ahead
        first, second = (value[:, 0] for value in self._critic(batch.obs, batch.action))
        loss = (batch.weight * (self._loss(first, target) + self._loss(second, target))).mean() / 2
        _differentiate(loss, self._critic)
        errors = ((first - target).abs() + (second - target).abs()) / 2
        return loss.item(), errors.detach().cpu().numpy()

    def actor_gradient(self, batch: Batch, noise: Array, temperature: float) -> tuple[float, float]:
        action, log_density = self.sample(batch.obs, noise)
        value, entropy = torch.minimum(*self._critic(batch.obs, action)).mean(), -log_density.mean()
        _differentiate(-value - temperature * entropy, self._actor)
        return value.item(), entropy.item()

    @torch.no_grad()
    def move_targets(self, tau: float) -> None:
        for target, source in zip(self._target.parameters(), self._critic.parameters(), strict=True):
            target.lerp_(source, tau)
        for copied, buffer in zip(self._target.buffers(), self._critic.buffers(), strict=True):
            copied.copy_(buffer)


def _differentiate(loss: Tensor, network: nn.Module) -> None:
    network.zero_grad(set_to_none=False)  # In place: `Adam` holds views of the gradients.
    loss.backward(inputs=[parameter for parameter in network.parameters() if parameter.requires_grad])
