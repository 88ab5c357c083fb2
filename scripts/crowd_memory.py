"""Which way of seeing motion learns `crossing` best in the same steps: python scripts/crowd_memory.py.

Each has the preset's recipe, with steps of 0.2 s, and is scored on the same validation worlds.
"""

import argparse
import time

import numpy as np

from trundle.core.geometry import relative
from trundle.core.jit import kernel
from trundle.core.layout import Layout, fan
from trundle.evaluate.episodes import run_episodes
from trundle.runs.config import resolve
from trundle.runs.metrics import TalliedEnv
from trundle.runs.training import learner_class
from trundle.tasks.navigate import senses
from trundle.tasks.navigate.differential import DifferentialSimulator

OLDER = 2


@kernel
def _align(fixed, scans, poses, out):
    """Each older scan as from the newest pose, in sectors that read as the present ones do."""
    moved, beams, sectors = np.empty(scans.shape[2], np.float32), scans.shape[2], fixed.sectors
    for world in range(len(scans)):
        now = poses[world, 0]
        for age in range(1, OLDER + 1):
            then = poses[world, age]
            senses.shift(
                fixed, scans[world, age], relative((now[0], now[1], now[2]), (then[0], then[1], then[2])), moved
            )
            for sector in range(sectors):
                span = slice(sector * beams // sectors, (sector + 1) * beams // sectors)
                out[world, (age - 1) * sectors + sector] = 0.4 / (0.4 + max((moved[span] - fixed.body[span]).min(), 0))


class Stacked(DifferentialSimulator):
    def __init__(self, config, *arguments, **keywords):
        super().__init__(config, *arguments, **keywords)
        older = (fan(f"older_{age}", self.lidar.sectors, "As gaps") for age in range(OLDER))
        self.layouts["observation"] = layout = Layout(*self.layouts["observation"].parts, *older)
        self._present, self.obs = self.obs, np.zeros((self.num_worlds, layout.size), np.float32)
        self.observation_space, self._fixed = layout.space(), senses.make_senses(self.robot, self.lidar, 1.0)
        self._scans = np.zeros((self.num_worlds, OLDER + 1, self.lidar.beams), np.float32)
        self._poses = np.zeros((self.num_worlds, OLDER + 1, 3))

    def _begin(self, worlds, keys):
        super()._begin(worlds, keys)
        self._scans[worlds], self._poses[worlds] = self.shifted[worlds, None], self._pose()[worlds, None]
        self._show(worlds)

    def _advance(self, actions):
        super()._advance(actions)
        self._scans, self._poses = np.roll(self._scans, 1, axis=1), np.roll(self._poses, 1, axis=1)
        self._scans[:, 0], self._poses[:, 0] = self.shifted, self._pose()
        self._show(np.arange(self.num_worlds))

    def _pose(self):
        return self.rig.states["expected"][:, :3]

    def _show(self, worlds):
        older = np.empty((len(worlds), OLDER * self.lidar.sectors), np.float32)
        _align(self._fixed, self._scans[worlds], self._poses[worlds], older)
        self.obs[worlds] = np.hstack([self._present[worlds], older])


WAYS = {
    "One scan": (DifferentialSimulator, False, 0),
    "Three scans, aligned by odometry": (Stacked, False, 0),
    "One scan and a GRU": (DifferentialSimulator, False, 64),
    "One scan and tracked people": (DifferentialSimulator, True, 0),
}


def trial(kind, tracked, memory, steps, seed):
    env = {"dt": 0.2, "max_steps": 60, "lidar": {"beams": 80}, "tracker": {"observed": tracked}}
    config = resolve({"task": "navigate", "preset": "crossing", "steps": steps, "env": env, "ppo": {"memory": memory}})
    worlds = TalliedEnv(kind(config.env, config.learner.worlds, seed))
    learner = learner_class(config)(worlds, config.learner, config.net, seed)
    learner.iterate()  # Compiles.
    began = time.process_time()
    while learner.steps < steps:
        learner.iterate()
    spent, act = time.process_time() - began, learner.driver()
    score = run_episodes("navigate", kind(config.env, 500, split="validation"), lambda _: lambda s: act(s.obs), 500)
    return f"{score.success_rate:.1%} | {spent:.0f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| Inputs | Success | CPU time |\n|---|---|---|")
    for name, way in WAYS.items():
        print(f"| {name} | {trial(*way, args.steps, args.seed)} |", flush=True)
