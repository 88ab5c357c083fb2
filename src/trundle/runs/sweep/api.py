"""`trundle.sweep`: train a grid of settings and seeds, and tabulate the scores."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.files import check_not_input, check_output
from trundle.runs.folder import locked
from trundle.runs.plugins import load_plugin
from trundle.runs.sweep.local import train_locally
from trundle.runs.sweep.plan import Job, read_plan
from trundle.runs.sweep.results import Result, collect, write_results
from trundle.tasks.inputs import Inputs, input_files, keep

Executor = Callable[[Sequence[Job]], Generator[tuple[Job, str | None], None, None]]
"""Trains each job into its folder, going on from what is there, and yields it with an error or None."""


@dataclass(frozen=True)
class Sweep:
    """The files of a sweep."""

    path: Path
    runs: Path
    summary: Path
    page: Path
    failures: dict[str, str]
    """Why each failed run did, by name."""


def sweep(
    file: str | Path,
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    plugins: Sequence[str] = (),
    on_result: Callable[[Result, int, int], None] = lambda result, done, total: None,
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

        execute = partial(train_on_ray, address=ray, plugins=plugins, files=plan.files, at_once=jobs)

    results: dict[str, Result] = {}
    files = path / "runs.csv", path / "summary.csv", path / "sweep.html"

    def note(job: Job, error: str | None) -> None:
        results[job.name] = collect(job, plan.tests, error)
        on_result(results[job.name], len(results), len(plan.jobs))

    check_output(path)
    named = {source for job in plan.jobs for source in input_files(job.config.env).values()}
    for output in files:
        check_not_input(output, file, *named, *plan.files, *(test.suite for test in plan.tests.values()))
    with locked(path):
        try:
            for job in plan.jobs:
                if job.folder.finished():
                    note(job, None)
            if left := [job for job in plan.jobs if job.name not in results]:
                _distribute_inputs(path, left)
                with closing(execute(left)) as trained, threads.using(1):
                    for job, error in trained:
                        note(job, error)
        finally:
            if results:
                write_results(plan, [results.get(job.name, Result(job)) for job in plan.jobs], *files)
    return Sweep(path, *files, {name: result.error for name, result in results.items() if result.error})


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
