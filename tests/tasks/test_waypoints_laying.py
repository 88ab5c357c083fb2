"""`waypoints` on any course, judged by Shapely."""

import math

import numpy as np
import pytest
import shapely

import trundle
from trundle import UserError
from trundle.tasks.waypoints.config import TASK

WALL = {"obstacles": {"boxes": [[-1, -10, 1, 4]]}, "start": (-5, 1), "goal": (5, 1)}


def run(settings, choose, worlds=16):
    simulator = TASK.simulate(TASK.configure("courses", settings), worlds, split="validation")
    simulator.start()
    drive = choose(simulator)
    while not simulator.outcome.all():
        simulator.step(drive(simulator))
    return simulator


def test_no_actions_make_a_path_that_touches_or_turns_sharply():
    random, wall = np.random.default_rng(0), shapely.box(-1, -10, 1, 4)
    simulator = run(WALL | {"margin": 0.3}, lambda _: lambda _: random.uniform(-0.6, 1.2, (64, 2)), 64)
    for world in range(64):
        path = simulator.path(world)
        line, headings = shapely.LineString(path), np.unwrap(np.arctan2(*np.diff(path, axis=0).T[::-1]))
        assert line.distance(wall) >= 0.3 - 1e-5
        assert np.abs(np.diff(headings)).max() < math.radians(45) + 1e-4
        assert simulator.state.length[world] == pytest.approx(line.length)
        assert (math.dist(path[-1], WALL["goal"]) < 1e-6) == (simulator.outcome_name(world) == "success")


def test_the_baseline_comes_close_to_the_way_round_the_walls_two_corners():
    simulator = run(WALL, TASK.baseline("shortest"), 1)
    assert simulator.outcome_name(0) == "success"
    assert simulator.state.shortest[0] == pytest.approx(5 + 2 + 5, abs=1e-3)
    assert 12 < simulator.state.length[0] < 12 * 1.02


def test_the_shipped_policy_crosses_unseen_fields():
    options = {"split": "validation", "episodes": 40, "env": {"world": "fields"}}
    score = trundle.score("pretrained:waypoints-courses", **options)
    assert score.success_rate >= 0.9 and 1.0 < score.figures["length_ratio"] < 1.1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"start": (0, 0)}, "places its own start"),
        (WALL | {"goal": (0, 0)}, "inside an obstacle"),
        ({"obstacles": {"boxes": [[-20, -20, 20, 20]]}}, "no room"),
        (WALL | {"obstacles": shapely.Point(5, 1).buffer(2).exterior}, "wall the goal off"),
    ],
)
def test_mistakes_are_named(settings, words):
    with pytest.raises(UserError, match=words):
        run(settings, TASK.baseline("shortest"), 1)
