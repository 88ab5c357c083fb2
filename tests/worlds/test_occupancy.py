"""Occupancy grids, against Shapely."""

import numpy as np
import pytest
import shapely
from shapely import affinity

from trundle.core import rng
from trundle.sensors import rays
from trundle.worlds import occupancy

BLOCKED = np.random.default_rng(0).random((40, 60)) < 0.02
ORIGIN = (500_000.0, -3.0, 0.7)
GRID = occupancy.make_grid(BLOCKED, 0.1, ORIGIN)


def place(geometry, x, y, heading):
    return affinity.translate(affinity.rotate(geometry, heading, (0, 0), use_radians=True), x, y)


CELLS = [shapely.box(c / 10, r / 10, c / 10 + 0.1, r / 10 + 0.1) for r, c in np.argwhere(BLOCKED)]
WALLS = place(shapely.union_all([*CELLS, shapely.box(-9, -9, 15, 15) - shapely.box(0, 0, 6, 4)]), *ORIGIN)
POINTS = shapely.get_coordinates(
    place(shapely.multipoints(np.random.default_rng(1).uniform(-0.3, [6.3, 4.3], (300, 2))), *ORIGIN)
)


def test_beams_stop_at_the_first_blocked_cell():
    angles = np.linspace(-3, 3, 50)
    for heading, (x, y) in enumerate(POINTS[:30]):
        ranges = np.full(len(angles), 3, np.float32)
        rays.scan_grid(GRID, x, y, float(heading), rays.fan(angles), ranges)
        directions = np.column_stack([np.cos(angles + heading), np.sin(angles + heading)])
        lines = shapely.linestrings([[(x, y), (x + 3 * cos, y + 3 * sin)] for cos, sin in directions])
        expected = np.nan_to_num(shapely.distance(shapely.intersection(lines, WALLS), shapely.Point(x, y)), nan=3)
        np.testing.assert_allclose(ranges, expected, atol=1e-4)
        np.testing.assert_allclose([occupancy.cast(GRID, x, y, *d, 3.0) for d in directions], expected, atol=1e-4)


@pytest.mark.parametrize("direction", [(1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0)])
def test_a_ray_along_the_side_of_a_cell_reaches_the_wall(direction):
    empty = occupancy.make_grid(np.zeros((10, 10), bool), 1.0)
    assert occupancy.cast(empty, 5.0, 5.0, *direction, 20.0) == pytest.approx(5.0, abs=1e-4)


@pytest.mark.parametrize("body", [(0.0, 0.0, 0.2), (0.25, 0.15, 0.0), (0.2, 0.1, 0.05)])
def test_a_body_overlaps_what_shapely_says(body):
    length, width, radius = body
    core = shapely.box(-length, -width, length, width) if length else shapely.Point(0, 0)
    for heading, (x, y) in enumerate(POINTS):
        expected = WALLS.distance(place(core, x, y, heading)) <= radius
        assert occupancy.overlaps(GRID, x, y, float(heading), *body) == expected


def test_places_are_drawn_where_the_body_fits_and_a_route_exists():
    blocked = np.zeros((30, 60), bool)
    blocked[3:, 30] = True  # A wall at x = 3, with a gap of 0.3 m.
    grid = occupancy.make_grid(blocked, 0.1)
    places, stream = occupancy.find_places(grid, 0.2, 0.4), rng.keys(0)
    sides = set()
    for _ in range(50):
        x, y = occupancy.draw_place(grid, places, stream)
        found, far_x, far_y = occupancy.draw_place_near(grid, places, stream, x, y, 1.0, 5.0, 0.4)
        assert found and (x < 3) == (far_x < 3) and np.hypot(far_x - x, far_y - y) >= 1
        assert not occupancy.overlaps(grid, x, y, 0.0, 0.0, 0.0, 0.38)
        sides.add(x < 3)
    assert sides == {True, False}
