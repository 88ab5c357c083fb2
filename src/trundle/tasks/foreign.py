"""Any Gymnasium environment as a simulator, so that every verb works on it."""

import multiprocessing
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.core.settings import Settings
from trundle.tasks.foreign_shares import Share, Worker
from trundle.tasks.protocols import CannotDraw
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import GymConfig, Split, Suite, get_task

SUCCESS, TERMINATED, TIMEOUT = 1, 2, 3
SCORED_STEPS = 10_000
"""Ends a scored episode of an environment that is registered with no step limit, and might go on for ever."""
_WORLDS_IN_SHARE = 4


class _Weights(Settings):
    environment: float = 1.0


class GymSimulator(Simulator[GymConfig]):
    """A list of single environments. An episode succeeds when its last `info["is_success"]` says so."""

    outcomes = ("success", "terminated", "timeout")
    max_batch = 16

    def __init__(
        self,
        config: GymConfig,
        num_worlds: int,
        seed: int = 0,
        split: Split = "train",
        suite: Suite | None = None,
    ) -> None:
        super().__init__(config.model_copy(update={"weights": _Weights()}), num_worlds, seed, split, suite)
        get_task(config.id)  # Refuses an id that would import a module.
        self._envs = [self._make()]
        """Those of the first share, which this process steps."""
        space = self._envs[0].action_space
        if not isinstance(space, gymnasium.spaces.Box | gymnasium.spaces.Discrete):
            raise UserError(f"{config.id} has the action space {space}; trundle needs Box or Discrete actions.")
        self.observation_space, self.action_space = self._envs[0].observation_space, space  # type: ignore[assignment]
        self.step_s = 1 / self._envs[0].metadata.get("render_fps", 10)
        self.state = np.zeros(num_worlds, [("terminated", "?")]).view(np.recarray)
        self.obs = create_empty_array(self.observation_space, num_worlds)
        self._latest: list[Any] = [self.observation_space.sample()] * num_worlds
        self._shares: list[Share | Worker] = []
        self._sizes = [len(share) for share in np.array_split(range(num_worlds), self._processes())]
        self._places = [(share, index) for share, size in enumerate(self._sizes) for index in range(size)]

    def _processes(self) -> int:
        if self.split != "train" or multiprocessing.current_process().daemon:  # A `Pool` worker may have no children.
            return 1
        entry = gymnasium.spec(self.config.id).entry_point
        importable = isinstance(entry, str) and not entry.startswith("__main__")
        usual = min(threads.available(), self.num_worlds // _WORLDS_IN_SHARE) if importable else 1
        return min(self.config.processes or max(usual, 1), self.num_worlds)

    def _make(self) -> gymnasium.Env[Any, Any]:
        try:
            env = gymnasium.make(self.config.id, **self.config.kwargs)
        except (gymnasium.error.Error, TypeError) as error:
            raise UserError(f"{self.config.id} cannot be made ({error}); check env.kwargs.") from None
        endless = self.split != "train" and not (env.spec and env.spec.max_episode_steps)
        return gymnasium.wrappers.TimeLimit(env, SCORED_STEPS) if endless else env

    def _open(self) -> None:
        """Only at the first reset, since a simulator is often made just to be asked for its spaces."""
        make = partial(gymnasium.make, gymnasium.spec(self.config.id), **self.config.kwargs)
        self._shares = [Share(self._envs), *(Worker(make, size) for size in self._sizes[1:])]
        self._envs += [self._make() for _ in range(self._sizes[0] - 1)]

    def _run(self, verb: str, worlds: list[int], values: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        """Each world with its result. This process does its own share while the workers do theirs."""
        orders: dict[int, dict[int, tuple[int, Any]]] = defaultdict(dict)
        for world, value in zip(worlds, values, strict=True):
            share, index = self._places[world]
            orders[share][world] = index, value
        for share, own in orders.items():
            self._shares[share].order(verb, list(own.values()))
        for share in sorted(orders):
            yield from zip(orders[share], self._shares[share].collect(), strict=True)

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        if not self._shares:
            self._open()
        for world, obs in self._run("reset", worlds.tolist(), (key >> 33 for key in keys.tolist())):
            self._latest[world] = obs
        self.state["terminated"][worlds] = False
        self._show()

    def _advance(self, actions: Array) -> None:
        worlds = np.flatnonzero(self.outcome == RUNNING)
        chosen = actions[worlds].astype(self.action_space.dtype)
        for world, result in self._run("step", worlds.tolist(), chosen):
            self._latest[world], self._values[world, 0], terminated, truncated, success = result
            if terminated or truncated:
                self.outcome[world] = SUCCESS if success else TERMINATED if terminated else TIMEOUT
                self.state["terminated"][world] = terminated
        self._show()

    def _show(self) -> None:
        if isinstance(self.obs, np.ndarray):  # Several times as quick as `concatenate`.
            self.obs[...] = self._latest
        else:
            concatenate(self.observation_space, self._latest, self.obs)

    def _clip(self, actions: Array) -> Array:
        space: Any = self.action_space
        if isinstance(space, gymnasium.spaces.Discrete):
            return actions.round().clip(space.start, space.start + space.n - 1)
        return np.clip(actions, space.low, space.high)

    def truncated(self, worlds: Array) -> Array:
        return ~self.state["terminated"][worlds]

    def draw(self, world: int) -> Array:
        env = self._envs[world]
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise CannotDraw(f"{self.config.id} draws no pictures; use `trundle eval` instead.")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        # Only for this picture: some environments step far slower while they have a render mode.
        before, env.unwrapped.render_mode = env.unwrapped.render_mode, "rgb_array"
        try:
            return np.asarray(env.render(), np.uint8)
        except Exception as error:  # Each graphics library has errors of its own for a missing package or display.
            raise CannotDraw(f"{self.config.id} cannot be drawn: {str(error).rstrip('.')}.") from error
        finally:
            env.unwrapped.render_mode = before

    def readout(self, world: int) -> str:
        return ""

    def arrays(self) -> dict[str, Array]:
        return {"counts": self._counts}

    def restore(self, snapshot: Mapping[str, Array]) -> bool:
        super().restore(snapshot)
        return False  # Another library's state cannot be copied.

    def close(self) -> None:
        for share in self._shares or [Share(self._envs)]:
            share.close()
