"""Numba's compiler for a function that only kernels call.

Numba optimises every function and makes machine code of it, and then does both again in each of its callers.
Here that is left to the kernel, which saves about 15% of a first run's wait.
"""

from typing import Any

from numba.core import codegen, compiler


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


class ForLinking(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unbuilt(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
