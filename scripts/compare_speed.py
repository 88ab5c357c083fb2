"""Time this checkout beside another, such as `git worktree add ../release 4613ff3`, and print the ratios.

Each version has a process of its own, and they take turns, so that changes in the machine's load fall on both.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

WILLOW = "maps/ros/willow/willow-2010-02-18-0.10.yaml"
_TURNS, _TURN_S = 5, 1.0
_steps: list[Callable[[], int]] = []


def _use(source: Path) -> None:
    sys.path.insert(0, str(source))


def _process(source: Path) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _use, (source,))


def _simulator_rate(task: str, worlds: int, settings: dict[str, Any]) -> float:
    import gymnasium
    import numpy as np

    import trundle  # noqa: F401  It registers the tasks.

    if not _steps:
        batch, random = gymnasium.make_vec(f"trundle/{task}-v0", worlds, **settings), np.random.default_rng(0)
        batch.reset(seed=0)
        _steps.append(lambda: len(batch.step(2 * random.random((worlds, 2), np.float32) - 1)[1]))
        for _ in range(300 if worlds > 64 else 3):  # Until episodes end at their usual pace.
            _steps[0]()
    done, start = 0, time.perf_counter()
    while time.perf_counter() - start < _TURN_S:
        done += _steps[0]()
    return done / (time.perf_counter() - start)


def _train(settings: dict[str, Any], cache: str | None = None) -> list[tuple[float, int, float]]:
    """The seconds since before the imports, the steps and the last validation's success, after each update."""
    start, reports = time.perf_counter(), []
    if cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
    import trundle

    def note(progress: Any) -> None:
        reports.append((time.perf_counter() - start, progress.steps, progress.validation.get("validation/success", 0)))

    with tempfile.TemporaryDirectory() as folder:
        trundle.train(out=Path(folder, "run"), report={"episodes": 0}, on_progress=note, **settings)
    return reports


def _once(source: Path, *arguments: Any) -> Any:
    with _process(source) as process:
        return process.submit(_train, *arguments).result()


def simulator(sources: list[Path], task: str, worlds: int, **settings: Any) -> list[list[float]]:
    with _process(sources[0]) as first, _process(sources[1]) as second:
        work = _simulator_rate, task, worlds, settings
        return [[process.submit(*work).result() for process in (first, second)] for _ in range(_TURNS)]


def compiling(source: Path) -> float:
    """How much longer a first run takes to get going than a second."""
    with tempfile.TemporaryDirectory() as cache:
        short = {"task": "follow", "steps": 20_000, "validation": {"episodes": 0}}
        return _once(source, short, cache)[0][0] - _once(source, short, cache)[0][0]


def to_95(source: Path, seed: int) -> float:
    reports = _once(source, {"task": "follow", "seed": seed})
    return min((seconds for seconds, _, success in reports if success >= 0.95), default=float("inf"))


def pixels(source: Path) -> float:
    short = {"steps": 8192, "validation": {"episodes": 0}}
    first, *_, last, _ = _once(source, {"config": "lane-pixels", **short})
    return (last[1] - first[1]) / (last[0] - first[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("data", type=Path, help="the folder that holds maps/")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="the rows with one of these words")
    args = parser.parse_args()
    both = [args.other.resolve() / "src", Path(__file__).resolve().parents[1] / "src"]
    willow = {"preset": "turtlebot4", "map": str(args.data.resolve() / WILLOW)}
    rows: dict[str, Callable[[], list[list[float]]]] = {
        "`follow` with `lidar` sensors, steps/s": lambda: simulator(both, "Follow", 2048, sensors="lidar"),
        "`navigate`, `classic`, steps/s": lambda: simulator(both, "Navigate", 2048),
        "`turtlebot4` on the Willow map, steps/s": lambda: simulator(both, "Navigate", 2048, **willow),
        "Willow with 20 people, steps/s": lambda: simulator(both, "Navigate", 2048, **willow, people=20),
        "The camera, frames/s": lambda: simulator(both, "Lane", 64, observation="pixels"),
        "Training from pixels, steps/s": lambda: [list(map(pixels, both)) for _ in range(3)],
        "Compiling for a first `follow` run, s": lambda: [list(map(compiling, both)) for _ in range(3)],
        "`follow` to 95% on validation, s": lambda: [[to_95(source, seed) for source in both] for seed in range(5)],
    }
    print("| Work | The other | This one | Ratio |\n|---|---|---|---|")
    for name, measure in rows.items():
        if any(word in name for word in args.only):
            turns = measure()
            other, this = map(statistics.median, zip(*turns, strict=True))
            digits = 0 if other > 100 else 1
            print(f"| {name} | {other:,.{digits}f} | {this:,.{digits}f} | **{this / other:.2f}** |", flush=True)
            print(f"  each turn: {[[round(figure, digits) for figure in turn] for turn in turns]}", file=sys.stderr)


if __name__ == "__main__":
    main()
