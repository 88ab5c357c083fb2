"""CPU seconds on one thread until the last 100 training episodes of LunarLander-v3 return 200 on average.

python scripts/lunar_lander.py trundle|sb3 SEED [MOST_SECONDS]
"""

import sys
import time
from collections import deque
from collections.abc import Iterator

import numpy as np

from trundle.core import threads
from trundle.runs.config import resolve
from trundle.runs.folder import RunFolder
from trundle.runs.training import Training

ID, SOLVED, WINDOW = "LunarLander-v3", 200, 100
Progress = Iterator[tuple[int, list[float]]]
"""Steps and the latest returns, after each round of learning."""


def ours(seed: int) -> Progress:
    training = Training(resolve({"task": ID, "seed": seed, "validation": {"episodes": 0}}), RunFolder(""), None)
    simulator, returns = training.env.simulator, deque[float](maxlen=WINDOW)
    step = simulator.step

    def counted(actions: np.ndarray) -> np.ndarray:
        rewards = step(actions)
        returns.extend(simulator.returns(simulator.ended).sum(axis=1))
        return rewards

    simulator.step = counted
    while training.learner.steps < training.config.ppo.steps:
        training.learner.iterate()
        yield training.learner.steps, list(returns)


def theirs(seed: int) -> Progress:
    """With RL Baselines3 Zoo's settings for PPO."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    settings = {"n_steps": 1024, "batch_size": 64, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01}
    model = PPO("MlpPolicy", make_vec_env(ID, 16, seed), seed=seed, device="cpu", **settings)
    yield 0, []
    while model.num_timesteps < 1_000_000:
        model.learn(1, reset_num_timesteps=False)
        yield model.num_timesteps, [episode["r"] for episode in model.ep_info_buffer]


def race(progress: Progress, most_seconds: float) -> str:
    next(progress)  # Imports and compiling are left out.
    start = time.process_time()
    for steps, returns in progress:
        seconds, mean = time.process_time() - start, np.mean(returns or [np.nan])
        line = f"{mean:.0f} after {steps:,} steps and {seconds:.0f} s"
        if len(returns) == WINDOW and mean >= SOLVED:
            return f"solved: {line}"
        if seconds > most_seconds:
            break
    return f"not solved: {line}"


if __name__ == "__main__":
    who, seed, *limit = sys.argv[1:]
    with threads.using(1):
        print(who, seed, race({"trundle": ours, "sb3": theirs}[who](int(seed)), float(*limit or ["inf"])))
