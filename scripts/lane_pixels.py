"""The write-up's experiment: learn from pixels with the Hough reward and with gym-donkeycar's, three seeds each."""

import argparse
import csv
import tempfile

import trundle

REWARDS = {"Hough": {"detector": "hough"}, "gym-donkeycar's": {"reward": "donkey"}}
CHECKS = 4


def row(reward: str, looks: str, seed: int, steps: int) -> str:
    env = {"preset": "generated_track", "env": REWARDS[reward] | {"looks": looks}}
    scoring = {"validation": {"times": CHECKS, "episodes": 4}, "report": {"episodes": 10}}
    with tempfile.TemporaryDirectory() as folder:
        run = trundle.train(config="lane-pixels", out=f"{folder}/run", seed=seed, steps=steps, **env, **scoring)
        with (run.path / "metrics.csv").open() as file:
            checks = [line for line in csv.DictReader(file) if line["validation/success"]]
    first = next((line for line in checks if float(line["validation/success"]) >= 0.5), None)
    lapped = f"{float(first['time/cpu_s']):.0f} s" if first else "never"
    lap = f"{run.score['lap_time_s']:.1f} s" if run.score["lap_time_s"] else ""
    cells = reward, seed, f"{run.score['success_rate']:.0%}", lap, lapped, f"{float(checks[-1]['time/cpu_s']):.0f} s"
    return "| " + " | ".join(map(str, cells)) + " |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=48_000)
    parser.add_argument("--looks", default="plain")
    args = parser.parse_args()
    print("| Reward | Seed | Laps | Lap time | CPU time to lap half | CPU time in all |\n|---|---|---|---|---|---|")
    for seed in args.seeds:
        for name in REWARDS:
            print(row(name, args.looks, seed, args.steps), flush=True)
