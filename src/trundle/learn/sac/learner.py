"""Soft actor-critic: collecting experience and replaying it. The update itself is in `update`."""

import copy
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.learn.adam import Adam
from trundle.learn.config import NetConfig
from trundle.learn.learner import Learner, Model
from trundle.learn.models.dense import one_blas_thread
from trundle.learn.models.encoders import is_flat
from trundle.learn.models.networks import Actor, mlp
from trundle.learn.sac.config import SACConfig
from trundle.learn.sac.fused import FusedEngine
from trundle.learn.sac.replay import Batch, PrioritisedReplay, Replay
from trundle.learn.sac.update import Autograd, Metrics, OptimiserSteps, TwinCritic, update
from trundle.learn.spaces import named, stack

METRICS = ("loss/critic", "loss/actor", "sac/value", "sac/entropy", "sac/temperature")
_UPDATES = 16
"""About this many make one call of `iterate`."""


def check_bounded(action_space: Any) -> None:
    if not action_space.is_bounded():
        raise UserError(f"SAC squashes its actions into the action space, {action_space}; give that finite bounds.")


class SoftActorCritic(Model):
    actor: Actor

    def __init__(self, observation_space: Any, action_space: Any, config: SACConfig, net: NetConfig) -> None:
        super().__init__()
        self.actor = Actor(observation_space, action_space, net, config, squash=True, log_std=None)
        check_bounded(action_space)
        encoder, features = self.actor.inputs.encoder(for_critic=True)
        sizes = [features + self.actor.actions, *config.hidden, 1]
        self.critic = TwinCritic(encoder, *(mlp(sizes, config.activation, head_gain=0.1) for _ in range(2)))
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(config.temperature)))


class TorchEngine(Autograd):
    """`Autograd` on NumPy batches of unscaled observations."""

    def __init__(self, model: SoftActorCritic) -> None:
        super().__init__(model.actor, model.critic, model.target)
        self._inputs, self._device = model.actor.inputs, model.log_temperature.device

    def refresh(self) -> None:
        """The scaling is read from the model at each use."""

    def _scaled(self, obs: Mapping[str, Array]) -> dict[str, torch.Tensor]:
        return self._inputs(self._inputs.tensors(obs))

    @torch.no_grad()
    def policy(self, obs: Mapping[str, Array]) -> tuple[Array, Array]:
        """As the exported policy acts: without dropout, and with a batch norm's running statistics."""
        mean, log_std = self._actor.eval()(self._scaled(obs))
        self._actor.train()
        return mean.cpu().numpy(), log_std.cpu().numpy()

    def prepare(self, batch: Batch) -> Batch:
        return Batch._make(
            self._scaled(part) if isinstance(part, dict) else torch.as_tensor(part, device=self._device)
            for part in batch
        )


class SAC(Learner):
    config: SACConfig
    model: SoftActorCritic

    def __init__(self, env: Any, config: SACConfig, net: NetConfig, seed: int = 0, device: str = "cpu") -> None:
        super().__init__(env, config, net, seed, device)
        model = self.model
        self.optimisers = {
            "critic": Adam(model.critic.parameters(), epsilon=1e-8),
            "actor": Adam(model.actor.parameters(), epsilon=1e-8),
            "temperature": Adam([model.log_temperature], epsilon=1e-8),
        }
        self.engine: FusedEngine | TorchEngine = (
            FusedEngine(model, self.optimisers["actor"], self.optimisers["critic"], config)
            if self.device.type == "cpu" and is_flat(model.critic.encoder)
            else TorchEngine(model)
        )
        store = self.env.single_observation_space, model.actor.actions, config.capacity, self.env.num_envs
        prioritised = config.replay == "prioritised"
        self.replay = PrioritisedReplay(*store, config.priority_exponent) if prioritised else Replay(*store)
        self.updates = 0

    @staticmethod
    def make_model(observation_space: Any, action_space: Any, config: SACConfig, net: NetConfig) -> SoftActorCritic:
        return SoftActorCritic(observation_space, action_space, config, net)

    def act(self, obs: Any) -> Array:
        with one_blas_thread():
            mean, _ = self.engine.policy(named(obs))
        return self.model.actor.command(torch.as_tensor(mean, device=self.device)).cpu().numpy()

    def iterate(self) -> dict[str, float]:
        config, metrics, seen = self.config, [], []
        rounds = min(math.ceil(_UPDATES / (config.updates_per_step * self.env.num_envs)), 64)
        with one_blas_thread():
            for _ in range(rounds):
                seen.append(self._collect())
                with self.timing("update"):
                    while self.updates < int((self.steps - config.warmup) * config.updates_per_step):
                        metrics.append(self._learn())
                if self.steps >= config.steps > self.steps - self.env.num_envs:
                    break
        with self.timing("update"):
            seen = seen[:: math.ceil(len(seen) * self.env.num_envs / 256)]
            self.model.actor.inputs.update(seen)
            self.engine.refresh()
        return dict(zip(METRICS, np.mean(metrics, axis=0).tolist(), strict=True)) if metrics else {}

    def _collect(self) -> dict[str, Array]:
        """Take and store one step in every world. Returns the observations acted on."""
        obs = {name: part.copy() for name, part in self.obs.items()}  # The environment may reuse its arrays.
        with self.timing("inference"):
            # No random warm-up is needed: a new actor's actions are close to uniform.
            mean, log_std = self.engine.policy(obs)
            action = np.tanh(mean + np.exp(log_std) * self.rng.standard_normal(mean.shape, np.float32))
        reward, terminated, truncated, info = self.step_env(action)
        next_obs = self.obs
        if (timed_out := truncated & ~terminated).any():
            next_obs = {name: part.copy() for name, part in self.obs.items()}
            for name, final in stack(info["final_obs"][timed_out]).items():
                next_obs[name][timed_out] = final
        self.replay.add(obs, action, reward, next_obs, terminated)
        return obs

    def _learn(self) -> Metrics:
        config, actions = self.config, self.model.actor.actions
        to_go = max(1 - self.steps / config.steps, 0.0)
        rate = config.learning_rate * (to_go if config.anneal else 1.0)
        slots, weights = self.replay.draw(
            config.batch, self.rng, correction=1 - to_go * (1 - config.priority_correction)
        )
        metrics, errors = update(
            self.engine,
            OptimiserSteps(**{name: partial(adam.step, rate) for name, adam in self.optimisers.items()}),
            self.model.log_temperature,
            self.engine.prepare(self.replay.batch(slots, weights, config.gamma, config.n_step)),
            self.rng.standard_normal((2, config.batch, actions), np.float32),
            config.target_entropy * actions,
            config.tau,
        )
        self.replay.prioritise(slots, errors)
        self.updates += 1
        return metrics

    def load_weights(self, weights: dict[str, Any]) -> None:
        super().load_weights(weights)
        self.engine.refresh()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "optimisers": {name: adam.state_dict() for name, adam in self.optimisers.items()},
            "replay": self.replay.state_dict(),
            "updates": self.updates,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name, adam in self.optimisers.items():
            adam.load_state_dict(state["optimisers"][name])
        self.replay.load_state_dict(state["replay"])
        self.updates = state["updates"]
