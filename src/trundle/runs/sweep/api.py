"""`trundle.sweep`: train a grid of settings and seeds, or search among them, and tabulate the scores."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.files import check_not_input, check_output
from trundle.runs.folder import locked
from trundle.runs.plugins import load_plugin
from trundle.runs.pretrained import is_pretrained
from trundle.runs.sweep.local import train_locally
from trundle.runs.sweep.plan import Job, Plan, read_plan
from trundle.runs.sweep.results import Result, collect, write_results
from trundle.tasks.inputs import Inputs, input_files, keep

Executor = Callable[[Sequence[Job], Callable[[], Job | None] | None], Generator[tuple[Job, str | None], None, None]]
"""Trains each job into its folder, going on from what is there, and yields it with an error or None. When it has a
free worker and has yielded what ended, it asks the function for one more job."""
OnResult = Callable[[Result, int, int], None]


@dataclass(frozen=True)
class Sweep:
    """The files of a sweep."""

    path: Path
    runs: Path
    summary: Path
    page: Path
    failures: dict[str, str]
    """Why each failed run did, by name."""
    best: Path | None = None
    """Of a search, the folder of the best trial's first run."""
    best_values: dict[str, Any] = field(default_factory=dict)
    """That trial's value of each setting in the space."""


def sweep(
    file: str | Path,
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    plugins: Sequence[str] = (),
    on_result: OnResult = lambda result, done, total: None,
) -> Sweep:
    """Run a sweep file in `jobs` local processes, or on the Ray cluster at the address `ray`.

    Finished runs are skipped and the others resumed. `plugins` are Python files or modules for every run to load.
    """
    if jobs is not None and jobs < 1:
        raise UserError(f"Cannot train {jobs} runs at once; ask for at least 1.")
    for plugin in plugins:
        load_plugin(plugin)
    path = Path("runs", Path(file).stem) if out is None else Path(out)
    plan = read_plan(Path(file), path)
    cores = threads.available()
    execute: Executor = partial(train_locally, plugins=plugins, workers=jobs or cores, threads=cores)
    if ray is not None:
        from trundle.runs.sweep.ray import train_on_ray

        sent = [*plan.files, *(init for job in plan.jobs if (init := job.config.init) and not is_pretrained(init))]
        execute = partial(train_on_ray, address=ray, plugins=plugins, files=sent, at_once=jobs)

    files = path / "runs.csv", path / "summary.csv", path / "sweep.html"
    check_output(path)
    named = {source for job in plan.jobs for source in input_files(job.config.env).values()}
    for output in files:
        check_not_input(output, file, *named, *plan.files, *(test.suite for test in plan.tests.values()))
    with locked(path):
        results = (_search if plan.search else _grid)(plan, path, execute, on_result, files)
    failures = {result.job.name: result.error for result in results if result.error}
    if not (plan.search and all(result.status == "finished" for result in results[: len(plan.seeds)])):
        return Sweep(path, *files, failures)
    best = results[0].job
    return Sweep(path, *files, failures, best.folder.path, {name: best.cell[name] for name in plan.search.axes()})


def _grid(plan: Plan, path: Path, execute: Executor, on_result: OnResult, files: tuple[Path, ...]) -> list[Result]:
    results: dict[str, Result] = {}

    def note(job: Job, error: str | None) -> None:
        results[job.name] = collect(job, plan.tests, error)
        on_result(results[job.name], len(results), len(plan.jobs))

    try:
        for job in plan.jobs:
            if job.folder.finished():
                note(job, None)
        if left := [job for job in plan.jobs if job.name not in results]:
            _distribute_inputs(path, left)
            with closing(execute(left, None)) as trained, threads.using(1):
                for job, error in trained:
                    note(job, error)
    finally:
        if results:
            write_results(plan, [results.get(job.name, Result(job)) for job in plan.jobs], *files)
    return list(results.values())


def _search(plan: Plan, path: Path, execute: Executor, on_result: OnResult, files: tuple[Path, ...]) -> list[Result]:
    from trundle.runs.sweep.search import Searcher

    searcher = Searcher(plan, path, on_result)

    def next_job() -> Job | None:
        if (job := searcher.next_job()) and not job.folder.config.exists():
            _distribute_inputs(path, [job])
        return job

    try:
        if first := next_job():
            with closing(execute([first], next_job)) as trained, threads.using(1):
                for job, error in trained:
                    searcher.note(job, error)
    finally:
        if results := searcher.results():
            write_results(plan, results, *files)
    return results


def _distribute_inputs(path: Path, jobs: Sequence[Job]) -> None:
    """Every run gets the files that the sweep's first runs trained on, whatever has become of the originals."""
    holders: dict[tuple[str, Path], Inputs] = {}

    def note(inputs: Inputs) -> None:
        for setting, record in inputs.records.items():
            holders.setdefault((setting, Path(record.path)), inputs)

    for config in sorted(path.glob("*/config.toml")):
        note(Inputs.of_run(config.parent))
    for job in jobs:
        files, own = input_files(job.config.env), job.folder.inputs()
        others = [holders[item] for item in files.items() if item in holders]
        if job.folder.config.exists():
            note(keep(job.folder.path, files, own, *others))
        else:  # Nothing has trained on its own copies, and the user may have mended the originals since.
            gone = {name: record for name, record in own.records.items() if not Path(record.path).exists()}
            note(keep(job.folder.path, files, *others, Inputs(own.run, gone)))
