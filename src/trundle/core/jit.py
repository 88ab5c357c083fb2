"""Numba compilation with one set of options, and a disk cache that notices edits to callees."""

import contextlib
import logging
import os
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, cgutils, event, serialize
from numba.extending import intrinsic, overload

from trundle.core import sources
from trundle.core.portable import Array, F, unregistered

# No `nnan` or `ninf`: with those, checks for non-finite values compile to nothing.
_OPTIONS: dict[str, Any] = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy"}
_OPTIONS["no_cfunc_wrapper"] = True  # Nothing calls kernels from C.
# A function that was compiled for a record takes its subclasses too, which begin with the same fields.
warnings.filterwarnings("ignore", "Record", numba.NumbaExperimentalFeatureWarning)


def _register(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    overload(function, jit_options=cast(Any, _OPTIONS), strict=False)(lambda *arguments, **keywords: body)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    while unregistered:
        _register(*unregistered.pop())
    return numba.njit(nogil=True, **_OPTIONS, **options)(function)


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


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = _compile(function)
    root = os.environ.get("NUMBA_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "trundle")
    usual = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    # Numba stamps a cache with the function's own file alone, so the folder's name covers the imports.
    folder = Path(root).expanduser() / sources.digest(Path(function.__code__.co_filename))
    numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
    with contextlib.suppress(RuntimeError):  # Nowhere to write: compile on every run.
        compiled._cache = _Cache(function)
    numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]
    return compiled


class _Device:
    """Kernels link a copy that Python cannot call, since the wrapper for that can take as long to compile."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self.py_func, self._called = function, _compile(function)
        self._linked = _compile(function, no_cpython_wrapper=True, **options)
        self._numba_type_ = numba.typeof(self._linked)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._called(*arguments, **keywords)


def device(function: F) -> F:
    """Compile a function that kernels call."""
    return cast(F, _Device(function))


def inline(function: F) -> F:
    """`device`, for a large function in an innermost loop, where passing its arguments would cost as much."""
    return cast(F, _Device(function, forceinline=True))


class _Announcer(event.Listener):
    """Explains the wait, once in a process, when a kernel is not in the cache."""

    told = False

    def on_start(self, compilation: Any) -> None:
        if not self.told and isinstance(getattr(compilation.data["dispatcher"], "_cache", None), _Cache):
            self.told = True
            logging.getLogger("trundle").warning(
                "Compiling kernels. They are kept, so only a first run waits for this."
            )

    def on_end(self, compilation: Any) -> None:
        """Nothing to add."""


event.register("numba:compile", _Announcer())


@intrinsic
def _borrow(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), generate


@intrinsic
def _prefetch(typing_context: Any, array: Any, item: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        start, flags = builder.bitcast(start, cgutils.voidptr_t), [cgutils.int32_t(flag) for flag in (0, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [start.type, *(flag.type for flag in flags)])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, cgutils.intp_t(0), arguments[2], cgutils.intp_t(64)) as (offset, _):
            builder.call(hint, [builder.gep(start, [offset]), *flags])
        return context.get_dummy_value()

    return numba.void(array, numba.intp, numba.intp), generate


@intrinsic
def _lowest_bit(typing_context: Any, number: Any) -> Any:
    return number(number), lambda context, builder, signature, arguments: builder.cttz(arguments[0], cgutils.true_bit)


lowest_bit = cast(Callable[[int], int], _lowest_bit)
"""In a kernel, the place of the lowest bit that is set in a number other than 0."""

prefetch = cast(Callable[[Array, int, int], None], _prefetch)
"""In a kernel, `prefetch(array, item, size)` starts loading `size` bytes from that item of the flattened array.
A large batch outgrows the cache, and each world's rows lie far apart. A place past the array does no harm."""

whole = cast(Callable[[Any], int], np.int64)
"""Pass a constant as `whole(0)`: for a bare one, Numba compiles another copy of the callee."""

borrow = cast(Callable[[Array], Array], _borrow)
"""In a kernel, an array argument without its reference count. Each slice of a counted array is an atomic
operation, and threads fight over it. The caller must keep the array alive."""
