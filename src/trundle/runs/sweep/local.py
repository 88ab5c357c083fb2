"""A sweep's runs in local processes. Each takes run after run, so imports and kernels load once in it."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack

from trundle.core.processes import spawning
from trundle.runs.sweep import worker
from trundle.runs.sweep.plan import Job

_DIED = "Its process died, as when memory runs out; run the sweep again to resume it."


def train_locally(
    jobs: Sequence[Job], more: Callable[[], Job | None] | None, plugins: Sequence[str], workers: int, threads: int
) -> Generator[tuple[Job, str | None], None, None]:
    """Each worker has a pool to itself, since one that dies breaks its whole pool."""
    context = multiprocessing.get_context("spawn")
    watched, lifeline = context.Pipe(duplex=False)
    waiting = deque(jobs)
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[str | None], tuple[Job, ProcessPoolExecutor]] = {}

    def start(job: Job, pool: ProcessPoolExecutor | None = None) -> None:
        settings = {"out": str(job.folder.path), **job.arguments()}
        # From the count asked for, not from the runs left: a resumed run keeps its thread count.
        with spawning(max(1, threads // workers)):
            pool = pool or pools.enter_context(ProcessPoolExecutor(1, context, worker.prepare, (plugins, watched)))
            running[pool.submit(worker.attempt_or_exit, settings)] = job, pool

    def fill(source: Callable[[], Job | None] | None) -> None:
        while len(running) < workers and (job := waiting.popleft() if waiting else source and source()):
            try:
                start(job, idle.pop() if idle else None)
            except BrokenProcessPool:
                start(job)

    # The lifeline closes first, so that the workers save and leave while their pools wait for them.
    with watched, ExitStack() as pools, lifeline:
        fill(more)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                idle.append(pool)
                fill(None)  # So that it trains while the caller scores.
                yield job, _DIED if isinstance(future.exception(), BrokenProcessPool) else future.result()
                fill(more)
        pools.close()  # Idle workers can leave in good order.
