"""What `trundle bench` measures, part by part."""

import contextlib
import importlib.metadata
import platform
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trundle import __version__
from trundle.core import threads
from trundle.core.errors import UserError, unknown
from trundle.core.settings import merge
from trundle.runs.config import read_config, resolve

FORMAT = "trundle-bench/1"
PARTS = ("simulator", "training", "ppo", "recurrent", "sac")
_PACKAGES = ("numba", "torch", "ir-sim", "stable-baselines3", "sb3-contrib", "sbx-rl", "jax")


def _machine() -> dict[str, Any]:
    processor, versions = platform.processor() or platform.machine(), {"trundle": __version__}
    with contextlib.suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return {"processor": processor, "threads": threads.available(), "versions": versions}


def benchmark(
    task: str,
    *,
    config: str | Path | None = None,
    parts: Sequence[str] = PARTS,
    seconds: float = 3.0,
    peers: bool = True,
    on_part: Callable[[str], None] = lambda part: None,
    **settings: Any,
) -> dict[str, Any]:
    """What `trundle bench --json` prints. `settings` are as for `train`; each contender is timed for `seconds`."""
    layers = [read_config(config), {"task": task, **settings}]
    run = resolve(*layers)
    for part in set(parts) - set(PARTS):
        raise unknown("part", part, PARTS)
    if not 0 < seconds <= 600:
        raise UserError(f"--seconds cannot be {seconds}; give a number above 0, up to 600.")
    result = {"format": FORMAT, "task": run.task, "preset": run.preset, "seconds": seconds, **_machine()}
    with contextlib.redirect_stdout(sys.stderr):  # Peers print.
        for part in filter(parts.__contains__, PARTS):
            on_part(part)
            if part == "simulator":
                from trundle.bench.simulators import time_simulator

                result[part] = time_simulator(run, merge(*layers).get("env", {}), seconds, peers)
                continue
            from trundle.bench import learners

            if part == "training":
                result[part] = learners.time_training(run, seconds)
                continue
            if "peak_flops" not in result:
                result["peak_flops"] = learners.float32_peak(seconds / 2)
            result[part] = getattr(learners, f"time_{part}")(seconds, peers)
            result[part]["share_of_peak"] = result[part]["flops"] / result["peak_flops"]
    return result
