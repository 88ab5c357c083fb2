import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph
from shapely import affinity

from trundle.control.pursuit import pursue
from trundle.core import geometry, rng
from trundle.worlds import search

seeds = st.integers(0, 2**32)


def first_hit(shape, x, y, angle):
    hits = shape.intersection(shapely.LineString([(x, y), (x + 99 * math.cos(angle), y + 99 * math.sin(angle))]))
    return geometry.FAR if hits.is_empty else hits.distance(shapely.Point(x, y))


@given(seeds)
def test_rays_and_distances_agree_with_shapely(seed):
    x, y, ax, ay, bx, by, angle = np.random.default_rng(seed).uniform(-3, 3, 7)
    box, segment, way = (
        shapely.box(-2, -1, 2, 1),
        shapely.LineString([(ax, ay), (bx, by)]),
        (math.cos(angle), math.sin(angle)),
    )
    assert geometry.ray_segment(*way, ax, ay, bx, by) == pytest.approx(first_hit(segment, 0, 0, angle))
    assert geometry.segment_distance(x, y, ax, ay, bx, by) == pytest.approx(segment.distance(shapely.Point(x, y)))
    turned = affinity.translate(affinity.rotate(shapely.box(-1, -0.3, 1, 0.3), angle, use_radians=True), x, y)
    assert geometry.rectangle_meets_box(x, y, *way, 1, 0.3, 2, 1) == turned.intersects(box)


def test_wrap():
    assert [geometry.wrap(angle) for angle in (math.pi, -math.pi, 7, -0.5)] == pytest.approx(
        [math.pi, math.pi, 7 - math.tau, -0.5]
    )


def test_pursuit_drives_the_circle_through_its_point():
    assert pursue(2, 2, 0.5, 1) == pytest.approx((0.5, 0.25))
    assert pursue(0.1, -0.1, 0.5, 1) == pytest.approx((0.1, -1))
    assert pursue(-1, 0.2, 0.5, 1) == (0, 1)


@pytest.mark.parametrize("seed", range(10))
def test_search_agrees_with_dijkstra(seed):
    costs = np.random.default_rng(seed).choice(np.array([0, 1, 1, 3], np.uint8), (12, 15))
    costs[0, 0] = 1
    cells = np.indices(costs.shape).reshape(2, -1).T
    apart = cells[:, None] - cells
    steps = (np.abs(apart).max(axis=2) == 1) * np.linalg.norm(apart, axis=2) * costs.ravel()
    best = csgraph.dijkstra(sparse.csr_array(steps), indices=0)[-1]
    path = search.shortest_path(costs, (0, 0), (11, 14), True, 1e6, search.workspace(costs.size))
    found = np.linalg.norm(np.diff(path, axis=0), axis=1) @ costs[tuple(path[1:].T)] if len(path) else math.inf
    assert found == pytest.approx(best)


def test_streams_are_splitmix64():
    stream = np.array([1234567], np.uint64)  # The first outputs for this seed, from the reference implementation.
    for expected in (6457827717110365317, 3203168211198807973, 9817491932198370423):
        assert rng.uniform(stream, 0.0, 1.0) == pytest.approx(expected / 2**64, abs=1e-15)


def test_keys_of_neighbouring_seeds_do_not_overlap():
    assert len(np.unique([rng.keys(seed, np.arange(1000)) for seed in range(20)])) == 20_000
