"""What every learner offers to the code that runs it."""

import os
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from torch import nn

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.learn.config import NetConfig
from trundle.learn.models.networks import ActorBase
from trundle.learn.spaces import action_bounds, choices, named


class Model(nn.Module):
    """All of a learner's weights."""

    actor: ActorBase


class Learner(ABC):
    """Learns from a single environment, or a vector environment that resets in the same step."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any],
        config: Any,
        net: NetConfig,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        if isinstance(single := env, gymnasium.Env):
            env = SyncVectorEnv([lambda: single], autoreset_mode=AutoresetMode.SAME_STEP)
        assert isinstance(env, VectorEnv)
        if env.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP:
            raise UserError("Learners need a vector environment made with autoreset_mode=AutoresetMode.SAME_STEP.")
        self.env, self.config, self.device = env, config, torch.device(device)
        self.action_space: Any = env.single_action_space
        if not choices(self.action_space):
            self._middle, self._half_range = action_bounds(self.action_space)
            box: Any = self.action_space
            self._is_unit = bool((box.low == -1).all() and (box.high == 1).all())
        with torch.random.fork_rng(devices=[]), threads.using(1):  # Orthogonal weights round by thread count.
            torch.manual_seed(seed)
            self.model: Any = self.make_model(env.single_observation_space, self.action_space, config, net)
        self.model.to(self.device)
        self.rng = np.random.default_rng(seed)
        """The learner's only source of randomness, on any device."""
        self.steps = 0
        self.seconds: dict[str, float] = defaultdict(float)
        """Wall time so far, by part: simulator, inference and update."""
        self.obs: dict[str, Array] = named(env.reset(seed=seed)[0])

    @staticmethod
    @abstractmethod
    def make_model(observation_space: Any, action_space: Any, config: Any, net: NetConfig) -> Model:
        """Fresh networks."""

    @abstractmethod
    def iterate(self) -> dict[str, float]:
        """Collect and learn for a fraction of a second, and return metrics to log, such as "loss/critic"."""

    def act(self, obs: Any) -> Array:
        """The deterministic actions for a batch of observations, within the environment's bounds."""
        actor = self.model.actor
        with torch.no_grad():
            return actor.command(actor.distribution(actor.inputs.tensors(obs))[0]).cpu().numpy()

    def driver(self) -> Callable[[Any], Array]:
        """`act` for a batch of episodes that have just begun, with whatever it must remember of them."""
        return self.act

    def _in_bounds(self, unit_actions: Array) -> Array:
        if choices(self.action_space):
            return unit_actions.argmax(axis=1) + self.action_space.start
        actions = unit_actions.reshape(-1, *self._middle.shape)
        if self._is_unit:
            return actions.clip(-1.0, 1.0)
        return (self._middle + self._half_range * actions).clip(self.action_space.low, self.action_space.high)

    def step_env(self, unit_actions: Array) -> tuple[Array, Array, Array, dict[str, Any]]:
        """Step with (worlds, actions) in units of [-1, 1], or with a one at each choice, and move `obs` on.

        Returns rewards, terminated, truncated and info.
        """
        actions = self._in_bounds(unit_actions)
        with self.timing("simulator"):
            obs, rewards, terminated, truncated, info = self.env.step(actions)
        if not np.isfinite(rewards).all():
            raise UserError("A reward is NaN or infinite; check the environment and the reward weights.")
        self.obs = named(obs)
        self.steps += len(rewards)
        return rewards, terminated, truncated, info

    def tune(self, config: Any) -> None:
        """Go on under a config that differs only in its `ramping` settings."""
        self.config = config

    def restart(self, obs: Any) -> None:
        """The environment has been reset behind the learner's back, and shows `obs`."""
        self.obs = named(obs)

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[part] += time.perf_counter() - start

    def load_weights(self, weights: dict[str, Any]) -> None:
        """Take the `state_dict` of a model of the same shape."""
        check_weights(self.model, weights)
        self.model.load_state_dict(weights)

    def state_dict(self) -> dict[str, Any]:
        """All that an exact resume needs, apart from the environment. Subclasses add theirs."""
        rng = self.rng.bit_generator.state
        rng = {**rng, "state": {key: str(value) for key, value in rng["state"].items()}}  # 128 bits.
        return {"model": self.model.state_dict(), "steps": self.steps, "random": rng, "obs": self.obs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.load_weights(state["model"])
        words = {key: int(value) for key, value in state["random"]["state"].items()}
        self.rng.bit_generator.state = {**state["random"], "state": words}
        self.steps = state["steps"]
        self.obs = {name: np.array(np.asarray(part)) for name, part in state["obs"].items()}


def check_weights(model: nn.Module, weights: dict[str, Any]) -> None:
    """Refuse a `state_dict` of another shape, before any of it is loaded."""
    own = model.state_dict()
    for name in sorted(own.keys() | weights.keys()):
        here, there = (tuple(side[name].shape) if name in side else "absent" for side in (own, weights))
        if here != there:
            raise UserError(
                f"The stored network does not fit this one ({name} is {there} there and {here} here); "
                "use the same learner, sensors and layers."
            )


def check_memory(needed: int, what: str, fix: str) -> None:
    """Refuse, before allocating, what needs more bytes than the machine has."""
    if hasattr(os, "sysconf") and needed > (memory := os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")):
        raise UserError(f"{what} needs {needed / 1e9:,.1f} GB and this machine has {memory / 1e9:.1f} GB; {fix}.")
