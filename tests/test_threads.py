"""No result depends on the thread count. Each test also checks that other threads did take a share."""

import threading

import gymnasium
import numpy as np
import pytest
import torch

from trundle import UserError
from trundle.core import threads
from trundle.learn.config import NetConfig
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.ppo.learner import PPO
from trundle.learn.sac.config import SACConfig
from trundle.learn.sac.learner import SAC
from trundle.tasks.registry import gym_id, names
from trundle.tasks.task import get_task

TASKS = [name for name in names() if not get_task(name).external]
SIMULATORS = [*((task, None) for task in TASKS), ("navigate", "turtlebot4"), ("follow", "field")]


@pytest.fixture
def shared(monkeypatch):
    """The name of the function of each share, not empty, that another thread has finished."""
    done, serve = [], threads._serve

    def noting(function):
        def run(first, stop, *arguments):
            function(first, stop, *arguments)
            done.extend([function.__name__] if stop > first else [])

        return run

    class Jobs:
        def __init__(self, queue):
            self.queue = queue

        def get(self):
            function, arguments = self.queue.get()
            return noting(function), arguments

    monkeypatch.setattr(threads, "_serve", lambda jobs, results: serve(Jobs(jobs), results))
    monkeypatch.setattr(threads, "_local", threading.local())  # So that new threads start.
    return done


def flat(obs):
    parts = obs.values() if isinstance(obs, dict) else [obs]
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


@pytest.mark.parametrize("text", ["two", "0", "-1"])
def test_a_bad_thread_count_is_named(monkeypatch, text):
    monkeypatch.setenv("TRUNDLE_THREADS", text)
    with pytest.raises(UserError, match="TRUNDLE_THREADS"):
        threads.available()


@pytest.mark.parametrize(("items", "grain", "shares"), [(0, 1, 1), (3, 1, 3), (127, 64, 1), (128, 64, 2), (999, 4, 3)])
def test_each_item_is_done_once(items, grain, shares):
    done = []
    with threads.using(3):
        threads.split(lambda first, stop: done.append((first, stop, threading.get_ident())), items, grain=grain)
    assert [item for first, stop, _ in sorted(done) for item in range(first, stop)] == list(range(items))
    assert len({thread for *_, thread in done}) == shares


@pytest.mark.parametrize(("task", "preset"), SIMULATORS)
def test_a_batch_steps_the_same_on_any_threads(task, preset, shared):
    settings = {"lane": {"observation": "geometry", "pool": 8}, "waypoints": {}}.get(task, {"pool": 8})
    runs = []
    for count in (1, 3):
        with threads.using(count):
            env, rng = gymnasium.make_vec(gym_id(task), 1000, preset=preset, **settings), np.random.default_rng(0)
            rows = [flat(env.reset(seed=0)[0])]
            for _ in range(20):
                shared.clear()
                obs, *others, _ = env.step(rng.uniform(-1, 1, env.action_space.shape).astype(np.float32))
                assert len(shared) >= count - 1
                rows.append(np.column_stack([flat(obs), *others]))
        runs.append(np.column_stack(rows))
    assert np.array_equal(*runs)


@pytest.mark.parametrize("task", TASKS)
def test_an_episode_is_the_same_in_any_batch(task):
    """With the default observation, so that `lane` shares out its pictures too."""
    runs = []
    for worlds, count in ((2, 1), (130, 2)):
        simulator = get_task(task).simulate(get_task(task).configure(), worlds, 3, "test")
        with threads.using(count):
            simulator.start()
            rewards = [simulator.step(np.full((worlds, *simulator.action_space.shape), 0.3))[:2] for _ in range(5)]
        runs.append(np.concatenate([np.ravel(rewards), flat(simulator.obs)[:2].ravel()]))
    assert runs[0] == pytest.approx(runs[1], abs=1e-4)


@pytest.mark.parametrize(
    ("task", "learner", "config", "functions"),
    [
        ("navigate", PPO, PPOConfig(horizon=12, minibatch=1500, mirror=True), {"_differentiate", "_store_share"}),
        (
            "waypoints",
            SAC,
            SACConfig(batch=500, warmup=0, updates_per_step=0.01),
            {"_critic_gradient", "_actor_gradient"},
        ),
    ],
    ids=["navigate-ppo", "waypoints-sac"],
)
def test_a_learner_ends_with_the_same_weights_on_any_threads(task, learner, config, functions, shared):
    weights = []
    for count in (1, 3):
        with threads.using(count):
            env = gymnasium.make_vec(gym_id(task), 800, autoreset_mode="SameStep")
            trained = learner(env, config, NetConfig(encoder="pooled" if task == "navigate" else "mlp"))
            trained.iterate()
            trained.iterate()
        weights.append(trained.model.state_dict())
    assert set(shared) >= {"_predict", *functions}
    torch.testing.assert_close(*weights, rtol=0, atol=0)
