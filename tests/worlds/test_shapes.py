"""Circles and polygons, against Shapely."""

import numpy as np
import pytest
import shapely
from shapely import affinity

from trundle.sensors import rays
from trundle.worlds import shapes
from trundle.worlds.obstacles import Obstacles

RING = shapely.box(-4, -4, 0, 0).difference(shapely.box(-3, -3, -1, -1))
OBSTACLES = Obstacles(
    circles=[(2, 2, 1), (-2, 3, 0.1), (4, 0, 0.2)],
    boxes=[(1, -1, 3, -3)],
    polygons=[[(-4, 1), (-4, 4), (-3, 2), (-1, 1)]],
    wkt=[RING.wkt, "LINESTRING (0 4, 3 4.5, 4 3)"],
)
PARTS = OBSTACLES.parts()
GEOMETRY = [shapely.Point(x, y).buffer(r, 256) for x, y, r in OBSTACLES.circles] + OBSTACLES.outlines()
UNION = shapely.union_all(GEOMETRY)
POSES = np.random.default_rng(0).uniform([-5, -5, -np.pi], [5, 5, np.pi], (300, 3))


def test_clearance_is_the_distance_to_the_nearest_obstacle():
    for x, y, _ in POSES:
        assert shapes.clearance(PARTS, x, y) == pytest.approx(UNION.distance(shapely.Point(x, y)), abs=1e-4)


@pytest.mark.parametrize("margin", [0.0, 0.4])
def test_touches_counts_obstacles_not_edges(margin):
    for x, y, angle in POSES:
        end = x + angle * np.cos(9 * angle), y + angle * np.sin(9 * angle)
        expected = (shapely.distance(GEOMETRY, shapely.LineString([(x, y), end])) <= margin).sum()
        assert shapes.touches(PARTS, x, y, *end, margin) == expected


@pytest.mark.parametrize("body", [(0.0, 0.0, 0.4), (0.6, 0.3, 0.0), (0.5, 0.2, 0.1)])
def test_a_body_overlaps_what_shapely_says(body):
    length, width, radius = body
    core = shapely.box(-length, -width, length, width) if length else shapely.Point(0, 0)
    for x, y, heading in POSES:
        if shapes.clearance(PARTS, x, y) > 0:
            placed = affinity.translate(affinity.rotate(core, heading, (0, 0), use_radians=True), x, y)
            assert shapes.overlaps(PARTS, x, y, heading, *body) == (UNION.distance(placed) <= radius)


@pytest.mark.parametrize("angles", [np.linspace(-np.pi, np.pi, 90, endpoint=False), np.linspace(1.1, -1.1, 64)])
def test_beams_stop_at_the_first_outline(angles):
    for x, y, heading in POSES[:60]:
        ranges = np.full(len(angles), 6, np.float32)
        inside = rays.scan_shapes(PARTS, x, y, heading, rays.fan(angles), 6.0, ranges)
        assert inside == UNION.contains(shapely.Point(x, y))
        if not inside:
            lines = shapely.linestrings([[(x, y), (x + 6 * np.cos(a), y + 6 * np.sin(a))] for a in angles + heading])
            expected = shapely.distance(shapely.intersection(lines, UNION), shapely.Point(x, y))
            np.testing.assert_allclose(ranges, np.nan_to_num(expected, nan=6), atol=2e-3)
