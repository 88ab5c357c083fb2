"""PPO with a GRU. It learns from short sequences, each of which begins at the state that the rollout had there."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trundle.core.portable import Array
from trundle.learn.adam import Adam
from trundle.learn.config import NetConfig
from trundle.learn.models.dense import one_blas_thread
from trundle.learn.models.memory import MEMORY, RecurrentActor
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.ppo.fused import Samples
from trundle.learn.ppo.fused_memory import CARRIED, RecurrentFusedEngine
from trundle.learn.ppo.learner import PPO, ActorCritic, TorchEngine
from trundle.learn.ppo.mirror import Mirror
from trundle.learn.spaces import named

_AFTER = "memory/after"


class RecurrentTorchEngine(TorchEngine):
    """`RecurrentFusedEngine` for any encoder and device, by autograd."""

    def __init__(self, model: ActorCritic, optimiser: Adam, config: PPOConfig) -> None:
        super().__init__(model, optimiser, config)
        assert isinstance(model.actor, RecurrentActor)
        self._actor = model.actor
        shapes = {MEMORY: (config.memory,), _AFTER: (config.memory,), CARRIED: ()}
        self.layout |= {name: (shape, np.dtype(np.float32)) for name, shape in shapes.items()}

    @torch.no_grad()
    def encode(self, obs: Mapping[str, Array], into: dict[str, Array] | None = None) -> dict[str, Array]:
        self._set_training(False)
        raw, gru = self._inputs.tensors(obs), self._actor.gru
        after = gru(gru.reading(self._actor.features(self._inputs(raw))), raw[MEMORY])
        inputs = {**obs, _AFTER: after.cpu().numpy()}
        for name in inputs if into else ():
            into[name][...] = inputs[name]  # type: ignore[index]
        return inputs

    def state_after(self, inputs: Mapping[str, Array]) -> Array:
        return inputs[_AFTER]

    @torch.no_grad()
    def policy(self, inputs: Mapping[str, Array]) -> tuple[Array, Array]:
        self._set_training(False)
        raw = self._inputs.tensors(inputs)
        mean, log_std = self._actor.decide(torch.cat([raw[_AFTER], self._actor.features(self._inputs(raw))], dim=1))
        return mean.cpu().numpy(), log_std.detach().cpu().numpy()

    def _value(self, inputs: Mapping[str, Array], indices: Any) -> Tensor:
        raw = self._inputs.tensors({name: part[indices] for name, part in inputs.items()})
        return self._model.value(self._inputs(raw), raw[_AFTER])

    def _outputs(self, inputs: Mapping[str, Array], indices: Array) -> tuple[Tensor, Tensor, Tensor]:
        raw = self._inputs.tensors({name: part[indices.ravel()] for name, part in inputs.items()})
        scaled, gru, sequences = self._inputs(raw), self._actor.gru, indices.shape[1]
        features, states = self._actor.features(scaled), [raw[MEMORY][:sequences]]
        for read, carried in zip(gru.reading(features).split(sequences), raw[CARRIED].split(sequences), strict=True):
            states.append(gru(read, states[-1] * carried[:, None]))
        after = torch.cat(states[1:])
        return *self._actor.decide(torch.cat([after, features], dim=1)), self._model.value(scaled, after)


class RecurrentPPO(PPO):
    engine: RecurrentFusedEngine | RecurrentTorchEngine
    engines = RecurrentFusedEngine, RecurrentTorchEngine

    def __init__(self, env: Any, config: PPOConfig, net: NetConfig, seed: int = 0, device: str = "cpu") -> None:
        super().__init__(env, config, net, seed, device)
        self.memory = np.zeros((2 if self._mirror else 1, self.env.num_envs, config.memory), np.float32)
        """Each world's state before the next rollout. Its mirror image has seen other things, and has its own."""

    def act(self, obs: Any) -> Array:
        """As at the start of an episode."""
        return self.driver()(obs)

    def driver(self) -> Callable[[Any], Array]:
        memory = None

        def drive(obs: Any) -> Array:
            nonlocal memory
            parts = named(obs)
            if memory is None:
                memory = np.zeros((len(next(iter(parts.values()))), self.config.memory), np.float32)
            with one_blas_thread():
                inputs = self.engine.encode(parts | {MEMORY: memory})
            memory = self.engine.state_after(inputs)
            return self._mean_action(inputs)

        return drive

    def _store(self, obs: Mapping[str, Array], row: int) -> dict[str, Array]:
        side, step = divmod(row, self.config.horizon)
        self._inputs[CARRIED][row] = ~self._ended[step - 1] if step else 1.0
        before = self._state_carried(row - 1) if step else self.memory[side]
        return super()._store({**obs, MEMORY: before}, row)

    def _state_carried(self, row: int) -> Array:
        """The state that the next step gets from this row of the rollout."""
        return self.engine.state_after(self._inputs)[row] * ~self._ended[row % self.config.horizon, :, None]

    def _store_images(self, mirror: Mirror, steps: list[dict[str, Array]]) -> None:
        self._store_share(0, len(steps), mirror, steps)  # Each needs the one before.

    def _following(self, obs: Mapping[str, Array], steps: Any) -> dict[str, Array]:
        before = self.engine.state_after(self._inputs)[: self.config.horizon][steps]
        return self.engine.encode({**obs, MEMORY: before})

    def _collect(self, inputs: Mapping[str, Array]) -> tuple[Samples, list[dict[str, Array]], dict[str, float]]:
        collected = super()._collect(inputs)
        for side in range(len(self.memory)):
            self.memory[side] = self._state_carried((side + 1) * self.config.horizon - 1)
        return collected

    def _minibatches(self, count: int, size: int) -> Iterator[Array]:
        """Each is (steps, sequences)."""
        length, worlds = min(self.config.sequence, self.config.horizon), self.env.num_envs
        for sequences in super()._minibatches(count // length, max(size // length, 1)):
            stretch, world = np.divmod(sequences, worlds)
            yield (stretch * length + np.arange(length)[:, None]) * worlds + world

    def restart(self, obs: Any) -> None:
        super().restart(obs)
        self.memory[...] = 0.0

    def load_weights(self, weights: dict[str, Any]) -> None:
        """A plain network's weights serve too. It then acts as it did, until it learns to read the state."""
        fresh = {name: part for name, part in self.model.state_dict().items() if name.startswith("actor.gru.")}
        if not fresh.keys() & weights.keys():
            first_layers = weights.keys() & {"actor.head.0.weight", "critic.0.weight"}
            padding = (self.config.memory, 0)
            weights = weights | fresh | {name: torch.nn.functional.pad(weights[name], padding) for name in first_layers}
        super().load_weights(weights)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"memory": self.memory}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.memory[...] = np.asarray(state["memory"])
