"""Grid-search `follow`'s baselines on validation worlds: python scripts/tune_follow_baselines.py."""

import itertools
from functools import partial

from trundle.evaluate.episodes import run_episodes
from trundle.tasks.follow import baselines
from trundle.tasks.follow.config import TASK

EPISODES = {baselines.pursuit: 200, baselines.dwa: 60}
GRID = {"gap": (1.5, 2.5, 3.5), "lookahead": (0.25, 0.4, 0.6, 1.0)}

for baseline, episodes in EPISODES.items():
    simulators = {
        preset: TASK.simulate(TASK.configure(preset), episodes, split="validation")
        for preset in ("paper-a", "paper-c", "field")
    }
    for tuning in itertools.starmap(baselines.Tuning, itertools.product(*GRID.values())):
        rates = {
            preset: run_episodes("follow", simulator, partial(baseline, tuning=tuning), episodes).success_rate
            for preset, simulator in simulators.items()
        }
        print(baseline.__name__, tuning, {preset: f"{rate:.1%}" for preset, rate in rates.items()}, flush=True)
