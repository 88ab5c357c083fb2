"""All of the Gazebo backend that needs no Gazebo. `tests/gazebo/run` checks the rest."""

import json
import math
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely

import trundle
from trundle.backends.gazebo import process, robot, sdf, walls
from trundle.backends.gazebo.config import configure
from trundle.backends.gazebo.localiser import Localiser
from trundle.deploy.messages import Odometry, Scan
from trundle.tasks.navigate.config import TASK
from trundle.worlds import occupancy


def cast(edges, x, y, angles):
    """Ranges to the nearest edge, or infinity."""
    start, along = edges[:, :2] - (x, y), edges[:, 2:] - edges[:, :2]
    cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
    with np.errstate(all="ignore"):
        across = cos * along[:, 1] - sin * along[:, 0]
        distance = (start[:, 0] * along[:, 1] - start[:, 1] * along[:, 0]) / across
        share = (start[:, 0] * sin - start[:, 1] * cos) / across
    return np.where((distance > 0) & (share >= 0) & (share <= 1), distance, np.inf).min(axis=1, initial=np.inf)


def room(origin=(1.0, -2.0, 0.4)):
    """6 by 4 m, with a pillar, and a closet that cannot be reached."""
    blocked = np.zeros((80, 120), bool)
    blocked[30:40, 50:70] = blocked[60:, 100] = blocked[60, 100:] = True
    return occupancy.make_grid(blocked, 0.05, origin)


def test_a_map_becomes_few_walls_that_face_the_free_space():
    edges = walls.grid_edges(room(), 1.5, -1.0)
    outline = shapely.Polygon([(0, 0), (6, 0), (6, 3), (5, 3), (5, 4), (0, 4)]) - shapely.box(2.5, 1.5, 3.5, 2.0)
    free = shapely.affinity.translate(shapely.affinity.rotate(outline, 0.4, (0, 0), use_radians=True), 1.0, -2.0)
    assert len(edges) == 10
    assert shapely.multilinestrings(edges.reshape(-1, 2, 2)).hausdorff_distance(free.boundary) < 1e-9
    lines = [line.split() for line in walls.mesh(edges, 1.0).splitlines()]
    corners, normals = (np.array([line[1:] for line in lines if line[0] == kind], float) for kind in ("v", "vn"))
    for face in (line[1:] for line in lines if line[0] == "f"):
        a, b, c = corners[[int(corner.split("//")[0]) - 1 for corner in face]]
        front = np.cross(b - a, c - a) / np.linalg.norm(np.cross(b - a, c - a))
        assert front == pytest.approx(normals[int(face[0].split("//")[1]) - 1], abs=1e-3)
        assert free.contains(shapely.Point(((a + b + c) / 3 + 0.01 * front)[:2]))


@pytest.mark.parametrize("radius", [0.005, 0.075, 2.0])
def test_a_circle_is_never_made_smaller_and_at_most_a_millimetre_larger(radius):
    ring = shapely.LinearRing(walls.part_edges(np.array([[1.0, 2.0, 1.0, 2.0, radius, 0]]))[:, :2])
    assert ring.is_ccw and ring.distance(shapely.Point(1, 2)) == pytest.approx(radius)
    assert ring.hausdorff_distance(shapely.Point(1, 2)) <= radius + 0.001


def model(folder, preset, env=None, **given):
    config = TASK.configure(preset, env or {})
    path = sdf.write_world(folder, config, configure(config, given), np.zeros((0, 4)), (1.0, 2.0, 0.5), 100)
    text = path.read_text().replace("gz:policies", "policies")
    return ElementTree.fromstring(text).find("world/model[@name='robot']")


def numbers(element, path):
    return [float(word) for found in element.iterfind(path) for word in found.text.split()]


def test_the_jackal_has_clearpaths_figures(tmp_path):
    jackal = model(tmp_path, "barn")
    assert numbers(jackal, "link/inertial/mass") == pytest.approx([17.6] + [0.477] * 4, abs=0.01)
    places = np.reshape(numbers(jackal, "link/pose"), (4, 6))[:, :2]
    assert places == pytest.approx(np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * (0.131, 0.1878), abs=1e-4)
    assert numbers(jackal, ".//cylinder/radius") == [0.098] * 4 and numbers(jackal, ".//mu") == [0.5] * 4
    assert numbers(jackal, ".//box/size")[:2] == [0.508, 0.430]
    assert numbers(jackal, "plugin/wheel/wheel_normal_force") == pytest.approx([40.0] * 4)
    assert numbers(jackal, ".//horizontal/*") == pytest.approx([720, -2.35619, 2.35619], abs=1e-3)


def test_the_model_follows_the_settings(tmp_path):
    env = {"robot": {"footprint": [0.6, 0.4]}, "lidar": {"mount": [0.2, 0.1, 1.0]}}
    own = model(tmp_path, "turtlebot4", env, wheels=2, mass=12.0, track=0.3)
    assert sum(numbers(own, "link/inertial/mass")) == pytest.approx(12.0)
    assert numbers(own, "link/pose")[1::6] == [0.15, -0.15] and own.find("plugin") is None
    assert numbers(own, ".//box/size")[:2] == [0.6, 0.4]
    assert np.take(numbers(own, ".//sensor/pose"), [0, 1, 5]).tolist() == [0.2, 0.1, 1.0]


def test_scan_matching_takes_out_drift_and_ignores_clutter():
    grid, angles = room((0.0, 0.0, 0.0)), np.linspace(-3.1, 3.1, 360)
    edges = np.vstack([walls.grid_edges(grid, 1.0, 1.0), walls.part_edges(np.array([[2.0, 0.4, 2.0, 0.4, 0.2, 0]]))])
    localiser = Localiser(grid, (0.1, 0.0, 0.5))
    for step in range(80):
        x = 1.0 + 0.05 * step
        scan = Scan(0.0, -3.1, angles[1] - angles[0], 0.1, 12.0, cast(edges, x + 0.1, 1.0, angles + 0.5))
        drifted = Odometry(0.0, 1.0 + 0.055 * step, 1.0 + 1e-4 * step**2, 0.004 * step, 0.2, 0.0)
        assert localiser.correct(scan, drifted)[1:4] == pytest.approx((x, 1.0, 0.0), abs=0.02)


@pytest.fixture
def no_gazebo(monkeypatch, tmp_path):
    monkeypatch.delenv(process.VARIABLE, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))


def fake_install(folder, monkeypatch, script):
    (folder / "bin").mkdir()
    (folder / "bin/python3").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin/python3").chmod(0o755)
    monkeypatch.setenv(process.VARIABLE, str(folder))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("pretrained:barn", "Gazebo is not installed; run `micromamba create"),
        ("pretrained:waypoints", "only navigate"),
        ("baseline:mppi --task follow --preset person", "no baseline"),
        ("pretrained:lane", "Gazebo is not installed"),
        ("pretrained:lane --gazebo.friction 1", "under env.car"),
        ("pretrained:lane --env.camera.barrel 0.2", "pinhole"),
        ("pretrained:navigate", "robot with wheels"),
        ("pretrained:barn --env.guard false", "always guards"),
        ("pretrained:barn --gazebo.fricton 1", "did you mean 'gazebo.friction'"),
        ("pretrained:barn --gazebo.wheels 3", "gazebo.wheels cannot be 3"),
        ("pretrained:barn --gazebo.localise false", "no effect"),
        ("pretrained:barn --gazebo.mass 3 --simulator trundle", "add --simulator gazebo"),
        ("pretrained:barn --simulator gazeebo", "did you mean 'gazebo'"),
    ],
)
def test_what_cannot_run_gets_one_sentence(cli, no_gazebo, arguments, words):
    done = cli("eval", "--simulator", "gazebo", *arguments.split())
    assert done.code == 2 and words in done.err and done.err.count("\n") == 1


def test_a_config_may_hold_the_model_and_flags_go_over_it(cli, no_gazebo, tmp_path):
    (tmp_path / "robot.toml").write_text("[gazebo]\nmass = -1\n")
    command = ("eval", "pretrained:barn", "--episodes", 1, "--config", tmp_path / "robot.toml")
    assert "gazebo.mass cannot be -1" in cli(*command, "--simulator", "gazebo").err
    assert "not installed" in cli(*command, "--simulator", "gazebo", "--gazebo.mass", 20).err
    assert cli(*command).code == 0


@pytest.mark.parametrize(
    ("script", "words"),
    [(f'exec {sys.executable} -S "$@"', "holds no Python with Gazebo"), ("echo no EGL >&2; exit 1", "It said: no EGL")],
)
def test_a_broken_installation_is_named(tmp_path, monkeypatch, script, words):
    fake_install(tmp_path, monkeypatch, script)
    with pytest.raises(trundle.UserError, match=words):
        trundle.score("pretrained:barn", simulator="gazebo", episodes=1)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """In Gazebo's place: a TurtleBot on wheels that cover `grip` of what they roll, in the world that was written."""

    class StandIn:
        grip = 1.0

        def __init__(self, world, script, friction):
            text = world.read_text().replace("gz:policies", "policies")
            self.pose = np.take(numbers(ElementTree.fromstring(text), "world/model/pose"), [0, 1, 5])
            lines = world.with_name("walls.obj").read_text().splitlines()
            corners = np.array([line.split()[1:3] for line in lines if line.startswith("v ")], float)
            self.edges, self.angles = corners.reshape(-1, 8)[:, :4], np.zeros(2)

        def step(self, rates):
            for left, right in rates:
                speed, turn_rate = self.grip * 0.036 * (left + right) / 2, 0.036 * (right - left) / 0.233
                velocity = [speed * math.cos(self.pose[2]), speed * math.sin(self.pose[2]), turn_rate]
                self.pose, self.angles = (
                    self.pose + 0.005 * np.array(velocity),
                    self.angles + np.multiply(0.005, (left, right)),
                )
            x, y, heading = self.pose.tolist()
            centre, beams = shapely.Point(x, y), heading + (np.arange(720) - 359.5) * math.tau / 720
            return {
                "pose": [x, y, heading],
                "velocity": velocity,
                "wheel_angles": self.angles,
                "wheel_rates": rates[-1],
                "ranges": cast(self.edges, x - 0.04 * math.cos(heading), y - 0.04 * math.sin(heading), beams),
                "touched": shapely.dwithin(shapely.linestrings(self.edges.reshape(-1, 2, 2)), centre, 0.171).any(),
            }

        def close(self):
            pass

    fake_install(tmp_path, monkeypatch, "exit 1")
    monkeypatch.setattr(robot, "Process", StandIn)
    return StandIn


ERRAND = [
    *("--task", "navigate", "--preset", "turtlebot4", "--episodes", 1, "--json", "--env.start", "[0, 0, 0]"),
    *("--env.goal", "[3, 0]", "--env.obstacles.circles", "[[1.5, 0.35, 0.25]]"),
]


@pytest.mark.parametrize("policy", ["pretrained:turtlebot4", "baseline:dwa"])
def test_policies_and_baselines_are_scored_as_in_our_own_simulator(cli, stand_in, policy):
    own, other = (json.loads(cli("eval", policy, *ERRAND, "--simulator", name).out) for name in ("trundle", "gazebo"))
    assert other.keys() == own.keys() and other["success_rate"] == 1.0
    assert other["mean_length_m"] > 2.75 and other["mean_time_s"] > 2.75 / 0.26
    assert other["mean_reward"] == pytest.approx(own["mean_reward"], rel=0.15)


def test_a_timeout_names_the_pilots_reason_to_stand(cli, stand_in):
    nothing_to_see = [*ERRAND[:-2], "--env.world", "empty", "--env.max_steps", 4, "--env.patience", 0]
    score = json.loads(cli("eval", "pretrained:turtlebot4", *nothing_to_see, "--simulator", "gazebo").out)
    assert score["circumstances"] == {"blind": 1}


def test_the_true_pose_is_judged_and_not_the_odometry(cli, stand_in):
    stand_in.grip = 0.8
    score = json.loads(cli("eval", "pretrained:turtlebot4", *ERRAND, "--simulator", "gazebo").out)
    assert score["outcomes"]["timeout"] == 1 and score["circumstances"] == {"parked off the goal": 1}
