"""`trundle compare`."""

import argparse
import json
import sys
from collections.abc import Iterator
from typing import Any

from trundle.cli import eval as scoring
from trundle.cli.options import POLICY_HELP

_IN_THE_HEAD = ("policy", "task", "episodes", "success_rate", "ci95")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    scoring.add_arguments(parser)
    parser.add_argument("others", metavar="POLICY", nargs="+", help=f"each is set against the first: {POLICY_HELP}")
    parser.add_argument("--report", metavar="FILE.html", help="also write a page of the worlds where they differ")


def _cell(value: float | None) -> str:
    return "-" if value is None else scoring.figure(value)


def _scores(scores: list[dict[str, Any]], judged: bool) -> Iterator[list[str]]:
    yield ["", *(score["policy"] for score in scores)]
    if judged:
        yield ["success", *(f"{score['success_rate']:.1%}" for score in scores)]
        yield ["  95% interval", *("{:.1%} to {:.1%}".format(*score["ci95"]) for score in scores)]
    for name in dict.fromkeys(name for score in scores for name in score if name not in _IN_THE_HEAD):
        values = [score.get(name) for score in scores]
        if not isinstance(values[0], dict):
            yield from [[name, *map(_cell, values)]] if any(values) else []
            continue
        counts, label = [score[name] for score in scores], "failures: " * (name == "circumstances")
        for key in dict.fromkeys(key for one in counts for key, count in one.items() if count and key != "success"):
            yield [label + key, *(str(one.get(key, 0)) for one in counts)]


def _gaps(figures: dict[str, Any]) -> Iterator[list[str]]:
    for name, one in figures.items():
        interval = "({} to {})".format(*map(_cell, one["ci95"])) if one["ci95"] else ""
        yield [f"  {name}", "+" * (one["difference"] > 0) + _cell(one["difference"]), interval]


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]


def summary(result: dict[str, Any]) -> str:
    """`Comparison.to_json()` for people."""
    from trundle.evaluate.episodes import has_success

    scores = result["policies"]
    judged = has_success(result["task"], max(score["success_rate"] for score in scores))
    lines = [f"{result['task']}, on the same {result['episodes']} episodes", *_table(list(_scores(scores, judged)))]
    for pair in result["against_first"]:
        success, rows = pair["success_rate"], list(_gaps(pair["in_all"]))
        lines += ["", f"{pair['policy']} less {scores[0]['policy']}, with 95% intervals"]
        if judged:
            low, high = (100 * end for end in success["ci95"])
            lines.append(
                f"  success {100 * success['difference']:+.1f} points ({low:.1f} to {high:.1f}): "
                f"{success['only_this']} gained, {success['only_first']} lost, p = {success['p_value']:.2g}"
            )
        if pair["where_both_succeed"]:
            rows += [[f"in the {success['both']} where both succeed", "", ""], *_gaps(pair["where_both_succeed"])]
        lines += _table(rows)
    return "\n".join(lines)


def run(args: argparse.Namespace) -> None:
    from trundle.evaluate.api import compare

    result = compare(args.policy, *args.others, **scoring.begin(args)).to_json()
    print(json.dumps(result) if args.json else summary(result))
    if args.report:
        print(f"Report: {args.report}", file=sys.stderr)
