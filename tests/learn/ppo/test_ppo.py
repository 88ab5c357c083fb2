"""PPO's arithmetic against hand sums and autograd, then a toy task for each likely bug."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import trundle
from trundle import UserError
from trundle.core.layout import Layout, Part, fan
from trundle.learn.adam import Adam
from trundle.learn.config import NetConfig
from trundle.learn.export import to_onnx
from trundle.learn.models.networks import Scaler
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.ppo.fused import Samples
from trundle.learn.ppo.learner import PPO, TorchEngine, advantages


class Echo(gymnasium.Env):
    """Pays for repeating a cue, which is far from zero, under an action scale that is not [-1, 1]."""

    observation_space = spaces.Dict({name: spaces.Box(-1e3, 1e3, (2,)) for name in ("noise", "cue", "critic")})
    action_space = spaces.Box(0.0, 4.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = {name: self.np_random.uniform(100, 104, 2).astype(np.float32) for name in self.observation_space}
        return self.obs, {}

    def step(self, action):
        return self.obs, -abs(float(action[0] + 100 - self.obs["cue"][1])), True, False, {}


class Endless(gymnasium.Env):
    """Pays 1 a step, and ends after 3."""

    observation_space = action_space = spaces.Box(-1.0, 1.0, (1,))

    def __init__(self, truncates=True, reward=1.0):
        self.truncates, self.reward = truncates, reward

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == 3
        return np.zeros(1, np.float32), self.reward, ended and not self.truncates, ended and self.truncates, {}


class OneSided(gymnasium.Env):
    """Pays for steering toward the nearer of two beams, but only ever shows the first one nearer."""

    observation_space, action_space = spaces.Box(0.0, 1.0, (2,)), spaces.Box(-1.0, 1.0, (1,))
    metadata = {  # noqa: RUF012
        "mirror": {
            "observation": Layout(fan("sides", 2, "")).reflection(),
            "action": Layout(Part("turn", 1, "", leftward=[0])).reflection(),
        }
    }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform((0, 0.8), (0.2, 1)).astype(np.float32)
        return self.obs, {}

    def step(self, action):
        return self.obs, -abs(float(action[0]) - 0.6), True, False, {}


def learner(make, **settings):
    env = SyncVectorEnv([make] * 8, autoreset_mode=AutoresetMode.SAME_STEP)
    config = PPOConfig(
        **{"steps": 8192, "horizon": 32, "minibatch": 64, "learning_rate": 3e-3, "hidden": (32, 32)} | settings
    )
    return PPO(env, config, NetConfig())


def trained(make, **settings):
    ppo = learner(make, **settings)
    while ppo.steps < ppo.config.steps:
        ppo.iterate()
    return ppo


def test_advantages_by_hand():
    rewards, values = np.array([[1.0], [2], [3]]), np.array([[4.0], [2], [6], [8]])
    # Errors: 1 + 1 - 4, 2 - 2 at the episode's end, and 3 + 4 - 6.
    assert advantages(rewards, values, np.array([[False], [True], [False]]), 0.5, 0.5).ravel().tolist() == [-2, 0, 1]
    assert advantages(rewards, values, np.zeros((3, 1), bool), 0.5, 0.5).ravel().tolist() == [-2 + 3.25 / 4, 3.25, 1]


def test_adam_agrees_with_torch():
    ours, theirs = (torch.nn.Parameter(torch.arange(5.0)) for _ in range(2))
    adam, reference = Adam([ours]), torch.optim.Adam([theirs], 0.1, eps=1e-5)
    for gradient in torch.randn(20, 5, generator=torch.Generator().manual_seed(0)):
        ours.grad[:], theirs.grad = gradient, gradient.clone()
        torch.nn.utils.clip_grad_norm_([theirs], 1.0)
        adam.step(0.1, 1.0)
        reference.step()
    assert ours.tolist() == pytest.approx(theirs.tolist(), abs=1e-4)


@pytest.mark.parametrize("state_std", [False, True])
@pytest.mark.parametrize("mirror", [True, False])
def test_only_a_mirror_teaches_the_side_that_was_never_seen(mirror, state_std):
    ppo = trained(OneSided, mirror=mirror, state_std=state_std, steps=4096)
    misses = ppo.act(np.array([[0.1, 0.9], [0.9, 0.1]], np.float32)).ravel() - [0.6, -0.6]
    assert (np.abs(misses) < 0.6 / 2).tolist() == [True, mirror]  # Nearer to the right action than to none.


@pytest.mark.parametrize(("activation", "hidden"), [("tanh", (64, 64)), ("relu", (7, 40, 5))])
def test_the_fused_gradient_is_autograds(activation, hidden):
    ppo, rng = trained(Echo, steps=512, activation=activation, hidden=hidden, entropy=0.01), np.random.default_rng(0)
    obs = {name: rng.uniform(100, 104, (1500, 2)).astype(np.float32) for name in Echo.observation_space}
    action, log_probability, advantage, target = rng.normal(0, 0.5, (4, 1500)).astype(np.float32)
    samples, indices = (
        Samples(action[:, None].copy(), log_probability - 0.7, advantage, target),
        rng.permutation(1500)[:1301],
    )
    results = []
    for engine in (ppo.engine, TorchEngine(ppo.model, ppo.optimiser, ppo.config)):
        metrics = engine.differentiate(engine.encode(obs), samples, indices)
        results.append(np.concatenate([metrics, ppo.optimiser.gradient.numpy()]))
    assert 0.1 < metrics[3] < 0.9  # Both sides of the clip are tried.
    assert results[0] == pytest.approx(results[1], abs=2e-5, rel=1e-3)


class Choose(Echo):
    """Pays for naming the third of its range in which the cue lies, as 5, 6 or 7."""

    action_space = spaces.Discrete(3, start=5)

    def step(self, action):
        return self.obs, float(action - 5 == (self.obs["cue"][1] - 100) * 3 // 4), True, False, {}


def test_the_fused_gradient_of_a_choice_is_autograds():
    ppo, rng = trained(Choose, steps=1024, entropy=0.1), np.random.default_rng(0)
    obs = {name: rng.uniform(100, 104, (300, 2)).astype(np.float32) for name in Echo.observation_space}
    samples = Samples(
        np.eye(3, dtype=np.float32)[rng.integers(0, 3, 300)],
        *rng.normal([[-1], [0], [0]], 0.5, (3, 300)).astype(np.float32),
    )
    results = []
    for engine in (ppo.engine, TorchEngine(ppo.model, ppo.optimiser, ppo.config)):
        metrics = engine.differentiate(engine.encode(obs), samples, np.arange(300))
        results.append(np.concatenate([metrics, ppo.optimiser.gradient.numpy()]))
    assert 0.1 < metrics[3] < 0.9
    assert results[0] == pytest.approx(results[1], abs=2e-5, rel=1e-3)


def test_it_learns_to_choose_and_exports_the_choice_with_its_probability():
    ppo = trained(Choose, steps=4096, entropy=0.3)
    obs = {name: np.full((3000, 2), 102, np.float32) for name in Echo.observation_space}
    obs["cue"][:2, 1] = 100.5, 103.5
    assert ppo.act(obs)[:3].tolist() == [5, 7, 6]
    session = onnxruntime.InferenceSession(to_onnx(ppo.model.actor, True, True).SerializeToString())
    action, log_probability = session.run(None, {name: obs[name][2:] for name in ("cue", "noise")})
    shares = np.bincount(action - 5) / len(action)
    assert shares.min() > 0 and np.exp(log_probability) == pytest.approx(shares[action - 5], abs=0.05)


@pytest.mark.parametrize("make", [Echo, Choose])
def test_the_first_ratio_is_one(make):
    ppo = learner(make, epochs=1, minibatch=256)
    assert [ppo.iterate()["ppo/kl"] for _ in range(3)] == pytest.approx([0] * 3, abs=1e-8)


@pytest.mark.parametrize("truncates", [True, False])
def test_only_a_truncation_is_bootstrapped(truncates):
    endless, three_steps = 1 / (1 - 0.8), (2.44 + 1.8 + 1) / 3
    ppo = trained(lambda: Endless(truncates), gamma=0.8, gae_lambda=1)
    value = ppo._values(ppo.engine.encode(ppo.obs))[0]
    assert value == pytest.approx(endless if truncates else three_steps, abs=(endless - three_steps) / 10)


@pytest.mark.parametrize("state_std", [False, True])
def test_it_learns_from_the_right_key(state_std):
    cues = np.linspace(100, 104, 20, dtype=np.float32)
    obs = {name: np.full((20, 2), 102, np.float32) for name in Echo.observation_space}
    obs["cue"][:, 1] = cues
    before, after = (np.abs(make(Echo, state_std=state_std).act(obs)[:, 0] + 100 - cues) for make in (learner, trained))
    blind = np.abs(cues - np.median(cues)).mean()  # The least that a policy which ignores the cue can miss by.
    assert after.mean() < blind / 2 < before.mean()


def test_the_export_gives_the_same_actions_without_the_critics_input():
    ppo = trained(Echo, steps=1024)
    session = onnxruntime.InferenceSession(to_onnx(ppo.model.actor).SerializeToString())
    for rows in (1, 7):
        obs = {
            name: np.random.default_rng(rows).uniform(90, 110, (rows, 2)).astype(np.float32)
            for name in ("cue", "noise")
        }
        expected = ppo.model.actor.command(ppo.model.actor.distribution(ppo.model.actor.inputs.tensors(obs))[0])
        assert session.run(None, obs)[0] == pytest.approx(expected.detach().numpy(), abs=1e-5)


@trundle.encoder
class Forgetful(torch.nn.Sequential):
    def __init__(self, shapes):
        super().__init__(torch.nn.BatchNorm1d(2), torch.nn.Dropout())

    def forward(self, inputs):
        return super().forward(inputs["observation"])


def test_dropout_follows_the_seed_and_is_off_when_acting():
    learners = [PPO(OneSided(), PPOConfig(horizon=16), NetConfig(encoder="Forgetful")) for _ in range(2)]
    for ppo in learners:
        ppo.iterate()
    assert torch.equal(*(ppo.optimiser.weights for ppo in learners))
    assert ppo.model.actor.encoder[0].num_batches_tracked == 5
    assert np.ptp(ppo.act(np.ones((50, 2), np.float32))) < 1e-7


def test_a_non_finite_reward_is_refused():
    with pytest.raises(UserError, match="reward is NaN"):
        learner(lambda: Endless(reward=np.nan)).iterate()


@pytest.mark.parametrize("encoder", ["mlp", "pooled"])
def test_the_input_scaling_has_the_moments_of_all_that_it_saw(encoder):
    scaler = Scaler(spaces.Box(0.0, 1e6, (2, 32)), NetConfig(encoder=encoder))
    seen = np.random.default_rng(0).normal(1000, 2, (300, 2, 32)).astype(np.float32)
    for batch in np.split(seen, [1, 100]):
        scaler.update(batch)
    if encoder == "pooled":
        seen = np.concatenate([extreme(seen.reshape(300, 2, 4, 8), axis=3) for extreme in (np.min, np.max)], axis=2)
    assert scaler.mean.numpy() == pytest.approx(seen.mean(axis=0, dtype=float), rel=1e-6)
    assert scaler.variance.numpy() == pytest.approx(seen.var(axis=0, dtype=float), rel=1e-3)
