"""SAC: its arithmetic against torch's distributions, then learning on toys."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import trundle
from trundle.core.errors import UserError
from trundle.learn.checkpoint import load_checkpoint, save_checkpoint
from trundle.learn.config import NetConfig
from trundle.learn.export import to_onnx
from trundle.learn.sac.config import SACConfig
from trundle.learn.sac.fused import FusedEngine
from trundle.learn.sac.learner import SAC, TorchEngine
from trundle.learn.spaces import stack

VECTOR = Box(-1, 1, (3,))
MIXED = Dict(scan=Box(-1, 1, (2, 32)), window=Box(-1, 1, (3, 2)))


class Toy(gymnasium.Env):
    """Random observations. Pays for a first action that matches `cue(obs)`; the actions' middle is 1."""

    def __init__(self, space=VECTOR, cue=lambda obs: obs[0], ending="terminated", pay=0.0):
        self.observation_space, self.action_space = space, Box(-1, 3, (2,))
        self.cue, self.ending, self.pay = cue, ending, pay

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.obs = self.observation_space.sample()
        return self.obs, {}

    def step(self, action):
        reward = self.pay or -abs(action[0] - 1 - self.cue(self.obs))
        return self.reset()[0], reward, self.ending == "terminated", self.ending == "truncated", {}


def make(env, encoder="mlp", **settings):
    small = {"hidden": (32, 32), "batch": 64, "warmup": 64, "updates_per_step": 1, "capacity": 2000}
    return SAC(env, SACConfig(**small | settings), NetConfig(encoder=encoder))


def train(learner, steps):
    while learner.steps < steps:
        metrics = learner.iterate()
    return metrics


def squashed(mean, log_std):
    return TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())


@pytest.mark.parametrize("engine_kind", [FusedEngine, TorchEngine])
@pytest.mark.parametrize(("activation", "hidden"), [("relu", (64, 64)), ("tanh", (8,)), ("relu", (5, 6, 7))])
def test_gradients_are_those_of_the_paper_s_losses(engine_kind, activation, hidden):
    space = Dict(seen=VECTOR, critic=Box(-1, 1, (2,)))
    toy = Toy(space, lambda obs: obs["seen"][0], ending=None)
    learner = make(toy, activation=activation, hidden=hidden, batch=200, replay="prioritised", learning_rate=0.01)
    train(learner, 96)
    model, rng = learner.model, np.random.default_rng(0)
    assert isinstance(learner.engine, FusedEngine)
    engine = learner.engine if engine_kind is FusedEngine else TorchEngine(model)
    raw = learner.replay.batch(*learner.replay.draw(200, rng), gamma=0.9)
    noise = rng.standard_normal((200, 2), np.float32)

    def soft_value(critic, obs):
        mean, log_std = model.actor(obs)
        action = (mean + log_std.exp() * torch.tensor(noise)).tanh()
        return torch.minimum(*critic(obs, action))[:, 0] - 0.3 * squashed(mean, log_std).log_prob(action).sum(1)

    def gradient(loss, network):
        return torch.cat([part.ravel() for part in torch.autograd.grad(loss, list(network.parameters()))])

    batch = TorchEngine(model).prepare(raw)
    target = (batch.reward + 0.9 * soft_value(model.target, batch.next_obs)).detach()
    errors = torch.cat(model.critic(batch.obs, batch.action), dim=1) - target[:, None]
    critic_loss, actor_loss = (batch.weight[:, None] * errors**2).mean(), -soft_value(model.critic, batch.obs).mean()

    loss, absolute = engine.critic_gradient(engine.prepare(raw), noise, 0.3)
    value, entropy = engine.actor_gradient(engine.prepare(raw), noise, 0.3)
    assert [loss, -value - 0.3 * entropy] == pytest.approx([critic_loss.item(), actor_loss.item()], abs=1e-4)
    np.testing.assert_allclose(absolute, errors.detach().abs().mean(1), atol=1e-3)
    for name, loss in (("critic", critic_loss), ("actor", actor_loss)):
        expected = gradient(loss, getattr(model, name))
        torch.testing.assert_close(learner.optimisers[name].gradient, expected, atol=1e-4, rtol=1e-3)

    before = model.target.q2_layer[0].weight.clone()
    engine.move_targets(0.25)
    torch.testing.assert_close(model.target.q2_layer[0].weight, 0.75 * before + 0.25 * model.critic.q2_layer[0].weight)


@trundle.encoder
class LastBeams(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.layer = torch.nn.Linear(shapes["scan"][0], 8)

    def forward(self, inputs):
        return self.layer(inputs["scan"][:, :, -1])


@pytest.mark.parametrize(
    ("space", "cue", "settings"),
    [
        (VECTOR, lambda obs: obs[0], {}),
        (VECTOR, lambda obs: obs[0], {"replay": "prioritised"}),
        (Tuple([VECTOR, Box(-1, 1, ())]), lambda obs: obs[1], {}),
        (Dict(window=MIXED["window"]), lambda obs: obs["window"][0, 0], {"encoder": "gru"}),
        (Box(-1, 1, (1, 32)), lambda obs: obs[0, 9], {"encoder": "cnn"}),
        (MIXED, lambda obs: obs["scan"][1, -1], {"encoder": "LastBeams"}),
    ],
    ids=["box", "prioritised", "tuple", "gru reads the oldest row", "cnn", "own encoder"],
)
def test_it_learns_to_follow_a_cue(space, cue, settings):
    learner = make(Toy(space, cue), learning_rate=5e-3, updates_per_step=0.25, temperature=0.05, **settings)
    seen = [space.sample() for _ in range(200)]
    cues, before = np.array([cue(obs) for obs in seen]), learner.act(stack(seen))
    train(learner, 1200)
    before, after = (np.abs(actions[:, 0] - 1 - cues).mean() for actions in (before, learner.act(stack(seen))))
    blind = np.abs(cues - np.median(cues)).mean()  # The least that a policy which ignores the cue can miss by.
    assert after < blind / 2 < before


@pytest.mark.parametrize(("ending", "value"), [("terminated", 1.0), ("truncated", 2.0)])
def test_a_timeout_is_bootstrapped_and_a_terminal_state_is_not(ending, value):
    learner = make(Toy(ending=ending, pay=1.0), gamma=0.5, tau=0.1, temperature=1e-3, learning_rate=5e-3)
    assert train(learner, 500)["sac/value"] == pytest.approx(value, abs=0.1)  # A tenth of the gap between the two.


def test_the_temperature_steers_entropy_to_its_target():
    metrics = train(make(Toy(), target_entropy=-0.5, learning_rate=1e-2), 1200)
    # Nearer to the target of both actions than to that of one.
    assert metrics["sac/entropy"] == pytest.approx(2 * -0.5, abs=0.5 / 2)


@pytest.mark.parametrize("settings", [{}, {"replay": "prioritised", "n_step": 3}, {"encoder": "cnn-gru"}])
def test_a_checkpoint_resumes_bit_for_bit(tmp_path, settings):
    def fresh():
        return make(Toy(MIXED, lambda obs: obs["scan"][0, 0], None), capacity=70, anneal=True, steps=112, **settings)

    whole, resumed = fresh(), fresh()
    for learner in (whole, resumed):
        learner.env.reset(seed=0)
    train(whole, 80)
    save_checkpoint(tmp_path / "state.pt", whole.state_dict())
    resumed.load_state_dict(load_checkpoint(tmp_path / "state.pt"))
    for learner in (whole, resumed):
        learner.restart(learner.env.reset(seed=1)[0])
        train(learner, 112)
    assert whole.updates == 48
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_a_stochastic_export_samples_the_policy_and_gives_its_log_probability():
    learner = make(Toy(MIXED, lambda obs: obs["scan"][0, 0]), "cnn-gru")
    train(learner, 80)
    graph = to_onnx(learner.model.actor, stochastic=True, log_prob=True)
    obs = stack([MIXED.sample()] * 2000)
    action, log_prob = onnxruntime.InferenceSession(graph.SerializeToString()).run(["action", "logprob"], obs)
    with torch.no_grad():
        mean, log_std = learner.model.actor.distribution(learner.model.actor.inputs.tensors(obs))
    unit = torch.tensor(action - 1) / 2
    noise = (unit.atanh() - mean) / log_std.exp()
    assert (noise.mean().item(), noise.std().item()) == pytest.approx((0, 1), abs=5 / 4000**0.5)  # Standard errors.
    np.testing.assert_allclose(log_prob, squashed(mean, log_std).log_prob(unit).sum(1), atol=0.02)


@trundle.encoder
class Normed(torch.nn.Sequential):
    def __init__(self, shapes):
        super().__init__(torch.nn.BatchNorm1d(3), torch.nn.Dropout())

    def forward(self, inputs):
        return super().forward(inputs["observation"])


def test_an_encoder_with_batch_norm_and_dropout_acts_as_it_is_exported():
    learner = make(Toy(), "Normed")
    train(learner, 80)
    actor, obs = learner.model.actor, stack([VECTOR.sample() for _ in range(5)])
    assert actor.encoder[0].num_batches_tracked > 0
    actions = learner.act(obs)
    with torch.no_grad():
        exported = actor.command(actor.eval().distribution(actor.inputs.tensors(obs))[0])
    np.testing.assert_array_equal(actions, exported)


def test_what_sac_cannot_train_is_refused():
    discrete, unbounded = Toy(), Toy()
    discrete.action_space, unbounded.action_space = Discrete(3), Box(-np.inf, np.inf, (2,))
    with pytest.raises(UserError, match=r"Discrete\(3\).*continuous"):
        make(discrete)
    with pytest.raises(UserError, match="finite bounds"):
        make(unbounded)
    with pytest.raises(UserError, match=r"'LastBeams' does not fit the inputs.*\(3,\)"):
        make(Toy(Dict(scan=VECTOR)), "LastBeams")
    with pytest.raises(UserError, match=r"'LastBeams' does not fit the inputs.*observation"):
        make(Toy(), "LastBeams")
    with pytest.raises(UserError, match="finds nothing to read"):
        make(Toy(), "cnn")
