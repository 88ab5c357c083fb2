"""A sweep's worker process: trains the runs that arrive as JSON lines, and answers each with an error or null."""

import contextlib
import gc
import json
import os
import signal
import sys
import threading
import traceback
import warnings
from queue import SimpleQueue
from typing import Any

from trundle.core.errors import UserError
from trundle.runs.api import train
from trundle.runs.plugins import load_plugin


def attempt(**settings: Any) -> str | None:
    """Train or resume one run. Returns what went wrong, if anything did."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* holds no run to resume")
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            train(resume=True, **settings)
    except (UserError, OSError) as error:
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"
    finally:
        gc.collect()  # Or the next run's replay buffer would lie beside this one's.
    return None


def _listen(pipe: int, requests: SimpleQueue[Any]) -> None:
    with os.fdopen(pipe) as lines:
        for line in lines:
            requests.put(json.loads(line))
    # The sweep has ended or died. Training saves first: on Windows, `os.kill` would run no handler.
    signal.raise_signal(signal.SIGTERM)


def _serve(plugins: list[str]) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever an environment prints must not be taken for an answer.
    # On Windows, loading a library or starting a process waits for any read of the standard input to end.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=[pipe, requests], daemon=True).start()
    for plugin in plugins:
        load_plugin(plugin)
    while True:
        print(json.dumps(attempt(**requests.get())), file=answers, flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        _serve(sys.argv[1:])
