"""Seeded episodes of every preset and shipped policy, held to a recording.

A change that is meant to alter one records it again: `TRUNDLE_RECORD=1 pytest tests/golden -k NAME`. A reproduction's
never changes, and a robot preset's only with a line in the changelog.
"""

import os
from pathlib import Path

import numpy as np
import pytest

from trundle import BUILT_IN_TASKS
from trundle.deploy.policy import PRETRAINED
from trundle.evaluate.trial import prepare
from trundle.tasks.task import get_task

WORLDS = 4
PRESETS = [(task, preset, {}) for task in BUILT_IN_TASKS for preset in get_task(task).presets]
PRESETS += [("follow", "paper-b", {"sensors": name}) for name in ("radar", "lidar", "rays")]
PRESETS += [("navigate", "turtlebot4", {"people": 5})]


def digest(simulator):
    """Each world's observation, as three weighted means."""
    parts = simulator.obs.values() if isinstance(simulator.obs, dict) else [simulator.obs]
    flat = np.hstack([part.reshape(WORLDS, -1) / (255 if part.dtype == np.uint8 else 1) for part in parts])
    return flat @ np.cos(np.outer(np.arange(flat.shape[1]), (0, 1, 2.3))) / np.sqrt(flat.shape[1])


def check(name, simulator, choose, steps):
    """The recorded actions are replayed, so that rounding on another processor does not grow."""
    path, recording = Path(__file__).with_name("stored") / f"{name}.npy", "TRUNDLE_RECORD" in os.environ
    stored, rows = None if recording else np.load(path), []
    for step in range(steps):
        running = simulator.outcome == 0
        chosen = choose(simulator) * running[:, None]
        rewards = simulator.step(chosen if recording else stored[step, :, 5:])
        rows.append(np.column_stack([digest(simulator), rewards, simulator.outcome, chosen]))
    if recording:
        np.save(path, np.array(rows, np.float32))
    else:
        np.testing.assert_allclose(rows, stored, atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize(("task", "preset", "settings"), PRESETS, ids=str)
def test_presets(task, preset, settings):
    simulator = get_task(task).simulate(get_task(task).configure(preset, settings), WORLDS, split="validation")
    simulator.start()
    random, shape = np.random.default_rng(0), (WORLDS, *simulator.action_space.shape)
    name = "-".join(map(str, (task, preset, *settings.values())))
    check(name, simulator, lambda _: random.uniform(-0.5, 1, shape).astype(np.float32), 20 if task == "lane" else 100)


@pytest.mark.parametrize("name", sorted(path.stem for path in PRETRAINED.glob("*.onnx")))
def test_shipped_policies(name):
    trial = prepare(f"pretrained:{name}", split="validation")
    simulator = trial.simulator(WORLDS)
    simulator.start()
    check(f"pretrained-{name}", simulator, trial.driver(simulator), 20 if "lane" in name else 100)
