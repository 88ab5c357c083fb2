"""Any Gymnasium environment as a simulator, so that every verb works on it."""

import os
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.core.settings import Settings
from trundle.tasks.protocols import CannotDraw
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import GymConfig, Split, Suite, get_task

SUCCESS, TERMINATED, TIMEOUT = 1, 2, 3
SCORED_STEPS = 10_000
"""Ends a scored episode of an environment that is registered with no step limit, and might go on for ever."""


class _Weights(Settings):
    environment: float = 1.0


class GymSimulator(Simulator[GymConfig]):
    """A list of single environments. An episode succeeds when its last `info["is_success"]` says so."""

    outcomes = ("success", "terminated", "timeout")
    max_batch = 16

    def __init__(
        self,
        config: GymConfig,
        num_worlds: int,
        seed: int = 0,
        split: Split = "train",
        suite: Suite | None = None,
    ) -> None:
        super().__init__(config.model_copy(update={"weights": _Weights()}), num_worlds, seed, split, suite)
        self._envs = [self._make()]
        space = self._envs[0].action_space
        if not isinstance(space, gymnasium.spaces.Box):
            raise UserError(f"{config.id} has the action space {space}; trundle needs continuous (Box) actions.")
        self._envs += [self._make() for _ in range(num_worlds - 1)]
        self.observation_space, self.action_space = self._envs[0].observation_space, space
        self.step_s = 1 / self._envs[0].metadata.get("render_fps", 10)
        self.state = np.zeros(num_worlds, [("terminated", "?")]).view(np.recarray)
        self.obs = create_empty_array(self.observation_space, num_worlds)
        self._latest: list[Any] = [self.observation_space.sample()] * num_worlds

    def _make(self) -> gymnasium.Env[Any, Any]:
        get_task(self.config.id)  # Refuses an id that would import a module.
        try:
            env = gymnasium.make(self.config.id, **self.config.kwargs)
        except (gymnasium.error.Error, TypeError) as error:
            raise UserError(f"{self.config.id} cannot be made ({error}); check env.kwargs.") from None
        endless = self.split != "train" and not (env.spec and env.spec.max_episode_steps)
        return gymnasium.wrappers.TimeLimit(env, SCORED_STEPS) if endless else env

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        for world, key in zip(worlds, keys, strict=True):
            self._latest[world], _ = self._envs[world].reset(seed=int(key) >> 33)
        concatenate(self.observation_space, self._latest, self.obs)

    def _advance(self, actions: Array) -> None:
        for world in np.flatnonzero(self.outcome == RUNNING):
            action = actions[world].astype(self.action_space.dtype)
            self._latest[world], reward, terminated, truncated, info = self._envs[world].step(action)
            self._values[world, 0] = reward
            self.state["terminated"][world] = terminated
            if terminated or truncated:
                self.outcome[world] = SUCCESS if info.get("is_success") else TERMINATED if terminated else TIMEOUT
        concatenate(self.observation_space, self._latest, self.obs)

    def _clip(self, actions: Array) -> Array:
        return np.clip(actions, self.action_space.low, self.action_space.high)

    def truncated(self, worlds: Array) -> Array:
        return ~self.state["terminated"][worlds]

    def draw(self, world: int) -> Array:
        env = self._envs[world]
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise CannotDraw(f"{self.config.id} draws no pictures; use `trundle eval` instead.")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        # Only for this picture: some environments step far slower while they have a render mode.
        before, env.unwrapped.render_mode = env.unwrapped.render_mode, "rgb_array"
        try:
            return np.asarray(env.render(), np.uint8)
        except Exception as error:  # Each graphics library has errors of its own for a missing package or display.
            raise CannotDraw(f"{self.config.id} cannot be drawn: {str(error).rstrip('.')}.") from error
        finally:
            env.unwrapped.render_mode = before

    def readout(self, world: int) -> str:
        return ""

    def arrays(self) -> dict[str, Array]:
        return {"counts": self._counts}

    def restore(self, snapshot: Mapping[str, Array]) -> bool:
        super().restore(snapshot)
        return False  # Another library's state cannot be copied.

    def close(self) -> None:
        for env in self._envs:
            env.close()
