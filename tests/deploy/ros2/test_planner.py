"""The node's planner, judged by Shapely and by SciPy's Dijkstra."""

import math

import numpy as np
import pytest
import shapely
from scipy import ndimage, sparse
from shapely import LineString, affinity, box

from trundle.deploy.mask import Mask
from trundle.deploy.ros2 import planner
from trundle.deploy.ros2.planner import NoRouteError, plan

WALL = box(4, 0, 4.1, 4.5)
DOORS = box(4, 0, 4.1, 6).difference(box(3, 0.8, 5, 1.2) | box(3, 4, 5, 5))


def drawn(shape, resolution=0.05, origin=(0.0, 0.0, 0.0)):
    """8 x 6 m."""
    x, y = np.meshgrid(np.arange(resolution / 2, 8, resolution), np.arange(resolution / 2, 6, resolution))
    return Mask(shapely.intersects_xy(shape, x, y), resolution, origin)


def finish(work):
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value


@pytest.mark.parametrize("resolution", [0.01, 0.03, 0.05, 0.1])
@pytest.mark.parametrize("origin", [(0, 0, 0), (-30, 7, 2.0)])
def test_a_route_goes_round_a_wall_on_any_grid(resolution, origin):
    def placed(shape):
        return affinity.translate(affinity.rotate(shape, origin[2], (0, 0), use_radians=True), *origin[:2])

    start, goal = placed(LineString([(1, 1), (7, 1)])).coords
    route = finish(plan(drawn(WALL, resolution, origin), start, goal, 0.25))
    assert tuple(route[0]) == start and tuple(route[-1]) == goal
    assert LineString(route).distance(placed(WALL)) > 0.25
    assert 2 * math.hypot(3, 3.5) < LineString(route).length < 1.1 * 2 * math.hypot(3, 3.5 + 0.55)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_cheapest_way(seed):
    costs = np.pad(np.random.default_rng(seed).choice([0, 1, 1, 1, 3, 8], (40, 50)), 1).astype(np.uint8)
    costs[1:3, 1:3] = costs[-3:-1, -3:-1] = 1
    flat, cells = costs.ravel().astype(int), np.flatnonzero(costs)
    graph = sparse.lil_array((flat.size, flat.size))
    for move in (1, -1, 52, -52, 51, -51, 53, -53):
        graph[cells, cells + move] = flat[cells + move] * (5 if abs(move) in (1, 52) else 7)
    way = finish(planner._search(costs, cells[0], cells[-1]))
    assert graph[way[:-1], way[1:]].toarray().all()
    assert graph[way[:-1], way[1:]].sum() == sparse.csgraph.dijkstra(graph, indices=cells[0])[cells[-1]]


def test_clearance_is_the_true_distance_across_the_bands_that_it_is_worked_in():
    blocked = np.random.default_rng(0).random((500, 700)) < 0.002
    costs, to_side = finish(planner._costs(blocked, 4.45, 6)), ndimage.distance_transform_edt(~blocked) - 0.5
    assert ((costs > 0) == (to_side > 4.45)).all() and (costs[to_side > 10.45] == 1).all() and costs.max() == 8


@pytest.mark.parametrize(("clearance", "door"), [(0.1, 1.0), (0.25, 4.5)])
def test_it_takes_the_nearest_door_that_is_wide_enough(clearance, door):
    route = LineString(finish(plan(drawn(DOORS), (1, 1), (7, 1), clearance)))
    assert route.intersection(LineString([(4, 0), (4, 6)])).y == pytest.approx(door, abs=0.2)


@pytest.mark.parametrize("resolution", [0.02, 0.05, 0.5])
def test_it_goes_round_a_mask_of_any_resolution(resolution):
    zone, shifted = box(4, 0, 5, 4), box(3, 0, 4, 4)
    route = finish(plan(drawn(box(0, 0, 0, 0)), (1, 1), (7, 1), 0.25, drawn(shifted, resolution, (1, 0, 0))))
    assert LineString(route).distance(zone) > 0.25


@pytest.mark.parametrize("start", [(3.9, 1), (4.01, 1)], ids=["beside a wall", "localised in it"])
def test_a_robot_too_near_a_wall_sets_off_on_its_own_side(start):
    route = finish(plan(drawn(WALL), start, (4.2, 1), 0.25))
    assert route[1, 0] < 4 and route[:, 1].max() > 4.7


@pytest.mark.parametrize(
    ("start", "goal", "clearance", "cause"),
    [
        ((1, 1), (4.05, 2), 0.25, "the goal is off"),
        ((1, 1), (1e7, 2), 0.25, "the goal is off"),
        ((-5, 1), (7, 1), 0.25, "the robot is off"),
        ((1, 1), (7, 1), 0.6, "wide enough"),
    ],
)
def test_no_route_has_its_reason(start, goal, clearance, cause):
    with pytest.raises(NoRouteError, match=cause):
        finish(plan(drawn(DOORS), start, goal, clearance))
