"""Numba's compiler, changed for kernels and the functions that they call."""

from typing import Any

import numba
from numba.core import codegen, compiler, compiler_machinery, lowering, typed_passes

types: Any = numba.types


def _without_counts(builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return builder.insert_value(value, value.type.elements[0](None), 0)
    for place, part in enumerate(kind.types if isinstance(kind, types.BaseTuple) else ()):
        value = builder.insert_value(value, _without_counts(builder, part, builder.extract_value(value, place)), place)
    return value


class _Borrowing(lowering.Lower):
    """Array arguments lose their reference counts, since the caller holds them, unless one might outlive the call.

    Each slice of a counted array is an atomic operation, and threads fight over it.
    """

    def _may_keep(self, kind: Any) -> bool:
        if isinstance(kind, types.BaseTuple):
            return any(map(self._may_keep, kind.types))
        return not isinstance(kind, types.Array) and self.context.data_model_manager[kind].contains_nrt_meminfo()

    def extract_function_arguments(self) -> Any:
        arguments, kinds = super().extract_function_arguments(), self.fndesc.argtypes
        returns_one = self.context.data_model_manager[self.fndesc.restype].contains_nrt_meminfo()
        if not returns_one and not any(map(self._may_keep, kinds)):
            self.fnargs = [_without_counts(self.builder, *pair) for pair in zip(kinds, arguments, strict=True)]
        return self.fnargs


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "trundle_lowering"
    lowering_class = _Borrowing


class ForCalling(compiler.Compiler):
    def define_pipelines(self) -> Any:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, name) for step, name in manager.passes
        ]
        manager.finalize()
        return [manager]


class _NoEngine:
    def set_env(self, name: str, environment: Any) -> None:
        """There is no machine code to hand Python's objects to."""


class _Unbuilt(codegen.JITCodeLibrary):
    codegen: Any = _NoEngine()

    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class ForLinking(ForCalling):
    """For a function that only kernels call.

    Numba optimises every function and makes machine code of it, and then does both again in each of its callers.
    Here that is left to the kernel, which saves about 15% of a first run's wait.
    """

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unbuilt(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
