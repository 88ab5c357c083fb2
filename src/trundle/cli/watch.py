"""`trundle watch`."""

import argparse

from trundle.cli.options import add_episode_options, episode_options

KEYS = "In the window, Space pauses, R restarts, N takes the next episode and Esc quits."


def add_view_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--episode", metavar="N", type=int, default=0, help="as numbered in a report (default 0)")
    parser.add_argument(
        "--speed", metavar="X", type=float, help="times real time (default 1; a GIF is sped up to last 20 s at most)"
    )
    parser.add_argument("--width", metavar="PIXELS", type=int, help="of the picture")
    parser.description = f"{parser.description} {KEYS}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="FILE.gif|FILE.mp4", help="write a file instead of opening a window")
    add_view_options(parser)
    add_episode_options(parser)


def run(args: argparse.Namespace) -> None:
    from trundle.evaluate.video.api import watch

    outcome = watch(args.policy, args.out, args.episode, args.speed, args.width, **episode_options(args))
    if args.out:
        print(f"Episode {args.episode}: {outcome}\nVideo: {args.out}")
