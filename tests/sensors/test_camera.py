import math

import numpy as np
import pytest

from trundle.core import records
from trundle.core.rng import keys
from trundle.sensors.camera.lens import Lens, project
from trundle.sensors.camera.looks import make_appearances
from trundle.sensors.camera.render import render
from trundle.worlds.tracks.road import COURSE, POSE

DONKEY = (0.0, 0.21, math.radians(15), 0.0, 0.0, 60.0, 0.0)
STRAIGHT = np.array([[(x / 10, 0, 0.625, 0.625) for x in range(-20, 200)]], np.float32)


def shoot(y=0.0, lens=DONKEY, variety="plain", count=1, cone=None, clutter=0.0, marking="line", **fields):
    appearances = make_appearances(keys(np.arange(count)), lens, variety, clutter, [marking])
    for name, value in fields.items():
        appearances[name] = value
    cars, courses = np.zeros(count, POSE), np.zeros(count, COURSE)
    cars["y"], courses["points"], courses["spacing"] = y, STRAIGHT.shape[1], 0.1
    if cone:
        courses["cone_count"], courses["cones"][:, 0] = 1, cone
    out = np.empty((count, 120, 160, 3), np.uint8)
    return render(cars, np.zeros(count, int), courses, appearances, STRAIGHT, out).astype(float)


def yellow(row):
    """The share of each pixel that the plain look's paint covers."""
    return np.clip((row[:, 0] - row[:, 2] - 12) / (128 - 12), 0, 1)


def middle(weights):
    return (weights * np.arange(len(weights))).sum() / weights.sum()


@pytest.mark.parametrize("y", [0.0, 0.1, -0.2])
def test_the_line_has_the_place_and_width_of_a_pinhole_projection(y):
    pitch = math.radians(15)
    depth = 0.21 / (math.sin(pitch) + 50.5 / 60 * math.cos(pitch))
    paint = yellow(shoot(y)[0, 110])
    assert middle(paint) == pytest.approx(79.5 + 60 * y / depth, abs=0.3)
    assert paint.sum() == pytest.approx(60 * 0.036 / depth, abs=0.5)


def test_the_horizon_is_where_unity_has_it():
    column = shoot()[0, :, 5]
    assert 44 <= np.flatnonzero(column[:, 2] < 128)[0] <= 46


def test_edge_lines_lie_half_a_metre_to_each_side():
    pitch = math.radians(15)
    aside = 60 * 0.5 * (math.sin(pitch) + 10.5 / 60 * math.cos(pitch)) / 0.21
    white = np.clip(shoot()[0, 70, :, 2] - 140, 0, None)
    assert middle(white[:80]) == pytest.approx(79.5 - aside, abs=0.6)
    assert 80 + middle(white[80:]) == pytest.approx(79.5 + aside, abs=0.6)


def test_projection_undoes_a_rolled_and_distorted_lens():
    lens = (0.0, 0.25, 0.3, 0.1, 0.0, 80.0, 0.25)
    picture = shoot(0.15, lens, verge=0.3, patch=0.3)[0]
    record = np.array([lens], records.dtype(Lens))[0]
    path = np.array([project(record, ahead, -0.15, 0.0)[:2] for ahead in np.linspace(2, 0.1, 400)])
    for row in (70, 90, 110):
        expected = np.interp(row, path[:, 1], path[:, 0])
        assert middle(yellow(picture[row]) ** 2) == pytest.approx(expected, abs=0.7)


def test_dashes_leave_gaps_of_the_right_share():
    picture = shoot(dash_period=0.1, dash_duty=0.5)[0]
    rows = np.arange(70, 120)
    ahead = 0.21 / np.tan(math.radians(15) + np.arctan((rows - 59.5) / 60))
    painted = yellow(picture[rows, 80])
    assert painted.min() < 0.05 and painted.max() > 0.95
    assert np.average(painted, weights=-np.gradient(ahead)) == pytest.approx(0.5, abs=0.1)


def test_a_cone_stands_where_it_is_put():
    rows, columns = np.nonzero(np.abs(shoot(cone=(0.8, 0.3, 0.05)) - shoot())[0].max(axis=2) > 20)
    depth = 0.8 * math.cos(math.radians(15)) + 0.21 * math.sin(math.radians(15))
    assert columns.mean() == pytest.approx(79.5 - 60 * 0.3 / depth, abs=1)
    assert rows.max() == pytest.approx(60, abs=1.5)  # The optical axis meets the ground 0.78 m ahead.
    assert np.array_equal(shoot(cone=(-0.5, 0.0, 0.05)), shoot())


def test_clutter_stands_beside_the_road_and_never_on_it():
    change = np.abs(shoot(count=24, clutter=1.0) - shoot(count=24)).max(axis=(0, 3))
    assert change[:45].mean() > 20
    assert not change[80:, 30:130].any()


def test_each_edge_has_its_colour_and_there_is_no_line_between():
    row = shoot(marking="edges", edge=(1, 0, 0), other_edge=(0, 0, 1))[0, 65]
    pitch = math.radians(15)
    aside = 60 * 0.625 * (math.sin(pitch) + 5.5 / 60 * math.cos(pitch)) / 0.21
    assert (row[:, 0].argmax(), row[:, 2].argmax()) == pytest.approx((79.5 - aside, 79.5 + aside), abs=1.5)
    assert np.ptp(row[40:120], axis=0).max() < 40


def test_a_wall_stands_on_the_road_s_edge_at_its_height():
    picture = shoot(marking="walls", walls=(0, 0, 1), wall_height=0.15)[0]
    rows = np.flatnonzero((picture[:, 20, 2] > 128) & (picture[:, 20, 0] < 60))
    pitch, depth = math.radians(15), 0.625 * 60 / 59.5  # At which column 20 looks 0.625 m to the left.
    top, foot = (59.5 + 60 * (below / depth - math.sin(pitch)) / math.cos(pitch) for below in (0.06, 0.21))
    assert (rows.min(), rows.max()) == pytest.approx((top + 0.5, foot - 0.5), abs=1)


def test_furniture_stands_beside_the_road_and_never_on_it():
    change = np.abs(shoot(count=24, furniture=1.0) - shoot(count=24)).max(axis=(0, 3))
    assert change[:45].mean() > 20 and not change[70:].any()


def test_a_picture_can_be_moved_to_where_a_camera_beside_it_would_be():
    from trundle.perception.adaptation import seen_from
    from trundle.sensors.camera.config import Camera

    horizon, turned = 59.5 - 60 * math.tan(math.radians(15)), (*DONKEY[:4], 0.2, *DONKEY[5:])
    grey = {"verge": 0.3, "patch": 0.3}
    warped, true = seen_from(shoot(**grey)[0], 0.1, 0.2, horizon, Camera()), shoot(0.1, turned, **grey)[0]
    for row in (70, 90, 110):
        assert middle(yellow(warped[row]) ** 2) == pytest.approx(middle(yellow(true[row]) ** 2), abs=0.7)


@pytest.mark.parametrize("variety", ["varied", "wild", "real"])
def test_an_appearance_depends_on_its_own_key_alone(variety):
    many = shoot(variety=variety, count=12, clutter=0.5)
    assert np.array_equal(many[:3], shoot(variety=variety, count=3, clutter=0.5))
    assert many.mean(axis=(1, 2, 3)).std() > 10
