"""One thread setting for the simulators, the learners and ONNX Runtime.

Kernels release the GIL and run on plain Python threads that sleep between jobs. OpenMP pools spin
instead, and two of them (Numba's and torch's) taking turns make two cores slower than one.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from trundle.core.errors import UserError

MAX_THREADS = 1024

_count = 0
_local = threading.local()


def available() -> int:
    """How many threads to use: as `using` says, else `TRUNDLE_THREADS`, else `OMP_NUM_THREADS`, else every core."""
    if _count:
        return _count
    if asked := os.environ.get("TRUNDLE_THREADS", "").strip():
        if not _is_count(asked):
            raise UserError(f"TRUNDLE_THREADS cannot be '{asked[:20]}'; set it from 1 to {MAX_THREADS}, or unset it.")
        return int(asked)
    # OpenMP takes a count for each level of nesting, and passes over a value that it cannot read.
    if _is_count(asked := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_count(text: str) -> bool:
    return text.isdecimal() and 1 <= float(text) <= MAX_THREADS


@contextmanager
def using(count: int | None) -> Iterator[None]:
    """Use `count` threads inside the block, torch included. None keeps the present count."""
    global _count
    before, _count = _count, count or _count
    try:
        with torch_using(available()):
            yield
    finally:
        _count = before


@contextmanager
def torch_using(count: int) -> Iterator[None]:
    """Give torch, if it is loaded, `count` threads inside the block."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else count
    try:
        if torch and before != count:
            torch.set_num_threads(count)
        yield
    finally:
        if torch and torch.get_num_threads() != before:
            torch.set_num_threads(before)


def _serve(jobs: SimpleQueue[Any], results: SimpleQueue[BaseException | None]) -> None:
    while True:
        kernel, arguments = jobs.get()
        try:
            kernel(*arguments)
            results.put(None)
        except BaseException as error:
            results.put(error)


def _workers(count: int) -> list[tuple[SimpleQueue[Any], SimpleQueue[BaseException | None]]]:
    if getattr(_local, "pid", None) != os.getpid():  # Threads do not survive a fork.
        _local.pid, _local.workers = os.getpid(), []
    while len(_local.workers) < count:
        _local.workers.append((SimpleQueue(), SimpleQueue()))
        threading.Thread(target=_serve, args=_local.workers[-1], daemon=True).start()
    return _local.workers[:count]


def split(kernel: Callable[..., None], items: int, *arguments: Any, grain: int = 64) -> None:
    """Call `kernel(first, stop, *arguments)` on shares of `range(items)`, one share for each thread.

    A share has at least `grain` items: waking a thread costs about 50 µs.
    """
    shares = min(available(), items // grain)
    if shares < 2:
        kernel(0, items, *arguments)
        return
    workers = _workers(shares - 1)
    # The others start late, and waiting for them would put this thread to sleep too, so it takes more.
    edges = [(items - grain // 4 * 2) * share // shares for share in range(shares)]
    for share, (jobs, _) in enumerate(workers):
        jobs.put((kernel, (edges[share], edges[share + 1], *arguments)))
    try:
        kernel(edges[-1], items, *arguments)
        errors = [results.get() for _, results in workers]
    except BaseException:
        _local.pid = None  # Their unread results would answer the next call.
        raise
    for error in filter(None, errors):
        raise error
