"""Which settings a run starts with: new, from another run's weights, or resumed."""

import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trundle.core.errors import UserError
from trundle.core.settings import Layer, describe, flatten, merge
from trundle.runs.config import RunConfig, resolve
from trundle.runs.folder import RunFolder
from trundle.runs.pretrained import Pretrained, is_pretrained
from trundle.tasks.config_files import read_tables
from trundle.tasks.inputs import fingerprint, input_files
from trundle.tasks.migrations import without_deleted
from trundle.tasks.task import get_task

_NETWORK = ("hidden", "activation", "state_std", "memory")
"""The learners' settings that give weights their meaning."""


def _values(config: RunConfig) -> dict[str, Any]:
    return {name: value for name, value, _ in describe(config)}


def _moved_files(folder: RunFolder, old: RunConfig, new: RunConfig) -> Iterator[str]:
    """The settings that name the run's own files at another path."""
    inputs, before = folder.inputs(), input_files(old.env)
    for name, path in input_files(new.env).items():
        if before.get(name, path) == path:
            continue
        if record := inputs.records.get(name):
            same = inputs.holds(name, path) or fingerprint(name, path) == record.sha256
        else:  # A run that kept no hash has only the user's word for it.
            same = not before[name].exists() or fingerprint(name, before[name]) == fingerprint(name, path)
        if same:
            yield f"env.{name}"


def first_difference(folder: RunFolder, new: RunConfig, *ignored: str) -> tuple[str, str, str] | None:
    """The name and both values of a setting that would make another run than the folder's. The device would not."""
    old = folder.read_config()
    before, after = _values(old), _values(new)
    ignored += tuple(_moved_files(folder, old, new))
    unused = "sac." if old.algo == "ppo" else "ppo."
    for name in before | after:
        if (
            before.get(name) != after.get(name)
            and name not in ("device", "env.processes", *ignored)
            and not name.startswith(unused)
        ):
            return name, json.dumps(before.get(name)), json.dumps(after.get(name))
    return None


def resolve_new(*layers: Layer) -> RunConfig:
    """A run with `init` begins from that run's task, world, learner and network. `layers` go over them."""
    given = merge(*layers)
    if not isinstance(given.get("init"), str):
        return resolve(*layers)
    if is_pretrained(given["init"]):
        return _resolve_pretrained(given, layers)
    source = RunFolder(given["init"]).read_config()
    network = {key: value for key, value in source.learner.model_dump(mode="json").items() if key in _NETWORK}
    inherited = {"task": source.task, "algo": source.algo, "net": source.net.model_dump(), source.algo: network}
    task = get_task(str(given.get("task", source.task))).name
    if task != source.task and not (get_task(task).external or get_task(source.task).external):  # May share spaces.
        raise UserError(f"The run in {given['init']} is for {source.task}, not {task}; give --init a run of {task}.")
    if task == source.task:
        # Only what the source changed in its preset, so that another preset can decide the rest.
        usual = resolve({"task": source.task, "preset": source.preset, "algo": source.algo})
        replaced = flatten(given["env"]) if isinstance(given.get("env"), dict) else {}
        env = RunFolder(given["init"]).inputs().redirect(source.env.departures(usual.env), replaced)
        inherited |= {"preset": source.preset, "env": env}
    config = resolve(inherited, *layers)
    if config.algo != source.algo:
        raise UserError(f"The run in {config.init} was trained by {source.algo}, not {config.algo}; leave --algo out.")
    return config


def _resolve_pretrained(given: Layer, layers: Sequence[Layer]) -> RunConfig:
    inherited = dict(Pretrained(given["init"]).layer())
    own, task = inherited["task"], get_task(str(given.get("task", inherited["task"])))
    if task.name != own:
        if not task.external:
            raise UserError(f"{given['init']} is for {own}, not {task.name}; give --init a policy of {task.name}.")
        del inherited["preset"], inherited["env"]
    config = resolve(inherited, *layers)
    if config.algo != "ppo":
        raise UserError(f"{config.init} was trained by ppo, not {config.algo}; leave --algo out.")
    return config


def resolve_resumed(folder: RunFolder, *layers: Layer) -> RunConfig:
    """The stored settings. `layers` may repeat them, change the device, or ask for more steps."""
    if folder.has_older_format():  # The command that began it may name settings that are gone.
        layers = tuple(map(without_deleted, layers))
    stored, asked = folder.read_config(), merge(*layers)
    if "task" in asked and get_task(str(asked["task"])).name != stored.task:
        raise UserError(f"The run in {folder.path} is for {stored.task}, not {asked['task']}; pick another --out.")
    config = resolve(read_tables(folder.config), *layers, stored=True)
    longer = [f"{stored.algo}.steps"] if config.learner.steps > stored.learner.steps else []
    if change := first_difference(folder, config, *longer):
        name, old, new = change
        raise UserError(
            f"The run in {folder.path} has {name} = {old}, and --resume cannot change it to {new}; "
            "start a new run with --init instead."
        )
    return config


def keep_older_settings(
    sweep: Path, stacks: Sequence[list[Layer]], names: Sequence[Sequence[str]]
) -> Sequence[list[Layer]]:
    """The layers of each cell of a sweep, given the `names` of each cell's runs.

    Where an earlier release began a cell, its stored settings take the place of today's defaults, for new seeds too.
    """
    older = {
        path.parent.name: path for path in sweep.glob("*/config.toml") if RunFolder(path.parent).has_older_format()
    }
    if not older:
        return stacks
    warnings.warn(
        f"An earlier release began the sweep in {sweep}. The cells that it began keep their stored settings, any "
        "other takes today's defaults, and settings that no longer exist are passed over.",
        stacklevel=2,
    )
    stored = ([older[name] for name in cell if name in older][:1] for cell in names)
    return [[*map(read_tables, base), *map(without_deleted, stack)] for base, stack in zip(stored, stacks, strict=True)]
