"""Compiled kernels on disk: a cache that notices edits to callees, and that several processes can fill at once."""

import contextlib
import functools
import logging
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import caching, serialize
from numba.core.compiler_lock import global_compiler_lock

from trundle.core import sources
from trundle.core.garbage import uncollected

_PATIENCE_S = 120.0
"""For another process's compiler, which may have been suspended."""

on_miss: list[Callable[[], None]] = []
"""Each is called and removed when the next kernel has to be compiled."""


def _announce() -> None:
    logging.getLogger("trundle").warning("Compiling kernels. They are kept, so only a first run waits for this.")


on_miss.append(_announce)


class _CheckedCode(caching.CompileResultCacheImpl):
    """Stored with a checksum, since machine code with one byte changed would load and run."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        code = serialize.dumps(super().reduce(compiled))
        return zlib.crc32(code), code

    def rebuild(self, context: Any, stored: tuple[int, bytes]) -> Any:
        checksum, code = stored
        if checksum != zlib.crc32(code):
            raise ValueError("The cached kernel is damaged.")
        return super().rebuild(context, serialize.loads(code))


class _Cache(caching.FunctionCache):
    """A damaged entry is compiled anew, and one that cannot be written is done without."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = self._load(signature, context)
        while found is None and on_miss:
            on_miss.pop(0)()
        return found

    def _load(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Damaged bytes can raise any error.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


@contextlib.contextmanager
def _turn(lock: Path) -> Iterator[None]:
    """Wait for any process that is compiling the same kernel, so as to load what it stores."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(global_compiler_lock)  # First, or two threads could each hold what the other needs.
        with contextlib.suppress(OSError):
            stack.enter_context(_lock(lock))
        stack.enter_context(uncollected())
        yield


@functools.cache
def _lock(path: Path) -> FileLock:
    return FileLock(path, timeout=_PATIENCE_S)


def keep_on_disk(dispatcher: Any) -> None:
    function, usual = dispatcher.py_func, numba.config.CACHE_DIR  # type: ignore[attr-defined]
    root = os.environ.get("NUMBA_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "trundle")
    # Numba stamps a cache with the function's own file alone, so the folder's name covers the imports.
    folder = Path(root).expanduser() / sources.digest(Path(function.__code__.co_filename))
    numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
    with contextlib.suppress(RuntimeError):  # Nowhere to write: compile on every run.
        dispatcher._cache = _Cache(function)
    numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]
    dispatcher.compile = _turn(folder / f"{function.__name__}.lock")(dispatcher.compile)
