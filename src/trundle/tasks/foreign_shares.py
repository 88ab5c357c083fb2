"""Some of a batch's Gymnasium environments, in this process or in a worker. A worker loads no Numba."""

import contextlib
import multiprocessing.util
import signal
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from gymnasium.vector.utils import CloudpickleWrapper

from trundle.core.errors import UserError
from trundle.core.processes import spawning

Env = gymnasium.Env[Any, Any]
Orders = Sequence[tuple[int, Any]]
"""For some environments, the index and a seed or an action."""


class Share:
    """`order` sets work going, and `collect` gives its results."""

    def __init__(self, envs: list[Env]) -> None:
        self.envs = envs

    def order(self, verb: str, orders: Orders) -> None:
        self._work = verb, orders

    def collect(self) -> list[Any]:
        """For "reset", observations. For "step", each with its reward, terminated, truncated and success."""
        verb, orders = self._work
        if verb == "reset":
            return [self.envs[index].reset(seed=seed)[0] for index, seed in orders]
        steps = (self.envs[index].step(action) for index, action in orders)
        return [
            (obs, float(paid), bool(ended), bool(cut), bool(info.get("is_success")))
            for obs, paid, ended, cut, info in steps
        ]

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _serve(make: Callable[[], Env], count: int, pipe: Any) -> None:
    for number in signal.SIGINT, signal.SIGTERM:  # Training ends its update and saves. Then the pipe closes.
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            with contextlib.closing(Share([make() for _ in range(count)])) as share:
                while work := _next_work(pipe):
                    share.order(*work)
                    pipe.send(share.collect())
        except Exception:  # Another library's environment can raise any error.
            pipe.send(traceback.format_exc())


def _next_work(pipe: Any) -> tuple[str, Orders] | None:
    with contextlib.suppress(EOFError, ConnectionError):
        return pipe.recv()
    return None


class Worker:
    """A `Share` in a process of its own, which ends when this one does."""

    def __init__(self, make: Callable[[], Env], count: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(CloudpickleWrapper(make), count, theirs))
        with theirs, spawning(threads=1):
            self._process.start()
        # Also when it is dropped, and before Python waits for its children at the exit.
        self.close = multiprocessing.util.Finalize(self, _stop, (self._pipe, self._process), exitpriority=0)

    def order(self, verb: str, orders: Orders) -> None:
        with contextlib.suppress(ConnectionError):  # `collect` says why.
            self._pipe.send((verb, orders))

    def collect(self) -> list[Any]:
        try:
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            answer = "it died"
        if isinstance(answer, str):
            raise UserError(
                f"The environment failed in a worker process ({answer.strip().splitlines()[-1]}); "
                "--env.processes 1 runs it in this one."
            )
        return answer


def _stop(pipe: Any, process: Any) -> None:
    pipe.close()
    process.join(timeout=10)
    process.kill()
