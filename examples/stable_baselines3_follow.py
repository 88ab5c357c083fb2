"""Train Stable-Baselines3's PPO on trundle's batched simulator: python examples/stable_baselines3_follow.py [STEPS]."""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import trundle

env = VecNormalize(trundle.make_sb3_env("follow", 256, stride=3), gamma=0.95)
model = PPO("MlpPolicy", env, learning_rate=2e-3, n_steps=32, batch_size=1024, n_epochs=3, gamma=0.95, verbose=1)
model.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
