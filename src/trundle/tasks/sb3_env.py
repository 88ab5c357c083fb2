"""The batched simulator as a Stable-Baselines3 `VecEnv`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv

from trundle.core.portable import Array


class SB3Env(VecEnv):
    """Wraps a vector environment that resets in the same step."""

    def __init__(self, batch: VectorEnv[Any, Any, Any]) -> None:
        self.batch = batch
        self._returns, self._lengths = np.zeros(batch.num_envs), np.zeros(batch.num_envs, int)
        super().__init__(batch.num_envs, batch.single_observation_space, batch.single_action_space)

    def reset(self) -> Any:
        obs, _ = self.batch.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._returns[:] = self._lengths[:] = 0
        return obs

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, Any]]]:
        obs, rewards, terminated, truncated, info = self.batch.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        done = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for world in np.flatnonzero(done):
            infos[world] = {
                **{key: value[world] for key, value in info["final_info"].items() if not key.startswith("_")},
                "terminal_observation": info["final_obs"][world],
                "TimeLimit.truncated": bool(truncated[world] and not terminated[world]),
                "episode": {"r": float(self._returns[world]), "l": int(self._lengths[world])},
            }
        self._returns[done] = self._lengths[done] = 0
        return obs, rewards, done, infos

    def close(self) -> None:
        self.batch.close()

    def get_images(self) -> Any:
        return self.batch.render()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.batch, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.batch, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        """The worlds share one object, so the method runs once."""
        result = getattr(self.batch, method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]], indices: Any = None) -> Any:
        return [False for _ in self._get_indices(indices)]
