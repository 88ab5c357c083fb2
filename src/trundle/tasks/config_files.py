"""A `--config` file, as training reads it and as the verbs that only build a task do."""

from pathlib import Path
from typing import Any

from trundle.core.errors import UserError, unknown
from trundle.core.settings import merge, nest, read_toml
from trundle.tasks.inputs import Inputs
from trundle.tasks.migrations import FORMAT, OLDER_FORMATS, migrate_config, without_deleted

TASK_KEYS = ("task", "preset", "env")
TRAINING_KEYS = (
    "algo",
    "steps",
    "seed",
    "device",
    "init",
    "drives",
    "net",
    "ppo",
    "sac",
    "curriculum",
    "validation",
    "report",
)


def read_config_file(path: Path) -> dict[str, Any]:
    """Its tables. A run's own config names the run's copies of its input files."""
    layer = read_tables(path)
    layer.pop("gazebo", None)  # Only `eval --simulator gazebo` reads it.
    if path.name == "config.toml" and isinstance(layer.get("env"), dict):
        layer["env"] = Inputs.of_run(path.parent).redirect(layer["env"])
    return layer


def read_tables(path: Path) -> dict[str, Any]:
    """A config in the present format. TOML has no null, so the dotted names under `unset` stand for that."""
    layer = read_toml(path)
    if (version := layer.pop("format", FORMAT)) not in (FORMAT, *OLDER_FORMATS):
        raise UserError(f"The config {path} has the format {version}; upgrade trundle, which reads {FORMAT}.")
    is_whole, unset = "unset" in layer, layer.pop("unset", [])  # Only a run's own config lists them.
    layer = merge(layer, nest(dict.fromkeys(map(str, unset if isinstance(unset, list) else [unset]))))
    if version == FORMAT:
        return layer
    return migrate_config(layer) if is_whole else without_deleted(layer)


def read_task_settings(config: str | Path | None, **given: Any) -> dict[str, Any]:
    """`task`, `preset` and `env` from a config file, under those given. What only training reads is passed over."""
    layer = read_config_file(Path(config)) if config else {}
    for key in layer.keys() - {*TASK_KEYS, *TRAINING_KEYS}:
        raise UserError(f"In {config}: {unknown('setting', key, (*TASK_KEYS, *TRAINING_KEYS))}")
    layers = merge(layer, {key: value for key, value in given.items() if value})
    if not isinstance(layers.get("task", ""), str):
        raise UserError('Setting task must be a name; write it as task = "follow".')
    if not isinstance(layers.setdefault("env", {}), dict):
        raise UserError("Setting env must be a table of the task's settings; write it as [env].")
    return layers
