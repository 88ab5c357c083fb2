"""`trundle bench`."""

import argparse
import json
import sys
from typing import Any

from trundle.cli.options import RUN_GROUPS, TASK_HELP, add_settings

_TITLES = {
    "simulator": "Simulator: {worlds:,} worlds through make_vec, uniform random actions, resets included",
    "training": "Training: {algo} with the task's recipe, {worlds:,} worlds",
    "ppo": "PPO on an environment that costs nothing: 512 worlds x 64 steps, 2 x 64, 3 epochs, minibatch 2,048",
    "recurrent": "Recurrent PPO: as PPO, with a memory of 64 units, sequences of 64 steps and episodes of 200",
    "sac": "SAC on Pendulum: 2 x 256, batch 256, one update for each step",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=TASK_HELP)
    parser.add_argument("--only", metavar="PART,...", default=",".join(_TITLES), help="some of %(default)s")
    parser.add_argument("--algo", metavar="ppo|sac", help="the learner of the training part")
    parser.add_argument("--seconds", metavar="S", type=float, default=3.0, help="for each figure (default 3)")
    parser.add_argument("--no-peers", action="store_true", help="time trundle alone")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_settings(parser, RUN_GROUPS)


def summary(result: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in result["versions"].items())
    lines = [f"{result['task']} ({result['preset']}) on {result['processor']}", versions]
    for name in filter(result.__contains__, _TITLES):
        part = result[name]

        def row(who: str, count: int, rate: float, note: str = "", unit: str = part["unit"]) -> str:
            return f"  {who:<18}{count:>3} thread{'s' if count > 1 else ' '}{rate:>13,.0f} {unit}  {note}".rstrip()

        lines += ["", _TITLES[name].format(**part), row("trundle", result["threads"], part["rate"])]
        if result["threads"] > 1:
            lines.append(row("trundle", 1, part["rate_one_thread"], f"every core is {part['speed_up']:.2f} x this"))
        for who, peer in part["peers"].items():
            lines.append(row(who, peer["threads"], peer["rate"], f"trundle is {peer['ratio']:,.2f} x this"))
        if "time" in part:
            lines.append("  time: " + ", ".join(f"{what} {share:.0%}" for what, share in part["time"].items()))
        if "flops" in part:
            peak = f"the float32 peak of {result['peak_flops'] / 1e9:.0f}"
            lines.append(f"  {part['flops'] / 1e9:.0f} GFLOP/s, {part['share_of_peak']:.0%} of {peak}")
    return "\n".join(lines)


def run(args: argparse.Namespace) -> None:
    from trundle.bench.suite import benchmark
    from trundle.runs.config import read_config, resolve
    from trundle.runs.unused import check_effect

    given = {key: getattr(args, key) for key in ("preset", "algo") if getattr(args, key)}
    layers = [read_config(args.config), {"task": args.task, **given, **args.settings}]
    check_effect((resolve(*layers), layers))
    result = benchmark(
        args.task,
        config=args.config,
        parts=args.only.lower().split(","),
        seconds=args.seconds,
        peers=not args.no_peers,
        on_part=lambda part: print(f"Timing {part}...", file=sys.stderr, flush=True),
        **given | args.settings,
    )
    print(json.dumps(result) if args.json else summary(result))
