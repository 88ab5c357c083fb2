"""Headers, bare columns, axes and clocks: each table holds one walk of 6 m east and 4 m north, in 20 s."""

import math

import numpy as np
import pytest

from trundle.core.errors import UserError
from trundle.formats.identify import inspect_file
from trundle.formats.routes import read_routes
from trundle.formats.tracks import read_track

T = np.arange(41) / 2
X, Y = 1.25 + np.minimum(T / 2, 6), 2.5 + np.maximum(T / 2 - 6, 0)
ZERO, ONE, WOBBLE = 0 * T, 0 * T + 1, 0.004 * np.sin(7 * T)


@pytest.fixture
def table(tmp_path):
    def write(header, *columns, separator=","):
        rows = (separator.join(map(str, row)) for row in zip(*(np.asarray(c).tolist() for c in columns), strict=True))
        (tmp_path / "t.txt").write_text("\n".join([header, *rows]), encoding="utf-8")
        return tmp_path / "t.txt"

    return write


def is_the_walk(path, timed=False):
    [route] = inspect_file(path).content
    np.testing.assert_allclose(route.points, np.column_stack([X, Y]), atol=1e-6)
    assert route.times == (pytest.approx(T, abs=1e-5) if timed else None)
    return True


@pytest.mark.parametrize(
    ("name", "metres"),
    [
        *((name, 1) for name in ("odom_{}", "Robot {}", "base_link.{}", "pos{}", "{}_map", "position[{}]", "{} [m]")),
        *((name, 1) for name in ("/odom/pose/pose/position/{}", "p_RS_R_{} [m]", "{}-coordinate", "{} (Meters)")),
        *((name, 0.3048) for name in ("{}_feet", "{} (ft.)", "odom_{}_ft", "{} in feet", "{} (′)")),
        *((name, 0.0254) for name in ("{} (in)", "{}_in", "{} [inches]", "{} (in inches)")),
        *((name, 0.001) for name in ("{} millimetres", "{}mm", "mm_{}", "{}_Millimeters")),
        *[("{}/cm", 0.01), ("{} (yd)", 0.9144), ("{} [µm]", 1e-6), ("{}_km", 1000)],
    ],
)
@pytest.mark.parametrize("axes", ["xy", "XY"])
def test_prefixes_and_units(table, name, metres, axes):
    x, y = map(name.format, axes)
    assert is_the_walk(table(f"vel_x,vel_y,{y},{x},battery", T, T, Y / metres, X / metres, ONE))


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Time (min)", [T / 60]),
        ("elapsed_milliseconds", [T * 1000]),
        ("ros_time,lap_time", [T + 1.7e9, T % 3]),
        ("stamp.sec,stamp.nanosec", [T // 1, T % 1 * 1e9]),
        ("secs,nsecs", [T // 1, T % 1 * 1e9]),
        ("date time", [[f"2024-03-01 10:00:{t:04.1f}" for t in T]]),
        ("time", [[f"{(23 + (t >= 10)) % 24:02}:{59 * (t < 10):02}:{(50 + t) % 60:04.1f}" for t in T]]),
        ("time,frame,id", [T, 2 * T, ONE]),
        ("time,tracking,num_people", [T, T % 2, T % 3]),
        ("time,left,right", [T, ONE, ONE]),
        ("# 4 fps\nframe", [4 * T]),
    ],
)
def test_clocks(table, header, columns):
    assert is_the_walk(table(f"{header},x,y", *columns, X, Y), timed=True)


@pytest.mark.parametrize(
    "note",
    [
        "# units: cm\nx,y",
        "Positions are in centimeters\nx,y",
        "# x, y in cm",
        "x_cm,y (cm)\ncm,cm",
        "# columns: x cm y cm",
    ],
)
@pytest.mark.parametrize("separator", ", ")
def test_a_unit_above_the_rows(table, note, separator):
    assert is_the_walk(table(note, X * 100, Y * 100, separator=separator))


@pytest.mark.parametrize("note", ["# my route", "Morning run", "# lidar height in cm\nx,y", "Route in yard 3\nx,y"])
def test_a_title_is_no_header_or_unit(table, note):
    assert is_the_walk(table(note, X, Y))


def test_quoted_cells_hold_separators_quotes_and_lines(table):
    notes = ['"stop, ""here""\n# 3,4\n\n7,8,9"'] + ["ok"] * 40
    assert is_the_walk(table('"a\nnote",x,y', notes, X, Y))
    with pytest.raises(UserError, match=r"Line 46 .* 'n/a'"):
        read_routes(table("note,x,y", [*notes, "end"], [*X, "n/a"], [*Y, 1]))
    with pytest.raises(UserError, match=r"Line 4 .* quote"):
        read_routes(table("x,y,note", X, Y, ["a", "b", '"c', *"d" * 38]))


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("a,b", [X, Y], "columns a, b, and needs both x and y; name"),
        ("time,speed", [T, X], "columns time, speed"),
        ("t,a,b,c,d,e,f,g", [T, X, Y, ZERO, ZERO, ZERO, ZERO, ONE], "columns t, a, b"),
        ("vel_x,vel_y", [X, Y], "needs both"),
        ("odom_x,odom_y,gt_x,gt_y", [X, Y, Y, X], "odom_x, odom_y or gt_x, gt_y"),
        ("x,y,x,y", [X, Y, Y, X], "twice"),
        ("x_furlongs,y_furlongs", [X, Y], "x_furlongs"),
        ("x (ticks),y (ticks)", [X, Y], "no unit of length"),
        ("pixel_x,pixel_y", [X, Y], "no unit of length"),
        ("x_mm,y", [X, Y], "'y' .* no unit"),
        ("t (ticks),x,y", [T, X, Y], "no unit of time"),
        ("sim_time,wall_time,x,y", [T, 2 * T, X, Y], "several times"),
        ("x,y", [T, X, Y], "names 2 columns .* have 3"),
        ("gps_lat,gps_lon", [X, Y], "latitude"),
        ("x (°),y (°)", [X, Y], "latitude"),
        ("", [48 + X / 1e5, 11 + Y / 1e5], "latitude"),
        ("", [T, X, Y, ONE], "4 columns"),
        ("", [T, ZERO, X, Y], "4 columns"),
        ("", [ONE, 2 * T, X, Y], "4 columns"),
        ("", [T, X, Y, ZERO, ONE, WOBBLE], "6 columns"),
        ("", [T, 12 * ONE, ONE, ZERO, X, Y, ZERO, ONE], "8 columns"),
        ("", [T, X, Y] * 4, "12 columns"),
        ("", [T, X, Y, Y, ZERO, ZERO, ZERO, ONE], "which way is up"),
        ("# 25 fps\n# 30 fps\nframe,x,y", [T, X, Y], "25 and 30"),
    ],
)
def test_nothing_is_guessed(table, header, columns, message):
    with pytest.raises(UserError, match=message):
        inspect_file(table(header, *columns))


def test_a_comma_that_could_group_thousands(table):
    with pytest.raises(UserError, match=r"Line 3 .* '1,250' .* decimals or thousands"):
        read_routes(table("x_mm\ty_mm", [750, "1,250"], [0, 0], separator="\t"))


@pytest.mark.parametrize("pitch", [0, 0.3])
def test_a_cameras_axes(table, pitch):
    down, ahead = WOBBLE * (pitch == 0) - Y * math.sin(pitch), Y * math.cos(pitch)
    assert is_the_walk(table("", T, X, down, ahead, ZERO, ZERO, ZERO, ONE, separator=" "), timed=True)
    assert is_the_walk(table("x,y,z", X, down, ahead))


def test_ramps_and_kitti_with_z_up(table):
    assert is_the_walk(table("", T, X, Y, 0.2 * Y, ZERO, ZERO, ZERO, ONE), timed=True)
    assert is_the_walk(table("", ONE, ZERO, ZERO, X, ZERO, ONE, ZERO, Y, ZERO, ZERO, ONE, WOBBLE))
    assert inspect_file(table("x,y,z", T, ZERO, 0.2 * T)).summary["length_m"] == 20


@pytest.mark.parametrize("note", ["# framerate: 16 fps", "#framerate:\t16.00", "# FPS = 16", "% 16 frames per second"])
@pytest.mark.parametrize("header", ["# ID FR X/cm Y/cm Z/cm", "person frame x_cm y_cm height"])
def test_a_stated_frame_rate(table, note, header):
    path = table(f"{note}\n{header}", ONE, 16 * T, 100 * X, 100 * Y, 171 * ONE, separator=" ")
    assert is_the_walk(path, timed=True) and read_routes(path)[0].walked


def test_frames_with_no_rate_give_no_times(table):
    with pytest.warns(UserWarning, match="framerate: 25"):
        assert is_the_walk(table("id,frame,x,y", ONE, 2 * T, X, Y))


def test_people_with_names(table):
    routes = read_routes(table("t,person,x,y", [0, 0, 2, 3], ["a", "b", "a", "b"], [0, 5, 1, 8], [0] * 4))
    assert [(route.length_m, route.times[-1]) for route in routes] == [(1, 2), (3, 3)]


def test_a_tracks_widths(table):
    assert read_track(table("x_cm,y_cm,track width (cm)", X, Y, 80 * ONE)).left == pytest.approx(0.4 * ONE)
    assert inspect_file(table("", [0, 4, 4, 0], [0, 0, 4, 4], [1] * 4, [1] * 4)).summary["width_m"] == [2, 2]
    with pytest.raises(UserError, match="nothing shows"):
        read_track(table("", T, X, Y, ONE))


@pytest.mark.parametrize("kinds", [("ODOM", "FLASER"), ("FLASER",), ("ROBOTLASER1",)])
def test_a_carmen_log(tmp_path, kinds):
    forms = {
        "ODOM": "ODOM {x} {y} 0 0.5 0 0",
        "FLASER": "FLASER 3 7 8 9 {x} {y} 0 {x} {y} 0",
        "ROBOTLASER1": "ROBOTLASER1 0 -1.5 3 1.5 50 0.1 0 3 7 8 9 1 4 0 0 0 {x} {y} 0 0.5 0 1 1 0",
    }
    lines = ["# CARMEN Logfile", "PARAM robot_width 0.5 nohost 0"]
    lines += [f"{forms[k].format(x=x, y=y)} {1e9 + t} host {t}" for t, x, y in zip(T, X, Y, strict=True) for k in kinds]
    (path := tmp_path / "a.log").write_text("\n".join([*lines, lines[2][:-8]]))
    with pytest.warns(UserWarning, match="cut off"):
        assert is_the_walk(path, timed=True)
    path.write_text("\n".join([*lines[:2], lines[2][:-8], *lines[2:]]))
    with pytest.raises(UserError, match="Line 3"):
        read_routes(path)
