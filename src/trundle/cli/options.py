"""Options that several verbs share, and a flag for every setting."""

import argparse
import tomllib
from pathlib import Path
from typing import Any

from trundle.runs.plugins import load_plugin
from trundle.settings import nest

POLICY_HELP = "a run folder, an .onnx file, pretrained:NAME or baseline:NAME"


def add_settings(parser: argparse.ArgumentParser) -> None:
    """`--preset`, `--config` and `--plugin`. Any dotted flag then lands in `args.settings`, as nested tables."""
    parser.add_argument("--preset", metavar="NAME", help="a named set of the task's settings")
    parser.add_argument("--config", metavar="FILE.toml", help="settings to lay over the preset")
    parser.add_argument(
        "--plugin",
        metavar="FILE.py",
        action="append",
        default=[],
        help="your own Python file or module, with reward terms, encoders or environments",
    )
    parser.set_defaults(settings={})
    parser.epilog = "Every setting is a flag too, such as `--env.sensors rays`; `trundle train TASK --help` lists them."


def add_episode_options(parser: argparse.ArgumentParser) -> None:
    """What `eval` and `watch` need to name the same episodes."""
    parser.add_argument("policy", metavar="POLICY", help=POLICY_HELP)
    parser.add_argument("--task", help="for a policy that does not know its own")
    parser.add_argument("--suite", metavar="FILE", type=Path, help="fixed episodes instead of generated worlds")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="which worlds (default 0)")
    parser.add_argument(
        "--split",
        choices=("test", "validation"),
        default="test",
        help="tune on validation worlds, report on test",
    )
    add_settings(parser)


def episode_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those options as the keyword arguments of `trundle.score` and `trundle.watch`."""
    return {key: getattr(args, key) for key in ("task", "suite", "seed", "split", "preset", "config")} | args.settings


def _value(text: str) -> Any:
    """A flag's value: TOML where it is that (numbers, lists, tables), and otherwise the text itself."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return None if text.lower() == "none" else text
    return value if isinstance(value, int | float | str | list | dict) else text


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    if parser.get_default("settings") is None:
        return parser.parse_args(arguments)
    plain, dotted, rest = [], {}, iter(arguments)
    for argument in rest:
        flag, equals, text = argument.partition("=")
        if not (flag.startswith("--") and "." in flag):
            plain.append(argument)
            continue
        if not equals and (text := next(rest, "--")).startswith("--"):
            parser.error(f"the flag {flag} needs a value")
        dotted[flag[2:].replace("-", "_")] = _value(text)
    args = parser.parse_args(plain)
    args.settings = nest(dotted)
    if ":" in (getattr(args, "task", None) or ""):  # Gymnasium's "module:Env-v0".
        module, args.task = args.task.split(":", 1)
        args.plugin.append(module)
    for plugin in args.plugin:
        load_plugin(plugin)
    return args
