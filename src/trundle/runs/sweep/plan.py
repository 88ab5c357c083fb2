"""A sweep file as the list of runs that it asks for, all checked before any starts."""

import contextlib
import hashlib
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from trundle.core.errors import UserError, unknown
from trundle.core.settings import Layer, Settings, build, merge, nest, read_toml
from trundle.evaluate.trial import MAX_EPISODES, check_given, configure
from trundle.runs.config import RunConfig, read_config
from trundle.runs.folder import RunFolder
from trundle.runs.starting import first_difference, keep_older_settings, resolve_new
from trundle.runs.sweep.space import Search, ends
from trundle.runs.unused import check_effect
from trundle.tasks.task import TaskConfig, get_task

FORMAT = "trundle-sweep/1"
MAX_RUNS = 10_000
OWN_TESTS: tuple[Literal["validation", "test"], ...] = ("validation", "test")
"""The scores that a run makes by itself."""
_RUN_KEYS = sorted({*RunConfig.model_fields, "steps", "config"} - {"seed"})


class Test(Settings):
    """Episodes that every run is scored on: the options of `trundle eval`."""

    suite: str | None = None
    episodes: int | None = Field(None, ge=1, le=MAX_EPISODES)
    seed: int = Field(0, ge=0, lt=2**63)
    split: Literal["test", "validation"] = "test"
    preset: str | None = None
    env: dict[str, Any] = Field(default_factory=dict)


class _OwnKeys(Settings):
    seeds: tuple[int, ...] = (0,)
    grid: dict[str, Any] = Field(default_factory=dict)
    search: Search | None = None
    tests: dict[str, Any] = Field(default_factory=dict)
    files: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class Job:
    cell: dict[str, Any]
    """Its value of each grid key."""
    config: RunConfig
    folder: RunFolder
    pausing: bool = False
    """Whether to stop after the next validation, unless that is the last."""

    def arguments(self) -> dict[str, Any]:
        """For `worker.attempt`, which also needs `out`."""
        return {**self.config.model_dump(mode="json"), "pausing": self.pausing}

    @property
    def name(self) -> str:
        return self.folder.path.name


@dataclass(frozen=True)
class Plan:
    name: str
    jobs: list[Job]
    """Seed by seed, so that a sweep cut short still has every cell. A search's only show that its space is sound."""
    tests: dict[str, Test]
    files: list[str]
    """What the runs read, for workers that do not share this disk."""
    seeds: tuple[int, ...]
    layers: Callable[[dict[str, Any]], list[Layer]]
    """Gives the settings of a cell."""
    search: Search | None


def read_plan(path: Path, out: Path) -> Plan:
    tables = read_toml(path, "sweep file")
    if (version := tables.pop("format", FORMAT)) != FORMAT:
        raise UserError(f"The sweep file {path} has the format {version}, and this trundle reads {FORMAT}; check it.")
    try:
        plan = _plan(path.stem, tables, out)
    except UserError as error:
        raise UserError(f"In {path}: {error}") from None
    for job in () if plan.search else plan.jobs:
        check_unchanged(job, path)
    return plan


def check_unchanged(job: Job, asker: object) -> None:
    if job.folder.config.exists() and (change := first_difference(job.folder, job.config)):
        name, old, new = change
        raise UserError(
            f"The run in {job.folder.path} has {name} = {old}, and {asker} asks for {new}; pick another --out."
        )


def _plan(name: str, tables: dict[str, Any], out: Path) -> Plan:
    own = build(_OwnKeys, {key: tables.pop(key) for key in _OwnKeys.model_fields if key in tables})
    axes = dict(_axes(own.grid))
    if own.search and axes:
        raise UserError("A sweep has a grid or a search, not both; list the grid's values under search.space.")
    for key in [*tables, *axes, *(own.search.axes() if own.search else ())]:
        if key.partition(".")[0] not in _RUN_KEYS:
            raise unknown("key", key, [*_OwnKeys.model_fields, *_RUN_KEYS])
    for key, values in {"seeds": list(own.seeds), **{f"grid.{key}": axis for key, axis in axes.items()}}.items():
        if not isinstance(values, list) or not values:
            raise UserError(f"{key} is {_text(values)[:60]}; give it a list of at least one value.")
        if len({json.dumps(value, default=str) for value in values}) < len(values):
            raise UserError(f"{key} lists a value twice; list each once.")
    if (count := len(own.seeds) * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise UserError(f"The grid has {count:,} runs, past the limit of {MAX_RUNS:,}; split it.")
    for file in own.files:
        if not Path(file).exists():
            raise UserError(f"files lists {file}, which does not exist; check the path.")
    tests = {key: _test(key, table) for key, table in own.tests.items()}

    layers_of = partial(_layers, nest(tables))
    cells = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    cells = _samples(own.search, layers_of) if own.search else cells
    names = [[_name(cell | {"seed": seed}) for seed in own.seeds] for cell in cells]
    stacks = keep_older_settings(out, [layers_of(nest(cell)) for cell in cells], names)
    jobs = [
        Job(cell, resolve_new(*layers, {"seed": seed}), RunFolder(out / _name(cell | {"seed": seed})))
        for seed in own.seeds
        for cell, layers in zip(cells, stacks, strict=True)
    ]
    if not any(job.folder.config.exists() for job in jobs):  # A sweep that has begun goes on.
        check_effect(*zip((job.config for job in jobs), stacks, strict=False))
    for config in {(job.config.preset, job.config.env.model_dump_json()): job.config for job in jobs}.values():
        for test in tests.values():
            scoring_config(test, config)
    if own.search and not all(job.config.validation.episodes for job in jobs):
        raise UserError("A search goes by the score on validation worlds; set validation.episodes above 0.")
    return Plan(name, jobs, tests, own.files, own.seeds, layers_of, own.search)


def _samples(search: Search, layers_of: Callable[[dict[str, Any]], list[Layer]]) -> list[dict[str, Any]]:
    """Cells that hold each choice and each end of a range, beside the other axes' first values or their last."""
    axes = {name: ends(axis) for name, axis in search.axes().items()}
    alone, together = [{name: value} for name, values in axes.items() for value in values], []
    for cell, end in itertools.product(alone, (0, -1)):
        with contextlib.suppress(UserError):
            resolve_new(*layers_of(nest(whole := {name: values[end] for name, values in axes.items()} | cell)))
            together.append(whole)
    # A value that works in no company is left to raise its error.
    return together + [cell for cell in alone if not any(cell.items() <= whole.items() for whole in together)]


def _axes(grid: Layer, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `env.sensors = [...]` as nested tables, and `"env.sensors" = [...]` as one key."""
    for key, value in grid.items():
        yield from _axes(value, f"{prefix}{key}.") if isinstance(value, dict) and value else [(prefix + key, value)]


def _layers(shared: dict[str, Any], cell: dict[str, Any]) -> list[Layer]:
    base = merge(shared, cell).get("config")
    layers = [{key: value for key, value in layer.items() if key != "config"} for layer in (shared, cell)]
    return [read_config(None if base is None else str(base)), *layers]


def _test(name: str, table: Any) -> Test:
    if name in OWN_TESTS:
        raise UserError(f"tests.{name} has the name of a run's own score; rename it.")
    if not isinstance(table, dict):
        raise UserError(f'tests.{name} is no table; write it as {name} = {{ suite = "FILE" }}.')
    return build(Test, table, prefix=f"tests.{name}.")


def scoring_config(test: Test, config: RunConfig) -> TaskConfig:
    """Checks a test against a run's settings."""
    task, own = get_task(config.task), {} if test.preset else config.env.model_dump(mode="json")
    env = configure(task, test.preset or config.preset, own, test.suite, test.env)[0]
    check_given(env, test.env)
    return env


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def label(cell: Layer) -> list[str]:
    """A cell's values, as people read them."""
    return [_text(value) for value in cell.values()]


def _name(values: Layer) -> str:
    """A folder name for any file system, which stays the same when the grid's lists grow."""
    name = ",".join(f"{key}={text}" for key, text in zip(values, label(values), strict=True))
    safe = re.sub(r"[^a-z0-9_.,=-]+", "_", name.lower())[:120]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
