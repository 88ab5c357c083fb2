"""The GRU's arithmetic against torch's, then a toy task that only a memory can solve."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import trundle
from trundle.core import threads
from trundle.core.layout import Layout, Part
from trundle.learn.config import NetConfig
from trundle.learn.models.memory import GRU
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.ppo.learner import PPO
from trundle.learn.ppo.recurrent import RecurrentPPO, RecurrentTorchEngine
from trundle.runs.folder import RunFolder
from trundle.runs.metrics import read_metrics
from trundle.runs.pretrained import Pretrained

pytestmark = pytest.mark.xdist_group("test_ppo")  # They share kernels.


class Recall(gymnasium.Env):
    """Shows a side for one step. From 4 to 10 steps later it asks for that side, so a guess succeeds half the time."""

    observation_space, action_space = spaces.Box(-1.0, 1.0, (2,)), spaces.Box(-1.0, 1.0, (1,))
    metadata = {  # noqa: RUF012
        "render_modes": [],
        "mirror": {
            "observation": Layout(Part("side, asked", 2, "", leftward=[0])).reflection(),
            "action": Layout(Part("turn", 1, "", leftward=[0])).reflection(),
        },
    }

    def __init__(self, sides=(-1, 1), truncates=False):
        self.sides, self.truncates = sides, truncates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.left = self.sides[self.np_random.integers(len(self.sides))], self.np_random.integers(4, 11)
        return np.array([self.side, 0], np.float32), {}

    def step(self, action):
        self.left -= 1
        ended, right = self.left < 0, bool(action[0] * self.side > 0)
        obs, ends = np.array([0, self.left == 0], np.float32), (ended and not self.truncates, ended and self.truncates)
        return obs, float(ended and right), *ends, {"is_success": right}


class Seen(gymnasium.ObservationWrapper):
    """With an input for the critic alone."""

    def __init__(self):
        super().__init__(Recall(truncates=True))
        self.observation_space = spaces.Dict(observation=Recall.observation_space, critic=Recall.observation_space)

    def observation(self, observation):
        return {"observation": observation, "critic": self.np_random.uniform(-1, 1, 2).astype(np.float32)}


gymnasium.register("Recall-v0", Recall)
SMALL = {"steps": 24_576, "horizon": 32, "minibatch": 128, "epochs": 4, "learning_rate": 5e-3, "hidden": (16,)}


def learner(make=Recall, worlds=16, **settings):
    env = SyncVectorEnv([make] * worlds, autoreset_mode=AutoresetMode.SAME_STEP)
    config = PPOConfig(**SMALL | {"memory": 16} | settings)
    return (RecurrentPPO if config.memory else PPO)(env, config, NetConfig())


def answers(act):
    """What is given on being asked for each side, after 7 steps."""
    for obs in [[-1, 0], [1, 0]], *[[[0, 0]] * 2] * 6, [[0, 1]] * 2:
        actions = act(np.array(obs, np.float32))
    return actions.ravel()


def rollout(ppo):
    inputs = {name: part.reshape(-1, *part.shape[2:]) for name, part in ppo._inputs.items()}
    return inputs, ppo._collect(inputs)[0]


def by_autograd(ppo):
    ppo.engine = RecurrentTorchEngine(ppo.model, ppo.optimiser, ppo.config)
    size = ppo._inputs["rows"].shape[:2]
    ppo._inputs = {name: np.empty((*size, *shape), kind) for name, (shape, kind) in ppo.engine.layout.items()}
    return ppo


def test_the_cell_is_torchs():
    ours, theirs = GRU(3, 5, "tanh"), torch.nn.GRUCell(5, 5)
    theirs.weight_ih, theirs.bias_ih = ours.reading[2].weight, ours.reading[2].bias
    theirs.weight_hh, theirs.bias_hh = ours.recurrent[0].weight, ours.recurrent[0].bias
    features, before = torch.randn(4, 8, generator=torch.Generator().manual_seed(0)).split([3, 5], dim=1)
    assert torch.allclose(ours(ours.reading(features), before), theirs(ours.reading[:2](features), before), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "settings"),
    [(Seen, {"memory": 64, "hidden": (64, 64)}), (Recall, {"memory": 7, "hidden": (9, 5), "activation": "relu"})],
)
def test_the_fused_rollout_and_gradient_are_autograds(make, settings):
    results = []
    for convert in (lambda ppo: ppo), by_autograd:
        ppo = convert(learner(make, worlds=37, sequence=8, minibatch=2000, entropy=0.01, **settings))
        nudges = 0.03 * torch.randn(2, len(ppo.optimiser.weights), generator=torch.Generator().manual_seed(0))
        ppo.optimiser.weights += 3 * nudges[0]
        rollout(ppo)  # So that the next begins from a state.
        inputs, samples = rollout(ppo)
        ppo.optimiser.weights += nudges[1]
        metrics = ppo.engine.differentiate(inputs, samples, next(ppo._minibatches(37 * 32, 2000)))
        results.append((np.concatenate([samples.advantage, ppo.memory.ravel()]), metrics, ppo.optimiser.gradient))
    assert 0 < metrics[3] < 1  # Both sides of the clip are tried.
    assert all(part.grad.abs().max() > 1e-4 for part in ppo.model.actor.gru.parameters())
    for fused, reference, within in zip(*results, (1e-3, 1e-4, 1e-5), strict=True):
        np.testing.assert_allclose(fused, reference, atol=within, rtol=2e-3)


def test_the_update_sees_the_states_that_the_rollout_had():
    ppo = learner(epochs=1, minibatch=512, sequence=8, learning_rate=0.05)
    assert [ppo.iterate()["ppo/kl"] for _ in range(4)] == pytest.approx([0] * 4, abs=1e-8)


def test_a_truncation_is_bootstrapped_with_its_episodes_state():
    ppo = learner(lambda: Recall(sides=(1,), truncates=True), worlds=1, gae_lambda=0, gamma=1)
    ppo.model.rescale_returns = lambda returns, share: None
    inputs, samples = rollout(ppo)
    last, state = np.flatnonzero(ppo._ended)[0], torch.zeros(1, 16)
    for obs in [1, 0], *[[0, 0]] * (last - 1), [0, 1], [0, 0]:
        scaled = {"observation": torch.tensor([obs], dtype=torch.float32)}
        *_, state = ppo.model.actor.step(scaled, state)
    paid = samples.action[last, 0] > 0
    assert samples.target[last] == pytest.approx(paid + ppo.model.value(scaled, state).item(), abs=1e-5)
    assert not inputs["memory"][last + 1].any() and inputs["memory"][last].any()


def test_a_mirror_image_has_a_memory_of_its_own():
    ppo = learner(lambda: Recall(sides=(1,)), mirror=True)
    while ppo.steps < ppo.config.steps:
        ppo.iterate()
    assert np.sign(answers(ppo.driver())).tolist() == [-1, 1]


def test_the_weights_do_not_depend_on_the_thread_count():
    weights = []
    for count in (1, 3):
        with threads.using(count):
            ppo = learner(worlds=48, minibatch=1536)
            ppo.iterate()
        weights.append(ppo.optimiser.weights)
    assert torch.equal(*weights)


def test_a_plain_networks_weights_act_the_same_with_a_new_memory():
    plain, recurrent = learner(memory=0), learner()
    plain.iterate()
    recurrent.load_weights(plain.model.state_dict())
    assert answers(recurrent.driver()) == pytest.approx(answers(plain.driver()), abs=1e-6)


def test_only_a_memory_solves_the_task_in_validation_and_once_exported(tmp_path):
    settings = {"validation": {"episodes": 100, "times": 1}, "report": {"episodes": 100}}
    plain, run = (
        trundle.train("Recall-v0", out=tmp_path / str(size), ppo=SMALL | {"worlds": 16, "memory": size}, **settings)
        for size in (0, 16)
    )
    assert plain.score["success_rate"] < 0.7  # Four standard errors above a guess.
    assert min(run.score["success_rate"], read_metrics(RunFolder(run).metrics)[-1]["validation/success"]) > 0.95

    policy, ppo = trundle.load_policy(run), learner()
    ppo.load_weights(RunFolder(run).best_weights())
    assert (policy.card.state, policy.inputs) == (16, {"observation": (2,)})
    expected = answers(ppo.driver())
    assert answers(policy) == pytest.approx(expected, abs=1e-4)
    for shipped, size in (run, 16), (plain, 0):
        rebuilt, source = learner(), Pretrained(str(shipped))
        rebuilt.load_weights(source.weights(rebuilt.model.state_dict()))
        assert source.layer()["ppo"]["memory"] == size
        assert answers(rebuilt.driver()) == pytest.approx(answers(source.policy), abs=1e-4)
    with pytest.raises(trundle.UserError, match="remembers 2 episodes and got a batch of 1"):
        policy(np.zeros((1, 2)))
    policy.reset([False, True])
    blank = policy(np.zeros((2, 2)))
    policy.reset()
    assert policy(np.zeros((1, 2))) == pytest.approx(blank[1:]) != blank[:1]
    policy.reset()
    policy(np.full((2, 2), np.nan))
    assert answers(policy) == pytest.approx(expected, abs=1e-4)


class Crash(BaseException):
    pass


def test_a_resume_is_exact(tmp_path, monkeypatch):
    def crash(progress):
        if progress.saved:
            raise Crash

    monkeypatch.setattr("trundle.runs.exporting.write_policy", lambda *arguments: None)
    ppo = SMALL | {"steps": 1024, "worlds": 8, "memory": 8, "mirror": True}
    settings = {"ppo": ppo, "validation": {"episodes": 0, "times": 2}, "report": {"episodes": 0}}
    trundle.train("navigate", out=tmp_path / "whole", **settings)
    with pytest.raises(Crash):
        trundle.train("navigate", out=tmp_path / "broken", on_progress=crash, **settings)
    trundle.train(out=tmp_path / "broken", resume=True)
    whole, broken = (RunFolder(tmp_path / name).load_checkpoint()["learner"] for name in ("whole", "broken"))
    torch.testing.assert_close(whole["model"], broken["model"], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("waypoints --ppo.sequence 8", "no effect, as ppo.memory is 0"),
        ("waypoints --ppo.memory 8 --ppo.horizon 24", "sequences of 16 steps do not fill a horizon of 24"),
        ("follow --ppo.memory 8", "add --env.stride 1"),
    ],
)
def test_bad_settings(flags, words, cli, tmp_path):
    done = cli("train", *flags.split(), "--out", tmp_path / "run")
    assert done.code == 2 and words in done.err, done.err
