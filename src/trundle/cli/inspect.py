"""Show what was read from a map, route, track, tub or bag."""

import argparse
import json
import sys
import warnings
from pathlib import Path
from typing import Any

from trundle.core.errors import UserError
from trundle.core.files import check_output, write_text
from trundle.formats.bags import Bag
from trundle.formats.identify import KINDS, inspect_file, source_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a file or folder of any kind that trundle reads")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="draw it (.png), or write the robot that a bag shows (.toml)"
    )
    parser.add_argument("--kind", type=str.lower, choices=KINDS, help="read it as this, in place of the guess")
    parser.add_argument("--topic", help="with --kind route, the bag's odometry topic")
    parser.add_argument("--obey-free-thresh", action="store_true", help="let a map's free_thresh make grey 205 free")
    parser.add_argument(
        "--pixel-m", "--env.pixel_m", type=float, metavar="M", help="read a picture as a map of M metres a pixel"
    )
    robot = parser.add_argument_group("for a robot fitted to a bag")
    robot.add_argument("--footprint", type=float, nargs="+", metavar="M", help="its diameter, or length and width")
    for name in "scan", "odom", "cmd":
        robot.add_argument(f"--{name}-topic", metavar="TOPIC", help="if the bag has several of the kind")


def run(args: argparse.Namespace) -> None:
    inspection = inspect_file(args.file, args.kind, args.obey_free_thresh, args.topic, args.pixel_m)
    writes_robot = args.out and args.out.suffix.lower() == ".toml"
    if isinstance(inspection.content, Bag):
        inspection.summary["fitted"] = _fit(inspection.content, args, writes_robot)
    elif writes_robot:
        raise UserError(f"Only a bag shows a robot, and {args.file} is none; give --out a picture's name.")
    if args.out and not writes_robot:
        from trundle.evaluate.figures import save_figure
        from trundle.evaluate.file_plots import draw_inspection

        check_output(args.out, *source_files(args.file, inspection.content))
        save_figure(draw_inspection(inspection), args.file.absolute().name, args.out)
        print(f"Wrote {args.out}", file=sys.stderr)
    print(json.dumps(inspection.summary) if args.json else "\n".join(as_lines(inspection.summary)))


def _fit(bag: Bag, args: argparse.Namespace, writes: bool) -> dict[str, Any] | None:
    """The robot's settings. A bag that does not show them is an error only if they were asked for."""
    from trundle.core.settings import build
    from trundle.robots.config import Robot
    from trundle.tasks.robot_file import as_toml, fit_robot

    try:
        env = fit_robot(bag, args.scan_topic, args.odom_topic, args.cmd_topic)
    except UserError:
        if writes:
            raise
        return None
    if args.footprint:
        env["robot"] = {"footprint": list(build(Robot, {"footprint": args.footprint}).footprint), **env["robot"]}
    if writes:
        if args.out.exists():
            raise UserError(f"{args.out} exists; remove it or choose another --out.")
        check_output(args.out, *source_files(args.file))
        write_text(args.out, as_toml(env))
        print(f"Wrote {args.out}", file=sys.stderr)
        if not args.footprint:
            warnings.warn("No bag holds the robot's size: give --footprint, or it is a TurtleBot 4's.", stacklevel=1)
    return env


def as_lines(summary: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for key, value in summary.items():
        if value is None or value == {}:
            continue
        if isinstance(value, dict):
            lines += [f"{indent}{key}", *as_lines(value, indent + "  ")]
        else:
            lines.append(f"{indent + key:<17} {value}")
    return lines
