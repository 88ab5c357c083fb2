"""`trundle.train` and `trundle.export`: a run from its settings to its report."""

import itertools
import json
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trundle import threads as thread_setting
from trundle.errors import UserError
from trundle.files import write_text
from trundle.runs.config import RunConfig, read_config, resolve
from trundle.runs.folder import RunFolder
from trundle.settings import Layer, describe, merge
from trundle.tasks.task import GYM_IDS, get_task

if TYPE_CHECKING:
    from trundle.runs.training import Progress, Training

RESULT_FORMAT = "trundle-result/1"


@dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path
    policy: Path
    report: Path | None
    score: dict[str, Any] | None
    """On unseen test worlds, as `trundle eval --json` prints it."""

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def train(
    task: str | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    config: str | Path | None = None,
    threads: int | None = None,
    on_progress: Callable[["Progress"], None] = lambda progress: None,
    **settings: Any,
) -> Run:
    """Train a policy, export it, score it on unseen worlds and write a report.

    `settings` are those of a config file, with tables as dicts: `preset`, `algo`, `steps`, `seed`, `device`,
    `init`, `env`, `net`, `ppo`, `sac`, `validation` and `report`.
    """
    given = {key: value for key, value in {"task": task, **settings}.items() if value is not None}
    if "init" in given:
        given["init"] = str(given["init"])
    layers = [read_config(config), given]
    if threads is not None and threads < 1:
        raise UserError(f"Cannot train on {threads} threads; ask for at least 1.")
    folder = RunFolder(out) if out is not None else _default_folder(resolve(*layers).task, resume)
    _settle(folder, layers, resume, warn=True)  # Mistakes surface before torch is loaded or a folder is made.

    from trundle.runs.training import Training

    with thread_setting.using(threads), folder.lock():
        resolved = _settle(folder, layers, resume)
        checkpoint = folder.load_checkpoint() if resume else None
        training = Training(resolved, folder, checkpoint)
        del checkpoint  # It may hold a second copy of a replay buffer.
        try:
            if training.learner.steps < resolved.learner.steps:
                folder.result.unlink(missing_ok=True)
                folder.write_config(resolved)
            training.run(on_progress)
        finally:
            training.close()
        if not folder.result.exists():
            _finish(training)
    score = json.loads(folder.result.read_text())["test"]
    return Run(folder.path, folder.policy, folder.report if score else None, score)


def _default_folder(task: str, resume: bool) -> RunFolder:
    """The first free `runs/TASK-N`, or the last one that is taken."""
    name = re.sub(r"\W+", "-", task)
    folders = (RunFolder(Path("runs", f"{name}-{number}")) for number in itertools.count(1))
    taken = list(itertools.takewhile(RunFolder.holds_run, folders))
    return taken[-1] if resume and taken else RunFolder(Path("runs", f"{name}-{len(taken) + 1}"))


def _settle(folder: RunFolder, layers: list[Layer], resume: bool, warn: bool = False) -> RunConfig:
    """The config to train with, if the folder may take it."""
    if not resume or not folder.config.exists():
        config = resolve(*layers)
        if folder.holds_run() or folder.checkpoints():
            fix = "restore its config.toml" if resume else "add --resume to go on with it"
            raise UserError(f"{folder.path} already holds a run; {fix}, or pick another --out.")
        if resume and warn:
            warnings.warn(f"{folder.path} holds no run to resume, so a new one starts.", stacklevel=3)
        return config
    stored, asked = folder.read_config(), merge(*layers)
    if "task" in asked and get_task(str(asked["task"])).name != stored.task:
        raise UserError(
            f"The run in {folder.path} is for {stored.task}, not {asked['task']}; pick another --out."
        )
    config = resolve(read_config(folder.config), *layers)
    for (name, old, _), (_, new, _) in zip(describe(stored), describe(config), strict=False):
        longer = name == f"{stored.algo}.steps" and new > old
        if new != old and name != "device" and not longer:
            raise UserError(
                f"The run in {folder.path} has {name} = {old}, and --resume cannot change it to {new}; "
                "start a new run with --init instead."
            )
    return config


def _finish(training: "Training") -> None:
    from trundle.evaluate.api import PICTURES
    from trundle.evaluate.trial import prepare
    from trundle.runs.exporting import write_policy

    config, folder = training.config, training.folder
    write_policy(config, training.best["weights"] or training.learner.model.state_dict(), folder.policy)
    test = None
    if config.report.episodes:
        from trundle.evaluate.report import write_report

        trial = prepare(folder.path)
        score = trial.run(config.report.episodes, PICTURES if config.task in GYM_IDS else 0)
        write_report(folder.report, trial, score, training.rows, list(describe(config)))
        test = score.to_json()
    result = {
        "format": RESULT_FORMAT,
        "best_step": training.best["step"] or training.learner.steps,
        "test": test,
    }
    write_text(folder.result, json.dumps(result, indent=2) + "\n")


def export(
    run: str | Path | Run, out: str | Path | None = None, *, stochastic: bool = False, logprob: bool = False
) -> Path:
    """Write a run's best checkpoint as ONNX, by default to the run's own `policy.onnx`."""
    folder = RunFolder(str(run))
    config, path = folder.read_config(), folder.policy if out is None else Path(out)
    if path.suffix.lower() != ".onnx":
        raise UserError(f"A policy cannot be written to {path}; give a name that ends in .onnx.")
    if out is None and (stochastic or logprob):
        raise UserError(
            "That export would replace the run's deterministic policy.onnx; give it an --out of its own."
        )
    from trundle.runs.exporting import write_policy

    write_policy(config, folder.best_weights(), path, stochastic, logprob)
    return path
