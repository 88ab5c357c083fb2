"""The base class of users' replay buffers, and trundle's own buffer behind the same methods."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from trundle.compat import mixed
from trundle.compat.aliases import Act, DeviceLike, ListLike, Obs, ObsBatch, PathLike
from trundle.core.portable import Array
from trundle.learn.checkpoint import load_checkpoint, save_checkpoint
from trundle.learn.sac.config import SACConfig
from trundle.learn.sac.replay import Replay
from trundle.learn.spaces import named

Transition = tuple[Obs, Act, float, Obs, bool]
"""s, a, r, s_ and done. `done` is true at a terminal state, and false at a time limit."""


class Movable:
    """Something that lives on a torch device."""

    device: DeviceLike = "cpu"

    def to(self, device: DeviceLike) -> Self:
        self.device = device
        return self

    def cuda(self, cuda_id: int | None = None) -> Self:
        """Stays on the CPU where there is no GPU, as in the original."""
        return self.to(torch.device("cuda", cuda_id or 0) if torch.cuda.is_available() else "cpu")

    def cpu(self) -> Self:
        return self.to("cpu")


class BaseBuffer(Movable):
    """Subclasses write `reset`, `push`, `sample` and `state_to_tensor`, and keep `curr_size` or write `__len__`."""

    curr_size = 0
    nbytes = 0
    is_per = False
    """Whether samples have `IS_weight`, and the agent should call `update_priorities`."""
    is_rnn = False
    """For users' own agents: `SAC_Agent` does not read it."""

    def reset(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no reset method.")

    def push(self, transition: Transition, terminal: bool | None = None, **kwargs: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no push method.")

    def sample(
        self, batch_size: int = 1, *, idxs: ListLike | None = None, rate: float | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        """Tensors on `device` under s, a, r, s_ and done, the scalars as (batch, 1). `rate` is progress, 0..1."""
        raise NotImplementedError(f"{type(self).__name__} has no sample method.")

    def state_to_tensor(self, state: Obs, use_rnn: bool = False) -> ObsBatch:
        """One observation as a batch of one. `use_rnn` adds a time axis after the batch axis."""
        raise NotImplementedError(f"{type(self).__name__} has no state_to_tensor method.")

    def update_priorities(self, td_errors: Array) -> None:
        """Gets the (batch,) absolute errors of the last sample."""

    def save(self, data_dir: PathLike, buffer_id: int | str | None = None) -> None:
        """Unless a subclass writes this and `load`, a saved agent comes back without its experience."""

    def load(self, data_dir: PathLike, buffer_id: int | str | None = None) -> None:
        """Read what `save` wrote."""

    def extend(
        self, transition_list: Iterable[Transition], terminal_list: Iterable[bool] | None = None, **kwargs: Any
    ) -> None:
        transitions = list(transition_list)
        terminals = [None] * len(transitions) if terminal_list is None else terminal_list
        for transition, terminal in zip(transitions, terminals, strict=True):
            self.push(transition, terminal, **kwargs)

    def __len__(self) -> int:
        return self.curr_size

    def __getitem__(self, index: int | ListLike) -> dict[str, Any]:
        return self.sample(idxs=[index] if isinstance(index, int) else index)


class DefaultBuffer(BaseBuffer):
    def __init__(self, observation_space: Any, actions: int) -> None:
        self._space, self._actions = observation_space, actions

    @cached_property
    def _replay(self) -> Replay:
        """Made late, since most agents are given another buffer."""
        return Replay(self._space, self._actions, SACConfig().capacity)

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        return self._replay.nbytes

    def __len__(self) -> int:
        return len(self._replay)

    def reset(self, *args: Any, **kwargs: Any) -> None:
        vars(self).pop("_replay", None)

    def _named(self, obs: Obs) -> dict[str, Array]:
        parts = zip(named(self._space), mixed.parts(obs, self._space), strict=True)
        return {name: np.asarray(part)[None] for name, part in parts}

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=self.device)

    def push(self, transition: Transition, terminal: bool | None = None, **kwargs: Any) -> None:
        obs, action, reward, next_obs, done = transition
        self._replay.add(self._named(obs), np.ravel(action), np.ravel(reward), self._named(next_obs), np.ravel(done))

    def sample(
        self, batch_size: int = 1, *, idxs: ListLike | None = None, rate: float | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        if idxs is None:  # Seeded from torch, so that an agent has one source of chance.
            slots, _ = self._replay.draw(batch_size, np.random.default_rng(int(torch.randint(1 << 62, ()))))
        else:
            slots = self._replay.stored()[idxs]
        batch = self._replay.batch(slots, np.ones(len(slots)), gamma=1.0)
        now, ahead = (
            mixed.rebuild(self._space, (self._tensor(obs[name]) for name in named(self._space)))
            for obs in (batch.obs, batch.next_obs)
        )
        rest = {"a": batch.action, "r": batch.reward[:, None], "done": 1 - batch.discount[:, None]}
        return {"s": now, "s_": ahead, **{key: self._tensor(values) for key, values in rest.items()}}

    def state_to_tensor(self, state: Obs, use_rnn: bool = False) -> ObsBatch:
        batches = map(self._tensor, self._named(state).values())
        return mixed.rebuild(self._space, (part[None] if use_rnn else part for part in batches))

    def save(self, data_dir: PathLike, buffer_id: int | str | None = None) -> None:
        save_checkpoint(self._file(data_dir, buffer_id), self._replay.state_dict())

    def load(self, data_dir: PathLike, buffer_id: int | str | None = None) -> None:
        self._replay.load_state_dict(load_checkpoint(self._file(data_dir, buffer_id)))

    @staticmethod
    def _file(data_dir: PathLike, buffer_id: int | str | None) -> Path:
        return Path(data_dir, "" if buffer_id is None else str(buffer_id), "replay.pt")
