"""Tune `navigate`'s baselines for the Jackal on validation worlds, and check them on other robots.

    python scripts/tune_navigate_baselines.py tune mppi-predict --seconds 400
    python scripts/tune_navigate_baselines.py check

`tune` starts from the shipped values and writes its own over them. It is an evolution strategy on their logarithms.
Every generation has new worlds, the same for all its candidates, so it cannot learn a set of worlds by heart.
"""

import argparse
import dataclasses
import time
from functools import partial

import numpy as np
import tomli_w

from trundle.control import mppi
from trundle.core.files import write_text
from trundle.core.settings import read_toml
from trundle.evaluate.episodes import run_episodes
from trundle.tasks.navigate import baseline, baseline_tuning
from trundle.tasks.navigate.config import TASK

NOBODY = {"randomise": {"density": 0, "halls": 0}}
BUSY = NOBODY | {"crowd": {"density": 0.1, "ignore": 0.5}}
WORLDS = {"empty": ("jackal", NOBODY), "people": ("jackal", BUSY), "crossing": ("crossing", {})}
EPISODES = {"empty": 6, "people": 24, "crossing": 24}
OTHER_ROBOTS = {"turtlebot4": ("turtlebot4", NOBODY), "barn": ("barn", {})}
SLOWNESS = 0.04
"""What a success costs for each time that the route could have been driven at full speed. A failure costs 1."""
NEAR_MISS = 0.3
"""And for all but touching someone. It tells lucky candidates from good ones in far fewer episodes."""
CANDIDATES, PARENTS = 12, 4

DWA = {
    "top_speed": (0.3, 1.0),
    "top_turn": (0.2, 1.0),
    "reverse": (0.02, 1.0),
    "window": (0.05, 1.0),
    "horizon": (0.4, 3.0),
    "aim": (0.2, 2.0),
    "margin": (0.005, 0.3),
    "comfort": (0.05, 2.0),
    "clearance": (0.02, 5.0),
    "heading": (0.02, 3.0),
}
MPPI = {
    "horizon": (1.0, 4.0),
    "temperature": (0.005, 1.0),
    "speed_noise": (0.05, 1.0),
    "turn_noise": (0.03, 1.0),
    "top_speed": (0.4, 1.0),
    "path_align": (1.0, 4.0),
    "path_angle": (0.1, 1.2),
    "path_comfort": (0.03, 0.5),
    "margin": (0.02, 0.25),
    "collision": (3.0, 300.0),
    "inflation": (0.1, 1.5),
    "obstacle": (0.1, 100.0),
    "haste": (0.03, 10.0),
    "reverse": (0.03, 10.0),
    "effort": (0.005, 2.0),
    "discount": (0.1, 0.95),
}
PEOPLE = {
    "person_margin": (0.01, 0.4),
    "person_collision": (1.0, 300.0),
    "person_space": (0.1, 2.0),
    "person": (0.5, 200.0),
    "person_haste": (0.02, 3.0),
    "person_delay": (0.02, 1.0),
    "person_doubt": (0.02, 1.0),
}
SEARCHES = {
    "dwa": (baseline.Tuning, DWA),
    "mppi": (mppi.Tuning, MPPI),
    "mppi-predict": (mppi.Tuning, MPPI | PEOPLE),
}


def simulate(preset, settings, episodes, seed):
    return TASK.simulate(TASK.configure(preset, settings), episodes, seed, "validation")


def cost(name, tuning, simulator):
    score = run_episodes("navigate", simulator, partial(TASK.baseline(name), tuning=tuning), simulator.num_worlds)
    measures, success = simulator.measures(), [episode.outcome == "success" for episode in score.episodes]
    slowness = measures["seconds"] * simulator.max_speed / measures["route_m"]
    nearness = np.nan_to_num(np.exp(-measures.get("least_person_m", np.inf) / 0.15))
    return np.where(success, SLOWNESS * slowness + NEAR_MISS * nearness, 1.0).mean()


def tune(name, seconds, spread, seed):
    kind, bounds = SEARCHES[name]
    shipped = dataclasses.asdict(kind(**baseline_tuning.tuned(name)))
    low, high = np.log(list(bounds.values())).T
    mean = np.clip((np.log([shipped[key] for key in bounds]) - low) / (high - low), 0, 1)
    weights = np.log(PARENTS + 0.5) - np.log(np.arange(1, PARENTS + 1))
    simulators = {world: simulate(*WORLDS[world], count, seed) for world, count in EPISODES.items()}
    random, started, means = np.random.default_rng(seed), time.process_time(), []

    def values(point):
        return {
            key: float(f"{value:.3g}") for key, value in zip(bounds, np.exp(low + point * (high - low)), strict=True)
        }

    while (spent := (time.process_time() - started) / seconds) < 1:
        for simulator in simulators.values():
            simulator.reseed(1000 * (seed + 1) + len(means))
        steps = spread * (1 - 0.5 * spent) * random.normal(size=(CANDIDATES // 2, len(mean)))
        points = np.vstack([mean + steps, mean - steps])
        costs = np.array(
            [[cost(name, kind(**values(point.clip(0, 1))), one) for one in simulators.values()] for point in points]
        )
        mean = np.average(points[np.argsort(costs.sum(axis=1))[:PARENTS]], axis=0, weights=weights).clip(0, 1)
        means.append(mean)
        print(len(means), dict(zip(simulators, costs.mean(axis=0).round(3).tolist(), strict=True)), flush=True)
        # Each generation's ranking is noisy, and the mean of the last third is steadier than the last.
        found = values(np.mean(means[2 * len(means) // 3 :], axis=0))
        write_text(baseline_tuning.FILE, tomli_w.dumps(read_toml(baseline_tuning.FILE) | {name: found}))


def check(names, episodes):
    print("| Worlds | Baseline | Success | Failures | Time | CPU for a step |\n|---|---|---|---|---|---|")
    for world, (preset, settings) in (WORLDS | OTHER_ROBOTS).items():
        simulator = simulate(preset, settings, episodes, seed=0)
        simulator.start()
        for name in names:
            TASK.baseline(name)(simulator)(simulator)  # Compiles.
            started = time.process_time()
            score = run_episodes("navigate", simulator, TASK.baseline(name), episodes)
            each = (time.process_time() - started) / sum(episode.steps for episode in score.episodes)
            failures = ", ".join(f"{count} {word}" for word, count in score.circumstances.items())
            seconds = score.figures["mean_time_s"] or np.nan
            print(
                f"| {world} | {name} | {score.success_rate:.1%} | {failures} | {seconds:.1f} s | {1e6 * each:.0f} µs |"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("verb", choices=("tune", "check"))
    parser.add_argument("baselines", nargs="*", default=list(SEARCHES))
    parser.add_argument("--seconds", type=float, default=400, help="of CPU, to tune each baseline for")
    parser.add_argument("--spread", type=float, default=0.15, help="of the first generation, as a share of each range")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=300, help="to check on")
    args = parser.parse_args()
    if args.verb == "check":
        check(args.baselines, args.episodes)
    for name in args.baselines if args.verb == "tune" else ():
        tune(name, args.seconds, args.spread, args.seed)
