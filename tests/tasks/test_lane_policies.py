import numpy as np
import pytest
from scipy.stats import binom

import trundle
from trundle.deploy.policy import load_policy
from trundle.runs.folder import RunFolder
from trundle.tasks.lane.config import TASK

SMALL = {"validation": {"episodes": 0}, "report": {"episodes": 0}}
SHORT_LAPS = {"loops": {"length": (20, 24)}}


def started(observation):
    simulator = TASK.simulate(TASK.configure("recovery", {"observation": observation}), 4, split="validation")
    simulator.start()
    simulator.step(np.full((4, 2), 0.5))
    return simulator.obs


@pytest.mark.parametrize(("algo", "detector"), [("ppo", "hough"), ("sac", "learned")])
def test_either_learner_trains_a_cnn_on_a_reward_from_the_picture(algo, detector, tmp_path):
    from trundle.runs.config import read_config, resolve
    from trundle.runs.training import Training

    learners = {"ppo": {"worlds": 4, "minibatch": 32}, "sac": {"worlds": 4, "batch": 8, "warmup": 32, "capacity": 256}}
    settings = {"algo": algo, "steps": 64, "env": {"detector": detector, "pool": 8}, **learners, **SMALL}
    training = Training(resolve(read_config("lane-pixels"), settings), RunFolder(tmp_path), None)
    kernels = [weights for weights in training.learner.model.parameters() if weights.dim() == 4]
    before = [weights.clone() for weights in kernels if weights.requires_grad]
    while training.learner.steps < 64:
        training.learner.iterate()
    after = [weights for weights in kernels if weights.requires_grad]
    assert before and all((old != new).any() for old, new in zip(before, after, strict=True))


def test_a_policy_trained_on_geometry_is_exported_with_the_network_in_front(tmp_path):
    from trundle.runs.training import Training

    run = trundle.train("lane", out=tmp_path, steps=512, ppo={"worlds": 16}, env={"pool": 16}, **SMALL)
    policy, folder = load_policy(run.policy), RunFolder(tmp_path)
    assert policy.inputs == {"image": (120, 160, 3), "commands": (40,)}
    learner = Training(folder.read_config(), folder, folder.load_checkpoint()).learner
    assert policy(started("pixels")) == pytest.approx(learner.act(started("perception")), abs=1e-5)


def test_of_two_checkpoints_that_lap_the_faster_is_kept(tmp_path):
    from trundle.runs.config import resolve
    from trundle.runs.training import Training

    env = SHORT_LAPS | {"weights": {"speed": 0, "steering_change": 0, "throttle": 0}}
    settings = {"task": "lane", "ppo": {"worlds": 4}, "validation": {"episodes": 2}, "env": env}
    training, rows = Training(resolve(settings), RunFolder(tmp_path), None), []
    for training.learner.steps, throttle in enumerate((0.2, -0.2)):
        training.learner.act = lambda obs, throttle=throttle: np.c_[-6 * obs["geometry"][:, 6], [throttle] * 2]
        rows.append(training._validate())
    fast, slow = rows
    assert fast["validation/success"] == slow["validation/success"] == 1
    assert slow["validation/reward"] > fast["validation/reward"] and training.best["step"] == 0


@pytest.mark.parametrize(("name", "asked"), [("lane", 0.95), ("lane-hard", 0.85)])
def test_pretrained_policies_lap_from_rendered_pictures(name, asked):
    least = binom.ppf(0.05, 6, asked)  # A policy that laps as often as is asked falls short one time in 20 at most.
    score = trundle.score(f"pretrained:{name}", episodes=6, split="validation", env=SHORT_LAPS)
    assert score.outcomes["success"] >= least
    assert name != "lane" or score.figures["line_distance_m"] < 0.05  # Inside the best reward's band.
