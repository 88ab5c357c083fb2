"""`trundle eval`."""

import argparse
import json
import logging
import sys
from typing import Any

from trundle.cli.options import add_episode_options, episode_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode_options(parser)
    parser.add_argument(
        "--simulator",
        metavar="NAME",
        default="trundle",
        help="trundle (the default), or gazebo for lane, and for navigate with flags such as --gazebo.friction 0.8",
    )
    parser.set_defaults(groups=("env", "gazebo"))
    parser.add_argument("--episodes", metavar="N", type=int, help="default 100, or the whole suite")
    parser.add_argument("--report", metavar="FILE.html", help="also write a page with pictures of the failures")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def summary(score: dict[str, Any]) -> str:
    """`Score.to_json()` for people."""
    from trundle.evaluate.episodes import has_success

    rest = dict(score)
    task, episodes, rate, (low, high) = (rest.pop(key) for key in ("task", "episodes", "success_rate", "ci95"))
    counted = f"{episodes} episode{'s' * (episodes != 1)}"
    if has_success(task, rate):
        lines = [f"{task}: {rate:.1%} success in {counted} (95% interval {low:.1%} to {high:.1%})"]
    else:
        lines = [f"{task}: mean reward {figure(rest.pop('mean_reward'))} in {counted}; none reported is_success"]
    for name, value in rest.items():
        if isinstance(value, dict) and value:
            lines.append(f"  {name}: " + ", ".join(f"{key} {count}" for key, count in value.items()))
        elif isinstance(value, int | float):
            lines.append(f"  {name}: {figure(value)}")
    return "\n".join(lines)


def begin(args: argparse.Namespace) -> dict[str, Any]:
    """Let a slow simulator show its progress, and give the flags as the keyword arguments of `trundle.score`."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("trundle.progress").setLevel(logging.INFO)
    return episode_options(args) | {"episodes": args.episodes, "report": args.report, "simulator": args.simulator}


def run(args: argparse.Namespace) -> None:
    from trundle.evaluate.api import score

    result = score(args.policy, **begin(args)).to_json()
    print(json.dumps(result) if args.json else summary(result))
    if args.report:
        print(f"Report: {args.report}", file=sys.stderr)
