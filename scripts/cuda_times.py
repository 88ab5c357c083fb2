"""Time both learners on the GPU and on the CPU: python scripts/cuda_times.py [DEVICE]."""

import sys

from trundle.bench.learners import time_training
from trundle.runs.config import resolve

WIDE = {"hidden": [1024, 1024]}
RUNS = {
    "PPO, navigate's recipe": {"task": "navigate"},
    "PPO, 2 x 1,024": {"task": "navigate", "ppo": WIDE},
    "PPO with a memory of 256": {"task": "navigate", "ppo": {"memory": 256}},
    "SAC, navigate's recipe": {"task": "navigate", "algo": "sac"},
    "SAC, 2 x 1,024": {"task": "navigate", "algo": "sac", "sac": WIDE},
}

if __name__ == "__main__":
    device = sys.argv[1] if sys.argv[1:] else "cuda"
    print(f"| Steps/s in training | cpu | {device} |\n|---|---|---|")
    for name, settings in RUNS.items():
        rates = (time_training(resolve(settings, {"device": where}), seconds=3)["rate"] for where in ("cpu", device))
        print(f"| {name} | " + " | ".join(f"{rate:,.0f}" for rate in rates) + " |", flush=True)
