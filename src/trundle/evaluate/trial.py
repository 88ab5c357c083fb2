"""A policy joined to the episodes that it is to drive."""

import contextlib
import json
import shlex
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trundle.core.errors import UserError, unknown
from trundle.core.portable import Array
from trundle.core.settings import Layer, describe, flatten, is_within, refuse_unused
from trundle.deploy.policy import Policy, fits, load_policy
from trundle.evaluate.episodes import Score, run_episodes
from trundle.tasks import registry
from trundle.tasks.config_files import read_task_settings
from trundle.tasks.fit import robot_differences, warn_of_differences
from trundle.tasks.inputs import Inputs, files_read, input_files
from trundle.tasks.protocols import ForeignPolicies, Suites
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Driver, Split, Suite, Task, TaskConfig, get_task

DEFAULT_EPISODES = 100
MAX_EPISODES = 1_000_000
SPLITS = ("test", "validation")
"""Those that give each episode a world of its own. Training draws from a pool."""


@dataclass(frozen=True)
class Trial:
    task: Task
    config: TaskConfig
    policy: Policy | str
    """An ONNX policy, or the name of one of the task's baselines."""
    suite: Suite | None
    seed: int
    split: Split
    arguments: list[str]
    """What follows `trundle watch` or `trundle eval` to get these same episodes."""
    sources: tuple[Path, ...] = ()
    """The suite, the config, and the originals of the files that the policy trained on."""
    preset: str | None = None

    @property
    def name(self) -> str:
        return self.arguments[0]

    def files(self) -> list[Path]:
        """Those that no output may replace."""
        named = [file for setting, path in input_files(self.config).items() for file in files_read(setting, path)]
        return [*named, *self.sources]

    def simulator(self, num_worlds: int) -> Simulator[Any]:
        simulator = self.task.simulate(self.config, num_worlds, self.seed, self.split, self.suite)
        is_foreign = isinstance(self.policy, Policy) and self.policy.task is None
        if is_foreign and isinstance(simulator, ForeignPolicies) and (warning := simulator.foreign_policy_warning()):
            warnings.warn(warning, stacklevel=2)
        if isinstance(self.policy, Policy):
            differences = robot_differences(self.policy.settings, self.config)
            _check_shapes(self.policy, simulator, self.task.name, differences)
            warn_of_differences(self.name, differences)
        return simulator

    def driver(self, simulator: Simulator[Any]) -> Driver:
        """Call after `simulator.start`: a baseline may keep state for the episode."""
        if isinstance(self.policy, str):
            return self.task.baseline(self.policy)(simulator)
        return _onnx_driver(self.policy, simulator)

    def run(self, episodes: int | None = None, pictures: int = 0) -> Score:
        """Score `episodes` of them, and draw the first `pictures` failures."""
        count = self.count(episodes)
        with contextlib.closing(self.batch_for(count)) as simulator:
            return run_episodes(self.task.name, simulator, self.driver, count, pictures)

    def batch_for(self, episodes: int) -> Simulator[Any]:
        return self.simulator(min(episodes, self.task.simulator_class(self.config).max_batch))

    def count(self, episodes: int | None) -> int:
        """How many episodes to run. A suite is run whole by default."""
        if episodes is None:
            episodes = len(self.suite.names) if self.suite else DEFAULT_EPISODES
        if not 1 <= episodes <= MAX_EPISODES:
            raise UserError(f"Cannot run {episodes} episodes; ask for 1 to {MAX_EPISODES:,}.")
        if self.suite and episodes > len(self.suite.names):
            warnings.warn(
                f"{episodes} episodes repeat the suite's {len(self.suite.names)}, so the interval is narrower than "
                "those worlds warrant.",
                stacklevel=2,
            )
        return episodes

    def replay_command(self, episode: int) -> str:
        return shlex.join(["trundle", "watch", *self.arguments, "--episode", str(episode)])


def _by_name(obs: Any) -> Mapping[str, Array]:
    if isinstance(obs, tuple):
        return {f"observation_{index}": part for index, part in enumerate(obs)}
    return obs if isinstance(obs, dict) else {"observation": obs}


def _check_shapes(policy: Policy, simulator: Simulator[Any], task: str, differences: str) -> None:
    offered = {name: part.shape[1:] for name, part in _by_name(simulator.obs).items()}
    shape = simulator.action_space.shape
    if not policy.accepts(offered) or not fits(policy.action_shape, shape):
        simulator.close()
        raise UserError(
            f"The policy {policy.path} maps {policy.inputs} to actions {policy.action_shape}, but {task} with these "
            f"settings gives {offered} and takes {shape}; use the settings that it was trained with"
            + (f" ({differences})." if differences else ".")
        )


def _onnx_driver(policy: Policy, simulator: Simulator[Any]) -> Driver:
    actions = np.zeros((simulator.num_worlds, *simulator.action_space.shape), np.float32)
    memory = np.zeros((simulator.num_worlds, policy.card.state), np.float32)

    def drive(simulator: Simulator[Any]) -> Array:
        running, obs = np.flatnonzero(simulator.outcome == RUNNING), _by_name(simulator.obs)
        seen = {name: obs[name][running] for name in policy.inputs}
        actions[running], memory[running] = policy.step(seen, memory[running])
        return actions

    return drive


def _all_baselines() -> dict[str, Mapping[str, str]]:
    offers = {}
    for name in registry.names():
        try:
            offers[name] = get_task(name).baselines
        except UserError as error:  # One broken package must not stop the other tasks.
            warnings.warn(str(error), stacklevel=2)
    return offers


def _find_task(name: str, policy: Policy | str, task: str | None) -> Task:
    if isinstance(policy, str):
        offers = {task: get_task(task).baselines} if task else _all_baselines()
        tasks = [other for other, baselines in offers.items() if policy in baselines]
        if not tasks:
            raise unknown("baseline", policy, sorted({name for names in offers.values() for name in names}) or ["none"])
        if len(tasks) > 1:
            raise UserError(f"{name} drives {' and '.join(tasks)}; choose with --task.")
        return get_task(tasks[0])
    if task is None and policy.task is None:
        raise UserError(f"The policy {name} does not say what task it is for; add --task.")
    found = get_task(task or str(policy.task))
    if policy.task not in (None, found.name):
        raise UserError(f"The policy {name} is for {policy.task}, not {found.name}; leave --task out or pick another.")
    return found


def configure(
    task: Task, preset: str | None, own: Layer, suite: str | Path | None, env: Layer
) -> tuple[TaskConfig, Suite | None]:
    """A task's settings and the suite's episodes. The suite's rules go over `own`, and `env` over both."""
    if env.get("map"):  # One picture's scale says nothing of another's.
        own = {key: value for key, value in own.items() if key != "pixel_m"}
    config = task.configure(preset, own, env, prefix="env.")
    if suite is None:
        return config, None
    reader = task.simulator_class(config)
    if not issubclass(reader, Suites):
        raise UserError(f"{task.name} reads no suite such as {suite}; leave --suite out.")
    episodes = reader.read_suite(Path(suite), config)
    return task.configure(preset, own, episodes.settings, env, prefix="env."), episodes


def _unused(config: TaskConfig, baseline: str | None) -> dict[str, str]:
    training = dict.fromkeys(("pool", "renew_steps"), "only training draws from a pool of worlds")
    training |= dict.fromkeys(config.training_settings, "it acts in training alone")
    read = config.baseline_settings.get(baseline or "")
    unused = (training | config.unused()).items()
    return {name: reason for name, reason in unused if not (read and is_within(name, read))}


def check_given(config: TaskConfig, env: Layer) -> None:
    """Refuse flags that would have no effect on scored episodes. A config file may serve training too."""
    refuse_unused(env, _unused(config, None), "env.")


def refuse_unused_by_all(trials: Sequence[Trial], env: Layer) -> None:
    """`check_given`, for flags that need act in only one of the trials."""
    each = [_unused(trial.config, trial.policy if isinstance(trial.policy, str) else None) for trial in trials]
    for name in flatten(env):
        if all(any(is_within(name, group) for group in unused) for unused in each):
            refuse_unused({name: None}, each[0], "env.")


def is_baseline(policy: str | Path) -> bool:
    return str(policy).lower().startswith("baseline:")


def prepare(policy: str | Path, **options: Any) -> Trial:
    """`assemble`, and refuse flags that would have no effect."""
    trial = assemble(policy, **options)
    refuse_unused_by_all([trial], options.get("env") or {})
    return trial


def assemble(
    policy: str | Path,
    *,
    task: str | None = None,
    suite: str | Path | None = None,
    seed: int = 0,
    split: Split = "test",
    preset: str | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> Trial:
    """Settings apply in this order: the policy's own, the preset, the suite's rules, the config file, `env`.

    The policy's own reward weights are left out, so that rewards compare between policies.
    """
    for key in settings.keys() - {"env"}:
        raise UserError(f"The settings under '{key}' do not apply here; only env settings do, such as --env.sensors.")
    if split not in SPLITS:
        raise unknown("split", split, SPLITS)
    given, name = read_task_settings(config, task=task, preset=preset, **settings), str(policy)
    loaded = name.partition(":")[2].lower() if is_baseline(name) else load_policy(policy)
    found, chosen = _find_task(name, loaded, given.get("task")), given.get("preset")
    own: Layer = {}
    sources = [Path(file) for file in (suite, config) if file]
    if isinstance(loaded, Policy) and loaded.task:
        own = {key: value for key, value in loaded.settings.items() if key not in ("weights", "terms")}
        inputs = Inputs.parse(loaded.path.resolve().parent, loaded.metadata.get("inputs", {}), loaded.path)
        own = inputs.redirect(own, flatten(given["env"]))
        for setting, record in inputs.records.items():
            with contextlib.suppress(UserError):  # The original may be anything by now.
                sources += [Path(record.path), *files_read(setting, Path(record.path))]
        if chosen:  # The policy keeps its sensors and the like, and the new preset decides the rest.
            own = found.configure(loaded.preset, own).departures(found.configure(loaded.preset))
        chosen = chosen or loaded.preset
    resolved, episodes = configure(found, chosen, own, suite, given["env"])

    flags = {"task": task, "preset": preset, "config": config, "suite": suite, "seed": seed or None}
    flags["split"] = None if split == "test" else split
    for key, value, _ in describe(resolved, "env."):
        if _is_given(key, settings):
            flags[key] = value if isinstance(value, str) else "none" if value is None else _as_toml(value)
    arguments = [word for key, value in flags.items() if value is not None for word in (f"--{key}", str(value))]
    return Trial(found, resolved, loaded, episodes, seed, split, [name, *arguments], tuple(sources), chosen)


def _is_given(dotted: str, layer: Any) -> bool:
    key, _, rest = dotted.partition(".")
    return not isinstance(layer, Mapping) or (key in layer and (not rest or _is_given(rest, layer[key])))


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_as_toml(part)}" for key, part in value.items()) + "}"
    return f"[{', '.join(map(_as_toml, value))}]" if isinstance(value, list) else json.dumps(value)
