"""A sweep's scores: gathered from its run folders, and written as two CSV files and a page."""

import contextlib
import csv
import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from scipy.special import stdtrit

from trundle import __version__
from trundle.core.errors import UserError
from trundle.core.files import write_text
from trundle.evaluate.api import score
from trundle.evaluate.episodes import has_success
from trundle.evaluate.report.charts import chart, column, mean_line
from trundle.evaluate.report.pages import write_page
from trundle.runs.metrics import Row, read_metrics, write_table
from trundle.runs.sweep.plan import OWN_TESTS, Job, Plan, Test, label, scoring_config
from trundle.tasks.inputs import fingerprint, input_files
from trundle.tasks.task import get_task

_MEASURES = ("success_rate", "mean_reward")
_LINES = 10
"""In a chart, at most: there are as many colours."""


@dataclass(frozen=True)
class Result:
    job: Job
    error: str | None = None
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By the name of the test, each as `trundle eval --json` prints it."""
    rows: list[Row] = field(default_factory=list)
    pruned: bool = False

    @property
    def status(self) -> str:
        return "failed" if self.error else "pruned" if self.pruned else "finished" if self.rows else "unfinished"


def collect(job: Job, tests: Mapping[str, Test], error: str | None) -> Result:
    if error:
        return Result(job, error)
    try:
        result, rows = job.folder.read_result(), read_metrics(job.folder.metrics)
        best, scores = next((row for row in rows if row["step"] == result["best_step"]), {}), {}
        if "validation/success" in best:
            figures = {"success_rate": best["validation/success"], "mean_reward": best["validation/reward"]}
            figures["mean_reward"] = best.get("validation/mean_reward", figures["mean_reward"])
            scores["validation"] = {"episodes": job.config.validation.episodes, **figures}
        scores |= {"test": result["test"]} if result["test"] else {}
        if "validation/mean_reward" not in best and _has_own_reward(job):  # Version 0.1 scored by training's weights.
            again = {
                split: Test(split=split, episodes=scores[split]["episodes"]) for split in OWN_TESTS if split in scores
            }
            tests = again | dict(tests)
        return Result(job, None, scores | {name: _score(job, test) for name, test in tests.items()}, rows)
    except (UserError, OSError) as problem:
        return Result(job, str(problem))


def _has_own_reward(job: Job) -> bool:
    usual = get_task(job.config.task).configure(job.config.preset)
    return bool(job.config.env.terms) or job.config.env.weights != usual.weights


def _score(job: Job, test: Test) -> dict[str, Any]:
    """Kept in the run's folder, under a name that changes with the test, the files that it reads or trundle."""
    digest = hashlib.sha256((__version__ + test.model_dump_json()).encode() + job.folder.policy.read_bytes())
    held = job.folder.inputs()  # The policy has the hashes of these.
    own = {name: path for name, path in input_files(job.config.env).items() if not held.holds(name, path)}
    files = own | input_files(scoring_config(test, job.config)) | ({"suite": Path(test.suite)} if test.suite else {})
    read = [fingerprint(name, path) for name, path in files.items() if name in test.env or not held.holds(name, path)]
    digest.update(json.dumps(read).encode())
    kept = job.folder.path / "scores" / f"{digest.hexdigest()[:16]}.json"
    with contextlib.suppress(OSError, ValueError):
        return json.loads(kept.read_text())
    figures = score(job.folder.path, **test.model_dump()).to_json()
    write_text(kept, json.dumps(figures) + "\n")
    return figures


def interval(values: Sequence[float], share: bool = False) -> tuple[float, float | None, float | None]:
    """The mean over seeds, and its 95% interval by Student's t. One seed gives none. A `share` stays in 0..1."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return mean, None, None
    reach = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return (mean, max(mean - reach, 0.0), min(mean + reach, 1.0)) if share else (mean, mean - reach, mean + reach)


def write_results(plan: Plan, results: Sequence[Result], runs: Path, summary: Path, page: Path) -> None:
    cells: dict[tuple[str, ...], list[Result]] = {}
    for result in results:
        cells.setdefault(tuple(label(result.job.cell)), []).append(result)
    tests = list(dict.fromkeys(name for result in results for name in result.scores))
    _write_csv(runs, [row for result in results for row in _run_rows(result)])
    rows = [{**cell[0].job.cell, "test": test, **_summary(cell, test)} for cell in cells.values() for test in tests]
    _write_csv(summary, rows)

    judged = any(
        has_success(result.job.config.task, one["success_rate"]) for result in results for one in result.scores.values()
    )
    measure = "success_rate" if judged else "mean_reward"
    write_page(
        page,
        "sweep.html",
        name=plan.name,
        tasks=list(dict.fromkeys(job.config.task for job in plan.jobs)),
        keys=list(results[0].job.cell),
        searched=bool(plan.search),
        tests=tests,
        judged=judged,
        measure=measure,
        cells=[(values, [_spread(cell, test, measure) for test in tests]) for values, cell in cells.items()],
        charts=_charts({(f"trial {key[0]}",): cell for key, cell in cells.items()} if plan.search else cells, judged),
        results=[
            (result, f"{quote(result.job.name)}/report.html" if "test" in result.scores else None) for result in results
        ],
    )


def _values(cell: Sequence[Result], test: str, measure: str) -> list[float]:
    return [result.scores[test][measure] for result in cell if test in result.scores]


def _spread(cell: Sequence[Result], test: str, measure: str) -> tuple[Any, ...] | None:
    values = _values(cell, test, measure)
    return (*interval(values, measure == "success_rate"), values) if values else None


def _summary(cell: Sequence[Result], test: str) -> dict[str, Any]:
    row: dict[str, Any] = {"seeds": len(_values(cell, test, _MEASURES[0]))}
    for measure in _MEASURES:
        spread = _spread(cell, test, measure) or (None,) * 3
        row |= dict(zip((measure, f"{measure}_low", f"{measure}_high"), spread, strict=False))
    return row


def _run_rows(result: Result) -> list[dict[str, Any]]:
    job, last = result.job, result.rows[-1] if result.rows else {}
    start = {"run": job.name, **job.cell, "seed": job.config.seed, "status": result.status}
    clocks = {"wall_s": last.get("time/wall_s"), "cpu_s": last.get("time/cpu_s")}
    return [
        {
            **start,
            "test": test,
            **{key: figures.get(key) for key in ("episodes", *_MEASURES)},
            "trained_steps": int(last["step"]) if last else None,
            **clocks,
            "error": result.error,
            **{key: value for key, value in figures.items() if isinstance(value, int | float)},
            **{f"outcome/{key}": count for key, count in figures.get("outcomes", {}).items()},
        }
        for test, figures in (result.scores or {"": {}}).items()
    ]


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str):  # The apostrophe keeps a spreadsheet from taking text for a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return None if value is None else json.dumps(value, default=str)


def _write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    text, names = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    csv.writer(text).writerows(map(_csv_cell, line) for line in [names, *(map(row.get, names) for row in rows)])
    write_table(path, text.getvalue())


def _charts(cells: Mapping[tuple[str, ...], Sequence[Result]], judged: bool) -> list[Any]:
    """A line for each value of the grid's last key, and a chart for each value of the others."""
    groups: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for values in cells:
        groups.setdefault(values[:-1], []).append(values)
    metrics = {"Training reward": "episode/reward"}
    metrics = {"Validation success": "validation/success"} | metrics if judged else metrics
    charts = [
        chart(
            ", ".join([title, *shared]),
            [
                mean_line("".join(values[-1:]), [column(result.rows, metric) for result in cells[values]])
                for values in members[first : first + _LINES]
            ],
            share=metric == "validation/success",
        )
        for title, metric in metrics.items()
        for shared, members in groups.items()
        for first in range(0, len(members), _LINES)
    ]
    return list(filter(None, charts))
