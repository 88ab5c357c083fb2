"""The files of a run."""

import json
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock, Timeout

from trundle.core.errors import UserError
from trundle.core.files import read_text, write_text
from trundle.core.settings import read_toml
from trundle.runs.config import RunConfig, resolve
from trundle.tasks.config_files import read_tables
from trundle.tasks.inputs import Inputs
from trundle.tasks.migrations import FORMAT, OLDER_FORMATS, migrate_checkpoint

RESULT_FORMAT = "trundle-result/1"
KEPT_CHECKPOINTS = 2
ADAPTED = "adapted-perception.onnx"
"""The perception network that a run has fitted to its drives."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Have a folder to oneself. The operating system holds the lock, so a killed process leaves no stale one."""
    if path.is_file():
        raise UserError(f"{path} is a file; give --out a folder.")
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another process is training in {path}; wait for it, or pick another --out.") from None
    try:
        for leftover in (*path.glob(".*.partial.*"), *path.glob("checkpoints/.*.partial.*")):
            leftover.unlink()
        yield
    finally:
        if is_new and {file.name for file in path.glob("*")} <= {".lock"}:  # It never got going.
            shutil.rmtree(path, ignore_errors=True)
        lock.release()


def _pop_unset(tables: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """TOML has no null, so each None is taken out and its dotted name is listed."""
    for key, value in list(tables.items()):
        if value is None:
            del tables[key]
            yield prefix + key
        elif isinstance(value, dict):
            yield from _pop_unset(value, f"{prefix}{key}.")


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.toml"
        self.metrics = self.path / "metrics.csv"
        self.events = self.path / "tensorboard"
        self.policy = self.path / "policy.onnx"
        self.report = self.path / "report.html"
        self.result = self.path / "result.json"
        """Written last: a run that has one is finished."""

    def holds_run(self) -> bool:
        files = (self.config, self.metrics, self.events, self.policy, self.report, self.result)
        return any(path.exists() for path in files) or bool(self.checkpoints())

    def finished(self) -> bool:
        return self.result.exists() and self.policy.exists()

    def write_result(self, best_step: int, test: dict[str, Any] | None) -> None:
        result = {"format": RESULT_FORMAT, "best_step": best_step, "test": test}
        write_text(self.result, json.dumps(result, indent=2) + "\n")

    def read_result(self) -> dict[str, Any]:
        text = read_text(self.result, "result", limit_mb=4)
        try:
            result = json.loads(text)
            version = result["format"]
        except (ValueError, RecursionError, KeyError, TypeError):
            raise UserError(f"{self.result} is damaged; delete it, and --resume writes it anew.") from None
        if version != RESULT_FORMAT:
            raise UserError(f"{self.result} has the format {version}; upgrade trundle, which reads {RESULT_FORMAT}.")
        return result

    def write_config(self, config: RunConfig) -> None:
        """A config that says the same is left as it is, and so still tells which release began the run."""
        if self.config.exists() and self.read_config().model_dump() == config.model_dump():
            return
        unset = list(_pop_unset(tables := config.model_dump(mode="json")))
        write_text(self.config, tomli_w.dumps({"format": FORMAT, **tables, "unset": unset}))

    def read_config(self) -> RunConfig:
        if not self.config.is_file():
            raise UserError(f"{self.path} is no run folder, as it has no config.toml; give a folder made by `train`.")
        return resolve(read_tables(self.config), stored=True)

    def has_older_format(self) -> bool:
        return self.config.is_file() and read_toml(self.config).get("format") in OLDER_FORMATS

    def inputs(self) -> Inputs:
        return Inputs.of_run(self.path)

    def checkpoints(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.path.glob("checkpoints/step-*.pt"))

    def save_checkpoint(self, steps: int, state: dict[str, Any]) -> None:
        from trundle.learn.checkpoint import save_checkpoint

        path = self.path / "checkpoints" / f"step-{steps:012d}.pt"
        save_checkpoint(path, state)
        for old in [other for other in self.checkpoints() if other <= path][:-KEPT_CHECKPOINTS]:
            old.unlink()

    def load_checkpoint(self, set_aside: bool = False) -> dict[str, Any] | None:
        """The newest checkpoint that is whole. Damaged ones that are `set_aside` no longer count as kept."""
        from trundle.learn.checkpoint import DamagedCheckpoint, load_checkpoint

        paths = self.checkpoints()
        while paths:
            try:
                return migrate_checkpoint(load_checkpoint(paths[-1]))
            except DamagedCheckpoint:
                damaged = paths.pop()
                fallback = paths[-1].name if paths else "the start, as no other is left"
                warnings.warn(f"The checkpoint {damaged} is damaged; falling back to {fallback}.", stacklevel=2)
                if set_aside:
                    damaged.replace(damaged.with_suffix(".damaged"))
        return None

    def best_weights(self) -> dict[str, Any]:
        """Those that did best on the validation worlds, or the newest if none has been validated."""
        if (state := self.load_checkpoint()) is None:
            raise UserError(f"{self.path} holds no checkpoint; give a run folder that has trained for a while.")
        return state["best"]["weights"] or state["learner"]["model"]
