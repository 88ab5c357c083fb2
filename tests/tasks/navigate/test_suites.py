"""BARN's rules, score and generator, and MovingAI scenarios."""

import json

import numpy as np
import pytest
import shapely

import trundle
from trundle.core.errors import UserError
from trundle.evaluate.trial import prepare
from trundle.formats.maps import read_map
from trundle.formats.movingai import read_scenarios
from trundle.tasks.navigate import barn
from trundle.worlds import search


@pytest.fixture
def two_worlds(tmp_path):
    """World 0 is open. World 1 has a wall too long to drive round."""
    x = np.r_[-6.0, np.arange(-60, 60, 0.15)]
    arrays = {"world": np.arange(len(x)).clip(0, 1), "x": x, "y": np.full(len(x), 6.0), "radius": x * 0 + 0.075}
    arrays |= {"path_length": [10.0, 12.0], "path_world": [0, 1], "path_xy": np.zeros((2, 2))}
    np.savez(tmp_path / "worlds.npz", **arrays, start=[-2.25, 3, 1.57], goal=[-2.25, 13])
    return tmp_path / "worlds.npz"


def test_the_score_is_clipped_at_two_and_eight_times_the_optimal():
    scores = barn.score(np.array([1, 1, 1, 0]), np.array([3.0, 20.0, 90.0, 3.0]), np.full(4, 10.0))
    np.testing.assert_allclose(scores, [0.5, 0.25, 0.125, 0])


def test_a_failed_world_scores_nothing(cli, two_worlds):
    result = json.loads(cli("eval", "baseline:dwa", "--task", "navigate", "--suite", two_worlds, "--json").out)
    assert (result["episodes"], result["success_rate"]) == (2, 0.5)
    assert result["barn_score"] == pytest.approx(5 / max(result["mean_time_s"], 10) / 2)
    assert result["mean_length_m"] == pytest.approx(9, abs=0.3)


def test_barn_s_rules_replace_another_robot_s(two_worlds):
    with pytest.warns(UserWarning) as caught:
        trial = prepare("baseline:dwa", task="navigate", suite=two_worlds, preset="turtlebot4")
    assert "Jackal" in str(caught[0].message) and "270 degrees" in str(caught[1].message)
    simulator = trial.simulator(2)
    simulator.start()
    assert trial.config.robot.footprint == (0.508, 0.430) and trial.config.goal_radius == 1
    np.testing.assert_allclose(simulator.state.limit * trial.config.dt, 100)
    np.testing.assert_array_equal(simulator.batch.courses["points"], 1)  # No global path.


def test_the_challenge_s_folder_is_the_same_suite_as_the_archive(shared_data):
    folder, archive = (
        prepare("baseline:dwa", task="navigate", suite=shared_data / "maps/barn" / name).suite
        for name in ("BARN", "worlds.npz")
    )
    assert folder.names == ["world 0", "world 6"] and len(archive.names) == 300
    for ours, theirs in zip(folder.episodes, archive.episodes[:7:6], strict=True):
        assert ours.length == pytest.approx(theirs.length, abs=1e-4)
        np.testing.assert_allclose(*(np.sort(course.circles, axis=0) for course in (ours, theirs)), atol=1e-4)


def test_generated_worlds_have_a_way_through_for_the_jackal():
    for seed in range(5):
        cylinders = barn.make_cylinders(np.random.default_rng(seed))
        grown = shapely.union_all(shapely.buffer(shapely.points(cylinders[:, :2]), 0.075 + 0.3, quad_segs=4))
        free = shapely.get_parts(shapely.box(-4.4, 0, -0.1, 14) - grown)
        assert shapely.contains(free, shapely.MultiPoint([(-2.25, 3), (-2.25, 13)])).any()
        assert len(cylinders) > 160


def test_the_flow_leads_out_of_a_dead_end_and_round_it():
    cup = shapely.LineString([(-3, 6), (-3, 7.5), (-1.5, 7.5), (-1.5, 6)])
    centres = shapely.get_coordinates(cup.segmentize(0.15))
    flow = barn.make_flow(np.column_stack([centres, np.full(len(centres), 0.075)]), (-2.25, 13))
    trail = [(-2.25, 7.0)]
    while trail[-1][1] < 10 and len(trail) < 300:
        x, y = trail[-1]
        angle = flow[round((y - 0.075) / 0.075), round((x + 4.425) / 0.075)] * np.pi / 128
        trail.append((x + 0.05 * np.cos(angle), y + 0.05 * np.sin(angle)))
    assert len(trail) < 160 and cup.distance(shapely.LineString(trail)) > 0.34


def test_scenarios_are_driven_from_their_cells(tmp_path):
    (tmp_path / "u.map").write_text("type octile\nheight 3\nwidth 4\nmap\n....\n@@@.\n....\n")
    (tmp_path / "u.map.scen").write_text("version 1\n2\tu.map\t4\t3\t0\t0\t1\t2\t7\n")
    trial = prepare("baseline:dwa", task="navigate", suite=tmp_path / "u.map.scen", env={"cell_m": 2})
    assert (trial.suite.episodes[0].start, trial.suite.episodes[0].goal) == ((1, 5), (3, 1))
    score = trial.run()
    assert score.success_rate == 1 and 9 < score.figures["mean_length_m"] < 15


@pytest.mark.parametrize("name", ["arena", "den312d", "Berlin_0_256", "16room_000"])
def test_the_search_finds_movingai_s_optimal_lengths(shared_data, name):
    problems = read_scenarios(shared_data / "maps/movingai" / f"{name}.map.scen")
    costs = (~read_map(problems.map_path).blocked).astype(np.uint8)
    nodes = search.workspace(costs.size)
    for index in np.linspace(0, len(problems.lengths) - 1, 25).astype(int):
        start, goal = (tuple(cells[index, ::-1].tolist()) for cells in (problems.starts, problems.goals))
        path = search.shortest_path(costs, start, goal, False, np.inf, nodes)
        assert np.hypot(*np.diff(path, axis=0).T).sum() == pytest.approx(problems.lengths[index], abs=2e-3)


def test_a_suite_of_no_known_kind_is_refused(tmp_path):
    (tmp_path / "notes.md").write_text("hello")
    with pytest.raises(UserError, match="no known kind"):
        trundle.score("baseline:dwa", task="navigate", suite=tmp_path / "notes.md")
