"""`trundle detect`."""

import argparse
import json
import sys
from pathlib import Path

from trundle.cli.options import add_settings
from trundle.core.files import check_output
from trundle.tasks.config_files import read_task_settings

_LISTED = 20  # Frames with no line that the last sentence names.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="a picture, a folder of pictures, a tub or a video")
    add("--detector", type=str.lower, default="learned", metavar="hough|learned", help="default: learned")
    add("--json", action="store_true", help='print a list of {"file", "x"}')
    add("--out", type=Path, help="write the marked frames: a new folder, an .mp4, a .gif, or one .png")
    add("--show", action="store_true", help="play them in a window: Space pauses, Right steps, Esc quits")
    add_settings(parser)
    parser.epilog = (
        "x is the line's column at row 110 of the picture at 160 x 120. The lane task's detector settings "
        "apply, such as `--env.hough.hue [14,34]` and `--env.perception FILE.onnx`."
    )


def run(args: argparse.Namespace) -> None:
    from trundle.evaluate.video.detections import detect
    from trundle.formats.identify import source_files
    from trundle.tasks.lane.config import TASK

    given = read_task_settings(args.config, preset=args.preset, **args.settings)
    config = TASK.configure(given.get("preset"), given["env"], prefix="env.")
    if args.out:
        check_output(args.out, args.config, config.perception, *source_files(args.path))
    found = []
    for name, column in detect(args.path, args.detector, config, args.out, args.show):
        found.append({"file": name, "x": column})
        if not args.json:
            print(f"{name}\t{'no line' if column is None else column}")
    if args.json:
        print(json.dumps(found))
    missed = [str(entry["file"]) for entry in found if entry["x"] is None]
    listed = ", ".join(missed[:_LISTED]) + ", ..." * (len(missed) > _LISTED)
    ending = f"; none in {listed}" if missed else ""
    print(f"A line in {len(found) - len(missed)} of {len(found)} frames{ending}", file=sys.stderr)
    if args.out:
        print(f"Wrote {args.out}", file=sys.stderr)
