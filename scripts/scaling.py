"""Train with ten times the worlds, the obstacles or the steps, and see how CPU time and memory grow.

Each case is a fresh process on one thread. Memory is its peak beyond what imports and kernels take.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from contextlib import closing
from typing import Any

from trundle.core import threads
from trundle.core.settings import merge
from trundle.runs.config import resolve
from trundle.runs.folder import RunFolder

_BASE = {
    "task": "follow",
    "steps": 204_800,
    "env": {"sensors": "lidar", "rocks": 7},
    "ppo": {"worlds": 320, "horizon": 32},
    "validation": {"episodes": 0},
}
CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "base": (1, {}),
    "10 x worlds, as long in each": (10, {"ppo": {"worlds": 3200}, "steps": 2_048_000}),
    "10 x obstacles": (10, {"env": {"rocks": 70}}),
    "10 x steps": (10, {"steps": 2_048_000}),
}
"""How much more work each is, and its settings."""
_WARM_UP = {"steps": 128, "env": {"pool": 4}, "ppo": {"worlds": 4}}
_SLACK = 1.25
"""For the noise between two timings."""


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(settings: dict[str, Any]) -> tuple[float, float, float]:
    """CPU seconds, megabytes, and the megabytes of those that came in the run's second half."""
    from trundle.runs.training import Training

    peaks: list[float] = []
    for layer in (merge(settings, _WARM_UP), settings):
        peaks.clear()
        start, floor = time.process_time(), peak_mb()
        with (
            tempfile.TemporaryDirectory() as path,
            threads.using(1),
            closing(Training(resolve(layer), RunFolder(path), None)) as training,
        ):
            training.run(lambda progress: peaks.append(peak_mb()))
    return time.process_time() - start, peaks[-1] - floor, peaks[-1] - peaks[len(peaks) // 2]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Case | CPU seconds | Ratio | Memory, MB | Ratio | Of it, in the second half |\n|---|---|---|---|---|---|")
    base, too_steep = None, []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, (work, settings) in CASES.items():
            seconds, memory, late = pool.apply(measure, [merge(_BASE, settings)])
            base = base or (seconds, memory)
            slower, larger = seconds / base[0], memory / base[1]
            print(f"| {name} | {seconds:.1f} | {slower:.1f} | {memory:.0f} | {larger:.1f} | {late:.0f} |", flush=True)
            if max(slower, larger) > work * _SLACK or (name == "10 x steps" and larger > _SLACK):
                too_steep.append(name)
    if too_steep:
        sys.exit(f"Grew faster than the work: {'; '.join(too_steep)}.")


if __name__ == "__main__":
    main()
