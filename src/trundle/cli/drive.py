"""Drive a car in the Unity Donkey simulator."""

import argparse
import json
import math
import sys
from typing import Any

from trundle.cli.options import POLICY_HELP
from trundle.core.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", metavar="POLICY", help=f"a lane policy: {POLICY_HELP}")
    add("--host", default="127.0.0.1", help="where the simulator runs (default: %(default)s)")
    add("--port", type=int, default=9091, help="its TCP port (default: %(default)s)")
    add("--scene", metavar="NAME", help="the scene to load (default: the open one, or else generated_track)")
    add("--laps", type=int, default=1, metavar="N", help="stop after so many laps; 0 for never (default: 1)")
    add("--seconds", type=float, default=math.inf, metavar="S", help="stop after so many simulated seconds")
    add("--throttle-scale", type=float, default=1.0, metavar="X", help="multiplies the throttle; 0 to 1")
    add("--lost-s", type=float, default=1.0, metavar="S", help="stop after so long with no line (default: 1)")
    add(
        "--timeout",
        type=float,
        default=6.0,
        metavar="S",
        help="the longest wait for the simulator (default: 6)",
    )
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from trundle.backends.unity.client import UnityClient
    from trundle.backends.unity.drive import Drive, drive
    from trundle.deploy.donkey import DonkeyPilot

    if args.laps < 0 or not args.seconds > 0:
        raise UserError("--laps cannot be negative, and --seconds must be above zero; change them.")
    pilot, result = DonkeyPilot(args.policy, args.lost_s, args.throttle_scale), Drive()
    with UnityClient(args.host, args.port, args.scene, args.timeout) as client:
        print(f"Driving {client.scene or 'the open scene'} at {client.address}; Ctrl-C stops.", file=sys.stderr)
        try:
            drive(client, pilot, result, args.laps, args.seconds, _print_lap)
        except KeyboardInterrupt:
            print(file=sys.stderr)
    print(json.dumps(result.summary()) if args.json else _sentence(result.summary()))


def _print_lap(lap: int, seconds: float) -> None:
    print(f"Lap {lap}: {seconds:.2f} s", file=sys.stderr)


def _sentence(summary: dict[str, Any]) -> str:
    laps, distance = summary["laps"], summary["line_distance_m"]
    text = f"{summary['outcome']}: {laps} lap{'s' * (laps != 1)} in {summary['seconds']:.1f} s"
    return text if distance is None else f"{text}, {distance:.3f} m from the line on average"
