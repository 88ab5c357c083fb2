"""The batch of worlds that every task's simulator extends."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, TypeVar, get_args

import gymnasium
import numpy as np

from trundle.core import rng
from trundle.core.errors import UserError, unknown
from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.core.records import fields
from trundle.tasks.protocols import check_complete
from trundle.tasks.task import Split, Suite, TaskConfig
from trundle.tasks.terms import compute_term, find_term

C = TypeVar("C", bound=TaskConfig)

RUNNING = 0
_WORLD, _EPISODE, _DRAW = range(3)  # What a random key is for.


@kernel
def _tally(
    values: Array,
    weights: Array,
    ran: Array,
    outcome: Array,
    totals: Array,
    length: Array,
    rewards: Array,
    ended: Array,
) -> int:
    """After a step, add its terms to the `totals`, write the `rewards`, and list and count the worlds that `ended`."""
    count = 0
    for world in range(len(values)):
        reward = np.float32(0)
        for term in range(len(weights)):
            totals[world, term] += values[world, term]
            reward += values[world, term] * weights[term]
        rewards[world], length[world], ended[count] = reward, length[world] + ran[world], world
        count += ran[world] & (outcome[world] != RUNNING)
    return count


class Simulator(ABC, Generic[C]):
    """Steps `num_worlds` episodes at once, in place.

    A subclass takes the same five arguments, sets `observation_space`, `state` and `obs`, and writes
    `_start` and `_advance`. What else it can offer is in `protocols`. Episode k of a split and seed is the same
    in a batch of any size.
    """

    outcomes: ClassVar[tuple[str, ...]]
    """The ways to end. `outcome` holds 1 + an index into this, or `RUNNING`."""
    truncations: ClassVar[tuple[str, ...]] = ("timeout",)
    """Endings past which a learner should bootstrap."""
    rank_per_step: ClassVar[bool] = False
    """Whether checkpoints of equal success are ranked by reward for each step, and not for each episode."""
    max_batch: ClassVar[int] = 512
    """The most worlds that evaluation steps at once."""

    observation_space: gymnasium.Space[Any]
    """Of one world. In a Dict, the key "critic" is for critics alone, and is no input of the policy."""
    action_space: gymnasium.spaces.Box = gymnasium.spaces.Box(-1.0, 1.0, (2,), np.float32)
    state: Any
    """(num_worlds,) records with named fields: what kernels step, and what users' reward terms read."""
    obs: Any
    """(num_worlds, ...) or a dict of such. Rewritten in place: copy what you keep."""
    step_s: float = 0.1
    """Simulated seconds in a step, on average."""

    def __init__(
        self, config: C, num_worlds: int, seed: int = 0, split: Split = "train", suite: Suite | None = None
    ) -> None:
        if split not in get_args(Split):
            raise unknown("split", split, get_args(Split))
        if "success" not in self.outcomes:
            raise UserError(f"{type(self).__name__} has no outcome 'success'; add it to its outcomes.")
        check_complete(self)
        self.config, self.num_worlds, self.split, self.suite = config, num_worlds, split, suite
        built_in = config.weights.model_dump()
        if not built_in:
            raise UserError(f"{type(config).__name__} has no reward term; give it `weights`, with a field for each.")
        if taken := built_in.keys() & config.terms.keys():
            raise UserError(f"The task already has a reward term '{min(taken)}'; give yours another name.")
        self.term_names = (*built_in, *config.terms)
        self._own_terms = [find_term(name) for name in config.terms]
        self._weights = np.array([*built_in.values(), *config.terms.values()], np.float32)
        self._values = np.zeros((num_worlds, len(self.term_names)), np.float32)
        layout = {
            "names": list(built_in),
            "formats": ["f4"] * len(built_in),
            "itemsize": self._values.strides[0],
        }
        self.terms = self._values.view(np.dtype(layout))[:, 0].view(np.recarray)  # type: ignore[call-overload]
        """(num_worlds,) records of this step's unweighted reward terms, named as in `config.weights`."""
        self.outcome = np.zeros(num_worlds, np.int8)
        self.episode = np.zeros(num_worlds, np.int64)
        """Each world's episode number, which is also its index in a suite."""
        self.length = np.zeros(num_worlds, np.int64)
        """Steps taken in the episode."""
        self.ended = np.zeros(0, np.intp)
        """The worlds whose episodes ended in the last step."""
        self._totals = np.zeros(self._values.shape, np.float64)
        self._counts = np.zeros(2, np.int64)  # Steps and episodes, over all worlds.
        self._truncates = np.array([False, *(name in self.truncations for name in self.outcomes)])
        self._pool_ids = np.full(self.pool_size, -1, np.int64)
        self.reseed(seed)

    @abstractmethod
    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        """Begin episodes in `worlds`, and write their `obs`.

        `ids` say which layout each gets: an index into `suite.episodes`, or else a number for `pool_slots`.
        `keys` (uint64) seed each episode's own random stream.
        """

    @abstractmethod
    def _advance(self, actions: Array) -> None:
        """Step the worlds whose `outcome` is `RUNNING`: write `state`, `obs`, `terms` and `outcome`.

        `actions` is (num_worlds, ...) float32, finite and clipped. `terms` has been zeroed.
        """

    def close(self) -> None:
        """Release what the simulator holds outside the process."""

    @property
    def pool_size(self) -> int:
        return self.config.pool if self.split == "train" else self.num_worlds

    @property
    def _oldest(self) -> int:
        """The least number of a layout that training may draw now."""
        return int(self._counts[0]) // self.config.renew_steps

    def pool_slots(self, ids: Array, make: Callable[[Array, Array], None], ahead: int = 0) -> Array:
        """Where the layouts `ids` lie in the task's pool of `pool_size` rows.

        `make(slots, keys)` fills in the missing ones, each from its key alone. The pool is thus a mere cache:
        it is no part of a snapshot, and a running world must hold a copy of its row. In training, each call of
        `make` also gets up to `ahead` layouts that will be wanted later, which spreads the cost of the call.
        """
        slots = ids % self.pool_size
        missing = self._pool_ids[slots] != ids
        if missing.any():
            new = np.unique(ids[missing])
            if ahead and self.split == "train":
                due = self._oldest + np.arange(self.pool_size)
                new = np.union1d(new, due[self._pool_ids[due % self.pool_size] != due][-ahead:])
            make(new % self.pool_size, self._keys(_WORLD, new))
            self._pool_ids[new % self.pool_size] = new
        return slots

    def _keys(self, purpose: int, numbers: Array) -> Array:
        return rng.keys(numbers, root=self._roots[purpose])

    def reseed(self, seed: int) -> None:
        """Start the numbering of episodes afresh, in another seed's worlds."""
        if not 0 <= seed < 2**63:
            raise UserError(f"The seed cannot be {seed}; give a whole number from 0 to 2**63 - 1.")
        self.seed = seed
        self._roots = rng.keys(rng.keys(seed, get_args(Split).index(self.split), np.arange(3)))[:, None]
        self._counts[:] = 0
        self._pool_ids[:] = -1

    @property
    def episodes_begun(self) -> int:
        return int(self._counts[1])

    def count_on_from(self, earlier: "Simulator[Any]") -> None:
        """Take up another batch's count of steps and episodes, so as not to repeat its worlds."""
        self._counts[:] = earlier._counts

    def start(self, worlds: Array | None = None, first_episode: int | None = None) -> None:
        """Begin the next episodes, or those from `first_episode` on, in `worlds` (all by default)."""
        worlds = np.arange(self.num_worlds) if worlds is None else worlds
        if not len(worlds):
            return
        ids = episodes = np.arange(len(worlds)) + (self._counts[1] if first_episode is None else first_episode)
        self._counts[1] = episodes[-1] + 1
        if self.suite is not None:
            ids = episodes % len(self.suite.episodes)
        elif self.split == "train":
            ids = self._oldest + (self._keys(_DRAW, episodes) % np.uint64(self.pool_size)).astype(np.int64)
        self.episode[worlds] = episodes
        self.outcome[worlds] = self.length[worlds] = self._totals[worlds] = 0
        self._start(worlds, ids, self._keys(_EPISODE, episodes))

    def step(self, actions: Array) -> Array:
        """Step every running world, and return (num_worlds,) float32 rewards. Finished worlds stand still."""
        if not self._counts[1]:
            raise gymnasium.error.ResetNeeded("Call reset before the first step.")
        actions = np.asarray(actions, np.float32)
        shape = (self.num_worlds, *self.action_space.shape)
        if actions.shape != shape:
            raise UserError(f"Actions have shape {actions.shape}; this batch takes {shape}.")
        if not np.isfinite(actions).all():
            raise UserError("An action is NaN or infinite; check the policy that gave it.")
        running = self.outcome == RUNNING
        self._values.fill(0.0)
        self._advance(self._clip(actions))
        for column, term in enumerate(self._own_terms, -len(self._own_terms)):
            self._values[:, column] = compute_term(term, self.state) * running
        self._counts[0] += self.num_worlds
        rewards, ended = np.empty(self.num_worlds, np.float32), np.empty(self.num_worlds, np.intp)
        count = _tally(self._values, self._weights, running, self.outcome, self._totals, self.length, rewards, ended)
        self.ended = ended[:count]
        return rewards

    def compile_share(self) -> None:
        """Compile a helper process's share of a first run's kernels: those of a step with no world running."""
        self.outcome[:] = 1
        self._advance(np.zeros((self.num_worlds, *self.action_space.shape), np.float32))

    def _clip(self, actions: Array) -> Array:
        return np.minimum(np.maximum(actions, -1.0), 1.0, order="C")

    def totals(self, worlds: Array | int) -> Array:
        """(..., terms) unweighted sum of each reward term over the episode so far."""
        return self._totals[worlds]

    def returns(self, worlds: Array | int) -> Array:
        """(..., terms) weighted sum of each reward term over the episode so far."""
        return self._totals[worlds] * self._weights

    def truncated(self, worlds: Array) -> Array:
        """For finished `worlds`, whether the episode was cut short rather than at its natural end."""
        return self._truncates[self.outcome[worlds]]

    def outcome_name(self, world: int) -> str:
        return ("running", *self.outcomes)[self.outcome[world]]

    def arrays(self) -> dict[str, Array]:
        """Everything that changes as the batch runs. A subclass adds any arrays beyond `state` and `obs`."""
        obs = self.obs if isinstance(self.obs, dict) else {"": self.obs}
        return {
            **fields("state", self.state),
            **{f"obs.{key}": array for key, array in obs.items()},
            "outcome": self.outcome,
            "episode": self.episode,
            "length": self.length,
            "totals": self._totals,
            "counts": self._counts,
        }

    def snapshot(self) -> dict[str, Array]:
        return {name: np.array(array) for name, array in self.arrays().items()}

    def restore(self, snapshot: Mapping[str, Array]) -> bool:
        """Go back to a snapshot. False if the episodes could not be brought back, and must be started anew."""
        arrays = self.arrays()
        if any(name not in snapshot or snapshot[name].shape != array.shape for name, array in arrays.items()):
            self._counts[:] = snapshot["counts"]  # Another release saved it.
            return False
        for name, array in arrays.items():
            array[...] = snapshot[name]
        return True
