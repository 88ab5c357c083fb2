"""Crowds: the two models against other people's programs, and what must hold of people on any floor."""

import json
import subprocess
import sys

import numpy as np
import pyrvo
import pytest
import shapely

from trundle.core import rng
from trundle.core.errors import UserError
from trundle.core.settings import build
from trundle.worlds import occupancy, shapes
from trundle.worlds.crowds import bodies, orca, social, steering
from trundle.worlds.crowds.batch import Crowds, Surroundings, Watcher
from trundle.worlds.crowds.config import CrowdSettings
from trundle.worlds.obstacles import Obstacles

SIGHT, DT = 6.0, 0.1


def plain(function):
    return function.py_func


class Scene:
    """Worlds with one route, along which a test moves the robot itself."""

    def __init__(self, route, blocked=None, cell=0.05, obstacles=None, worlds=8, height=0.2, begin=None, **settings):
        extra = {name: settings.pop(name) for name in ("steered", "square") if name in settings}
        grid = occupancy.no_grid() if blocked is None else occupancy.make_grid(blocked, cell)
        shared, watcher = Obstacles(**obstacles or {}).parts(), Watcher(0.3, SIGHT, (height, height))
        self.crowds = Crowds(build(CrowdSettings, settings), worlds, grid, shared, watcher, **extra)
        self.people, self.parts = self.crowds.people, np.zeros((worlds, self.crowds.rows, shapes.COLUMNS))
        routes, rows = np.tile(np.array(route, float), (worlds, 1, 1)), np.full(worlds, self.crowds.rows)
        self.courses = Surroundings(routes, np.full(worlds, len(route)), self.parts, rows)
        self.crowds.robots[:] = route[0]
        if begin:
            begin(self.people[0])
        self.crowds.populate(np.arange(worlds), rng.keys(np.arange(worlds)), self.courses)

    def run(self, seconds, before=None, dt=DT):
        """(steps, worlds, people) records."""
        history = []
        for step in range(round(seconds / dt)):
            if before:
                before(step * dt)
            self.crowds.step(np.zeros(len(self.people), np.int8), dt, self.courses)
            history.append(self.people.copy())
        return np.array(history).view(np.recarray)


def two_rooms(cell):
    """12 x 8 m, with a wall from x = 6 to 6.5 and a door in it from y = 6 to 7."""
    blocked = np.zeros((16, 24), bool)
    blocked[:12, 12] = blocked[14:, 12] = True
    return np.kron(blocked, np.ones((round(0.5 / cell),) * 2, bool))


def test_orca_agrees_with_rvo2(monkeypatch):
    monkeypatch.setattr(orca, "_nearest", plain(orca._nearest))
    random, errors, constrained = np.random.default_rng(0), [], 0
    for _ in range(60):
        places, (speeds, wishes) = random.uniform(-2.5, 2.5, (7, 2)), random.uniform(-1, 1, (2, 7, 2))
        theirs = pyrvo.RVOSimulator(0.2, 100.0, 10, 2.0, 2.0, 0.3, 1.3)
        for agent in range(7):
            theirs.add_agent(tuple(places[agent]))
            theirs.set_agent_velocity(agent, tuple(speeds[agent]))
            theirs.set_agent_pref_velocity(agent, tuple(wishes[agent]))
        theirs.do_step()
        for agent in range(7):
            relative = np.delete(np.hstack([places - places[agent], speeds[agent] - speeds]), agent, axis=0)
            planes = np.array([plain(orca.escape)(*row, 0.6, 2.0, 0.2) for row in relative])
            planes[:, 2] = planes[:, :2] @ speeds[agent] + 0.5 * planes[:, 2]
            ours = np.array(plain(orca.choose)(planes, 6, 0, tuple(wishes[agent]), 1.3))
            expected = np.array(theirs.get_agent_velocity(agent).to_tuple())
            broken = [(planes[:, 2] - planes[:, :2] @ velocity).max() for velocity in (ours, expected)]
            if broken[1] < 1e-4:
                errors.append(np.abs(ours - expected).max())
                constrained += np.abs(ours - wishes[agent]).max() > 0.05
            else:  # No velocity is allowed, and both break the planes as little as can be.
                assert broken[0] == pytest.approx(broken[1], abs=0.02)
    assert max(errors) < 1e-3 and constrained > 100 and len(errors) < 420


PYSOCIALFORCE = """
import json, sys, types, numpy as np
sys.modules["numba"] = types.SimpleNamespace(njit=lambda function: function)
sys.modules["matplotlib"] = None
from pysocialforce import Simulator
from pysocialforce.forces import SocialForce
forces = []
for state in json.load(sys.stdin):
    force, scene = SocialForce(), Simulator(np.array(state))
    force.init(scene, scene.config)
    forces.append((force.get_force()[0] / force.factor).tolist())
print(json.dumps(forces))
"""


def test_social_force_agrees_with_pysocialforce(tmp_path):
    random = np.random.default_rng(0)
    states = np.zeros((200, 2, 6))
    # It takes angles' differences without wrapping them, so the pair lies where none of them passes ±π.
    states[:, 1, :2], states[:, :, 2:4] = (
        random.uniform((-3, -1), (-0.6, 1), (200, 2)),
        random.uniform(-0.6, 0.6, (200, 2, 2)),
    )
    states[:, 0, 2] -= 1.0
    # On import it writes a log in the working folder and takes over `logging`.
    ran = subprocess.run(
        [sys.executable, "-c", PYSOCIALFORCE],
        input=json.dumps(states.tolist()),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    expected = social.STRENGTH * np.array(json.loads(ran.stdout))
    ours = np.array([social.push(*other[:2], *(one[2:4] - other[2:4])) for one, other in states])
    assert np.abs(ours - expected).max() < 0.04 and np.median(np.abs(expected)) > 0.2


@pytest.mark.parametrize(("model", "cell", "dt"), [("orca", 0.05, 0.1), ("social", 0.1, 0.25), ("mix", 0.5, 0.5)])
def test_people_use_the_door_and_pass_through_nothing(model, cell, dt):
    obstacles = {"circles": [(3, 4, 0.5)], "boxes": [(8, 3, 9, 5)]}
    route = [(1, 1), (5, 6.5), (7.5, 6.5), (11, 1)]
    scene = Scene(route, two_rooms(cell), cell, obstacles, people=10, crowd={"model": model})
    history = scene.run(40, dt=dt)
    walls = [shapely.box(6, 0, 6.5, 6), shapely.box(6, 7, 6.5, 8), shapely.box(0, 0, 12, 8).exterior]
    solid, there = shapely.GeometryCollection(walls + Obstacles(**obstacles).geometry()), history[history.present]
    assert (shapely.distance(shapely.points(there.x, there.y), solid) - there.radius).min() > -0.03
    assert ((history.x > 6.25).std(axis=0) > 0).mean() > 1 / 3
    speed = np.hypot(there.vx, there.vy)
    assert 0.04 < (speed < 0.1).mean() < 0.35 and 0.7 < np.median(speed[speed > 0.2]) < 1.4 and speed.max() < 2.3
    gaps = np.hypot(*(axis[..., None] - axis[..., None, :] for axis in (history.x, history.y)))
    gaps -= history.radius[..., None] + history.radius[..., None, :] - 9 * np.eye(10)
    assert (gaps.min(axis=-1) < -0.2).mean() < 0.005  # They squeeze past each other, and no more.


@pytest.mark.parametrize("model", ["orca", "social"])
def test_those_who_ignore_the_robot_walk_as_if_it_were_not_there_and_the_rest_give_way(model):
    def walk(ignore, robot):
        scene = Scene([(20, 20), (21, 20)], square=(-4, -4, 4, 4), people=8, crowd={"model": model, "ignore": ignore})
        scene.crowds.robots[:] = scene.crowds.states.robot[:, :2] = robot
        history = scene.run(30)[20:]
        return history.x, (np.hypot(history.x, history.y) - history.radius).min() - 0.3

    (alone, _), (ignored, touched), (_, spared) = walk(1, (20, 20)), walk(1, (0, 0)), walk(0, (0, 0))
    assert (alone == ignored).all() and touched < -0.2 and spared > 0


def test_density_holds_along_a_long_route_and_nobody_comes_or_goes_in_sight():
    scene = Scene([(0, 0), (60, 0), (60, 60)], worlds=16, crowd={"density": 0.1})
    robots = np.array([(min(1.5 * time, 60), max(1.5 * time - 60, 0)) for time in np.arange(700) * DT])
    first = scene.people.copy()
    assert (np.hypot(first.x, first.y) - first.radius)[first.present].min() > 2.3
    history = scene.run(70, lambda time: np.copyto(scene.crowds.robots, robots[round(time / DT)]))
    distance = np.hypot(history.x - robots[:, :1, None], history.y - robots[:, 1:, None])
    density = (history.present & (distance < 3)).sum(axis=-1).reshape(7, -1).mean(axis=1) / (9 * np.pi)
    assert (density > 0.075).all() and (density < 0.15).all()
    moved = np.hypot(np.diff(history.x, axis=0), np.diff(history.y, axis=0)) > 0.3
    came, went = (
        present & (moved | ~other)
        for present, other in [(history.present[1:], history.present[:-1]), (history.present[:-1], history.present[1:])]
    )
    assert came.sum() > 100 and min(distance[1:][came].min(), distance[:-1][went].min()) > SIGHT + 0.3


def test_pairs_walk_side_by_side():
    history = Scene([(-5, 0), (5, 0)], square=(-8, -8, 8, 8), people=6, crowd={"pairs": 1}).run(20)
    partners = np.take_along_axis(history, np.maximum(history.partner, 0), axis=-1).view(np.recarray)
    paired = history.partner >= 0
    x, y = (history.x - partners.x)[paired], (history.y - partners.y)[paired]
    assert paired.mean() > 0.4 and np.median(np.hypot(x, y)) < 0.8
    assert np.median(np.abs(x * partners.cos[paired] + y * partners.sin[paired])) < 0.2


def test_a_steered_person_walks_a_route_that_doubles_back():
    route, arrivals = np.array([(0.0, 5), (4, 5), (4, 8), (4, 6)]), []
    scene = Scene(
        [(0, 0), (1, 0)], worlds=1, steered=1, begin=lambda one: plain(steering.place)(one[0], 0, 5, 0, 0.3, 1.2, False)
    )
    walked = scene.run(10, lambda _: arrivals.append(steering.follow(scene.people[0, 0], route))).ravel()
    assert shapely.distance(shapely.points(walked.x, walked.y), shapely.LineString(route)).max() < 0.4
    assert walked.y.max() > 7.1 and (walked.x[-1], walked.y[-1]) == pytest.approx((4, 6), abs=0.1)
    assert 5 < DT * arrivals.index(True) < 9 and np.hypot(walked.vx, walked.vy).max() == pytest.approx(1.2, abs=0.01)


def test_a_low_lidar_sees_legs_that_swing_and_a_high_one_a_body():
    def watch(height):
        scene = Scene(
            [(0, 0), (1, 0)],
            worlds=1,
            height=height,
            steered=1,
            begin=lambda one: plain(steering.place)(one[0], 0, 5, 0, 0.25, 1.3, False),
        )
        scene.people.goal_x, seen = 100.0, []
        scene.run(11, lambda _: seen.append(scene.parts[0].copy()))
        return np.array(seen[10:])

    legs, body = watch(0.2), watch(1.0)
    apart = legs[:, 0, shapes.X] - legs[:, 1, shapes.X]
    assert (np.diff(np.sign(apart)) != 0).sum() == pytest.approx(18, abs=1) and 0.4 < apart.max() < 0.7
    assert 0.05 <= legs[0, 0, shapes.RADIUS] <= 0.075
    assert (body[:, 0, shapes.RADIUS] == 0.25).all() and (body[:, 1, shapes.X] > 1e6).all()
    assert legs[:, :, shapes.X].mean(axis=1) == pytest.approx(body[:, 0, shapes.X])


def test_the_gap_is_from_body_to_body():
    people = Scene([(0, 0), (1, 0)], worlds=1, people=2).people[0]
    people.x, people.y, people.vx, people.vy, people.radius = (1, 4), (4, 2), 0, (2, 0), 0.25
    facing_north, box = (1.0, 2.0, 0.0, 1.0), (0.5, 0.2, 0.0)
    assert plain(bodies.gap)(people, facing_north, box, 0.0) == pytest.approx((1.25, 0))
    assert plain(bodies.gap)(people, facing_north, box, 0.5) == pytest.approx((0.25, 0))
    assert [plain(bodies.closing)(person, facing_north, box, 0.7, 0.0) for person in people] == pytest.approx([0.7, 0])


def test_one_speed_is_the_quickest_persons():
    speeds = [build(CrowdSettings, {"people_speed": given}).people_speed for given in (1.5, [1.5, 1.5])]
    assert speeds == [(0.5, 1.5), (1.5, 1.5)]


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"people": 101}, "100 people"), ({"people_speed": 9}, "5 m/s"), ({"crowd": {"ignore": 50}}, "between 0 and 1")],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(UserError, match=words):
        build(CrowdSettings, settings)
