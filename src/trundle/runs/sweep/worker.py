"""What a sweep's worker processes run."""

import gc
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Any

from trundle.core.errors import UserError
from trundle.runs.api import train
from trundle.runs.plugins import load_plugin


class _Paused(Exception):
    """A validation has been made, and its checkpoint saved."""


def attempt(pausing: bool = False, on_progress: Callable[[Any], None] = lambda _: None, **settings: Any) -> str | None:
    """Train or resume one run. Returns what went wrong, if anything did."""

    def watch(progress: Any) -> None:
        on_progress(progress)
        if pausing and progress.validation.get("step") == progress.steps < progress.total:
            raise _Paused

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* holds no run to resume")
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            train(resume=True, on_progress=watch, **settings)
    except _Paused:
        pass
    except (UserError, OSError) as error:
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"
    finally:
        gc.collect()  # Or the next run's replay buffer would lie beside this one's.
    return None


def attempt_or_exit(settings: dict[str, Any]) -> str | None:
    """`attempt` in a local worker, which must not go back to wait for a sweep that may be gone."""
    try:
        return attempt(**settings)
    except (KeyboardInterrupt, SystemExit):
        os._exit(1)


def _stop_with_sweep(lifeline: Any) -> None:
    wait([lifeline])  # Nothing is sent: it closes when the sweep ends or dies.
    while True:  # Training saves first, and passes over a signal that comes in its last update.
        signal.raise_signal(signal.SIGTERM)  # On Windows, `os.kill` would run no handler.
        time.sleep(1)


def prepare(plugins: Sequence[str], lifeline: Any) -> None:
    """Set up a local worker."""
    os.dup2(2, 1)  # The standard output is for the sweep's result, whatever an environment prints.
    signal.signal(signal.SIGINT, lambda *_: None)  # The sweep answers Ctrl-C, and training has its own handler.
    threading.Thread(target=_stop_with_sweep, args=[lifeline], daemon=True).start()
    for plugin in plugins:
        load_plugin(plugin)
