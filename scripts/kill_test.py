"""Kill runs with SIGKILL at random moments, resume them, and compare each with a run that was never broken.

Every run is a fork of this process, which has already imported torch and loaded the kernels, so a kill costs
about two seconds. It needs a system with `fork`, and trains on one thread.
"""

import argparse
import hashlib
import itertools
import multiprocessing
import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import torch

import trundle
from trundle import BUILT_IN_TASKS
from trundle.runs.folder import RunFolder
from trundle.runs.metrics import read_metrics

SMALL = {
    "threads": 1,
    "env": {"pool": 32, "renew_steps": 64},
    "ppo": {"steps": 6144, "worlds": 16, "horizon": 32, "minibatch": 256, "epochs": 2, "hidden": [16]},
    "sac": {"steps": 6144, "worlds": 16, "batch": 32, "warmup": 128, "capacity": 2048, "hidden": [16]},
    "validation": {"episodes": 2, "times": 3},
    "report": {"episodes": 0},
}
MOMENTS = ("at any time", "in training", "in a checkpoint")


def fingerprint(folder: RunFolder) -> dict[str, Any]:
    """All that a run leaves, but for its clocks."""
    state = folder.load_checkpoint()
    assert state is not None
    weights = torch.cat([part.flatten().double() for part in state["learner"]["model"].values()])
    rows = read_metrics(folder.metrics)
    return {
        "weights": hashlib.sha256(weights.numpy().tobytes()).hexdigest(),
        "metrics": [{name: value for name, value in row.items() if not name.startswith("time/")} for row in rows],
        "policy": folder.policy.read_bytes(),
        "result": folder.read_result(),
        "files": sorted(path.name for path in folder.path.rglob("*") if "tfevents" not in path.name),
    }


def start(folder: RunFolder, settings: dict[str, Any]) -> Any:
    options = {"out": folder.path, "resume": True, **settings}
    process = multiprocessing.get_context("fork").Process(target=trundle.train, kwargs=options)
    process.start()
    return process


def half_written(folder: RunFolder) -> bool:
    return any(folder.path.glob("checkpoints/.*.partial.*"))


def kill(folder: RunFolder, settings: dict[str, Any], delay_s: float, in_checkpoint: bool) -> str | None:
    """Returns where the kill fell, or None if the run finished first."""
    process = start(folder, settings)
    process.join(delay_s)
    while in_checkpoint and process.is_alive() and not half_written(folder):
        time.sleep(0.001)
    process.kill()
    process.join()
    if process.exitcode > 0:
        sys.exit("A run failed by itself.")
    if folder.finished():
        return None
    if half_written(folder):
        return "in the middle of a checkpoint"
    if not (saved := folder.checkpoints()):
        return "before the first checkpoint"
    trained = int(saved[-1].stem.removeprefix("step-")) >= settings[settings["algo"]]["steps"]
    return "during export" if trained else "between checkpoints"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--tasks", nargs="+", default=list(BUILT_IN_TASKS))
    parser.add_argument("--algos", nargs="+", default=["ppo", "sac"])
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".* holds no run to resume")
    rng, places, identical = random.Random(args.seed), Counter[str](), 0
    cases = [{"task": task, "algo": algo, **SMALL} for task in args.tasks for algo in args.algos]
    cases = [case | {"env": {}} if case["task"] == "waypoints" else case for case in cases]  # It has no pool.
    with tempfile.TemporaryDirectory() as scratch:
        folders = (RunFolder(Path(scratch, str(number))) for number in itertools.count())
        for index, settings in enumerate(cases[: args.kills]):
            trundle.train(out=(unbroken := next(folders)).path, **settings)
            expected, began = fingerprint(unbroken), time.perf_counter()
            start(timed := next(folders), settings).join()  # Now that nothing is left to load.
            whole_s, training_s = time.perf_counter() - began, read_metrics(timed.metrics)[-1]["time/wall_s"]
            for number in range(index, args.kills, len(cases)):
                moment, place = MOMENTS[number // len(cases) % len(MOMENTS)], None
                while place is None:
                    delay_s = rng.uniform(0, whole_s if moment == "at any time" else training_s)
                    place = kill(folder := next(folders), settings, delay_s, moment == "in a checkpoint")
                start(folder, settings).join()
                found = fingerprint(folder) if folder.finished() else {}
                differing = [part for part in expected if found.get(part) != expected[part]]
                places[place] += 1
                identical += not differing
                verdict = f"DIFFERENT {', '.join(differing)}" if differing else "identical"
                print(f"{settings['task']} {settings['algo']}, killed {place}: {verdict}", flush=True)
    print(f"{identical} of {args.kills} identical ({', '.join(f'{count} {place}' for place, count in places.items())})")
    sys.exit(identical < args.kills)


if __name__ == "__main__":
    main()
