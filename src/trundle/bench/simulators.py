"""A task's batched simulator, beside IR-SIM."""

import importlib.util
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np

from trundle.bench.irsim import irsim_steps, scene_like
from trundle.bench.timing import Work, race, standings, thread_counts
from trundle.core.settings import Layer, merge
from trundle.runs.config import RunConfig
from trundle.tasks.envs import BatchEnv, make_batch
from trundle.tasks.simulator import Simulator
from trundle.tasks.task import GymConfig, get_task

WORLDS, FEW_WORLDS = 2048, 64
"""In a batch: few where the simulator asks for small batches, as one that renders does."""
_SETTINGS = {"follow": {"sensors": "lidar"}}
"""Those under which the task does the work of IR-SIM's scene."""
_WARMUP_STEPS = 300
"""Until then, few episodes of a large batch end, and the timing would leave resets out."""


def _batch(run: RunConfig, env: Layer) -> tuple[gymnasium.vector.VectorEnv[Any, Any, Any], Layer]:
    """What `gymnasium.make_vec` gives, and its settings."""
    if isinstance(run.env, GymConfig):
        return gymnasium.make_vec(run.task, 8, **run.env.kwargs), run.env.kwargs
    settings = {"preset": run.preset, **merge(_SETTINGS.get(run.task, {}), env)}
    most = get_task(run.task).simulator_class(run.env).max_batch
    return make_batch(min(most, FEW_WORLDS) if most < Simulator.max_batch else WORLDS, run.task, **settings), settings


def time_simulator(run: RunConfig, env: Layer, seconds: float, peers: bool) -> dict[str, Any]:
    """With fresh uniform actions for every step, and resets. `env` holds the settings that the user gave."""
    batch, settings = _batch(run, env)
    with closing(batch):
        batch.reset(seed=0)
        space: Any = batch.action_space
        random, low = np.random.default_rng(0), np.nan_to_num(space.low, neginf=-1)
        span = np.nan_to_num(space.high, posinf=1) - low

        def step() -> int:
            batch.step(low + span * random.random(low.shape, np.float32))
            return batch.num_envs

        for _ in range(_WARMUP_STEPS if batch.num_envs == WORLDS else 0):
            step()
        contenders: dict[tuple[str, int], Work] = {("trundle", count): step for count in thread_counts()}
        compared = peers and isinstance(batch, BatchEnv) and importlib.util.find_spec("irsim")
        if compared and (scene := scene_like(run.task, run.preset, batch.simulator)):  # type: ignore[attr-defined]
            contenders["IR-SIM", 1] = irsim_steps(scene)
        return {"worlds": batch.num_envs, "settings": settings, **standings(race(contenders, seconds), "steps/s")}
