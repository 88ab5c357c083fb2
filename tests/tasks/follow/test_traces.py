"""The simulator against the paper's own emulator, fed its actions and its leader's poses."""

import gzip
import json
import math

import numpy as np
import pytest

from trundle.evaluate.trial import prepare
from trundle.robots.motion import drive, place
from trundle.tasks.follow import judge, step


def replay(scene, trace, sensors):
    """Yield the recorded step, the follower's position, the observation and the reward."""
    episode = {key: trace["episode"][key] for key in ("follower", "leader", "route", "boxes")}
    simulator = scene(**episode, sensors=sensors)
    world, rule, trail = simulator.state.view(np.recarray)[0], simulator.rules[0], simulator.trails[0]
    for recorded in trace["steps"]:
        for _ in range(recorded["frames"]):
            drive(world.follower, *map(float, recorded["action"]), 0.5, 34.9, 0.01)
        moved = np.subtract(recorded["leader"][:2], (world.leader.x, world.leader.y))
        place(world.leader, *map(float, recorded["leader"]))
        judge.extend(world, trail, math.hypot(*moved), *(moved / (math.hypot(*moved) + 1e-12)))
        world["distance"] = math.hypot(world.leader.x - world.follower.x, world.leader.y - world.follower.y)
        judge.locate(world, trail, rule)
        step._sight(world, simulator.live.boxes[0], None, rule)
        simulator._sense(0, 1, np.zeros(1, np.int64))
        yield recorded, (world.follower.x, world.follower.y), simulator.obs[0].copy(), judge.reward(world, trail, rule)


@pytest.fixture(scope="module")
def traces(shared_data):
    return json.loads(gzip.decompress((shared_data / "follow" / "traces.json.gz").read_bytes()))


def test_motion_radar_lidar_and_reward(scene, traces):
    radar, lidar, rewards = [], [], []
    for trace in traces:
        for recorded, position, obs, reward in replay(scene, trace, "lidar"):
            assert math.dist(position, recorded["follower"][:2]) < 1e-3
            radar.append(np.abs(obs[:9] * 4 - np.minimum(recorded["radar"], 4)) < 0.01)
            lidar.append(np.abs(obs[9:] * 5 - recorded["lidar"]) < 0.01)
            failed = recorded is trace["steps"][-1] and trace["outcome"] != "success"
            rewards.append(math.isclose(reward - 10 * failed, recorded["reward"]))
    assert np.mean(radar) >= 0.9899
    assert np.mean(lidar) >= 0.949
    assert np.mean(rewards) >= 0.988


def test_rays(scene, traces):
    agree = [
        np.abs(obs[9:] * 2 - recorded["rays"]) < 0.05
        for trace in traces
        for recorded, _, obs, _ in replay(scene, trace, "rays")
    ]
    assert np.mean(agree) >= 0.985


@pytest.mark.parametrize("name", ["one-goal", "three-goals"])
def test_the_leader_drives_the_authors_worlds_in_their_time(shared_data, name):
    path = shared_data / "follow" / f"{name}.json"
    careless = {"zone": {"lost": 100, "penalty": -1e9}, "frames": (20, 20)}
    simulator = prepare("baseline:pursuit", suite=path, env=careless).simulator(100)
    simulator.start()
    simulator.state["follower"]["x"] = simulator.state["follower"]["y"] = 0.01  # Out of its way.
    seconds = np.zeros(100)
    while (simulator.outcome == 0).any():
        simulator.step(np.tile([-1, 0], (100, 1)))
        seconds += 0.2 * (simulator.outcome == 0) * (1 - simulator.state["finished"])
    theirs = np.array([episode.get("leader_time_s", np.nan) for episode in json.loads(path.read_text())["episodes"]])
    crashed = {simulator.suite.names[world] for world in range(100) if simulator.outcome_name(world) == "leader_crash"}
    assert crashed <= ({"82", "196"} if name == "three-goals" else set())  # Both turn round hard by a rock.
    assert np.nanmedian(np.abs(seconds / theirs - 1)) < 0.02
