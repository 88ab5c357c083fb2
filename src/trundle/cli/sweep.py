"""`trundle sweep`."""

import argparse
import json
import shlex
import sys
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE.toml", help="a run's settings, with seeds, a [grid] or [search], and [tests]"
    )
    parser.add_argument("--out", metavar="DIR", help="the sweep's folder (default runs/FILE)")
    parser.add_argument("--jobs", metavar="N", type=int, help="runs at once (default: one for each core)")
    parser.add_argument("--ray", metavar="ADDRESS", help="train on the Ray cluster at HOST:PORT")
    parser.add_argument(
        "--plugin", metavar="FILE.py", action="append", default=[], help="your own Python file or module, for every run"
    )
    parser.epilog = "Run it again to go on: finished runs are skipped, and the others resume."


def _show(result: Any, done: int, total: int) -> None:
    from trundle.evaluate.episodes import has_success

    scores = ", ".join(
        f"{test} {score['success_rate']:.1%}"
        if has_success(result.job.config.task, score["success_rate"])
        else f"{test} reward {score['mean_reward']:.4g}"
        for test, score in result.scores.items()
    )
    text = f"failed: {result.error}" if result.error else scores or result.status
    print(f"[{done}/{total}] {result.job.name}  {text}", file=sys.stderr, flush=True)


def run(args: argparse.Namespace) -> None:
    from trundle.runs.sweep.api import sweep

    try:
        done = sweep(args.file, out=args.out, jobs=args.jobs, ray=args.ray, plugins=args.plugin, on_result=_show)
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the checkpoints.", file=sys.stderr)
        raise
    print(f"Page: {done.page}\nTables: {done.summary} {done.runs}")
    if done.best:
        print("Best: " + ", ".join(f"{name} = {json.dumps(value)}" for name, value in done.best_values.items()))
        print(f"Train it again with: {shlex.join(['trundle', 'train', '--config', str(done.best / 'config.toml')])}")
    if done.failures:
        sys.exit(f"{len(done.failures)} of the runs failed; the same command tries them again.")
