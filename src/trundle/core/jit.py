"""Numba compilation with one set of options, and what kernels need beyond Numba's own functions."""

import warnings
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

from trundle.core import vectors  # noqa: F401  It teaches Numba `core.lanes`.
from trundle.core.kernel_cache import keep_on_disk
from trundle.core.linking import ForCalling, ForLinking
from trundle.core.portable import Array, F, unregistered

# No `nnan` or `ninf`: with those, checks for non-finite values compile to nothing.
_OPTIONS: dict[str, Any] = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy"}
_OPTIONS["no_cfunc_wrapper"] = True  # Nothing calls kernels from C.
_LINKED: dict[str, Any] = {"no_cpython_wrapper": True, "pipeline_class": ForLinking}
# A function that was compiled for a record takes its subclasses too, which begin with the same fields.
warnings.filterwarnings("ignore", "Record", numba.NumbaExperimentalFeatureWarning)


def _register(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    overload(function, jit_options=cast(Any, _OPTIONS | _LINKED), strict=False)(lambda *arguments, **keywords: body)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    while unregistered:
        _register(*unregistered.pop())
    options.setdefault("pipeline_class", ForCalling)
    return numba.njit(nogil=True, **_OPTIONS, **options)(function)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = _compile(function)
    keep_on_disk(compiled)
    return compiled


class _Device:
    """Kernels link a copy that Python cannot call, since the wrapper for that can take as long to compile."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self.py_func, self._called = function, _compile(function)
        self._linked = _compile(function, **_LINKED, **options)
        self._numba_type_ = numba.typeof(self._linked)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._called(*arguments, **keywords)


def device(function: F) -> F:
    """Compile a function that kernels call."""
    return cast(F, _Device(function))


def inline(function: F) -> F:
    """`device`, for a large function in an innermost loop, where passing its arguments would cost as much."""
    return cast(F, _Device(function, forceinline=True))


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
