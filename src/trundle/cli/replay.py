"""Run a policy on a bag or tub, and plot its commands beside the recorded ones. A tub gets a verdict."""

import argparse
import dataclasses
import json
import math
import sys
from pathlib import Path

from trundle.cli.inspect import as_lines
from trundle.cli.options import POLICY_HELP
from trundle.core.errors import UserError
from trundle.core.files import check_output
from trundle.formats.identify import source_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", metavar="POLICY", help=POLICY_HELP)
    parser.add_argument("recording", type=Path, metavar="RECORDING", help="a Donkey Car tub, or a ROS bag")
    parser.add_argument("--out", type=Path, metavar="FILE.png", help="the plot (default: NAME-replay.png, here)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add = parser.add_argument_group("for a bag").add_argument
    add("--scan-topic", metavar="NAME", help="if it has several of LaserScan")
    add("--odom-topic", metavar="NAME", help="if it has several of Odometry")
    add("--cmd-topic", metavar="NAME", help="if it has several of Twist or TwistStamped")
    add("--goal", type=finite, nargs=2, metavar=("X", "Y"), help="in the odometry's frame (default: its own route)")
    add("--mount", type=finite, nargs=3, metavar=("X", "Y", "YAW"), help="the lidar's, in m and rad (default: /tf)")


def finite(text: str) -> float:
    if not abs(number := float(text)) < math.inf:
        raise ValueError(text)
    return number


def run(args: argparse.Namespace) -> None:
    from trundle.deploy.policy import policy_path
    from trundle.deploy.replay import replay_tub
    from trundle.deploy.replay_bag import BagOptions, replay_bag
    from trundle.evaluate.figures import check_picture_path, save_figure
    from trundle.evaluate.replay_plot import draw_replay
    from trundle.formats.bags import is_bag
    from trundle.formats.tubs import is_tub

    recording: Path = args.recording
    if not recording.exists():
        raise UserError(f"The recording {recording} does not exist; check the path.")
    check_picture_path(out := args.out or Path(f"{recording.resolve().stem}-replay.png"))
    check_output(out, policy_path(args.policy), *source_files(recording))
    options = {field.name: getattr(args, field.name) for field in dataclasses.fields(BagOptions)}
    if is_bag(recording):
        replay = replay_bag(args.policy, recording, BagOptions(**options))
    elif not is_tub(recording):
        raise UserError(
            f"{recording} is no recording; give a tub's folder, or a .bag, .db3 or .mcap file or its folder."
        )
    elif given := [name for name, value in options.items() if value]:
        raise UserError(f"--{given[0].replace('_', '-')} is for bags, and {recording} is a tub; leave it out.")
    else:
        replay = replay_tub(args.policy, recording)
    save_figure(draw_replay(replay), f"{Path(args.policy).name} on {recording.resolve().name}", out)
    print(f"Wrote {out}", file=sys.stderr)
    summary = replay.summary()
    if args.json:
        print(json.dumps(summary))
    else:
        problems = summary.pop("problems", [])
        print(*as_lines(summary), *(f"  {problem}" for problem in problems), sep="\n")
