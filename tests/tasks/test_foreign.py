"""Other libraries' environments as simulators."""

import multiprocessing
from contextlib import closing

import gymnasium
import numpy as np
import pytest

import trundle
from trundle.tasks.envs import BatchEnv
from trundle.tasks.task import get_task


class Endless(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, False, False, {}


@pytest.mark.parametrize(
    ("split", "kwargs", "outcome", "steps"),
    [("validation", {}, "timeout", 5), ("test", {"max_episode_steps": 8}, "timeout", 8), ("train", {}, "running", 20)],
)
def test_a_scored_episode_ends_though_the_environment_never_does(monkeypatch, split, kwargs, outcome, steps):
    monkeypatch.setitem(gymnasium.registry, "Endless-v0", gymnasium.envs.registration.EnvSpec("Endless-v0", Endless))
    monkeypatch.setattr("trundle.tasks.foreign.SCORED_STEPS", 5)
    task = get_task("Endless-v0")
    simulator = task.simulate(task.configure(None, {"kwargs": kwargs}), 1, split=split)
    simulator.start()
    for _ in range(20):
        simulator.step([[0.0]])
    assert (simulator.outcome_name(0), simulator.length[0]) == (outcome, steps)


class Drawn(Endless):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def step(self, action):
        return np.zeros(1, np.float32), float(self.render_mode is not None), False, False, {}

    def render(self):
        return np.zeros((4, 6, 3), np.uint8) if self.render_mode == "rgb_array" else None


def test_an_environment_has_no_render_mode_until_it_is_drawn(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Drawn-v0", gymnasium.envs.registration.EnvSpec("Drawn-v0", Drawn))
    task = get_task("Drawn-v0")
    simulator = task.simulate(task.configure(), 1)
    simulator.start()
    assert simulator.step([[0.0]]) == [0.0]
    assert simulator.draw(0).shape == (4, 6, 3)


@pytest.mark.parametrize(("kind", "pictured"), [(Drawn, True), (Endless, False)])
def test_a_run_reports_with_pictures_if_the_environment_has_any(monkeypatch, tmp_path, kind, pictured):
    spec = gymnasium.envs.registration.EnvSpec("Plain-v0", kind, max_episode_steps=4)
    monkeypatch.setitem(gymnasium.registry, "Plain-v0", spec)
    run = trundle.train("Plain-v0", out=tmp_path / "run", steps=1, ppo={"horizon": 8, "epochs": 1})
    assert ("The last moment of" in run.report.read_text(encoding="utf-8")) == pictured
    assert run.score["mean_reward"] == (0 if pictured else 4)  # `Drawn` pays only under a render mode.


@pytest.mark.parametrize("name", ["Pendulum-v1", "CartPole-v1"])
def test_worker_processes_give_the_same_episodes(name):
    task, traces = get_task(name), []
    for processes in 1, 2:
        config = task.configure(None, {"processes": processes, "kwargs": {"max_episode_steps": 12}})
        with closing(BatchEnv(task.simulate(config, 5), "SameStep")) as env:
            env.action_space.seed(0)
            traces.append([env.reset(seed=3)[0], *(env.step(env.action_space.sample())[:4] for _ in range(30))])
            assert len(multiprocessing.active_children()) == processes - 1
    np.testing.assert_equal(*traces)
    assert not multiprocessing.active_children()


def test_a_workers_error_is_passed_on(monkeypatch):
    class Picky(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            if multiprocessing.parent_process():
                raise OSError("no licence here")
            return 0, {}

    monkeypatch.setitem(
        gymnasium.registry, "Picky-v0", gymnasium.envs.registration.EnvSpec("Picky-v0", Picky, disable_env_checker=True)
    )
    task = get_task("Picky-v0")
    simulator = task.simulate(task.configure(None, {"processes": 2}), 2)
    with closing(simulator), pytest.raises(trundle.UserError, match=r"worker process \(OSError: no licence here\)"):
        simulator.start()
