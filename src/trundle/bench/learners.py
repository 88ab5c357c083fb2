"""trundle's learners: on a task with its recipe, and on fixed work that their peers do too."""

import itertools
import time
from collections import Counter
from contextlib import closing
from typing import Any, ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from trundle.bench.peers import ppo_peers, recurrent_peers, sac_peers
from trundle.bench.timing import Work, race, standings, thread_counts
from trundle.core import threads
from trundle.learn.config import NetConfig
from trundle.learn.learner import Learner
from trundle.learn.models.products import multiply
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.ppo.learner import PPO
from trundle.learn.ppo.recurrent import RecurrentPPO
from trundle.learn.sac.config import SACConfig
from trundle.learn.sac.learner import SAC
from trundle.runs.config import RunConfig, Validation
from trundle.runs.folder import RunFolder
from trundle.runs.training import Training

_ENDLESS = 10**12
PPO_SETTINGS = PPOConfig(steps=_ENDLESS, worlds=512, horizon=64, hidden=(64, 64), epochs=3, minibatch=2048)
RECURRENT_SETTINGS = PPO_SETTINGS.model_copy(update={"memory": 64, "sequence": 64})
SAC_SETTINGS = SACConfig(
    steps=_ENDLESS, worlds=1, hidden=(256, 256), batch=256, updates_per_step=1, warmup=256, capacity=100_000
)


class FreeEnv(VectorEnv[Any, Any, Any]):
    """Costs nothing: the same 30 inputs and rewards at every step. Episodes of `length` steps end in turn, if given."""

    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.SAME_STEP}  # type: ignore[misc]

    def __init__(self, worlds: int, length: int | None = None) -> None:
        self.num_envs = worlds
        self.single_observation_space = gymnasium.spaces.Box(-1.0, 1.0, (30,), np.float32)
        self.single_action_space = gymnasium.spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, worlds)
        self.action_space = batch_space(self.single_action_space, worlds)
        self.obs = np.random.default_rng(0).uniform(-1, 1, (worlds, 30)).astype(np.float32)
        self.rewards, self._never = self.obs[:, 0].copy(), np.zeros(worlds, bool)
        self._endings = itertools.cycle(
            [np.arange(worlds) % length == at for at in range(length)] if length else [self._never]
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.obs, {}

    def step(self, actions: Any) -> Any:
        return self.obs, self.rewards, next(self._endings), self._never, {}


def float32_peak(seconds: float) -> float:
    """Operations a second in a dense matrix product, on every core. Torch's alone is far from the peak on AMD."""
    side, count = 1024, threads.available()
    left, right, product = torch.rand(3, side, side)
    rows, width, repeats = 768, 128, 100  # A block that stays in the cache.
    blocks, layer = np.ones((count, 2, rows, width), np.float32), np.ones((width, width), np.float32)

    def by_torch() -> int:
        torch.mm(left, right, out=product)
        return 2 * side**3

    def share(first: int, stop: int) -> None:
        for inputs, out in [*blocks[first:stop]] * repeats:
            multiply(inputs, layer, out)

    def by_tiles() -> int:
        threads.split(share, count, grain=1)
        return 2 * count * repeats * rows * width**2

    return max(race({("torch", count): by_torch, ("tiles", count): by_tiles}, seconds).values())


def passes(sizes: list[int]) -> tuple[int, int]:
    """Operations for one row of an MLP, in matrix products: a forward pass, and one forward and backward.

    The backward pass has two products for each layer, but one for the first, whose inputs need no gradient.
    """
    layers = [2 * before * after for before, after in itertools.pairwise(sizes)]
    return sum(layers), 3 * sum(layers) - layers[0]


def _iterations(learner: Learner, counter: str = "steps") -> Work:
    while not learner.iterate():  # SAC gives no metrics during its warm-up.
        pass

    def iterate() -> int:
        before = getattr(learner, counter)
        learner.iterate()
        return getattr(learner, counter) - before

    return iterate


def time_training(config: RunConfig, seconds: float) -> dict[str, Any]:
    """The start of a run, without validation or checkpoints, and where its time goes on every core."""
    config = config.model_copy(update={"validation": Validation(episodes=0)})
    with closing(Training(config, RunFolder(""), None)) as training:
        learner, iterate = training.learner, _iterations(training.learner)
        spent: Counter[str] = Counter()

        def split() -> float:
            learner.seconds.clear()
            start, steps = time.perf_counter(), iterate()
            spent.update({"rest": time.perf_counter() - start - sum(learner.seconds.values()), **learner.seconds})
            return steps

        rates = race({("trundle", 1): iterate} | {("trundle", threads.available()): split}, seconds)
    shares = {part: spent[part] / spent.total() for part in ("simulator", "inference", "update", "rest")}
    return {"algo": config.algo, "worlds": config.learner.worlds, **standings(rates, "steps/s"), "time": shares}


def time_ppo(seconds: float, peers: bool) -> dict[str, Any]:
    config, env = PPO_SETTINGS, FreeEnv(PPO_SETTINGS.worlds)
    iterate = _iterations(PPO(env, config, NetConfig()))
    contenders = {("trundle", count): iterate for count in thread_counts()}
    result = standings(race(contenders | (ppo_peers(env, config) if peers else {}), seconds), "steps/s")
    networks = [passes([env.obs.shape[1], *config.hidden, outputs]) for outputs in (2, 1)]
    return result | {"flops": result["rate"] * sum(forward + config.epochs * both for forward, both in networks)}


def time_recurrent(seconds: float, peers: bool) -> dict[str, Any]:
    config, env = RECURRENT_SETTINGS, FreeEnv(RECURRENT_SETTINGS.worlds, length=200)
    iterate = _iterations(RecurrentPPO(env, config, NetConfig()))
    contenders = {("trundle", count): iterate for count in thread_counts()}
    result = standings(race(contenders | (recurrent_peers(env, config) if peers else {}), seconds), "steps/s")
    inputs, size = env.obs.shape[1], config.memory
    heads = [[size + inputs, *config.hidden, outputs] for outputs in (2, 1)]
    networks = [passes(sizes) for sizes in ([inputs, size, 3 * size], [size, 3 * size], *heads)]
    to_state = 2 * size * (3 * size + 2 * config.hidden[0])  # Unlike an input, the state needs its gradient.
    each = sum(forward + config.epochs * both for forward, both in networks) + config.epochs * to_state
    return result | {"flops": result["rate"] * each}


def time_sac(seconds: float, peers: bool) -> dict[str, Any]:
    config = SAC_SETTINGS
    iterate = _iterations(SAC(gymnasium.make("Pendulum-v1"), config, NetConfig()), "updates")
    contenders = {("trundle", count): iterate for count in thread_counts()}
    result = standings(race(contenders | (sac_peers(config) if peers else {}), seconds), "updates/s")
    (actor, actor_both), (critic, critic_both) = passes([3, *config.hidden, 2]), passes([4, *config.hidden, 1])
    # The actor picks the next action and learns. Each critic gives a target, learns, and judges the actor.
    # The actor's gradient goes back through the lesser critic alone.
    each = actor + actor_both + 2 * (critic + critic_both + critic) + critic
    return result | {"flops": result["rate"] * config.batch * each}
