"""Checks in the real Gazebo. `tests/gazebo/run` starts them; a plain `pytest` does not collect this file."""

import json
import math
import os
from pathlib import Path

import numpy as np
import pytest

from trundle.backends.gazebo.config import configure
from trundle.backends.gazebo.lane import GazeboLane
from trundle.backends.gazebo.robot import GazeboRobot
from trundle.evaluate.trial import prepare
from trundle.tasks.navigate.config import TASK
from trundle.worlds import shapes

WALL = np.array([[2.0, 5.0, 2.0, -5.0]])  # Across the way, 2 m ahead.


def robot_at_a_wall(preset, **robot):
    config = TASK.configure(preset, {"robot": robot, "lidar": {"noise": 0.0, "dropout": 0.0}})
    return GazeboRobot(config, configure(config, {}), WALL, (0.0, 0.0, 0.0), np.random.default_rng(0))


def test_a_jackal_obeys_its_delay_and_friction_sees_the_wall_and_touches_it():
    with robot_at_a_wall("barn", delay=0.2, acceleration=20.0) as robot:
        assert Path(f"/proc/{robot._process._child.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        angles = robot.scan.angle_min + robot.scan.angle_increment * np.arange(720)
        ahead = np.abs(angles) < 0.8
        assert robot.scan.ranges[ahead] == pytest.approx((2.0 - 0.055) / np.cos(angles[ahead]), abs=0.02)
        assert np.isposinf(robot.scan.ranges[np.abs(angles) > 1.6]).all()
        speeds = []
        while not robot.truth.touched and robot.now < 3.0:
            robot.step(1.3, 0.0)
            speeds.append(robot.truth.speed)
            if len(speeds) == 10:
                assert robot.scan.ranges[360] == pytest.approx(2.0 - 0.055 - robot.truth.x, abs=0.01)  # No step late.
                assert robot.odometry.x > robot.truth.x + 0.05  # The wheels have spun.
        assert speeds[:3] == pytest.approx([0.0, 0.0, 0.5 * 9.8 * 0.1], abs=0.02)
        assert robot.truth.touched and robot.truth.x == pytest.approx(2.0 - 0.254, abs=0.02)
    with pytest.raises(ProcessLookupError):
        os.kill(robot._process._child.pid, 0)


def test_a_turtlebot_drives_the_arc_that_it_is_told():
    with robot_at_a_wall("turtlebot4", delay=0.0) as robot:
        for _ in range(8):
            robot.step(0.2, 0.711)  # Both ramps take 0.222 s, so the radius holds from the start.
        turned, radius = 0.711 * (2.0 - 0.111), 0.2 / 0.711
        arc = radius * math.sin(turned), radius * (1 - math.cos(turned)), turned
        assert robot.truth[:3] == pytest.approx(arc, abs=0.01)
        assert robot.odometry[1:4] == pytest.approx(arc, abs=0.02)
        assert not robot.truth.touched


def test_eval_drives_an_episode_and_reports_as_in_our_own_simulator(cli, tmp_path):
    command = [
        "eval",
        "pretrained:barn",
        "--split",
        "validation",
        "--episodes",
        "1",
        "--env.robot.delay",
        "0.1",
        "--json",
    ]
    done = cli(*command, "--simulator", "gazebo", "--report", tmp_path / "report.html")
    assert done.code == 0, done.err
    score, own = json.loads(done.out), json.loads(cli(*command).out)
    assert score.keys() == own.keys() and score["success_rate"] == 1.0
    assert score["mean_length_m"] > 9.0 and score["mean_time_s"] > 9.0 / 1.3 - 0.2
    assert "gazebo" in (tmp_path / "report.html").read_text()


def test_legs_are_seen_where_they_were_last_put_and_can_come_and_go():
    config = TASK.configure("barn", {"lidar": {"noise": 0.0, "dropout": 0.0}})
    legs = np.zeros((2, shapes.COLUMNS))
    legs[:, [shapes.X, shapes.Y, shapes.RADIUS]] = (1.5, 0.0, 0.08), (1e9, 1e9, 0.1)
    with GazeboRobot(
        config, configure(config, {}), WALL, (0.0, 0.0, 0.0), np.random.default_rng(0), legs=legs
    ) as robot:
        assert robot.scan.ranges[360] == pytest.approx(1.5 - 0.08 - 0.055, abs=0.01)
        for xs, nearest in (((1.2, 1e9), 1.12), ((1.2, 0.9), 0.82), ((1e9, 1e9), 2.0)):
            legs[:, shapes.X], legs[:, shapes.Y] = xs, 0.0
            robot.step(0.0, 0.0, legs)
            assert robot.scan.ranges[360] == pytest.approx(nearest - 0.055, abs=0.01)


def test_a_person_is_followed_from_their_legs_in_the_scans(cli):
    options = "--simulator gazebo --env.lidar.height 0.3 --split validation --episodes 1 --json"
    done = cli("eval", "pretrained:follow-person", *options.split())
    assert done.code == 0, done.err
    score = json.loads(done.out)
    assert score["success_rate"] == 1.0 and score["mean_distance_m"] < 2.5 and score["followed_a_stranger"] == 0


def test_the_car_turns_on_its_lock_and_its_camera_sees_the_line_where_a_pinhole_would(cli):
    env = {"track": "generated_track", "start": {"along": 0.3, "offset": 0.1, "askew_deg": 0}}
    simulator = GazeboLane(prepare("pretrained:lane", env=env).config, split="validation")
    try:
        simulator.start()
        car, rows = simulator.state[0], simulator.obs["image"][0, 80:].astype(int)
        row, column = np.nonzero(rows[..., 0] - rows[..., 2] > 50)
        depth = 0.21 / (math.sin(math.radians(15)) + (row + 80 - 59.5) / 60 * math.cos(math.radians(15)))
        assert np.mean((column - 79.5) * depth / 60) == pytest.approx(car.offset, abs=0.005)
        for _ in range(20):
            simulator.step([[math.copysign(1, car.offset), -0.4]])
        assert abs(car.heading) == pytest.approx(0.75 * (1 - (1 - math.exp(-1.2)) / 1.2) / 0.6975, rel=0.1)
    finally:
        simulator.close()
    short = "--env.loops.length", "[8,10]", "--split", "validation", "--episodes", "1", "--json"
    assert json.loads(cli("eval", "pretrained:lane", "--simulator", "gazebo", *short).out)["success_rate"] == 1
