"""`trundle train`."""

import argparse
import contextlib
import json
import logging
import shlex
import sys
import time
from typing import Any

from trundle.cli.options import RUN_GROUPS, TASK_HELP, add_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # `--help` is an ordinary flag here, so that it can list the settings of the task and preset given with it.
    parser.add_argument("-h", "--help", action="store_const", const=parser, help="show this; with a TASK, its settings")
    parser.add_argument("task", metavar="TASK", nargs="?", help=TASK_HELP)
    parser.add_argument("--algo", metavar="ppo|sac", help="the learner")
    parser.add_argument("--steps", metavar="N", type=count, help="environment steps, such as 500000, 5e6 or 5M")
    parser.add_argument("--seed", metavar="N", type=int, help="default 0")
    parser.add_argument("--out", metavar="DIR", help="the run folder (default runs/TASK-N)")
    parser.add_argument("--resume", action="store_true", help="go on from the run's last checkpoint")
    parser.add_argument("--init", metavar="RUN", help="start from the weights of a run or of pretrained:NAME")
    parser.add_argument("--drives", metavar="TUB", nargs="+", help="for lane: also learn from your own driving")
    parser.add_argument("--device", metavar="NAME", help="auto (default), cpu, cuda or cuda:N")
    parser.add_argument("--threads", metavar="N", type=int, help="default: every core")
    add_settings(parser, RUN_GROUPS)


def count(text: str) -> int:
    scale = {"k": 10**3, "m": 10**6}.get(text[-1:].lower(), 1)
    with contextlib.suppress(ValueError):
        if abs(number := float(text[:-1] if scale > 1 else text) * scale) < 2**62:
            return round(number)
    raise argparse.ArgumentTypeError(f"'{text}' is no count such as 500000, 5e6 or 5M")


def _show_settings(args: argparse.Namespace) -> None:
    from trundle.core.settings import describe
    from trundle.runs.config import resolve

    print("\nsettings, with their defaults:")
    for name, value, text in describe(resolve({"task": args.task, "preset": args.preset})):
        if "." in name:
            print(f"  --{name} {json.dumps(value)}\n        {text}")


class _Display:
    """A live bar on a terminal, and a line every few seconds in a log."""

    def __init__(self, task: str | None) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        console = Console(stderr=True)
        self.bar = Progress(
            BarColumn(20), TextColumn("{task.description}"), console=console, disable=not console.is_terminal
        )
        self._task = self.bar.add_task("Starting")
        self._printed, self._task_name, self._announced = 0.0, task, False

    def _has_success(self, success: float) -> bool:
        from trundle.evaluate.episodes import has_success
        from trundle.tasks.task import get_task

        return self._task_name is None or has_success(get_task(self._task_name).name, success)

    def __call__(self, progress: Any) -> None:
        if not self._announced:
            self._announced = True
            threads = f"{progress.threads} thread{'s' * (progress.threads > 1)}"
            print(f"Training on {progress.device}, with {threads}.", file=sys.stderr, flush=True)
        if not progress.steps_per_s:
            return
        left = round((progress.total - progress.steps) / progress.steps_per_s)
        text = f"{progress.steps / progress.total:4.0%}  {left // 60}:{left % 60:02d} left"
        text += f"  {progress.steps_per_s:,.0f} steps/s"
        if progress.validation:
            success, reward = (progress.validation[f"validation/{key}"] for key in ("success", "reward"))
            text += f"  validation {f'{success:.1%}, ' * self._has_success(success)}reward {reward:.1f}"
        self.bar.update(self._task, description=text, completed=progress.steps, total=progress.total)
        if self.bar.disable and (progress.saved or time.monotonic() - self._printed > 10):
            self._printed = time.monotonic()
            print(text, file=sys.stderr, flush=True)


def run(args: argparse.Namespace) -> None:
    if args.help:
        args.help.print_help()
        if args.task:
            _show_settings(args)
        return
    from trundle.cli.eval import summary
    from trundle.runs.api import train

    keys = ("task", "out", "resume", "config", "threads", "preset", "algo", "steps", "seed", "device", "init", "drives")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("trundle.progress").setLevel(logging.INFO)
    display = _Display(args.task)
    try:
        display.bar.start()
        finished = train(on_progress=display, **{key: getattr(args, key) for key in keys} | args.settings)
    except KeyboardInterrupt as stop:
        if not hasattr(stop, "folder"):
            raise
        plugins = [word for plugin in args.plugin for word in ("--plugin", plugin)]
        command = shlex.join(["trundle", "train", "--out", str(stop.folder.path), *plugins, "--resume"])
        print(f"Stopped and saved. Go on with: {command}", file=sys.stderr)
        raise SystemExit(128 + stop.signal_number) from None  # type: ignore[attr-defined]
    finally:
        if not display.bar.disable:
            display.bar.stop()
    if finished.score:
        print(f"On test episodes:\n{summary(finished.score)}\nReport: {finished.report}")
    print(f"Policy: {finished.policy}")
