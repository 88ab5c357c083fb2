"""`trundle export`."""

import argparse

from trundle.cli.options import load_plugin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--out", metavar="FILE.onnx", help="default RUN/policy.onnx")
    parser.add_argument("--stochastic", action="store_true", help="sample actions instead of taking the mean")
    parser.add_argument("--logprob", action="store_true", help="add the action's log-probability as an output")
    parser.add_argument("--plugin", metavar="FILE.py", action="append", default=[], help="defines the run's encoder")


def run(args: argparse.Namespace) -> None:
    from trundle.runs.api import export

    for plugin in args.plugin:
        load_plugin(plugin)
    print(export(args.run, args.out, stochastic=args.stochastic, logprob=args.logprob))
