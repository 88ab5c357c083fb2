"""`trundle track`. Without `--out` it runs on a robot's light install, with rosbags."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trundle.core.files import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bag", type=Path, metavar="BAG", help="a .bag, .db3 or .mcap file, or a ROS 2 bag's folder")
    add("--json", action="store_true", help='print a list of {"time", "people": [{"id", "x", "y"}]}, one for each scan')
    add("--out", type=Path, metavar="FILE.gif", help="draw the scans and the people, as a .gif or an .mp4")
    add("--scan-topic", metavar="NAME", help="if it has several of LaserScan")
    add("--odom-topic", metavar="NAME", help="if it has several of Odometry")
    parser.epilog = "time is the scan's header stamp in seconds; x and y are metres in the scanner's frame."


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    return parser.parse_args(arguments)


def run(args: argparse.Namespace) -> None:
    from trundle.deploy.track_bag import Tracked, track_bag

    entries: list[dict[str, Any]] = []
    spans: dict[int, list[float]] = {}

    def noted() -> Iterator[Tracked]:
        start = None
        for entry in track_bag(args.bag, args.scan_topic, args.odom_topic):
            start = entry.scan.time if start is None else start
            people = [{"id": one.id, "x": round(one.x, 3), "y": round(one.y, 3)} for one in entry.people]
            entries.append({"time": entry.stamp, "people": people})
            for person in entry.people:
                spans.setdefault(person.id, [entry.scan.time - start] * 2)[1] = entry.scan.time - start
            yield entry

    if args.out:
        from trundle.evaluate.video.movie import check_movie_path
        from trundle.evaluate.video.people import write_people

        check_movie_path(args.out)
        check_output(args.out, args.bag)
        write_people(args.out, noted())
    else:
        for _ in noted():
            pass
    if args.json:
        print(json.dumps(entries))
    else:
        for number, (first, last) in spans.items():
            print(f"person {number}\tfrom {first:.1f} to {last:.1f} s")
    anyone = sum(bool(entry["people"]) for entry in entries)
    print(
        f"Someone in {anyone} of {len(entries)} scans, on {len(spans)} track{'s' * (len(spans) != 1)}", file=sys.stderr
    )
    if args.out:
        print(f"Wrote {args.out}", file=sys.stderr)
