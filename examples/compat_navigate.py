"""Lidar navigation in the style of SAC-for-Path-Planning: an old Gym loop, an own encoder and an own buffer with PER.

python examples/compat_navigate.py --episodes 200 --out runs/compat

Run it again with the same --out and it goes on from its checkpoint. `trundle train navigate` is far quicker.
"""

import argparse
from pathlib import Path

import numpy as np
import torch as th
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from trundle.compat import BaseBuffer, DynamicPathPlanning, Obs, ObsBatch, SAC_Actor, SAC_Agent, SAC_Critic

FEATURES = 64


class PrioritisedBuffer(BaseBuffer):
    is_per = True

    def __init__(self, size, obs_space, act_space):
        super().__init__()
        self.size, self.keys, self.random = size, list(obs_space), np.random.default_rng()
        shapes = {f"{when}.{key}": obs_space[key].shape for when in ("s", "s_") for key in self.keys}
        shapes |= {"a": act_space.shape, "r": (1,), "done": (1,), "priority": ()}
        self.data = {name: np.zeros((size, *shape), np.float32) for name, shape in shapes.items()}
        self.reset()

    def reset(self):
        self.ptr = self.curr_size = 0
        self.data["priority"][:] = 0

    def push(self, transition, terminal=None, **kwargs):
        s, a, r, s_, done = transition
        row = {"a": a, "r": r, "done": done, "priority": self.data["priority"].max() or 1.0}
        row |= {f"s.{key}": s[key] for key in self.keys} | {f"s_.{key}": s_[key] for key in self.keys}
        for name, value in row.items():
            self.data[name][self.ptr] = value
        self.ptr, self.curr_size = (self.ptr + 1) % self.size, min(self.curr_size + 1, self.size)

    def sample(self, batch_size=1, *, idxs=None, rate=None, **kwargs):
        priority = self.data["priority"][: self.curr_size].astype(float)
        self.idxs = self.random.choice(len(self), batch_size, p=priority / priority.sum()) if idxs is None else idxs
        weight = priority[self.idxs, None] ** -(0.4 + 0.6 * (rate or 0.0))
        rows = {name: self.tensor(column[self.idxs]) for name, column in self.data.items()}
        obs = {when: {key: rows[f"{when}.{key}"] for key in self.keys} for when in ("s", "s_")}
        return obs | {key: rows[key] for key in ("a", "r", "done")} | {"IS_weight": self.tensor(weight / weight.max())}

    def update_priorities(self, td_errors):
        self.data["priority"][self.idxs] = (np.abs(td_errors) + 1e-4) ** 0.6

    def tensor(self, values):
        return th.as_tensor(values, dtype=th.float32, device=self.device)

    def state_to_tensor(self, state: Obs, use_rnn=False) -> ObsBatch:
        return {key: self.tensor(state[key])[None] for key in self.keys}

    def save(self, data_dir, buffer_id=None):
        filled = {name: column[: self.curr_size] for name, column in self.data.items()}
        np.savez(Path(data_dir, "buffer.npz"), ptr=self.ptr, **filled)

    def load(self, data_dir, buffer_id=None):
        with np.load(Path(data_dir, "buffer.npz")) as stored:
            self.ptr, self.curr_size = int(stored["ptr"]), len(stored["r"])
            for name, column in self.data.items():
                column[: self.curr_size] = stored[name]


class Encoder(nn.Module):
    """A 1-D CNN along the lidar's beams, and a GRU over the rows of distance, speed and bearing."""

    def __init__(self):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv1d(4, 8, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 16, 32), nn.ReLU())
        self.rnn = nn.GRU(3, FEATURES - 32, batch_first=True)

    def forward(self, obs: ObsBatch):
        rows, _ = self.rnn(8 * (obs["seq_vector"] - 0.5))
        return th.cat([self.cnn(obs["seq_points"]), rows[:, -1]], dim=-1)


def head(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, outputs))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--max-steps", type=int, default=500)
    parser.add_argument("--update-after", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("runs/compat"))
    args = parser.parse_args(argv)

    # The defaults are the original's, whose bearing hides left from right and whose reward pays for dawdling.
    env = DynamicPathPlanning(args.max_steps, bearing="signed", reward="progress")
    agent = SAC_Agent(env, alpha=0.05, batch_size=64, update_after=args.update_after)
    agent.set_buffer(PrioritisedBuffer(50_000, env.observation_space, env.action_space))
    agent.set_nn(
        SAC_Actor(Encoder(), head(FEATURES, 2), head(FEATURES, 2)),
        SAC_Critic(Encoder(), head(FEATURES + 2, 1), head(FEATURES + 2, 1)),
    )
    agent.cuda()
    if (args.out / "checkpoint").exists():
        agent.load(args.out / "checkpoint")

    log = SummaryWriter(args.out / "tensorboard")
    for episode in range(args.episodes):
        obs, total, figures = env.reset(), 0.0, {}
        for step in range(env.max_episode_steps):
            act = agent.select_action(obs)
            next_obs, reward, done, info = env.step(act)
            agent.store_memory((obs, act, reward, next_obs, done), terminal=info["terminal"])
            if step % 4 == 0:
                figures = agent.learn(rate=episode / args.episodes)
            obs, total = next_obs, total + reward
            if info["terminal"]:
                break
        for name, value in {"return": total, **figures}.items():
            if value is not None:
                log.add_scalar(name, value, agent.learn_counter)
        print(f"episode {episode}: {info['outcome']} after {info['time_step']} steps, return {total:.1f}")
    log.close()

    agent.save(args.out / "checkpoint")
    agent.export(args.out / "policy.onnx", use_stochastic_policy=False)
    env.plot(args.out / "last_episode.png")
    env.close()
    return agent


if __name__ == "__main__":
    main()
