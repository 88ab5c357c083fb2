"""The `trundle` command: picks a verb, and turns a user's mistake into one sentence."""

import argparse
import importlib
import io
import sys
import warnings
from typing import Any, NoReturn

from trundle import __version__
from trundle.core.errors import UserError, unknown
from trundle.core.install import incomplete

VERBS = {
    "train": "Train a policy, score it on unseen worlds, and write a report.",
    "eval": "Score a policy on generated test worlds or a suite.",
    "compare": "Score policies and baselines on the same worlds, paired.",
    "export": "Write a run's policy as one ONNX file.",
    "watch": "Show a policy driving, in a window or as a GIF or MP4.",
    "play": "Drive by keyboard.",
    "bench": "Time the simulator and the learners, beside their peers.",
    "sweep": "Train a grid of settings and seeds, or search among them.",
    "detect": "Find the yellow line in pictures, a tub or a video.",
    "drive": "Drive a car in the Unity Donkey simulator.",
    "inspect": "Show what is read from a map, route, track, tub or bag.",
    "replay": "Run a policy on a bag or tub, beside the recorded commands.",
    "track": "Find the people in a bag's laser scans.",
    "ros": "Drive a robot under ROS 2.",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:300]}; see `{self.prog} --help`.")


def _overview() -> str:
    verbs = "\n".join(f"  {verb:<9}{text}" for verb, text in VERBS.items())
    return (
        "usage: trundle VERB [options]\n\nTrain a driving policy for a small ground robot.\n\n"
        f"{verbs}\n\nStart with `trundle train follow`. `trundle VERB --help` says more."
    )


def _dispatch(verb: str, arguments: list[str]) -> None:
    if verb not in VERBS:
        raise unknown("verb", verb, VERBS)
    module = importlib.import_module(f"trundle.cli.{verb}")
    parser = Parser(prog=f"trundle {verb}", description=VERBS[verb], allow_abbrev=False, conflict_handler="resolve")
    module.add_arguments(parser)
    # The shared options need the whole install, so a verb that runs on a robot brings its own `parse`.
    options = module if hasattr(module, "parse") else importlib.import_module("trundle.cli.options")
    module.run(options.parse(parser, arguments))


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows code page lacks π, and most of users' file names.
        sys.stdout.reconfigure(errors="backslashreplace")
    verb, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if verb in ("-h", "--help", "--version"):
        print(f"trundle {__version__}" if verb == "--version" else _overview())
        return 0
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _dispatch(verb, arguments)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except ImportError as error:
        print(f"error: {incomplete(error)}", file=sys.stderr)
        return 2
    except MemoryError:
        print(
            "error: This machine has too little memory for that; ask for fewer worlds or less input.", file=sys.stderr
        )
        return 2
    except BrokenPipeError:
        return 1
    except OSError as error:
        where = f" on {error.filename}" if error.filename else ""
        print(
            f"error: {error.strerror or error}{where}; check the path, its rights and the disk.",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
