"""Tune `baseline:mppi` for `follow --preset person` on validation worlds: python scripts/tune_person_baseline.py.

An evolution strategy, which goes on from the present tuning. Each generation meets new worlds.
"""

import argparse
import dataclasses
import time
from functools import partial

import numpy as np
import tomli_w

from trundle.core.files import write_text
from trundle.evaluate.episodes import run_episodes
from trundle.tasks.follow.config import TASK
from trundle.tasks.follow.person.baseline import TUNED, TUNING_FILE, follower

BOUNDS = {"horizon": (1.2, 4.0), "discount": (0.05, 0.9)}
NAMES = ("slack", "fade", "trail", "follow", "face", "reverse", "horizon", "temperature", "discount")
NAMES += ("person", "person_space", "person_doubt", "person_collision", "obstacle")
WORLDS = {"patience": 4.0, "crowd": {"ignore": (0.0, 0.35)}, "lidar": {"beams": 120}}
POPULATION, KEPT, EPISODES = 8, 3, 32
FARTHEST_M = 2.2  # Hanging back is no way to win.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-seconds", type=float, default=480)
    seconds, random = parser.parse_args().cpu_seconds, np.random.default_rng(0)
    simulator = TASK.simulate(TASK.configure("person", WORLDS), EPISODES, split="validation")
    names, mean = NAMES, np.log([getattr(TUNED, name) for name in NAMES])
    low, high = np.log([BOUNDS.get(name, (1e-3, 1e3)) for name in names]).T

    def tuning(logs: np.ndarray):
        return dataclasses.replace(
            TUNED, **{name: float(f"{x:.3g}") for name, x in zip(names, np.exp(logs), strict=True)}
        )

    def fitness(logs: np.ndarray) -> float:
        score = run_episodes("follow", simulator, partial(follower, tuning=tuning(logs)), EPISODES)
        lasted = np.mean([episode.steps for episode in score.episodes]) / 1e3  # Tells failures apart.
        return score.success_rate + lasted - max(score.figures["mean_distance_m"] - FARTHEST_M, 0.0)

    fitness(mean)  # Compiles.
    began = time.process_time()
    while (used := (time.process_time() - began) / seconds) < 1.0:
        simulator.reseed(int(random.integers(1, 2**31)))
        steps = random.normal(0.0, 0.7 - 0.35 * used, (POPULATION // 2, len(mean)))
        tried = np.clip(mean + np.vstack([steps, -steps]), low, high)
        scores = np.array([fitness(logs) for logs in tried])
        mean = tried[np.argsort(-scores)[:KEPT]].mean(axis=0)
        print(f"{used:.0%} of the time: mean {scores.mean():.3f}, best {scores.max():.3f}", flush=True)
    values = {name: getattr(tuning(mean), name) for name in names}
    write_text(TUNING_FILE, "# From scripts/tune_person_baseline.py.\n" + tomli_w.dumps(values))


if __name__ == "__main__":
    main()
