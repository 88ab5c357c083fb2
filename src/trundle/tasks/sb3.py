"""`trundle.make_sb3_env`. Stable-Baselines3 is no dependency, so it is imported only by a call."""

from typing import Any

from gymnasium.vector import AutoresetMode

from trundle.tasks.envs import make_batch


def make_sb3_env(task: str, num_envs: int, **settings: Any) -> Any:
    """`num_envs` worlds of a task as a Stable-Baselines3 `VecEnv`. `settings` are those of `gymnasium.make`."""
    from trundle.tasks.sb3_env import SB3Env

    return SB3Env(make_batch(num_envs, task, autoreset_mode=AutoresetMode.SAME_STEP, **settings))
