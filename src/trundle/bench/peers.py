"""Stable-Baselines3, its contrib package and SBX at the settings of trundle's learners, where they are installed."""

import importlib
import importlib.util
from typing import Any

import gymnasium

from trundle.bench.timing import Entry, Work, thread_counts
from trundle.core import threads
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.sac.config import SACConfig

PACKAGES = {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"}
_BURST = 16
"""SAC updates in a row, after as many steps. SBX compiles them into one call, and trundle's rounds are as long."""


def _installed() -> dict[str, Any]:
    return {
        name: importlib.import_module(module) for name, module in PACKAGES.items() if importlib.util.find_spec(module)
    }


def _entries(name: str, model: Any, steps: int) -> dict[Entry, Work]:
    from stable_baselines3.common.logger import Logger

    model.set_logger(Logger(None, []))

    def learn() -> int:
        before = model.num_timesteps
        model.learn(steps, reset_num_timesteps=False, log_interval=None)
        if name == "SBX":  # JAX returns before its work is done.
            importlib.import_module("jax").block_until_ready(model.policy.actor_state.params)
        return model.num_timesteps - before

    learn()
    # JAX takes every core, whatever it is told.
    return {(name, count): learn for count in ([threads.available()] if name == "SBX" else thread_counts())}


def _free_env(env: Any) -> Any:
    from trundle.tasks.sb3_env import SB3Env

    infos: list[dict[str, Any]] = [{}] * env.num_envs

    class Free(SB3Env):
        """Without the adapter's work for each world, which would count against the peer."""

        def step_wait(self) -> Any:
            return *env.step(None)[:3], infos

    return Free(env)


def ppo_peers(env: Any, config: PPOConfig) -> dict[Entry, Work]:
    entries: dict[Entry, Work] = {}
    for name, package in _installed().items():
        model = package.PPO(
            "MlpPolicy",
            _free_env(env),
            n_steps=config.horizon,
            batch_size=config.minibatch,
            n_epochs=config.epochs,
            policy_kwargs={"net_arch": list(config.hidden)},
            device="cpu",
            seed=0,
        )
        entries |= _entries(name, model, config.worlds * config.horizon)
    return entries


def recurrent_peers(env: Any, config: PPOConfig) -> dict[Entry, Work]:
    """With one LSTM for actor and critic, as trundle has one GRU. Its default of two is slower."""
    if not importlib.util.find_spec("sb3_contrib"):
        return {}
    memory = {"lstm_hidden_size": config.memory, "shared_lstm": True, "enable_critic_lstm": False}
    model = importlib.import_module("sb3_contrib").RecurrentPPO(
        "MlpLstmPolicy",
        _free_env(env),
        n_steps=config.horizon,
        batch_size=config.minibatch,
        n_epochs=config.epochs,
        policy_kwargs={"net_arch": list(config.hidden), **memory},
        device="cpu",
        seed=0,
    )
    return _entries("RecurrentPPO", model, config.worlds * config.horizon)


def sac_peers(config: SACConfig) -> dict[Entry, Work]:
    """One update for each step, so that steps count updates."""
    entries: dict[Entry, Work] = {}
    for name, package in _installed().items():
        model = package.SAC(
            "MlpPolicy",
            gymnasium.make("Pendulum-v1"),
            buffer_size=config.capacity,
            learning_starts=0,
            batch_size=config.batch,
            train_freq=_BURST,
            gradient_steps=_BURST,
            policy_kwargs={"net_arch": list(config.hidden)},
            device="cpu",
            seed=0,
        )
        entries |= _entries(name, model, _BURST)
    return entries
