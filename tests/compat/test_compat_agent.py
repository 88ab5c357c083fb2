"""The original's agent, with trundle's defaults and with users' own parts."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from torch import nn

import trundle
from trundle.compat import BaseBuffer, DynamicPathPlanning, SAC_Actor, SAC_Agent, SAC_Critic
from trundle.core.errors import UserError

VECTOR = Box(-1, 1, (3,))


def make(space=VECTOR, **settings):
    torch.manual_seed(0)
    env = SimpleNamespace(observation_space=space, action_space=Box(-5, 5, (2,)))
    return SAC_Agent(env, **{"batch_size": 16, "update_after": 16, "device": "cpu"} | settings)


def networks(inputs=3, actions=2, values=1):
    def layers(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, outputs))

    actor = SAC_Actor(layers(inputs, 8), nn.Linear(8, actions), nn.Linear(8, actions))
    return actor, SAC_Critic(nn.Identity(), layers(5, values), layers(5, values))


def fill(agent, count, observe=VECTOR.sample, pay=lambda obs, action: 1.0, done=True):
    for _ in range(count):
        obs, action = observe(), agent.random_action()
        agent.store_memory((obs, action, pay(obs, action), observe(), done))


class ListBuffer(BaseBuffer):
    """Gives all that it holds. Only the first transition has any weight."""

    is_per = True

    def __init__(self):
        self.rows, self.errors, self.rate = [], None, None

    def push(self, transition, terminal=None):
        self.rows.append(transition)
        self.curr_size += 1

    def sample(self, batch_size=1, *, idxs=None, rate=None):
        self.rate = rate
        s, a, r, s_, done = (torch.tensor(np.array(column)) for column in zip(*self.rows, strict=True))
        return {"s": s, "a": a, "r": r[:, None], "s_": s_, "done": done[:, None], "IS_weight": torch.eye(len(s), 1)}

    def state_to_tensor(self, state, use_rnn=False):
        return torch.tensor(state)[None]

    def update_priorities(self, td_errors):
        self.errors = td_errors


def test_it_learns_to_follow_a_cue():
    agent = make(batch_size=64, alpha=0.02, lr_actor=5e-3, lr_critic=1e-2, lr_decay_period=400)
    agent.set_nn(*networks())
    assert set(agent.learn().values()) == {None}
    fill(agent, 500, pay=lambda obs, action: -abs(action[0] - obs[0]))
    metrics = [agent.learn() for _ in range(200)][-1]
    assert list(metrics) == ["q_loss", "actor_loss", "alpha_loss", "q", "alpha"]
    assert metrics["alpha"] < 0.02
    assert agent._networks.optimisers["critic"].param_groups[0]["lr"] == pytest.approx(0.55e-2)
    seen = np.array([VECTOR.sample() for _ in range(200)])
    actions, cues = np.array([agent.select_action(obs, deterministic=True)[0] for obs in seen]), seen[:, 0]
    blind = np.abs(cues - np.median(cues)).mean()  # The least that a policy which ignores the cue can miss by.
    assert np.abs(actions - cues).mean() < blind / 2


def test_a_prioritised_buffer_weighs_the_loss_and_gets_the_errors():
    agent, buffer = make(adaptive_alpha=False, alpha=0.0), ListBuffer()
    agent.set_buffer(buffer)
    agent.set_nn(*networks())
    buffer.extend([(VECTOR.sample(), agent.random_action(), 3.0, VECTOR.sample(), True) for _ in range(16)])
    errors = torch.cat(agent.q_critic(buffer.sample()["s"], buffer.sample()["a"]), 1).detach().numpy() - 3
    metrics = agent.learn(rate=0.25)
    assert metrics["q_loss"] == pytest.approx((errors[0] ** 2).sum() / 16)
    assert (metrics["alpha"], metrics["alpha_loss"], buffer.rate) == (0, None, 0.25)
    np.testing.assert_allclose(buffer.errors, np.abs(errors).mean(1), rtol=1e-5)


def test_a_subclass_may_stand_in_for_the_buffer():
    buffer = ListBuffer()

    class Own(SAC_Agent):
        buffer_len, use_per = 16, False

        def replay_memory(self, batch_size):
            return buffer.sample()

    agent = Own(SimpleNamespace(observation_space=VECTOR, action_space=Box(-1, 1, (2,))), batch_size=4, update_after=4)
    buffer.push((VECTOR.sample(), agent.random_action(), 3.0, VECTOR.sample(), True))
    values = torch.cat(agent.cpu().q_critic(buffer.sample()["s"], buffer.sample()["a"]), 1).detach().numpy()
    assert agent.learn()["q_loss"] == pytest.approx(((values - 3) ** 2).sum())


@pytest.mark.parametrize("space", [VECTOR, Dict(b=VECTOR, a=Box(0, 1, (2, 2))), Tuple([VECTOR] * 2), [VECTOR] * 2])
def test_the_defaults_resume_exactly_on_any_kind_of_observation(space, tmp_path):
    def observe():
        return [part.sample() for part in space] if isinstance(space, list) else space.sample()

    agent, other = make(space), make(space, alpha=1.0)
    fill(agent, 20, observe, done=False)
    agent.learn()
    agent.save(tmp_path / "saved")
    expected = [agent.learn() for _ in range(2)]
    other.load(tmp_path / "saved")
    assert [other.learn() for _ in range(2)] == expected
    assert (other.buffer_len, other.buffer[0]["done"].tolist()) == (20, [[0.0]])


def test_a_stochastic_export_takes_a_tuple_in_order(tmp_path):
    agent = make(Tuple([VECTOR, Box(-1, 1, (4,))]))
    agent.export(tmp_path / "policy.onnx", output_logprob=True)
    feed = {"observation0": np.ones((500, 3), np.float32), "observation1": np.ones((500, 4), np.float32)}
    action, log_prob = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["action", "logprob"], feed)
    features = agent.actor.encoder(tuple(map(torch.tensor, feed.values())))
    mean, log_std = (layer(features).detach().numpy() for layer in (agent.actor.mu_layer, agent.actor.log_std_layer))
    noise = (np.arctanh(action, dtype=float) - mean) / np.exp(log_std)
    expected = -0.5 * noise**2 - log_std - 0.5 * np.log(2 * np.pi) - np.log(1 - action.astype(float) ** 2)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=5 / 1000**0.5)  # Standard errors.
    assert np.median(np.abs(log_prob[:, 0] - expected.sum(1))) < 1e-4  # Float32 loses more where tanh is flat.


def test_select_action_goes_through_the_actor_s_act():
    class Backwards(SAC_Actor):
        def act(self, obs, deterministic=False):
            return -super().act(obs, deterministic)

    env = DynamicPathPlanning()
    agent, obs = SAC_Agent(env), env.reset(seed=0)
    plain = agent.actor.act(agent.state_to_tensor(obs), deterministic=True)
    actor = Backwards(agent.actor.encoder_layer, agent.actor.mu_layer, agent.actor.log_std_layer)
    agent.set_nn(actor, agent.q_critic)
    assert plain.shape == (2,) and plain.all()
    np.testing.assert_array_equal(agent.select_action(obs, deterministic=True, explore=False), -plain)


def test_mistakes_are_refused_with_their_cause(tmp_path):
    with pytest.raises(UserError, match="continuous"):
        SAC_Agent(SimpleNamespace(observation_space=VECTOR, action_space=Discrete(2)))
    agent = make()
    for settings, message in [
        ({"inputs": 4}, r"actor's encoder does not fit inputs of shape \(2, 3\)"),
        ({"actions": 3}, r"mu_layer gave shape \(2, 3\).*\(batch, 2\)"),
        ({"values": 2}, r"q1_layer gave shape \(2, 2\).*\(batch, 1\)"),
    ]:
        with pytest.raises(UserError, match=message):
            agent.set_nn(*networks(**settings))
    with pytest.raises(UserError, match="missing or damaged"):
        agent.load(tmp_path)
    agent.save(tmp_path)
    agent.set_nn(*networks())
    with pytest.raises(UserError, match="does not fit"):
        agent.load(tmp_path)
    fill(agent, 16, pay=lambda obs, action: np.nan)
    with pytest.raises(UserError, match="NaN"):
        agent.learn()
    assert np.isfinite(agent.select_action(VECTOR.sample())).all()
    agent.buffer.is_per = True
    with pytest.raises(UserError, match="no 'IS_weight'"):
        agent.learn()


def test_the_example_trains_saves_exports_and_plots(tmp_path, monkeypatch):
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "compat_navigate.py"))["main"]
    arguments = ["--episodes", "12", "--max-steps", "12", "--update-after", "64", "--out", str(tmp_path)]
    agent = main(arguments)
    assert agent.learn_counter > 0
    assert len(set(agent.buffer.data["priority"])) > 1  # All enter alike, and only learning sets them apart.
    assert (tmp_path / "last_episode.png").exists() and list((tmp_path / "tensorboard").iterdir())

    env = DynamicPathPlanning()
    seen = [env.reset(seed=seed) for seed in range(7)]
    policy = trundle.load_policy(tmp_path / "policy.onnx")
    actions = policy({key: np.stack([obs[key] for obs in seen]) for key in seen[0]})
    np.testing.assert_allclose(actions, [agent.select_action(obs, deterministic=True) for obs in seen], atol=1e-5)

    monkeypatch.setattr(SAC_Agent, "export", lambda *args, **kwargs: None)  # It takes seconds, and was seen above.
    assert main(arguments).buffer_len > 12 * 12  # More than one run can gather.
