"""One robot, one map and one set of extra sensors serve both `follow` and `navigate`."""

import numpy as np
import pytest
import shapely

import trundle
from trundle.deploy.follow import FollowPilot, Odometry, Scan, Sighting
from trundle.deploy.navigate import NavigatePilot
from trundle.tasks.task import get_task

ROVER = """
preset = "turtlebot4"

[env]
dt = 0.1
goal_radius = 0.3
extras = { compass = true, nearest = true }
robot = { footprint = [0.40, 0.30], max_speed = 0.6, reverse_speed = 0.2, delay = [0.05, 0.2] }
lidar = { beams = 120, field = 4.19, max_range = 4.0, mount = [0.15, 0.0, 0.0], sectors = 30 }
"""
TASKS = ("follow", "navigate")


def started(task, worlds=8, **settings):
    simulator = get_task(task).simulate(get_task(task).configure("turtlebot4", settings), worlds, split="validation")
    simulator.start()
    return simulator


@pytest.mark.parametrize("task", TASKS)
def test_one_toml_trains_either_task_and_its_pilot_runs_the_policy(task, tmp_path):
    (tmp_path / "rover.toml").write_text(ROVER)
    short = {"steps": 512, "ppo": {"worlds": 8}, "validation": {"episodes": 0}, "report": {"episodes": 0}}
    run = trundle.train(task, config=tmp_path / "rover.toml", out=tmp_path / "run", **short)
    card = trundle.load_policy(run.policy).card
    assert (card.robot.body, card.robot.delay, card.lidar.beams) == ((0.2, 0.15, 0), (0.05, 0.2), 120)
    assert card.period == pytest.approx(0.1) and list(card.inputs["observation"])[-2:] == ["compass", "nearest"]
    pilot, aim = (
        (FollowPilot(run.policy), Sighting(0, 3, 0)) if task == "follow" else (NavigatePilot(run.policy), (3, 0))
    )
    pilot.step(Scan(0, -2.1, 0.01, 0.1, 12, np.full(421, 3.0)), Odometry(0, 0, 0, 0, 0, 0), aim, 0)
    assert pilot.status == "driving"


def test_the_same_commands_move_the_robot_alike_in_both():
    robot, moves = {"gain": 1, "delay": 0.25, "reverse_speed": 0.2}, []
    for task in TASKS:
        simulator = started(task, 1, robot=robot, guard=False)
        body = simulator.state["follower"] if task == "follow" else simulator.state
        start = body["x"][0] + 1j * body["y"][0], body["heading"][0]
        for action in (1, 0.5), (1, 0.5), (-1, -1), (-1, 0):
            simulator.step([action])
        moves.append((body["x"][0] + 1j * body["y"][0] - start[0]) / np.exp(1j * start[1]))
    assert abs(moves[0]) > 0.05 and moves[0] == pytest.approx(moves[1], abs=0.01)


@pytest.mark.parametrize("task", TASKS)
def test_an_extra_sensor_follows_the_task_s_own_observation(task):
    exact = {"robot": {"pose_noise": 0}}
    plain, more = started(task, **exact), started(task, **exact, extras={"compass": True})
    heading = (more.state["follower"] if task == "follow" else more.state)["heading"]
    np.testing.assert_array_equal(more.obs[:, :-2], plain.obs)
    np.testing.assert_allclose(more.obs[:, -2:], np.column_stack([np.cos(heading), np.sin(heading)]), atol=1e-6)


@pytest.mark.parametrize("guard", [True, False])
def test_a_round_follower_touches_rocks_only_without_the_guard(guard):
    simulator = started("follow", 64, guard=guard, rocks=70, movers={"count": 0}, zone={"lost": 100, "penalty": -1e9})
    for step in range(200):
        simulator.step(np.tile((1, 0.5 * (step < 8)), (64, 1)))
    rocks, follower = simulator.measures()["hit"] == "obstacle", simulator.state["follower"]
    assert rocks.any() != guard
    for world in np.flatnonzero(rocks):
        x, y, half_x, half_y = simulator.live.boxes[world, :, : simulator.state["boxes"][world]]
        boxes = shapely.union_all(shapely.box(x - half_x, y - half_y, x + half_x, y + half_y))
        assert boxes.distance(shapely.Point(follower["x"][world], follower["y"][world])) == pytest.approx(
            0.171, abs=0.004
        )
