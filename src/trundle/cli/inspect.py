"""Show what was read from a map, route, track, tub or bag."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from trundle.core.files import check_output
from trundle.formats.identify import KINDS, inspect_file, source_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a file or folder of any kind that trundle reads")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--out", type=Path, metavar="FILE.png", help="draw it as it was understood")
    parser.add_argument("--kind", type=str.lower, choices=KINDS, help="read it as this, in place of the guess")
    parser.add_argument("--topic", help="with --kind route, the bag's odometry topic")
    parser.add_argument("--obey-free-thresh", action="store_true", help="let a map's free_thresh make grey 205 free")
    parser.add_argument(
        "--pixel-m", "--env.pixel_m", type=float, metavar="M", help="read a picture as a map of M metres a pixel"
    )


def run(args: argparse.Namespace) -> None:
    inspection = inspect_file(args.file, args.kind, args.obey_free_thresh, args.topic, args.pixel_m)
    if args.out:
        from trundle.evaluate.figures import save_figure
        from trundle.evaluate.file_plots import draw_inspection

        check_output(args.out, *source_files(args.file, inspection.content))
        save_figure(draw_inspection(inspection), args.file.absolute().name, args.out)
        print(f"Wrote {args.out}", file=sys.stderr)
    print(json.dumps(inspection.summary) if args.json else "\n".join(as_lines(inspection.summary)))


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
