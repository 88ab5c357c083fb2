"""On a first run, other processes compile the kernels that this one will need next, and leave them in the cache."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import gymnasium

from trundle.core import kernel_cache, threads
from trundle.core.processes import THREAD_VARIABLES
from trundle.learn.config import NetConfig
from trundle.runs.config import RunConfig, resolve
from trundle.tasks.task import get_task

_IN_PROCESS = ("follow", "navigate", "waypoints", "lane")
"""Building another task's simulator a second time might reach something outside the process."""


def _compile_learner(config: RunConfig) -> None:
    """A learner's kernels are the same on every task."""
    from trundle.runs.training import learner_class

    small = {"worlds": 1, "hidden": (8,), "horizon": config.ppo.sequence, "warmup": 0, "updates_per_step": 1}
    own = config.learner.model_copy(update={key: small[key] for key in small.keys() & dict(config.learner).keys()})
    learner_class(config)(gymnasium.make("Pendulum-v1"), own, NetConfig()).iterate()


def _compile_simulator(config: RunConfig) -> None:
    get_task(config.task).simulate(config.env, 1).compile_share()


JOBS = {"simulator": _compile_simulator, "learner": _compile_learner}


def start_helper(config: RunConfig, jobs: list[str]) -> "subprocess.Popen[bytes]":
    settings = config.model_dump(mode="json", include={"task", "preset", "algo", "ppo", "sac"})
    settings["env"] = config.env.model_dump(mode="json") | {"terms": {}}
    helper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *jobs],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"),
    )
    assert helper.stdin is not None
    with suppress(OSError), helper.stdin:  # Whatever a helper fails to compile, this process compiles itself.
        helper.stdin.write(json.dumps(settings).encode())
    return helper


@contextmanager
def compiling_ahead(config: RunConfig) -> Iterator[None]:
    """Helpers start if a kernel has to be compiled inside the block, on threads to spare, and end with it."""
    jobs = list(JOBS) if config.task in _IN_PROCESS else []
    count = min(threads.available() - 1, len(jobs))

    def start() -> None:
        for share in range(count):
            helper = start_helper(config, jobs[share::count])
            stack.callback(helper.wait)
            stack.callback(helper.kill)

    with ExitStack() as stack:
        kernel_cache.on_miss.append(start)
        try:
            yield
        finally:
            with suppress(ValueError):
                kernel_cache.on_miss.remove(start)


if __name__ == "__main__":
    given = resolve(json.load(sys.stdin), stored=True)
    for job in sys.argv[1:]:
        JOBS[job](given)
