import json

import cv2
import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import trundle
from trundle.bench import peers, timing
from trundle.bench.irsim import irsim_steps, scene_like
from trundle.bench.learners import FreeEnv, passes
from trundle.cli.bench import summary
from trundle.core import threads
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.sac.config import SACConfig
from trundle.tasks.envs import make_batch


def test_a_race_leaves_out_the_first_call_and_a_bad_turn(monkeypatch):
    now, costs, counts = [0.0], iter([100, 2, 50, 2]), []

    def work():
        now[0] += next(costs)
        counts.append(threads.available())
        return 10

    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    assert timing.race({("a", 3): work}, seconds=3) == {("a", 3): 5}
    assert counts == [3] * 4


def test_a_peer_is_taken_at_its_best():
    with threads.using(2):
        result = timing.standings({("trundle", 1): 6, ("trundle", 2): 9, ("peer", 1): 3, ("peer", 2): 2}, "steps/s")
    assert (result["speed_up"], result["peers"]) == (1.5, {"peer": {"rate": 3, "threads": 1, "ratio": 3}})


def test_operations_are_counted_as_torch_counts_them():
    network = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Linear(7, 3), torch.nn.Linear(3, 2))
    with FlopCounterMode(display=False) as counter:
        output = network(torch.ones(1, 5))
        forward = counter.get_total_flops()
        output.sum().backward()
    assert passes([5, 7, 3, 2]) == (forward, counter.get_total_flops())


def test_every_part_is_reported(cli):
    small = "--ppo.worlds", 16
    done = cli("bench", "waypoints", "--json", "--seconds", 0.01, "--no-peers", *small)
    result = json.loads(done.out)
    assert all(result[part]["rate"] > 0 for part in ("simulator", "training", "ppo", "recurrent", "sac"))
    assert sum(result["training"]["time"].values()) == pytest.approx(1)
    assert min(result["training"]["time"].values()) > 0
    assert "2,048 worlds through make_vec" in summary(result) and "GFLOP/s" in summary(result)


def irsim_like(monkeypatch, task, preset, **settings):
    irsim = pytest.importorskip("irsim")
    simulator = make_batch(1, task, preset, "rgb_array", "validation", **settings).simulator
    simulator.reseed(0)
    simulator.start()
    make, made = irsim.make, []
    monkeypatch.setattr(irsim, "make", lambda *args, **kwargs: made.append(make(*args, **kwargs)) or made[0])
    return simulator, irsim_steps(scene_like(task, preset, simulator)), made[0]


@pytest.mark.parametrize(
    ("task", "preset", "beams", "obstacles"), [("follow", "paper-a", 21, 37), ("navigate", "classic", 128, 4)]
)
def test_irsim_moves_and_senses_in_our_scenes(task, preset, beams, obstacles, monkeypatch):
    _, step, theirs = irsim_like(monkeypatch, task, preset)
    before = theirs.robot.state.copy()
    assert step() == 1
    assert (theirs.robot.state != before).any()
    assert (len(theirs.get_lidar_scan()["ranges"]), len(theirs.obstacle_list)) == (beams, obstacles)


def test_irsim_gets_our_map_and_people(monkeypatch, tmp_path):
    plan = np.full((80, 120), 255, np.uint8)
    plan[:50, 40:44] = plan[60:, 70:100] = 0
    cv2.imwrite(str(tmp_path / "plan.png"), plan)
    ends = {"start": (5.5, 5.0, 0.0), "goal": (2.0, 2.0), "map": str(tmp_path / "plan.png"), "pixel_m": 0.1}
    ours, step, theirs = irsim_like(monkeypatch, "navigate", "turtlebot4", people=2, clutter=0, **ends)
    walkers = [thing for thing in theirs.obstacle_list if thing.kinematics == "omni"]
    before = [walker.state.copy() for walker in walkers]
    step()
    assert len(walkers) == 2 and all((walker.state != was).any() for walker, was in zip(walkers, before, strict=True))
    assert np.median(np.abs(theirs.get_lidar_scan()["ranges"] - ours.batch.ranges[0])[:20]) < 0.15


def test_stable_baselines_does_the_work_that_is_counted(monkeypatch):
    sb3 = pytest.importorskip("stable_baselines3")
    monkeypatch.setattr(peers, "_installed", lambda: {"SB3": sb3})
    step, descents = torch.optim.Adam.step, []
    monkeypatch.setattr(torch.optim.Adam, "step", lambda self: descents.append(self) or step(self))
    ppo = peers.ppo_peers(FreeEnv(4), PPOConfig(worlds=4, horizon=8, minibatch=16, epochs=3))["SB3", 1]
    sac = peers.sac_peers(SACConfig(hidden=(8,), batch=4, capacity=100))["SB3", 1]
    descents.clear()
    assert (ppo(), len(descents)) == (32, 2 * 3)
    descents.clear()
    assert 3 * sac() == len(descents)  # The critics, the actor and the temperature.


@pytest.mark.parametrize(
    ("arguments", "words"), [("--only simulater", "did you mean 'simulator'"), ("--seconds 0", "--seconds cannot")]
)
def test_bad_input(arguments, words, cli):
    done = cli("bench", "follow", *arguments.split())
    assert done.code == 2 and words in done.err


def test_from_python():
    result = trundle.benchmark("waypoints", parts=["simulator"], seconds=0.01, peers=False, env={"points": 4})
    assert result["simulator"]["settings"]["points"] == 4
    assert "training" not in result
