"""The classic vehicle against step-by-step traces of the original program."""

import gzip
import json

import numpy as np
import pytest

from trundle.tasks.navigate.config import TASK


@pytest.fixture
def replayed(shared_data):
    """For each recorded step, from the recorded state before it: the record and what the simulator gave."""
    traces = json.loads(gzip.decompress((shared_data / "planning" / "traces.json.gz").read_bytes()))
    steps = []
    for trace in traces["dynamic"]:
        (x, z, _, heading), (goal_x, goal_z) = trace["state"], trace["goal"]
        original = {"bearing": "unsigned", "reward": "original", "scaled": False}
        config = TASK.configure("classic", original, {"start": (x, -z, heading), "goal": (goal_x, -goal_z)})
        simulator = TASK.simulate(config, 1)
        simulator.start()
        world, before = simulator.state[0], trace
        for step in trace["steps"]:
            x, z, world.speed, world.heading = before["state"]
            world.x, world.y = x, -z
            world.distance = np.hypot(goal_x - x, goal_z - z)
            simulator.outcome[0] = 0
            slowest = world.speed + 0.098 * step["action"][0]
            reward = simulator.step(np.array([step["action"]]))[0]
            got = {
                "state": [world.x, -world.y, world.speed, world.heading],
                "vector": simulator.obs["seq_vector"][0, -1].copy(),
                "points": simulator.obs["seq_points"][0, -1].copy(),
                "reward": reward,
                "outcome": simulator.outcome_name(0),
                "regular": slowest > 0.01,
            }
            steps.append(({**step, "outcome": trace["outcome"] if step is trace["steps"][-1] else "running"}, got))
            before = step
    return steps


def columns(steps, key):
    return np.array([step[key] for step, _ in steps]), np.array([got[key] for _, got in steps])


def regular(steps):
    return [(step, got) for step, got in steps if got["regular"]]


def test_motion_agrees_wherever_the_speed_stays_off_zero(replayed):
    assert len(regular(replayed)) > 0.98 * len(replayed)
    np.testing.assert_allclose(*columns(regular(replayed), "state"), atol=1e-5)


def test_observations_agree(replayed):
    np.testing.assert_allclose(*columns(regular(replayed), "vector"), atol=2e-4)
    recorded, got = columns(regular(replayed), "points")
    assert (recorded > 0).mean() > 0.1
    assert (np.abs(recorded - got) < 0.02).mean() >= 0.9985


def test_episodes_end_when_and_as_the_original_s_do(replayed):
    np.testing.assert_array_equal(*columns(replayed, "outcome"))


def test_the_original_reward_agrees(replayed):
    """The original's circles are 64-gons, so a beam that grazes one can hit here and miss there."""
    recorded, got = columns(replayed, "reward")
    recorded_hits, hits = (points[:, 48:80] > 0 for points in columns(replayed, "points"))
    differs = (recorded_hits != hits).any(axis=1) | ~np.array([got["regular"] for _, got in replayed])
    differs[1:] |= differs[:-1].copy()  # The reward compares each scan with the one before.
    assert differs.mean() < 0.05
    np.testing.assert_allclose(recorded[~differs], got[~differs], atol=0.02)
