"""A sweep whose cells Optuna chooses. Its runs pause at each validation, where a poor trial is pruned.

`search.json` holds only what was drawn and what was pruned. The rest is read from the runs, so a kill loses nothing.
"""

import json
import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trundle.core.errors import UserError
from trundle.core.files import read_text, write_text
from trundle.core.settings import flatten, nest
from trundle.runs.folder import RunFolder
from trundle.runs.metrics import Row, read_metrics
from trundle.runs.starting import resolve_new
from trundle.runs.sweep.plan import Job, Plan, check_unchanged
from trundle.runs.sweep.results import Result, collect
from trundle.runs.sweep.space import Axis, Range
from trundle.tasks import registry

try:
    import optuna
except ImportError:
    raise UserError("A search needs Optuna; run `pip install 'trundle[search]'`.") from None

FORMAT = "trundle-search/1"
FILE = "search.json"


@dataclass
class _Trial:
    drawn: optuna.Trial
    cell: dict[str, Any]
    pruned: bool
    jobs: list[Job] = field(default_factory=list)
    """One for each seed."""
    busy: int = 0
    """Jobs that are waiting or training."""
    reported: int = 0
    errors: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    """Once it has ended."""
    value: float | None = None


class Searcher:
    """Hands out jobs through `next_job`, and is told of each through `note`."""

    def __init__(self, plan: Plan, path: Path, on_result: Callable[[Result, int, int], None]) -> None:
        assert plan.search
        self._plan, self._search, self._path, self._on_result = plan, plan.search, path, on_result
        self._axes = plan.search.axes()
        self.metric = plan.search.metric or (
            "success" if plan.jobs[0].config.task in registry.names() else "mean_reward"
        )
        self._distributions = {name: _distribution(name, axis, plan) for name, axis in self._axes.items()}
        self._terms = json.loads(json.dumps({"space": flatten(plan.search.space), "metric": self.metric}, default=str))
        self._terms["seeds"] = list(plan.seeds)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=plan.search.random_trials)
        self._study = optuna.create_study(direction="maximize", pruner=pruner)
        self._trials: list[_Trial] = []
        self._waiting: deque[Job] = deque()
        self._ended = 0
        for drawn, pruned in self._stored():
            self._study.enqueue_trial(drawn)
            self._begin(pruned)
        for trial in self._trials:
            self._review(trial)

    def _stored(self) -> list[tuple[dict[str, Any], bool]]:
        if not (file := self._path / FILE).exists():
            return []
        text = read_text(file, "search", limit_mb=64)
        try:
            stored = json.loads(text)
            if stored["format"] != FORMAT:
                raise UserError(f"{file} has the format {stored['format']}; upgrade trundle, which reads {FORMAT}.")
            if changed := next((key for key, value in self._terms.items() if stored[key] != value), None):
                raise UserError(f"The search in {self._path} began with other {changed} settings; pick another --out.")
            trials = [(trial["drawn"], trial["pruned"] is True) for trial in stored["trials"]]
            for drawn, _ in trials:  # Optuna checks each value against its distribution.
                optuna.trial.create_trial(params=drawn, distributions=self._distributions, value=0.0)
        except UserError:
            raise
        except (ValueError, RecursionError, KeyError, TypeError, AttributeError, OverflowError):
            raise UserError(f"{file} is damaged; restore it, or pick another --out.") from None
        return trials

    def _save(self) -> None:
        trials = [{"drawn": trial.drawn.params, "pruned": trial.pruned} for trial in self._trials]
        write_text(self._path / FILE, json.dumps({"format": FORMAT, **self._terms, "trials": trials}, indent=2) + "\n")

    def _begin(self, pruned: bool = False) -> _Trial:
        number = len(self._trials)
        # A seed for each trial, so that a resumed search draws what an unbroken one would.
        self._study.sampler = optuna.samplers.TPESampler(seed=number, n_startup_trials=self._search.random_trials)
        drawn = self._study.ask(self._distributions)
        values = drawn.params
        cell = {
            name: axis[values[name]] if isinstance(axis, list) else values[name] for name, axis in self._axes.items()
        }
        trial = _Trial(drawn, {"trial": number, **cell}, pruned)
        for seed in self._plan.seeds:
            folder = RunFolder(self._path / f"trial={number},seed={seed}")
            try:
                config = resolve_new(*self._plan.layers(nest(cell)), {"seed": seed})
            except UserError as error:  # Each value is sound, but not with these others.
                trial.errors[folder.path.name] = str(error)
                trial.jobs.append(Job(trial.cell, self._plan.jobs[0].config.model_copy(update={"seed": seed}), folder))
            else:
                trial.jobs.append(Job(trial.cell, config, folder, pausing=self._search.prune))
                check_unchanged(trial.jobs[-1], "the search")
        self._trials.append(trial)
        return trial

    def next_job(self) -> Job | None:
        """Trials that have begun come first."""
        while not self._waiting and len(self._trials) < self._search.trials:
            trial = self._begin()
            self._save()
            self._review(trial)
        return self._waiting.popleft() if self._waiting else None

    def note(self, job: Job, error: str | None) -> None:
        trial = self._trials[job.cell["trial"]]
        trial.errors |= {job.name: error} if error else {}
        trial.busy -= 1
        if not trial.busy:
            self._review(trial)

    def _review(self, trial: _Trial) -> None:
        """End a trial, or send its runs on to their next validation."""
        column, curves = f"validation/{self.metric}", [_validations(job) for job in trial.jobs]
        for rows in list(zip(*curves, strict=False))[trial.reported :]:
            trial.drawn.report(statistics.fmean(row[column] for row in rows), trial.reported)
            trial.reported += 1
        left = [job for job in trial.jobs if not job.folder.finished()]
        if not (trial.errors or trial.pruned) and left:
            if not (self._search.prune and len(left) == len(trial.jobs) and trial.drawn.should_prune()):
                behind = min(len(curve) for job, curve in zip(trial.jobs, curves, strict=True) if job in left)
                due = [
                    job for job, curve in zip(trial.jobs, curves, strict=True) if job in left and len(curve) == behind
                ]
                trial.busy = len(due)
                self._waiting += due
                return
            trial.pruned = True
            self._save()
        self._end(trial)

    def _end(self, trial: _Trial) -> None:
        for job in trial.jobs:
            if job.folder.finished() or job.name in trial.errors:
                trial.results.append(collect(job, self._plan.tests, trial.errors.get(job.name)))
            else:
                trial.results.append(Result(job, rows=_rows(job), pruned=True))
            self._ended += 1
            total = max(self._search.trials, len(self._trials)) * len(trial.jobs)
            self._on_result(trial.results[-1], self._ended, total)
        if all(result.status == "finished" for result in trial.results):
            trial.value = self._mean(trial, "success_rate" if self.metric == "success" else self.metric)
            self._study.tell(trial.drawn, trial.value)
        else:
            states = optuna.trial.TrialState
            self._study.tell(trial.drawn, state=states.PRUNED if trial.pruned else states.FAIL)

    @staticmethod
    def _mean(trial: _Trial, measure: str) -> float:
        return statistics.fmean(result.scores["validation"][measure] for result in trial.results)

    def results(self) -> list[Result]:
        """The best trial's first. Reward settles a tie."""
        scored = [trial for trial in self._trials if trial.value is not None]
        scored.sort(key=lambda trial: (trial.value, self._mean(trial, "mean_reward")), reverse=True)
        trials = scored + [trial for trial in self._trials if trial.value is None]
        return [result for trial in trials for result in trial.results or map(Result, trial.jobs)]


def _rows(job: Job) -> list[Row]:
    return read_metrics(job.folder.metrics) if job.folder.metrics.exists() else []


def _validations(job: Job) -> list[Row]:
    return [row for row in _rows(job) if "validation/success" in row]


def _distribution(name: str, axis: Axis, plan: Plan) -> optuna.distributions.BaseDistribution:
    """A choice is drawn as its index. A range takes whole numbers if the setting does."""
    if not isinstance(axis, Range):
        return optuna.distributions.CategoricalDistribution(range(len(axis)))
    configs = [job.config for job in plan.jobs if name in job.cell]
    held = [flatten(config.model_dump(mode="json")).get(name, config.learner.steps) for config in configs]
    if all(isinstance(value[0] if isinstance(value, list) else value, int) for value in held):
        return optuna.distributions.IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return optuna.distributions.FloatDistribution(axis.low, axis.high, log=axis.log)
