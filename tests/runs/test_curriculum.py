import re

import gymnasium
import numpy as np
import pytest

import trundle
from trundle.runs.config import resolve
from trundle.runs.folder import RunFolder
from trundle.runs.metrics import read_metrics


class Hurdle(gymnasium.Env):
    """Pays `height` for each step. Below a height of 3 it succeeds; else only 1 in 4 does, and those end first."""

    observation_space = action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,), np.float32)

    def __init__(self, height=0):
        self.height = height

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.passes = self.height < 3 or self.np_random.random() < 0.25
        self.left = 2 if self.passes else 40
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.left -= 1
        return np.zeros(1, np.float32), self.height, not self.left, False, {"is_success": self.passes}


gymnasium.register("Hurdle-v0", Hurdle)
HURDLE = {"task": "Hurdle-v0", "env": {"kwargs": {"height": 4}}, "curriculum": {"start": {"env.kwargs.height": 0}}}


def column(run, name):
    return [row[name] for row in read_metrics(RunFolder(run).metrics) if name in row]


def test_stages_run_evenly_from_the_first_values_to_the_last():
    start = {"env": {"people": 0, "robot": {"delay": 0.1}}, "ppo": {"entropy": 0.02}}
    given = {"env": {"people": 7, "robot": {"delay": [0.1, 0.5]}}, "ppo": {"entropy": 0}}
    config = resolve({"task": "navigate", "preset": "turtlebot4", "curriculum": {"start": start, "stages": 4}}, given)
    envs, learners = zip(*map(config.ramp().settings, range(5)), strict=True)
    assert [env.people for env in envs] == [(count, count) for count in (0, 2, 4, 5, 7)]
    assert np.allclose([env.robot.delay for env in envs], [(0.1, most) for most in (0.1, 0.2, 0.3, 0.4, 0.5)])
    assert [learner.entropy for learner in learners] == pytest.approx([0.02, 0.015, 0.01, 0.005, 0])
    assert (envs[-1], learners[-1]) == (config.env, config.ppo)


def test_a_recipes_curriculum_serves_either_learner_and_gives_way_to_the_users(monkeypatch):
    start = {"env": {"max_turn": 90}, "ppo": {"clip": 0.3}}
    monkeypatch.setattr("trundle.runs.config._recipe", lambda task: {"curriculum": {"start": start}})
    ramps = [
        list(resolve({"task": "waypoints"}, given).ramp().first)
        for given in ({}, {"algo": "sac"}, *({"curriculum": {"start": own}} for own in ({"ppo.gamma": 0.5}, {})))
    ]
    assert ramps == [["env.max_turn", "ppo.clip"], ["env.max_turn"], ["ppo.gamma"], []]


def test_training_ramps_while_validation_and_the_card_have_the_last_values(small, tmp_path):
    run = trundle.train(out=tmp_path, **small(HURDLE, curriculum={"stages": 2, "until": 2 / 3}, report={"episodes": 2}))
    assert column(run, "curriculum/env.kwargs.height") == [0, 0, 2, 2, 4, 4]
    paid = np.divide(column(run, "episode/reward"), column(run, "episode/steps"))
    assert paid == pytest.approx([0, 0, 2, 2, 4, 4], rel=1e-4)
    assert min(column(run, "validation/reward")) >= 2 * 4
    assert trundle.load_policy(run).settings["kwargs"] == {"height": 4}
    assert "curriculum: env.kwargs.height" in run.report.read_text(encoding="utf-8")


@pytest.mark.usefixtures("no_export")
def test_success_moves_on_only_when_earned_until_time_is_up(small, tmp_path):
    curriculum = {"stages": 4, "until": 0.9, "success": 0.9, "episodes": 16}
    with pytest.warns(UserWarning, match="time is up in stage 3 of 4"):
        trundle.train(out=tmp_path, **small(HURDLE, curriculum=curriculum, ppo={"steps": 2560, "worlds": 8}))
    assert column(tmp_path, "curriculum/stage") == [0, 1, 2, 3, 3, 3, 3, 3, 3, 4]


@pytest.mark.usefixtures("no_export")
@pytest.mark.parametrize(("algo", "setting"), [("ppo", "clip"), ("ppo", "gamma"), ("sac", "tau")])
def test_a_learners_setting_acts_at_its_stages_value(algo, setting, small, outcome, tmp_path):
    base = small(algo=algo, validation={"episodes": 0})
    ramp = {"start": {algo: {setting: 0.001}}, "stages": 1, "until": 0.99}
    trundle.train(out=tmp_path / "ramped", **small(base, curriculum=ramp))
    trundle.train(out=tmp_path / "fixed", **small(base, {algo: {setting: 0.001}}))
    assert outcome(tmp_path / "ramped")[0] == outcome(tmp_path / "fixed")[0]


class Crash(BaseException):
    pass


@pytest.mark.usefixtures("no_export")
@pytest.mark.filterwarnings("ignore:The curriculum's time is up", "ignore:.*holds no run to resume")
@pytest.mark.parametrize(("algo", "pace"), [("ppo", {}), ("sac", {}), ("ppo", {"success": 0.1, "episodes": 40})])
def test_a_resume_is_exact_though_arrays_change_their_sizes(algo, pace, small, outcome, tmp_path):
    env = {"people": 4, "pool": 16, "max_steps": 12, "goal_radius": 6.0}
    curriculum = {"start": {"env.people": 0, f"{algo}.gamma": 0.9}, "stages": 4, "until": 0.8, **pace}
    settings = small(task="navigate", algo=algo, env=env, curriculum=curriculum, validation={"episodes": 0, "times": 6})
    trundle.train(out=tmp_path / "whole", **settings)
    assert len(set(column(tmp_path / "whole", "curriculum/env.people.1"))) > 2

    def crash(progress):
        if progress.saved:
            raise Crash

    for _ in range(5):
        with pytest.raises(Crash):
            trundle.train(out=tmp_path / "broken", resume=True, on_progress=crash, **settings)
    trundle.train(out=tmp_path / "broken", resume=True)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("start.env.peeple 0", "did you mean 'env.people'"),
        ("start.env.world 1", "env.world cannot ramp, as its value, 'classic', is no number"),
        ("start.env.people true", "env.people cannot ramp, as its first value, True, is no number"),
        ("start.env.people -1", "In stage 0 of the curriculum: Setting env.people is wrong"),
        ("start.env.people 0", "no effect, as env.people ends at [0, 0] too"),
        ("start.env.people_speed 0.1", "no effect, as people is 0"),
        ("start.env.weights 1", "is a group; name a setting in it, such as env.weights.progress"),
        ("start.env.min_distance 1", "has no last value; set env.min_distance too"),
        ("start.env.start [0,0] --env.start [0,0,1]", "have different lengths"),
        ("start.ppo.worlds 8", "ppo.worlds cannot ramp, as the learner reads it only at the start"),
        ("start.sac.tau 0.1", "no effect, as the learner is ppo"),
        ("start.seed 1", "only the settings under env and ppo can"),
        ("stages 3", "no effect, as curriculum.start names no setting"),
    ],
)
def test_what_cannot_ramp_is_refused(flags, words, cli, tmp_path):
    done = cli("train", "navigate", "--out", tmp_path / "run", *f"--curriculum.{flags}".split())
    assert done.code == 2 and words in done.err, done.err
    assert not (tmp_path / "run").exists()


def test_a_setting_that_reshapes_the_network_is_named(small, tmp_path):
    start = {"env": {"max_turn": 90, "points": 2}}
    with pytest.raises(trundle.UserError, match=re.escape("Setting env.points cannot ramp, as it changes the network")):
        trundle.train(out=tmp_path / "run", **small(curriculum={"start": start}))
    assert not (tmp_path / "run").exists()
