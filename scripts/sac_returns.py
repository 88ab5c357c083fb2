"""Pendulum's return after the same number of updates: uniform replay, prioritised replay and Stable-Baselines3."""

import argparse
from collections.abc import Callable, Iterator

import gymnasium
import numpy as np
import stable_baselines3

from trundle.core.portable import Array
from trundle.learn.config import NetConfig
from trundle.learn.sac.config import SACConfig
from trundle.learn.sac.learner import SAC

ENV, WARMUP, RATE, EPISODES = "Pendulum-v1", 256, 1e-3, 32
Act = Callable[[Array], Array]


def mean_return(act: Act) -> float:
    """Of deterministic actions, from the same starts for every learner."""
    envs = gymnasium.make_vec(ENV, EPISODES)
    obs, total = envs.reset(seed=10**6)[0], 0.0
    for _ in range(200):
        obs, rewards, *_ = envs.step(act(obs))
        total += float(np.mean(rewards))
    return total


def trundle(replay: str, seed: int, marks: list[int]) -> Iterator[Act]:
    settings = {"steps": WARMUP + marks[-1], "warmup": WARMUP, "learning_rate": RATE, "replay": replay}
    learner = SAC(gymnasium.make(ENV), SACConfig(updates_per_step=1, **settings), NetConfig(), seed)
    for mark in marks:
        while learner.updates < mark:
            learner.iterate()
        yield learner.act


def peer(seed: int, marks: list[int]) -> Iterator[Act]:
    model = stable_baselines3.SAC("MlpPolicy", ENV, RATE, learning_starts=WARMUP, seed=seed, device="cpu")
    for mark in marks:
        model.learn(WARMUP + mark - model.num_timesteps, reset_num_timesteps=False)
        yield lambda obs: model.predict(obs, deterministic=True)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", nargs="+", default=["uniform", "prioritised", "sb3"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--updates", nargs="+", type=int, default=[1600, 2400, 3200], help="rising multiples of 16")
    args = parser.parse_args()
    print("learner", "seed", *args.updates, sep="\t")
    for name in args.learners:
        for seed in args.seeds:
            stages = peer(seed, args.updates) if name == "sb3" else trundle(name, seed, args.updates)
            print(name, seed, *(round(mean_return(act)) for act in stages), sep="\t", flush=True)


if __name__ == "__main__":
    main()
