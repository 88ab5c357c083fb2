"""A sweep's runs on a Ray cluster that shares no disk with this machine.

Each checkpoint is fetched as it is written, so a lost worker's run goes on elsewhere from the last one.
"""

import logging
import os
import shutil
import socket
import tempfile
import threading
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

from trundle import __version__
from trundle.core.errors import UserError
from trundle.core.files import MB, replacing
from trundle.runs.api import write_run_report
from trundle.runs.folder import KEPT_CHECKPOINTS, RunFolder
from trundle.runs.plugins import load_plugin
from trundle.runs.sweep.plan import Job
from trundle.runs.sweep.worker import attempt
from trundle.tasks.inputs import FOLDER as INPUTS

MAX_FAILURES = 3
"""A run that loses this many workers is taken to be what kills them."""
MAX_INPUT_MB = 1024

Files = dict[str, bytes]
"""Contents by relative path."""


def _pack(root: Path, paths: Iterable[Path]) -> Files:
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths if path.is_file()}


def _unpack(root: Path, files: Files) -> None:
    for name, contents in files.items():
        with replacing(root / name) as temporary:
            temporary.write_bytes(contents)


class Trainer:
    """A Ray actor that trains run after run in a scratch folder, which holds the sweep's input files."""

    def __init__(self, inputs: Files, plugins: list[tuple[str, bytes | None]]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="trundle-")
        self._inputs, self._plugins = inputs, plugins
        self._update: tuple[Files, bool, str | None] | None = None
        self._changed = threading.Condition()

    def prepare(self, version: str) -> None:
        if version != __version__:
            raise UserError(f"it has trundle {__version__}, not {version}")
        os.chdir(self._scratch.name)
        os.environ["TRUNDLE_THREADS"] = "1"
        _unpack(Path(), self._inputs)
        for number, (name, source) in enumerate(self._plugins):
            if source is not None:
                _unpack(Path(), {(name := f".plugins/{number}/{Path(name).name}"): source})
            load_plugin(name)

    def begin(self, settings: dict[str, Any], stored: Files) -> Any:
        threading.Thread(target=self._train, args=(settings, stored), daemon=True).start()
        return self.poll()

    def poll(self) -> Any:
        """Wait for new files. Also returns whether the run has ended, and its error."""
        with self._changed:
            self._changed.wait_for(lambda: self._update)
            update, self._update = self._update, None
        return update

    def close(self) -> None:
        self._scratch.cleanup()

    def _publish(self, files: Files, ended: bool = False, error: str | None = None) -> None:
        with self._changed:
            self._update = files, ended, error  # Over any that were not fetched: training does not wait.
            self._changed.notify()

    def _train(self, settings: dict[str, Any], stored: Files) -> None:
        files: Files = {}
        error: str | None = "The worker could not keep the run's files; check its disk."
        try:
            with tempfile.TemporaryDirectory(dir=self._scratch.name) as path:
                folder = RunFolder(path)

                def send_checkpoint(progress: Any) -> None:
                    if progress.saved:
                        self._publish(_pack(folder.path, [folder.config, folder.checkpoints()[-1], folder.metrics]))

                _unpack(folder.path, stored)
                problem = attempt(out=path, on_progress=send_checkpoint, **settings)
                made = (file for file in folder.path.rglob("[!.]*") if not file.is_relative_to(folder.path / INPUTS))
                files = _pack(folder.path, [folder.config, *made])
                error = problem
        finally:
            self._publish(files, True, error)


def _inputs(names: Iterable[str]) -> Files:
    paths = []
    for path in map(Path, dict.fromkeys(names)):
        if path.is_absolute() or ".." in path.parts:
            raise UserError(f"Ray workers cannot be sent {path}; put it under this folder and give a relative path.")
        paths += [path, *path.rglob("*")]
    if sum(path.stat().st_size for path in paths) > MAX_INPUT_MB * MB:
        raise UserError(f"The sweep's files pass the limit of {MAX_INPUT_MB} MB; copy them to the workers instead.")
    return _pack(Path(), paths)


def _download(job: Job, files: Files) -> None:
    folder = job.folder
    result = {name: files.pop(name) for name in [folder.result.name] if name in files}
    if any(name.startswith(f"{folder.events.name}/") for name in files):  # They hold every row anew.
        shutil.rmtree(folder.events, ignore_errors=True)
    _unpack(folder.path, files)
    for old in folder.checkpoints()[:-KEPT_CHECKPOINTS]:
        old.unlink()
    if result:
        write_run_report(job.config, folder)  # The worker's page names a folder that is gone.
        _unpack(folder.path, result)


def _connect(address: str) -> Any:
    try:
        import ray
    except ImportError:
        raise UserError("--ray needs Ray; run `pip install 'trundle[ray]'`, or leave --ray out.") from None
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536) or "/" in host:
        raise UserError(f"--ray cannot be '{address}'; give HOST:PORT, as `ray start --head` prints it.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()  # Ray would retry for minutes.
        ray.init(address=address, logging_level=logging.ERROR)
    except (OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"Cannot join a Ray cluster at {address} ({reason}); run this on one of its machines, with its token."
        ) from None
    return ray


def train_on_ray(
    jobs: Sequence[Job],
    more: Callable[[], Job | None] | None,
    address: str,
    plugins: Sequence[str],
    files: Sequence[str],
    at_once: int | None,
) -> Generator[tuple[Job, str | None], None, None]:
    inputs = _inputs(files)
    sources = [(name, Path(name).read_bytes() if name.lower().endswith(".py") else None) for name in plugins]
    ray = _connect(address)
    try:
        if not (cores := int(ray.cluster_resources().get("CPU", 0))):
            raise UserError(f"The Ray cluster at {address} has no CPUs; add a worker with `ray start --address`.")
        actor_class, shared = ray.remote(num_cpus=1)(Trainer), ray.put(inputs)
        calls: dict[Any, tuple[Any, Job | None]] = {}
        idle: list[Any] = []
        waiting, failures = deque(jobs), Counter[str]()

        def start_actor() -> None:
            """It is given a run only once it is ready: a cluster that has shrunk may never find it room."""
            actor = actor_class.remote(shared, sources)
            calls[actor.prepare.remote(__version__)] = actor, None

        def has_waiting() -> bool:
            """A new job is asked for only when it could start, so that it is chosen from the latest results."""
            if more and not waiting and (idle or not is_training()) and (job := more()):
                waiting.append(job)
            return bool(waiting)

        def is_training() -> bool:
            return any(job for _, job in calls.values())

        for _ in range(at_once or cores if more else min(at_once or cores, len(jobs))):
            start_actor()
        while has_waiting() or is_training():
            while idle and has_waiting():
                actor, run = idle.pop(), waiting.popleft()
                copies = (run.folder.path / INPUTS).rglob("[!.]*")
                stored = _pack(run.folder.path, [run.folder.config, *run.folder.checkpoints(), *copies])
                calls[actor.begin.remote(run.arguments(), stored)] = actor, run
            [call], _ = ray.wait(list(calls))
            actor, job = calls.pop(call)
            try:
                answer = ray.get(call)
            except ray.exceptions.RayError as error:
                failures[name := job.name if job else ""] += 1
                reason = str(getattr(error, "cause", None) or error).strip().splitlines()[-1].rstrip(".")
                start_actor()
                if job is None and failures[name] >= MAX_FAILURES:
                    raise UserError(f"A Ray worker cannot start ({reason}); install this trundle on each.") from None
                if job and failures[name] >= MAX_FAILURES:
                    yield job, f"It lost {MAX_FAILURES} workers ({reason}); check their memory."
                elif job:
                    kept = "".join(path.name for path in job.folder.checkpoints()[-1:]) or "the start"
                    warnings.warn(f"{name} lost its worker, and goes on elsewhere from {kept}.", stacklevel=2)
                    waiting.appendleft(job)
                continue
            if job is None:
                failures[""] = 0
                idle.append(actor)
                continue
            received, ended, problem = answer
            if not ended:
                calls[actor.poll.remote()] = actor, job
            _download(job, received)
            if ended:
                idle.append(actor)
                yield job, problem
        ray.wait([actor.close.remote() for actor in idle], num_returns=len(idle), timeout=5)
    finally:
        ray.shutdown()
