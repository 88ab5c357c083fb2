"""Starting worker processes from a program that knows nothing of them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

THREAD_VARIABLES = ("TRUNDLE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@contextmanager
def spawning(threads: int) -> Iterator[None]:
    """A process started here has this many threads, and runs neither the user's script nor a module that lies in
    the working folder under the name of a standard one. `multiprocessing` has no argument for any of these."""
    variables = dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"PYTHONSAFEPATH": "1"}
    main, before = sys.modules["__main__"], {name: os.environ[name] for name in variables if name in os.environ}
    sys.modules["__main__"] = ModuleType("__main__")
    os.environ.update(variables)
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
