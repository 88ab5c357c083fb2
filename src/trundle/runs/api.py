"""`trundle.train` and `trundle.export`: a run from its settings to its report."""

import errno
import re
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trundle.core import threads as thread_setting
from trundle.core.errors import UserError
from trundle.core.files import check_output
from trundle.core.garbage import uncollected
from trundle.core.settings import Layer, describe, merge
from trundle.runs.config import RunConfig, read_config
from trundle.runs.folder import ADAPTED, RunFolder, locked
from trundle.runs.starting import resolve_new, resolve_resumed
from trundle.runs.unused import check_effect
from trundle.tasks.inputs import Inputs, input_files, keep

if TYPE_CHECKING:
    from trundle.runs.training import Progress, Training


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
    `init`, `drives`, `env`, `net`, `ppo`, `sac`, `curriculum`, `validation` and `report`.
    """
    given = {key: value for key, value in {"task": task, **settings}.items() if value is not None}
    if "init" in given:
        given["init"] = str(given["init"])
    if isinstance(tubs := given.get("drives"), str | Path | list | tuple):
        given["drives"] = [str(tub) for tub in ([tubs] if isinstance(tubs, str | Path) else tubs)]
    layers: list[Layer] = [read_config(config), given]
    if threads is not None and not 1 <= threads <= thread_setting.MAX_THREADS:
        raise UserError(f"Ask for at least 1 and at most {thread_setting.MAX_THREADS} threads.")
    folder = RunFolder(out) if out is not None else _default_folder(resolve_new(*layers).task, resume)
    check_output(folder.path)
    resolved = _resolve_for(folder, layers, resume)  # Mistakes surface before a folder is made.
    check_effect((resolved, layers), known=folder.read_config() if folder.config.exists() else None)
    with _disk_checked(folder), locked(folder.path):
        resolved = _resolve_for(folder, layers, resume)  # Another process may have come first.
        if resume and not folder.config.exists():
            warnings.warn(f"{folder.path} holds no run to resume, so a new one starts.", stacklevel=2)
        if not (folder.finished() and resolved.learner.steps == folder.read_config().learner.steps):
            # A sweep gives a run its inputs before the run starts.
            _train(resolved, folder, folder.inputs() if resume else Inputs(folder.path, {}), threads, on_progress)
    score = folder.read_result()["test"]
    return Run(folder.path, folder.policy, folder.report if score else None, score)


def _default_folder(task: str, resume: bool) -> RunFolder:
    """The next `runs/TASK-N`, or the last one that is taken."""
    name = re.sub(r"\W+", "-", task)
    matches = (re.fullmatch(rf"{name}-([0-9]+)", path.name) for path in Path("runs").glob("*"))
    last = max((int(match[1]) for match in matches if match), default=0)
    return RunFolder(Path("runs", f"{name}-{last if resume and last else last + 1}"))


def _resolve_for(folder: RunFolder, layers: list[Layer], resume: bool) -> RunConfig:
    """The config to train with, if the folder may take it."""
    if resume and folder.config.exists():
        return resolve_resumed(folder, *layers)
    if resume and not folder.holds_run() and not merge(*layers).keys() & {"task", "init"}:
        raise UserError(f"{folder.path} holds no run to resume; check --out, or name a task to start one.")
    config = resolve_new(*layers)
    if folder.holds_run():
        fix = "restore its config.toml" if resume else "add --resume to go on with it"
        raise UserError(f"{folder.path} already holds a run; {fix}, or pick another --out.")
    return config


@contextmanager
def _disk_checked(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        kept = "".join(path.name for path in folder.checkpoints()[-1:]) or "the start"
        raise UserError(
            f"The disk under {folder.path} is full; free some space, and --resume falls back to {kept}."
        ) from None


def _train(
    config: RunConfig, folder: RunFolder, held: Inputs, threads: int | None, on_progress: Callable[["Progress"], None]
) -> None:
    with uncollected():
        from trundle.runs.first_run import compiling_ahead
        from trundle.runs.training import Interrupted, Training

    with thread_setting.using(threads), compiling_ahead(config.reading(held)):
        adaptation = None
        if config.drives:
            from trundle.runs.drives import Adaptation

            adaptation = Adaptation.prepare(config.reading(held))
        with closing(Training(config.reading(held), folder, folder.load_checkpoint(set_aside=True))) as training:
            folder.result.unlink(missing_ok=True)
            inputs = keep(folder.path, input_files(config.env), held)
            folder.write_config(config)
            training.run(on_progress)
        try:
            if adaptation:
                adaptation.write(training.best["weights"] or training.learner.model.state_dict(), folder.path / ADAPTED)
            _finish(config, inputs, training)
        except KeyboardInterrupt:
            raise Interrupted(folder, signal.SIGINT) from None


def _finish(config: RunConfig, inputs: Inputs, training: "Training") -> None:
    from trundle.runs.exporting import write_policy

    folder = training.folder
    write_policy(config, inputs, training.best["weights"] or training.learner.model.state_dict(), folder.policy)
    folder.write_result(training.best["step"] or training.learner.steps, write_run_report(config, folder))


def write_run_report(config: RunConfig, folder: RunFolder) -> dict[str, Any] | None:
    """Score a run's policy on test worlds, unless its settings say not to, and return the score."""
    if not config.report.episodes:
        return None
    from trundle.evaluate.api import PICTURES
    from trundle.evaluate.report.run import write_report
    from trundle.evaluate.trial import prepare
    from trundle.runs.metrics import read_metrics

    trial = prepare(folder.path)
    score = trial.run(config.report.episodes, PICTURES)
    write_report(folder.report, trial, score, read_metrics(folder.metrics), list(describe(config)))
    return score.to_json()


def export(
    run: str | Path | Run, out: str | Path | None = None, *, stochastic: bool = False, logprob: bool = False
) -> Path:
    """Write a run's best checkpoint as ONNX, by default to the run's own `policy.onnx`."""
    folder = RunFolder(str(run))
    config, path = folder.read_config(), folder.policy if out is None else Path(out)
    if path.suffix.lower() != ".onnx":
        raise UserError(f"A policy cannot be written to {path}; give a name that ends in .onnx.")
    if path.parent.resolve() / path.name != folder.path.resolve() / folder.policy.name:
        check_output(path, *input_files(config.env).values())
    elif stochastic or logprob:
        raise UserError("That export would replace the run's deterministic policy.onnx; give it an --out of its own.")
    from trundle.runs.exporting import write_policy

    write_policy(config, folder.inputs(), folder.best_weights(), path, stochastic, logprob)
    return path
