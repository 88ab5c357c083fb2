"""Starts, goals and global paths on maps and in generated buildings."""

import numpy as np
import pytest
import shapely
from PIL import Image
from shapely import affinity

from trundle.core.errors import UserError
from trundle.worlds import occupancy

WALLS = shapely.union_all(
    [
        shapely.box(-1, -1, 13, 9) - shapely.box(0, 0, 12, 8),
        shapely.box(6, 0, 6.1, 6),
        shapely.box(6, 7, 6.1, 8),
        shapely.box(0, 0, 2.1, 2.1),
    ]
)


def paths(simulator):
    return [path[:count] for path, count in zip(simulator.batch.paths, simulator.batch.courses["points"], strict=True)]


@pytest.mark.parametrize("origin", [(0, 0, 0), (500_000, 5_400_000, 2.0)])
def test_routes_are_long_keep_off_the_walls_and_half_are_blind(started, save_map, rooms, origin):
    walls = affinity.translate(affinity.rotate(WALLS, origin[2], (0, 0), use_radians=True), *origin[:2])
    simulator = started(worlds=40, map=save_map(rooms, origin))
    assert simulator.config.vehicle == "differential"
    for number, (path, world) in enumerate(zip(paths(simulator), simulator.state, strict=True)):
        straight = shapely.LineString([(world.x, world.y), world.goal])
        np.testing.assert_array_equal(path[[0, -1]], straight.coords)
        assert straight.length >= 5 and walls.distance(shapely.LineString(path)) > 0.2
        assert walls.intersects(straight) or number % 2


def test_a_fixed_route_goes_through_the_door_and_sets_the_time_limit(started, save_map, rooms):
    simulator = started(map=save_map(rooms), start=(4, 1), goal=(8, 1))
    length = shapely.LineString(paths(simulator)[0]).length
    assert 2 * np.hypot(2, 5.2) < length < 13
    assert simulator.state.limit[0] == 120 + int(3 * length / (0.26 * 0.25))


def test_the_policy_is_shown_the_path_and_not_the_goal(started, save_map, rooms):
    simulator = started(map=save_map(rooms), start=(5.4, 1, 0), goal=(7, 1), robot={"pose_noise": 0})
    np.testing.assert_allclose(simulator.obs[0, 72:76], [0, 1, 0, 1], atol=0.1)


def test_grey_205_blocks_unless_the_file_is_obeyed(started, save_map, rooms):
    rooms[:, 61:] = 205
    path = save_map(rooms, free_thresh=0.25)
    with pytest.warns(UserWarning, match="205"):
        assert started(worlds=20, map=path).state.goal[:, 0].max() < 6
    assert started(worlds=20, map=path, obey_free_thresh=True).state.goal[:, 0].max() > 7


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"start": (6.05, 3)}, "inside an obstacle or off the map"),
        ({"goal": (50, 3)}, "inside an obstacle or off the map"),
        ({"start": (1, 1), "goal": (9, 4)}, "No route from"),
        ({"start": (1, 1)}, "no route for the robot"),
        ({"robot": {"footprint": 9}}, "no room for the robot"),
        ({"min_distance": 25}, "no space 25 m across"),
    ],
)
def test_impossible_routes_are_refused(started, save_map, rooms, settings, words):
    with pytest.raises(UserError, match=words):
        started(map=save_map(rooms), **settings)


def test_a_map_with_no_free_space_is_refused(started, save_map):
    with pytest.raises(UserError, match="no free space"):
        started(map=save_map(np.zeros((20, 20))))


def test_test_buildings_are_not_validation_s_and_clutter_leaves_a_way_past(started):
    simulator = started("turtlebot4", 20)
    assert (simulator.scene.grid.room != started("turtlebot4", split="validation").scene.grid.room).mean() > 0.3
    batch = simulator.batch
    circles = np.vstack([parts[:count] for parts, count in zip(batch.parts, batch.courses["parts"], strict=True)])
    assert len(circles) > 5
    for x, y, _, _, radius, _ in circles:
        assert occupancy.clearance(simulator.scene.grid, x, y) - radius > 0.33


@pytest.mark.parametrize("resolution", [0.02, 0.25])
def test_a_keep_out_mask_holds_back_a_robot_that_leaves_its_path(started, save_map, tmp_path, resolution):
    """The mask is turned a quarter turn, and forbids a line from (5, 2) to (5, 6), one of its cells thick."""
    grey = np.full((3, round(4 / resolution)), 254, np.uint8)
    grey[-1] = 0
    Image.fromarray(grey).save(tmp_path / "mask.png")
    keys = f"image: mask.png\nresolution: {resolution}\norigin: [5, 2, {np.pi / 2}]\nnegate: 0\n"
    (tmp_path / "mask.yaml").write_text(keys + "occupied_thresh: 0.65\nfree_thresh: 0.196\n")
    ends = {"start": (3, 4, 0), "goal": (8, 4), "clutter": 0, "robot": {"gain": 1}}
    simulator = started(map=save_map(np.full((80, 120), 254)), keep_out=tmp_path / "mask.yaml", **ends)
    assert simulator.batch.courses["length"][0] > 6.4  # Round an end of the line.
    while simulator.outcome_name(0) == "running":
        simulator.step([(1, 0)])
    assert simulator.outcome_name(0) == "timeout"
    assert 0 < 5 - resolution - 0.171 - simulator.state.x[0] < 0.2
