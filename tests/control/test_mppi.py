"""The costmap against exact answers, and the two MPPIs as `navigate`'s baselines."""

import numpy as np
import pytest
import shapely

from trundle.control import costmap
from trundle.core import records
from trundle.core.errors import UserError
from trundle.evaluate.episodes import run_episodes
from trundle.tasks.navigate.config import TASK

CELL = 0.05


def test_the_costmap_measures_the_way_round_a_wall():
    wall, made = shapely.LineString([(1.5, -1.0), (1.5, 1.0)]), records.zeros(costmap.Costmap, 1)[0]
    costmap.mark(made, shapely.get_coordinates(wall.segmentize(0.04)), CELL)
    places = np.random.default_rng(0).uniform((0.9, -1.3), (2.1, 1.3), (50, 2)).astype(np.float32)
    cells = [costmap.cell_at(x, y, np.float32(1 / CELL)) for x, y in places]
    assert CELL * np.sqrt(made.squares[cells]) == pytest.approx(wall.distance(shapely.points(places)), abs=0.75 * CELL)

    costmap.spread(made, np.array([[3.0, 0.0, 0.0]]), CELL, 0.3, 1e-3, 1.0)
    found = costmap.way_to_go(made, np.float32(0), np.float32(0), np.float32(1 / CELL))
    shortest = (
        shapely.GeometryCollection([wall.buffer(0.3), shapely.multipoints([(0, 0), (3, 0)])]).convex_hull.length / 2
    )
    assert 0.97 * shortest < found < 1.1 * shortest  # A way on a grid is up to 8% longer.


def jackal(worlds=1, **settings):
    return TASK.simulate(TASK.configure("jackal", settings), worlds, split="validation")


def test_it_leaves_a_bay_that_lies_across_its_way():
    bay = {"boxes": [(2, -1, 2.2, 1), (1, 1, 2.2, 1.2), (1, -1.2, 2.2, -1)]}
    simulator = jackal(4, obstacles=bay, start=(0, 0, 0), goal=(8, 0))
    assert run_episodes("navigate", simulator, TASK.baseline("mppi"), 4).success_rate == 1


def test_only_prediction_dodges_someone_who_crosses():
    def outcomes(name):
        simulator = jackal(8, world="empty", start=(0, 0, 0), goal=(8, 0), people=1, robot={"delay": 0.2})
        simulator.start()
        person, drive = simulator.crowds.people[:, 0], TASK.baseline(name)(simulator)
        person.x, person.y, person.vx, person.chosen_vx = np.linspace(2.6, 3.4, 8), -2.8, 0, 0
        person.vy, person.chosen_vy, person.due, simulator.crowds.states.due = 1.5, 1.5, 1e9, 1e9
        while (simulator.outcome == 0).any():
            simulator.step(drive(simulator))
        return {simulator.outcome_name(world) for world in range(8)}

    assert outcomes("mppi-predict") == {"success"} and "collision" in outcomes("mppi")


def test_an_episode_is_the_same_in_any_batch_and_after_any_other():
    simulator, driven = TASK.simulate(TASK.configure("crossing"), 2, split="validation"), []
    drive = TASK.baseline("mppi-predict")(simulator)
    for first in 1, 0:
        simulator.start(first_episode=first)
        for _ in range(15):
            simulator.step(drive(simulator))
        driven.append(simulator.state.driven[1 - first])
    assert driven[0] == driven[1] > 0.1


def test_the_classic_vehicle_is_refused():
    with pytest.raises(UserError, match="--preset jackal"):
        TASK.baseline("mppi")(TASK.simulate(TASK.configure("classic"), 1))
