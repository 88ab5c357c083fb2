"""Replay buffers that store each observation once."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.learn.learner import check_memory
from trundle.learn.spaces import input_spaces

_NO_STEP, _GOES_ON, _TERMINAL = range(3)
"""A slot's flag. `_NO_STEP` slots are empty, or hold only the observation after the slot before."""
_FAN = 64
"""Children of a node in the sum tree. So many that the nodes add only 3% to the leaves."""
_LEAST_ERROR = 1e-4


class Batch(NamedTuple):
    """Transitions as arrays or tensors, each with a leading batch axis."""

    obs: Any
    action: Any
    """(batch, actions) in [-1, 1]."""
    reward: Any
    """(batch,) discounted sum of the rewards up to `next_obs`."""
    next_obs: Any
    discount: Any
    """(batch,) what the value of `next_obs` counts for: 0 at a terminal state."""
    weight: Any
    """(batch,) importance weights."""


@kernel
def _look_ahead(
    flags: Array, rewards: Array, worlds: int, slots: Array, steps: int, gamma: float
) -> tuple[Array, Array, Array]:
    """Follow each slot's episode for up to `steps`: the reward, the slot reached and its discount."""
    sums, discounts = np.empty(len(slots), np.float32), np.empty(len(slots), np.float32)
    reached = np.empty_like(slots)
    for index, slot in enumerate(slots):
        total, discount = 0.0, 1.0
        for _ in range(steps):
            if flags[slot] == _NO_STEP or discount == 0.0:
                break
            total += discount * rewards[slot]
            discount *= gamma * (flags[slot] == _GOES_ON)
            slot = (slot + worlds) % len(flags)
        sums[index], reached[index], discounts[index] = total, slot, discount
    return sums, reached, discounts


class Replay:
    """A ring of slots for each world, drawn from uniformly. Slot i is followed by slot i + worlds.

    A transition's next observation is the one in the next slot. Where an episode was cut short, its last
    observation therefore keeps a slot to itself.
    """

    _EXTRA_BYTES = 0

    def __init__(self, observation_space: Any, actions: int, capacity: int, worlds: int = 1) -> None:
        self.worlds, self.size = worlds, (max(math.ceil(capacity / worlds), 2) + 1) * worlds
        layout = {
            name: (space.shape, np.dtype(np.uint8 if space.dtype == np.uint8 else np.float32))
            for name, space in input_spaces(observation_space).items()
        }
        slot_bytes = sum(math.prod(shape) * kind.itemsize for shape, kind in layout.values())
        slot_bytes += 4 * actions + 5 + self._EXTRA_BYTES
        check_memory(self.size * slot_bytes, "The replay buffer", "lower sac.capacity")
        self._obs = {name: np.zeros((self.size, *shape), kind) for name, (shape, kind) in layout.items()}
        self._action = np.zeros((self.size, actions), np.float32)
        self._reward = np.zeros(self.size, np.float32)
        self._flag = np.zeros(self.size, np.uint8)
        self._heads = np.arange(worlds)
        """Each world's slot after its newest transition."""
        self._used = 0
        """Slots from here on have never been written."""

    def __len__(self) -> int:
        return int(np.count_nonzero(self._flag[: self._used]))

    def stored(self) -> Array:
        """The slots that hold a transition."""
        return np.flatnonzero(self._flag[: self._used])

    def _columns(self) -> dict[str, Array]:
        obs = {f"obs.{name}": part for name, part in self._obs.items()}
        return {**obs, "action": self._action, "reward": self._reward, "flag": self._flag}

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns().values())

    def add(
        self,
        obs: Mapping[str, Array],
        action: Array,
        reward: Array,
        next_obs: Mapping[str, Array],
        terminated: Array,
    ) -> None:
        """Store one step of every world. Where an episode has ended, `next_obs` is its last observation.

        A world whose `obs` is not its previous `next_obs` has been reset, for whatever reason.
        """
        reset = np.zeros(self.worlds, bool)
        for name, part in self._obs.items():
            differs = part[self._heads] != np.asarray(obs[name], part.dtype)
            reset |= differs.reshape(self.worlds, -1).any(axis=1)
        needed = self._flag[self._heads - self.worlds] == _GOES_ON
        slots = (self._heads + self.worlds * (reset & needed)) % self.size
        self._heads = (slots + self.worlds) % self.size
        for name, part in self._obs.items():
            part[slots], part[self._heads] = obs[name], next_obs[name]
        self._action[slots], self._reward[slots] = action, reward
        self._mark(slots, np.where(terminated, _TERMINAL, _GOES_ON))
        self._mark(self._heads, np.full(self.worlds, _NO_STEP))
        self._used = max(self._used, min(int(slots.max()) + self.worlds + 1, self.size))

    def _mark(self, slots: Array, flags: Array) -> None:
        self._flag[slots] = flags

    def draw(self, count: int, rng: np.random.Generator, correction: float = 1.0) -> tuple[Array, Array]:
        """Slots of `count` stored transitions, and their importance weights."""
        assert self._used, "The replay buffer is empty."
        slots = rng.integers(self._used, size=count)
        while len(again := np.flatnonzero(self._flag[slots] == _NO_STEP)):
            slots[again] = rng.integers(self._used, size=len(again))
        return slots, np.ones(count, np.float32)

    def batch(self, slots: Array, weights: Array, gamma: float, steps: int = 1) -> Batch:
        reward, reached, discount = _look_ahead(self._flag, self._reward, self.worlds, slots, steps, gamma)
        obs, next_obs = (
            {name: part.take(picks, axis=0) for name, part in self._obs.items()} for picks in (slots, reached)
        )
        return Batch(obs, self._action.take(slots, axis=0), reward, next_obs, discount, weights)

    def prioritise(self, slots: Array, errors: Array) -> None:
        """Take note of the critics' absolute errors on these transitions."""

    def state_dict(self) -> dict[str, Any]:
        columns = {name: column[: self._used] for name, column in self._columns().items()}
        return {"columns": columns, "heads": self._heads}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._used, self._heads = len(state["columns"]["flag"]), np.array(np.asarray(state["heads"]))
        for name, column in self._columns().items():
            column[: self._used] = np.asarray(state["columns"][name])
        self._flag[self._used :] = _NO_STEP


@kernel
def _resum(leaves: Array, nodes: Array, starts: Array, slots: Array) -> None:
    """Add up the nodes above `slots` afresh, so that no rounding error builds up. Level k begins at starts[k]."""
    for slot in slots:
        node = slot // _FAN
        total = 0.0
        for leaf in leaves[node * _FAN : (node + 1) * _FAN]:
            total += leaf
        for level in range(len(starts) - 1):
            nodes[starts[level] + node] = total
            node //= _FAN
            first = starts[level] + node * _FAN
            total = nodes[first : min(first + _FAN, starts[level + 1])].sum()


@kernel
def _child(children: Array, mass: float) -> tuple[int, float]:
    """The child in which `mass` falls, and the mass left. Never an empty child, whatever the rounding."""
    found, left = 0, mass
    for child in range(len(children)):
        if children[child] > 0:
            found, left = child, mass
            mass -= children[child]
            if mass < 0:
                break
    return found, left


@kernel
def _find(leaves: Array, nodes: Array, starts: Array, masses: Array) -> Array:
    slots = np.empty(len(masses), np.int64)
    for index, mass in enumerate(masses):
        node = 0
        for level in range(len(starts) - 3, -1, -1):
            first = starts[level] + node * _FAN
            child, mass = _child(nodes[first : min(first + _FAN, starts[level + 1])], mass)
            node = node * _FAN + child
        slots[index] = node * _FAN + _child(leaves[node * _FAN : (node + 1) * _FAN], mass)[0]
    return slots


class PrioritisedReplay(Replay):
    """Draws in proportion to error ** `exponent` (Schaul et al., arXiv 1511.05952)."""

    _EXTRA_BYTES = 4

    def __init__(
        self, observation_space: Any, actions: int, capacity: int, worlds: int = 1, exponent: float = 0.6
    ) -> None:
        super().__init__(observation_space, actions, capacity, worlds)
        self._exponent, self._greatest = exponent, 1.0
        self._priority = np.zeros(self.size, np.float32)
        widths = [math.ceil(self.size / _FAN)]
        while widths[-1] > 1:
            widths.append(math.ceil(widths[-1] / _FAN))
        self._nodes = np.zeros(sum(widths))
        self._tree = self._priority, self._nodes, np.cumsum([0, *widths])

    def _columns(self) -> dict[str, Array]:
        return super()._columns() | {"priority": self._priority}

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._nodes.nbytes

    def _set(self, slots: Array, priorities: Array) -> None:
        self._priority[slots] = priorities
        _resum(*self._tree, slots)

    def _mark(self, slots: Array, flags: Array) -> None:
        super()._mark(slots, flags)
        self._set(slots, self._greatest * (flags != _NO_STEP))

    def draw(self, count: int, rng: np.random.Generator, correction: float = 1.0) -> tuple[Array, Array]:
        assert self._used, "The replay buffer is empty."
        slots = _find(*self._tree, (np.arange(count) + rng.random(count)) * (self._nodes[-1] / count))
        priorities = self._priority[slots]
        return slots, (priorities.min() / priorities) ** np.float32(correction)

    def prioritise(self, slots: Array, errors: Array) -> None:
        priorities = (errors + _LEAST_ERROR) ** self._exponent
        self._greatest = max(self._greatest, float(priorities.max()))
        self._set(slots, priorities)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"greatest": self._greatest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._greatest, self._priority[self._used :] = state["greatest"], 0.0
        _resum(*self._tree, np.arange(0, self.size, _FAN))
