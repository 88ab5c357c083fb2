"""`trundle play`."""

import argparse
from pathlib import Path

from trundle.cli.options import TASK_HELP, add_settings
from trundle.cli.watch import add_view_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=f"{TASK_HELP}; the arrow keys drive")
    parser.add_argument("--suite", metavar="FILE", type=Path, help="fixed episodes instead of generated worlds")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="which worlds (default 0)")
    add_view_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from trundle.evaluate.video.api import play

    options = {key: getattr(args, key) for key in ("suite", "seed", "preset", "config")} | args.settings
    print(f"Last episode: {play(args.task, args.episode, args.speed, args.width, **options)}")
