"""A sweep's runs in local processes. Each takes run after run, so imports and kernels load once in it.

The workers are plain subprocesses that speak JSON lines: unlike `multiprocessing`, that never imports the
user's script again, and a worker that dies takes no other with it.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from queue import SimpleQueue

from trundle.core import threads
from trundle.runs.sweep.plan import Job

THREAD_VARIABLES = ("TRUNDLE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class _Worker:
    def __init__(self, plugins: Sequence[str], thread_count: int) -> None:
        self._command = [sys.executable, "-P", "-m", "trundle.runs.sweep.worker", *plugins]
        self._environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(thread_count))
        self._stopped = False
        self._process = self._start()

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._environment)

    def train(self, job: Job) -> str | None:
        assert self._process.stdin is not None and self._process.stdout is not None
        request = {"out": str(job.folder.path), **job.config.model_dump(mode="json")}
        with contextlib.suppress(OSError, ValueError):  # A dead or stopped worker gives no answer.
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            return json.loads(self._process.stdout.readline())
        status = self.wait()
        if not self._stopped:
            self._process = self._start()
        return f"Its process died with status {status}; run the sweep again to resume it."

    def stop(self) -> None:
        """At the end of its input, a worker saves a checkpoint and leaves."""
        self._stopped = True
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def wait(self) -> int:
        with contextlib.suppress(OSError), self._process:
            pass
        return self._process.wait()


def train_locally(
    jobs: Sequence[Job], plugins: Sequence[str], workers: int
) -> Generator[tuple[Job, str | None], None, None]:
    # From the count asked for, not from the runs left: a resumed run keeps its thread count.
    share = max(1, threads.available() // workers)
    team = [_Worker(plugins, share) for _ in range(min(workers, len(jobs)))]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in team:
        idle.put(worker)

    def train(job: Job) -> tuple[Job, str | None]:
        worker = idle.get()
        try:
            return job, worker.train(job)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(len(team))
    try:
        for future in as_completed([pool.submit(train, job) for job in jobs]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in team:
            worker.stop()
        pool.shutdown()
        for worker in team:
            worker.stop()  # One may have been started afresh meanwhile.
            worker.wait()
