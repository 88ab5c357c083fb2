"""Proximal policy optimisation (Schulman et al., arXiv 1707.06347)."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from trundle.core import threads
from trundle.core.portable import Array
from trundle.core.threads import split
from trundle.learn.adam import Adam
from trundle.learn.config import NetConfig
from trundle.learn.learner import Learner, Model, check_memory
from trundle.learn.models.dense import one_blas_thread
from trundle.learn.models.encoders import Joined, is_flat
from trundle.learn.models.memory import RecurrentActor
from trundle.learn.models.networks import Actor, log_probability, mlp
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.ppo.fused import FusedEngine, Samples
from trundle.learn.ppo.mirror import Mirror
from trundle.learn.ppo.sampling import CategoricalDraws, GaussianDraws
from trundle.learn.spaces import named, stack

METRICS = ("loss/actor", "loss/critic", "ppo/kl", "ppo/clipped")


class ActorCritic(Model):
    """The critic learns returns in units of their running mean and spread, so reward scale does not matter."""

    actor: Actor
    return_mean: Tensor
    return_spread: Tensor

    def __init__(self, observation_space: Any, action_space: Any, config: PPOConfig, net: NetConfig) -> None:
        super().__init__()
        log_std = None if config.state_std else config.log_std
        if config.memory:
            self.actor = RecurrentActor(observation_space, action_space, net, config, log_std, config.memory)
        else:
            self.actor = Actor(observation_space, action_space, net, config, squash=False, log_std=log_std)
        self.critic_encoder, features = self.actor.inputs.encoder(for_critic=True)
        self.critic = mlp([config.memory + features, *config.hidden, 1], config.activation, head_gain=0.1)
        self.register_buffer("return_mean", torch.zeros(()))
        self.register_buffer("return_spread", torch.ones(()))

    def value(self, scaled: Mapping[str, Tensor], memory: Tensor | None = None) -> Tensor:
        features = self.critic_encoder(scaled)
        return self.critic(features if memory is None else torch.cat([memory, features], dim=1))[:, 0]

    @torch.no_grad()
    def rescale_returns(self, returns: Array, share: float) -> None:
        """Move the units toward those of `returns`, leaving the values as they are (PopArt, arXiv 1602.07714)."""
        mean, spread = float(self.return_mean), float(self.return_spread)
        new_mean = mean + share * (float(returns.mean()) - mean)
        new_spread = max(spread + share * (float(returns.std()) - spread), 1e-2 + 1e-3 * abs(new_mean))
        last = self.critic[-1]
        assert isinstance(last, nn.Linear)
        last.weight.mul_(spread / new_spread)
        last.bias.mul_(spread / new_spread).add_((mean - new_mean) / new_spread)
        self.return_mean.fill_(new_mean)
        self.return_spread.fill_(new_spread)


class TorchEngine:
    """Evaluates and differentiates any network by autograd. `FusedEngine` does the same for plain MLPs."""

    def __init__(self, model: ActorCritic, optimiser: Adam, config: PPOConfig) -> None:
        self._model, self._optimiser, self._config = model, optimiser, config
        self._inputs = model.actor.inputs
        self.layout = {name: (space.shape, space.dtype) for name, space in self._inputs.spaces.items()}
        """Shape and type of what the rollout stores of an observation."""
        self.in_halves = optimiser.weights.is_cpu and isinstance(model.critic_encoder, Joined) and not config.memory
        """Whether the actor and the critic learn side by side, each on half of the threads. Torch shares out small
        layers badly. A user's encoder might draw random numbers, whose order would then vary."""

    def refresh(self) -> None:
        """The scaling is read from the model at each use."""

    def encode(self, obs: Mapping[str, Array], into: dict[str, Array] | None = None) -> dict[str, Array]:
        for name in into or ():
            into[name][...] = obs[name]  # type: ignore[index]
        return into or dict(obs)

    def _set_training(self, training: bool) -> None:
        if self._model.actor.training != training:
            self._model.train(training)

    @torch.no_grad()
    def policy(self, inputs: Mapping[str, Array]) -> tuple[Array, Array]:
        self._set_training(False)  # As it is exported, if a user's encoder has dropout or batch norm.
        mean, log_std = self._model.actor(self._inputs.scaled(inputs, slice(None)))
        return mean.cpu().numpy(), log_std.detach().cpu().numpy()

    @torch.no_grad()
    def values(self, inputs: Mapping[str, Array]) -> Array:
        self._set_training(False)
        count, size = len(next(iter(inputs.values()))), self._config.minibatch
        parts = [self._value(inputs, slice(at, at + size)) for at in range(0, count, size)]
        return torch.cat(parts).cpu().numpy()

    def _value(self, inputs: Mapping[str, Array], indices: Any) -> Tensor:
        return self._model.value(self._inputs.scaled(inputs, indices))

    def _outputs(self, inputs: Mapping[str, Array], indices: Array) -> tuple[Tensor, Tensor, Tensor]:
        """The mean, the log standard deviation and the value."""
        scaled = self._inputs.scaled(inputs, indices)
        mean, log_std = self._model.actor(scaled)
        return mean, log_std, self._model.value(scaled)

    def differentiate(self, inputs: Mapping[str, Array], samples: Samples, indices: Array) -> Array:
        """Write the loss's gradient on the minibatch `indices` to the optimiser, and return `METRICS`."""
        device = self._optimiser.weights.device
        batch = Samples(*(torch.as_tensor(part[indices.ravel()], device=device) for part in samples))  # type: ignore[arg-type]
        metrics = torch.empty(len(METRICS), device=device)
        self._set_training(True)
        self._optimiser.gradient.zero_()
        if self.in_halves:
            split(
                self._learn_half,
                2,
                self._inputs.scaled(inputs, indices),
                batch,
                metrics,
                torch.get_num_threads(),
                grain=1,
            )
        else:
            mean, log_std, value = self._outputs(inputs, indices)
            (self._actor_loss(mean, log_std, batch, metrics) + self._critic_loss(value, batch, metrics)).backward()
        return metrics.cpu().numpy()

    def _learn_half(self, first: int, stop: int, scaled: Any, batch: Any, metrics: Tensor, count: int) -> None:
        if torch.get_num_threads() != count:  # Each thread has its own setting.
            torch.set_num_threads(count)
        if first == 0:
            self._critic_loss(self._model.value(scaled), batch, metrics).backward()
        if stop == 2:
            mean, log_std = self._model.actor(scaled)
            self._actor_loss(mean, log_std, batch, metrics).backward()

    def _actor_loss(self, mean: Tensor, log_std: Tensor, batch: Any, metrics: Tensor) -> Any:
        config, advantage = self._config, batch.advantage
        if self._model.actor.is_discrete:
            logs = mean.log_softmax(dim=1)
            now, entropy = (logs * batch.action).sum(1), -(logs.exp() * logs).sum(1)
        else:
            now, entropy = log_probability((batch.action - mean) / log_std.exp(), log_std), log_std.sum(1)
        log_ratio = now - batch.log_probability
        ratio = log_ratio.exp()
        loss = -torch.minimum(advantage * ratio, advantage * ratio.clamp(1 - config.clip, 1 + config.clip)).mean()
        with torch.no_grad():
            metrics[0], metrics[2] = loss, (ratio - 1 - log_ratio).mean()
            metrics[3] = ((ratio - 1).abs() > config.clip).float().mean()
        return loss - config.entropy * entropy.mean()

    def _critic_loss(self, value: Tensor, batch: Any, metrics: Tensor) -> Any:
        loss = (value - batch.target).square().mean()
        metrics[1] = loss.detach()
        return self._config.value_weight * loss


def advantages(rewards: Array, values: Array, ended: Array, gamma: float, gae_lambda: float) -> Array:
    """Generalised advantage estimates, (steps, worlds). `values` has one more row, for after the last step.

    At a truncation, the reward must already include the discounted value of the final observation.
    """
    going = np.float32(gamma) * ~ended
    estimates = rewards + going * values[1:] - values[:-1]
    for step in range(len(rewards) - 2, -1, -1):
        estimates[step] += gae_lambda * going[step] * estimates[step + 1]
    return estimates


class PPO(Learner):
    config: PPOConfig
    model: ActorCritic
    engines: ClassVar[tuple[type[FusedEngine], type[TorchEngine]]] = FusedEngine, TorchEngine

    def __init__(self, env: Any, config: PPOConfig, net: NetConfig, seed: int = 0, device: str = "cpu") -> None:
        super().__init__(env, config, net, seed, device)
        self.optimiser = Adam(self.model.parameters())
        reflections = self.env.metadata.get("mirror") if config.mirror else None
        self._mirror = Mirror(reflections) if reflections else None
        plain = self.device.type == "cpu" and is_flat(self.model.critic_encoder) and not config.state_std
        self.engine = self.engines[0 if plain else 1](self.model, self.optimiser, config)
        size = (config.horizon * (2 if self._mirror else 1), self.env.num_envs)  # Images follow the rollout.
        row_bytes = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in self.engine.layout.values())
        check_memory(math.prod(size) * (row_bytes + 64), "The rollout", "lower ppo.worlds or ppo.horizon")
        self._inputs = {name: np.empty((*size, *shape), kind) for name, (shape, kind) in self.engine.layout.items()}
        self._ended = np.empty((config.horizon, self.env.num_envs), bool)

    @staticmethod
    def make_model(observation_space: Any, action_space: Any, config: PPOConfig, net: NetConfig) -> ActorCritic:
        return ActorCritic(observation_space, action_space, config, net)

    def tune(self, config: PPOConfig) -> None:
        super().tune(config)
        self.engine = type(self.engine)(self.model, self.optimiser, config)

    def act(self, obs: Any) -> Array:
        return self._mean_action(self.engine.encode(named(obs)))

    def _mean_action(self, inputs: Mapping[str, Array]) -> Array:
        with one_blas_thread():
            mean, _ = self.engine.policy(inputs)
        return self.model.actor.command(torch.as_tensor(mean, device=self.device)).cpu().numpy()

    def iterate(self) -> dict[str, float]:
        config = self.config
        rate = config.learning_rate * (max(1 - self.steps / config.steps, 0.0) if config.anneal else 1.0)
        inputs = {name: part.reshape(-1, *part.shape[2:]) for name, part in self._inputs.items()}
        halved = isinstance(self.engine, TorchEngine) and self.engine.in_halves
        with one_blas_thread(), threads.torch_using(max(threads.available() // (1 + halved), 1)):
            samples, seen, metrics = self._collect(inputs)
            with self.timing("update"), torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(self.steps)  # So that dropout repeats in a resumed run.
                if self.device.type == "cuda":
                    torch.cuda.manual_seed_all(self.steps)
                metrics |= self._update(inputs, samples, rate)
                # Only now, so that the update sees the inputs just as the rollout's policy saw them.
                self.model.actor.inputs.update(seen)
                self.engine.refresh()
        return metrics

    def _values(self, inputs: Mapping[str, Array]) -> Array:
        return self.engine.values(inputs) * float(self.model.return_spread) + float(self.model.return_mean)

    def _collect(self, inputs: Mapping[str, Array]) -> tuple[Samples, list[dict[str, Array]], dict[str, float]]:
        """Run the policy for a horizon. Also returns a few raw observations, for the input scaling."""
        config, size = self.config, (self.config.horizon, self.env.num_envs)
        actor = self.model.actor
        draws = (CategoricalDraws if actor.is_discrete else GaussianDraws)(self.rng, (*size, actor.actions))
        rewards, ended, timed_out = np.empty(size, np.float32), self._ended, np.empty(size, bool)
        seen, finals, to_reflect = [], [], []
        for step in range(config.horizon):
            to_reflect += [self.obs] if self._mirror else []
            if step % max(1, min(math.prod(size) // 2048, config.horizon // 2)) == 0:
                seen.append({name: part.copy() for name, part in self.obs.items()})
                seen += [self._mirror.observations(self.obs)] if self._mirror else []
            with self.timing("inference"):
                actions = draws.draw(step, *self.engine.policy(self._store(self.obs, step)))
            rewards[step], terminated, truncated, info = self.step_env(actions)
            ended[step], timed_out[step] = terminated | truncated, truncated & ~terminated
            if "final_obs" in info:
                finals += list(info["final_obs"][timed_out[step]])

        with self.timing("inference"):
            if self._mirror:
                self._store_images(self._mirror, to_reflect)
            rollout = {name: part[: math.prod(size)] for name, part in inputs.items()}
            values = np.concatenate([self._values(rollout), self._values(self._following(self.obs, -1))])
            values = values.reshape(-1, size[1])
            if finals:
                rewards[timed_out] += config.gamma * self._values(self._following(stack(finals), timed_out))
        advantage = advantages(rewards, values, ended, config.gamma, config.gae_lambda).ravel()
        returns = advantage + values[:-1].ravel()
        self.model.rescale_returns(returns, share=max(0.05, len(returns) / self.steps))
        samples = Samples(
            action=draws.actions.reshape(len(returns), -1),
            log_probability=draws.log_probability().ravel(),
            advantage=(advantage - advantage.mean()) / (advantage.std() + np.float32(1e-8)),
            target=(returns - float(self.model.return_mean)) / float(self.model.return_spread),
        )
        explained = 1 - float(advantage.var()) / (float(returns.var()) + 1e-12)
        return samples, seen, {"ppo/explained_variance": explained, **draws.metrics()}

    def _store(self, obs: Mapping[str, Array], row: int) -> dict[str, Array]:
        return self.engine.encode(obs, {name: part[row] for name, part in self._inputs.items()})

    def _following(self, obs: Mapping[str, Array], steps: Any) -> dict[str, Array]:
        """Encode observations that come after `steps`, an index into the rollout's (steps, worlds)."""
        return self.engine.encode(obs)

    def _store_images(self, mirror: Mirror, steps: list[dict[str, Array]]) -> None:
        split(self._store_share, len(steps), mirror, steps, grain=4)

    def _store_share(self, first: int, stop: int, mirror: Mirror, steps: list[dict[str, Array]]) -> None:
        for step in range(first, stop):
            self._store(mirror.observations(steps[step]), len(steps) + step)

    def _update(self, inputs: Mapping[str, Array], samples: Samples, rate: float) -> dict[str, float]:
        count, metrics = len(samples.target), []
        if self._mirror:
            images = samples._replace(action=self._mirror.reflect("action", samples.action))
            samples = Samples(*map(np.concatenate, zip(samples, images, strict=True)))
        for indices in self._minibatches(count, self.config.minibatch):
            metrics.append(self.engine.differentiate(inputs, samples, indices))
            self.optimiser.step(rate, self.config.max_grad_norm)
        return dict(zip(METRICS, np.mean(metrics, axis=0).tolist(), strict=True))

    def _minibatches(self, count: int, size: int) -> Iterator[Array]:
        """Of every epoch, as indices into `count` samples and then their images."""
        if self._mirror:
            sides = self.rng.integers(0, 2, count)
        for epoch in range(self.config.epochs):
            order = self.rng.permutation(count)
            if self._mirror:  # Each step takes turns with its image, so an epoch costs no more.
                order += count * ((sides[order] + epoch) % 2)
            yield from np.array_split(order, max(count // size, 1))

    def load_weights(self, weights: dict[str, Any]) -> None:
        super().load_weights(weights)
        self.engine.refresh()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"optimiser": self.optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.optimiser.load_state_dict(state["optimiser"])
