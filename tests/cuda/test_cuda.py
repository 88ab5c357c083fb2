"""The learners on a GPU against the same on the CPU. Their random numbers come from NumPy, so both see the same."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from trundle.learn.checkpoint import load_checkpoint, save_checkpoint
from trundle.learn.config import NetConfig
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.ppo.learner import PPO
from trundle.learn.ppo.recurrent import RecurrentPPO
from trundle.learn.sac.config import SACConfig
from trundle.learn.sac.learner import SAC

pytestmark = pytest.mark.xdist_group("test_ppo")  # They share kernels.

VECTOR, PICTURE = spaces.Box(-1.0, 1.0, (3,)), spaces.Box(0, 255, (16, 16, 3), np.uint8)
ON_POLICY = {"horizon": 16, "minibatch": 32, "epochs": 2, "hidden": (16,)}
OFF_POLICY = {"batch": 16, "warmup": 16, "capacity": 256, "updates_per_step": 0.25, "hidden": (16,)}
CASES = {
    "ppo": (PPO, PPOConfig(**ON_POLICY), VECTOR, VECTOR),
    "ppo choosing": (PPO, PPOConfig(**ON_POLICY), VECTOR, spaces.Discrete(3)),
    "ppo on pictures": (PPO, PPOConfig(**ON_POLICY), PICTURE, VECTOR),
    "ppo with memory": (RecurrentPPO, PPOConfig(**ON_POLICY, memory=8, sequence=8), VECTOR, VECTOR),
    "sac on pictures": (SAC, SACConfig(**OFF_POLICY, replay="prioritised"), PICTURE, VECTOR),
}


class Noise(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def _observe(self):
        space = self.observation_space
        return self.np_random.uniform(space.low, space.high).astype(space.dtype)

    def step(self, action):
        return self._observe(), float(np.sum(action)), *(self.np_random.random(2) < 0.1).tolist(), {}


def make(case, device):
    kind, config, *both_spaces = CASES[case]
    env = SyncVectorEnv([lambda: Noise(*both_spaces)] * 4, autoreset_mode=AutoresetMode.SAME_STEP)
    return kind(env, config, NetConfig(), 0, device)


def weights(learner):
    return np.concatenate([part.detach().cpu().numpy().ravel() for part in learner.model.parameters()])


@pytest.mark.parametrize("case", CASES)
def test_it_learns_what_the_cpu_does_and_their_checkpoints_cross(case, gpu, tmp_path):
    on_cpu = make(case, "cpu")
    before, expected = weights(on_cpu), on_cpu.iterate()
    save_checkpoint(tmp_path / "cpu.pt", on_cpu.state_dict())
    stored, learned, actions = load_checkpoint(tmp_path / "cpu.pt"), weights(on_cpu), on_cpu.act(on_cpu.obs)
    with gpu():
        on_gpu = make(case, "cuda")
        assert not any(part.is_cpu for part in on_gpu.model.parameters())
        assert on_gpu.iterate() == pytest.approx(expected, rel=1e-2, abs=1e-4)
        assert np.linalg.norm(weights(on_gpu) - learned) < 0.02 * np.linalg.norm(learned - before)
        on_gpu.load_state_dict(stored)
        assert on_gpu.act(on_gpu.obs) == pytest.approx(actions, abs=1e-4)
        on_gpu.iterate()
        state, further = on_gpu.state_dict(), weights(on_gpu)
    save_checkpoint(tmp_path / "gpu.pt", state)
    on_cpu.load_state_dict(load_checkpoint(tmp_path / "gpu.pt"))
    assert np.array_equal(weights(on_cpu), further)


def test_the_imitation_refuses_what_a_gpu_would(imitation):
    with imitation():
        there = torch.as_tensor(np.ones(2), device="cuda") * 2
        assert there.cpu().numpy().tolist() == [2, 2]
        for mistake in there.numpy, lambda: there + torch.ones(2):
            with pytest.raises(AssertionError):
                mistake()
