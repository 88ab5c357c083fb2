"""Options that several verbs share, and a flag for every setting."""

import argparse
import difflib
import re
from pathlib import Path
from typing import Any

from trundle.core.errors import UserError, unknown
from trundle.core.install import incomplete
from trundle.runs.plugins import load_plugin
from trundle.tasks import registry

try:  # Every verb but the robot's own comes through here.
    import tomllib

    from trundle.core.settings import nest, parse_toml
except ImportError as error:
    raise incomplete(error) from error

TASK_HELP = f"{', '.join(registry.names())} or a Gymnasium id"
POLICY_HELP = "a run folder, an .onnx file, pretrained:NAME or baseline:NAME"
RUN_GROUPS = ("env", "net", "ppo", "sac", "curriculum", "validation", "report")


def add_settings(parser: argparse.ArgumentParser, groups: tuple[str, ...] = ("env",)) -> None:
    """`--preset`, `--config` and `--plugin`. Dotted flags in `groups` land in `args.settings`, as nested tables."""
    parser.add_argument("--preset", metavar="NAME", help="a named set of the task's settings")
    parser.add_argument("--config", metavar="FILE.toml", help="settings to lay over the preset")
    parser.add_argument(
        "--plugin",
        metavar="FILE.py",
        action="append",
        default=[],
        help="your own Python file or module, with reward terms, encoders or environments",
    )
    parser.set_defaults(settings={}, groups=groups)
    parser.epilog = "Every setting is a flag too, such as `--env.sensors rays`; `trundle train TASK --help` lists them."


def add_episode_options(parser: argparse.ArgumentParser) -> None:
    """What `eval` and `watch` need to name the same episodes."""
    parser.add_argument("policy", metavar="POLICY", help=POLICY_HELP)
    parser.add_argument("--task", help="for a policy that does not know its own")
    parser.add_argument("--suite", metavar="FILE", type=Path, help="fixed episodes instead of generated worlds")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="which worlds (default 0)")
    parser.add_argument(
        "--split",
        type=str.lower,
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
        value = parse_toml(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None if text.lower() == "none" else text
    return value if isinstance(value, int | float | str | list | dict) else text


def _parse_plain(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    args, extras = parser.parse_known_args(arguments)
    if extras:
        parser.error(_unknown_argument(parser, extras))
    return args


def _unknown_argument(parser: argparse.ArgumentParser, extras: list[str]) -> str:
    flag = next((word.partition("=")[0] for word in extras if word.startswith("--")), None)
    if flag is None:
        return f"unexpected argument '{extras[0]}' (a value with spaces needs quotes)"
    hint = ""
    if nearest := difflib.get_close_matches(flag.lower(), re.findall(r"--[\w-]+", parser.format_usage()), 1, 0.8):
        hint = f" (did you mean {nearest[0]}?)"
    elif parser.get_default("groups"):
        hint = " (a setting's flag begins with its group, as in --env.sensors)"
    return f"unknown flag {flag}{hint}"


def _check_group(flag: str, groups: tuple[str, ...]) -> None:
    group = flag[2:].partition(".")[0]
    if group in RUN_GROUPS and group not in groups:
        raise UserError(f"The flag {flag} is for training; leave it out, as only --env settings apply here.")
    if group not in groups:
        raise unknown("group of settings", group, groups)


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    if parser.get_default("settings") is None:
        return _parse_plain(parser, arguments)
    plain, dotted, rest = [], {}, iter(arguments)
    for argument in rest:
        flag, equals, text = argument.partition("=")
        if not (flag.startswith("--") and "." in flag):
            plain.append(argument)
            continue
        _check_group(flag, parser.get_default("groups"))
        if not equals and (text := next(rest, "--")).startswith("--"):
            parser.error(f"the flag {flag} needs a value")
        dotted[flag[2:].replace("-", "_")] = _value(text)
    args = _parse_plain(parser, plain)
    args.settings = nest(dotted)
    if args.settings.keys() >= {"ppo", "sac"}:
        raise UserError("A run has one learner, so the --ppo or the --sac flags would have no effect; leave them out.")
    if ":" in (getattr(args, "task", None) or ""):  # Gymnasium's "module:Env-v0".
        module, args.task = args.task.split(":", 1)
        args.plugin.append(module)
    for plugin in args.plugin:
        load_plugin(plugin)
    return args
