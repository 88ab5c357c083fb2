"""Train with ten times the worlds, obstacles, steps, map or people, and see how CPU time and memory grow.

Each case is a fresh process on one thread. Memory is its peak beyond what imports and kernels take.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from trundle.core import threads
from trundle.core.settings import merge
from trundle.runs.config import resolve
from trundle.runs.folder import RunFolder

_FOLLOW = {"task": "follow", "env": {"sensors": "lidar", "rocks": 7}}
_BASE = {"steps": 204_800, "ppo": {"worlds": 320, "horizon": 32}, "validation": {"episodes": 0}}
_PIXEL_M, _ROOM = 0.05, 160


def _rooms(folder: str, rows: int, columns: int) -> dict[str, Any]:
    """Settings for a map of rooms 8 m across, with a door in each wall."""
    room = np.full((_ROOM, _ROOM), 255, np.uint8)
    room[:3, 30:] = room[30:, :3] = 0
    cv2.imwrite(path := f"{folder}/{rows}.png", np.tile(room, (rows, columns)))
    return {"task": "navigate", "preset": "turtlebot4", "env": {"map": path, "pixel_m": _PIXEL_M}}


def _groups(folder: str) -> list[dict[str, dict[str, Any]]]:
    """In each, a case and then those with ten times something, by their names."""
    small = _rooms(folder, 6, 6)
    follow = {
        "`follow`": {},
        "10 x worlds, as long in each": {"ppo": {"worlds": 3200}, "steps": 2_048_000},
        "10 x obstacles": {"env": {"rocks": 70}},
        "10 x steps": {"steps": 2_048_000},
    }
    return [
        {name: merge(_FOLLOW, changes) for name, changes in follow.items()},
        {"`turtlebot4` on 2,300 m²": small, "10 x area": _rooms(folder, 18, 20)},
        {name: merge(small, {"env": {"people": count}}) for name, count in (("With 6 people", 6), ("10 x people", 60))},
    ]


_WARM_UP = {"steps": 128, "env": {"pool": 4}, "ppo": {"worlds": 4}}
_SLACK = 1.25
"""For the noise between two timings."""


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(settings: dict[str, Any]) -> tuple[float, float, float]:
    """CPU seconds, megabytes, and the megabytes of those that came in the run's second half."""
    from trundle.runs.training import Training

    peaks: list[float] = []
    warm_up = merge(settings, _WARM_UP)
    if "map" in settings["env"]:  # So that the map itself counts.
        warm_up = merge(warm_up, _rooms(str(Path(settings["env"]["map"]).parent), 2, 2))
    for layer in (warm_up, settings):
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
    too_steep = []
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for group in _groups(folder):
            base = None
            for name, settings in group.items():
                seconds, memory, late = pool.apply(measure, [merge(_BASE, settings)])
                base = base or (seconds, memory)
                slower, larger = seconds / base[0], memory / base[1]
                print(
                    f"| {name} | {seconds:.1f} | {slower:.1f} | {memory:.0f} | {larger:.1f} | {late:.0f} |", flush=True
                )
                if max(slower, larger) > 10 * _SLACK or (name == "10 x steps" and larger > _SLACK):
                    too_steep.append(name)
    if too_steep:
        sys.exit(f"Grew faster than the work: {'; '.join(too_steep)}.")


if __name__ == "__main__":
    main()
