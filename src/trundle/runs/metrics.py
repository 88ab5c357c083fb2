"""A run's log: `metrics.csv` and TensorBoard events."""

import contextlib
import csv
import io
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from trundle.core.errors import UserError
from trundle.core.files import read_text, write_text
from trundle.core.portable import Array
from trundle.tasks.envs import BatchEnv
from trundle.tasks.simulator import Simulator

Row = dict[str, float]


class TalliedEnv(BatchEnv):
    """Adds up the training episodes that end, until `drain` is called."""

    def __init__(self, simulator: Simulator[Any]) -> None:
        super().__init__(simulator, "SameStep")
        self.names = [
            "episode/steps",
            *(f"reward/{name}" for name in simulator.term_names),
            *(f"outcome/{name}" for name in simulator.outcomes),
        ]
        self.sums = np.zeros(len(self.names))
        self.on_success: Callable[[Array], None] | None = None
        """Gets the numbers of the episodes that have just succeeded."""

    def _ending_info(self, ended: Array, mask: Array) -> dict[str, Any]:
        simulator, terms = self.simulator, len(self.simulator.term_names)
        self.sums[0] += simulator.length[ended].sum()
        self.sums[1 : 1 + terms] += simulator.returns(ended).sum(axis=0)
        self.sums[1 + terms :] += np.bincount(simulator.outcome[ended] - 1, minlength=len(simulator.outcomes))
        if self.on_success:
            self.on_success(
                simulator.episode[ended[simulator.outcome[ended] == 1 + simulator.outcomes.index("success")]]
            )
        return super()._ending_info(ended, mask)

    def drain(self) -> Row:
        """Means over those episodes."""
        terms = len(self.simulator.term_names)
        if not (episodes := self.sums[1 + terms :].sum()):
            return {}
        means, self.sums = self.sums / episodes, np.zeros_like(self.sums)
        return {
            "episode/reward": float(means[1 : 1 + terms].sum()),
            **dict(zip(self.names, means.tolist(), strict=True)),
        }


class Metrics:
    """Both files are rebuilt from `rows`, which checkpoints hold, so a resume neither doubles nor drops a row."""

    def __init__(self, table: Path, events: Path, rows: list[Row]) -> None:
        events.mkdir(exist_ok=True)
        for stale in events.glob("events.out.tfevents.*"):
            with contextlib.suppress(PermissionError):  # On Windows, while TensorBoard reads it.
                stale.unlink()
        # A new name, so that a TensorBoard that is open notices.
        self._table, self._events, self.rows = table, events / f"events.out.tfevents.{time.time():.0f}.trundle", rows
        self._add_events(rows, header=True)
        self._write_table()

    def add(self, row: Row) -> None:
        self.rows.append(row)
        self._write_table()
        self._add_events([row])

    def _add_events(self, rows: list[Row], header: bool = False) -> None:
        """Not by `SummaryWriter`, whose thread would meet a full disk where nobody can report it."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        events = [Event(wall_time=time.time(), file_version="brain.Event:2")] if header else []
        for row in rows:
            events.append(Event(wall_time=time.time(), step=int(row["step"])))
            for name in row.keys() - {"step"}:
                events[-1].summary.value.add(tag=name, simple_value=row[name])
        with self._events.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())

    def _write_table(self) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, ["step", *sorted({name for row in self.rows for name in row} - {"step"})])
        writer.writeheader()
        for row in self.rows:
            writer.writerow({name: value if name == "step" else f"{value:.6g}" for name, value in row.items()})
        write_table(self._table, text.getvalue())


def _spare(table: Path) -> Path:
    return table.with_suffix(".new.csv")


def write_table(table: Path, text: str) -> None:
    """Windows refuses to replace a file that a spreadsheet has open. Until it is closed, a spare file stands in."""
    try:
        write_text(table, text)
    except PermissionError:
        if not _spare(table).exists():
            warnings.warn(f"{table} is locked, so the newest rows go to {_spare(table).name}.", stacklevel=1)
        with contextlib.suppress(PermissionError):  # That may be open too. Checkpoints hold the rows.
            write_text(_spare(table), text)
    else:
        with contextlib.suppress(PermissionError):
            _spare(table).unlink(missing_ok=True)


def read_metrics(table: Path) -> list[Row]:
    """The rows of a `metrics.csv`, without their empty cells."""
    table = max(filter(Path.exists, (_spare(table), table)), key=lambda path: path.stat().st_mtime_ns, default=table)
    rows = csv.DictReader(io.StringIO(read_text(table, "metrics file", limit_mb=256)))
    try:
        return [{name: float(value) for name, value in row.items() if value} for row in rows]
    except (ValueError, TypeError, csv.Error):
        raise UserError(f"{table} has been changed; delete result.json, and --resume writes both anew.") from None
