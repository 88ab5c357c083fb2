"""Routes, tracks and BARN worlds."""

import numpy as np
import pytest

from trundle.core.errors import UserError
from trundle.formats.barn import read_barn
from trundle.formats.routes import read_routes
from trundle.formats.tracks import read_track

WALK = [(0.0, 1.5, 1.0), (0.4, 4.5, 5.0), (0.8, 4.5, 7.0)]
SQUARE = np.array([[0, 0], [4, 0], [4, 4], [0, 4]], float)


def write(folder, header, rows):
    (folder / "file.txt").write_text(header + "".join(f"{row}\n" for row in rows))
    return folder / "file.txt"


@pytest.mark.parametrize(
    ("header", "row", "timed"),
    [
        ("# timestamp tx ty tz qx qy qz qw\n", "{unix} {x} {y} 0 0 0 0 1", True),
        ("", "{unix} {x} {y} 0.1 0 0 0.6 0.8", True),
        ("", "1 0 0 {x} 0 1 0 9 0 0 1 {y}", False),
        ("", "{frame}.0\t7.0\t{x}\t{y}", True),
        ("frame,id,x,y\n", "{frame},7,{x},{y}", True),
        ("", "{frame} 7 {x} 0 {y} 0.3 0 0.1", True),
        ("", "{x},{y}", False),
        ("id,Northing,Easting\n", "{frame},{y},{x}", False),
        ("time_ms,x,y\n", "{ms},{x},{y}", True),
        ("%time,field.pose.position.x,field.pose.position.y,field.twist.linear.x\n", "{ns},{x},{y},0", True),
    ],
)
def test_route_formats(tmp_path, header, row, timed):
    rows = [
        row.format(x=x, y=y, unix=1.7e9 + t, ns=int(1.7e18 + t * 1e9), ms=t * 1000, frame=round(780 + 25 * t))
        for t, x, y in WALK
    ]
    [route] = read_routes(write(tmp_path, header, rows))
    assert (route.points.tolist(), route.length_m) == ([[x, y] for _, x, y in WALK], 7)
    assert route.times == (pytest.approx([0, 0.4, 0.8], abs=1e-5) if timed else None)


def test_people_are_told_apart(tmp_path):
    routes = read_routes(write(tmp_path, "", ["0 2 0.5 0", "0 1 5 5", "10 1 5 6", "10 2 3.5 0"]))
    assert [route.length_m for route in routes] == [1, 3]


def test_utm_keeps_centimetres_and_time_never_runs_back(tmp_path):
    rows = [f"{t},451230.0,{5411000 + y}" for t, y in [(5, 0), (6, 0.01), (6, 0.01), (5.5, 0.02), (7, 0.03)]]
    [route] = read_routes(write(tmp_path, "t,x,y\n", rows))
    assert (route.times.tolist(), route.length_m) == ([0, 1, 1, 2], pytest.approx(0.03))


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("", ["0.1,2,3", "0.2,3,4"], "nothing shows which are x and y"),
        ("lat,lon\n", ["48.1,11.5", "48.2,11.5"], "latitude"),
        ("x,y\n", ["1,2"], "two points"),
        ("x,y\n", ["1,2", "1e300,2"], "Line 3 .* beyond"),
    ],
)
def test_a_route_is_not_guessed_at(tmp_path, header, rows, message):
    with pytest.raises(UserError, match=message):
        read_routes(write(tmp_path, header, rows))


@pytest.mark.parametrize("header", ["", "# x_m, y_m, w_tr_right_m, w_tr_left_m\n"])
def test_a_table_track(tmp_path, header):
    track = read_track(write(tmp_path, header, [f"{x}, {y}, 1.0, 0.5" for x, y in SQUARE]), scale=0.5)
    assert (track.closed, track.length_m, track.right[0], track.left[0]) == (True, 8, 0.5, 0.25)


def ring(angles, radius):
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize("slant", [0, 0.1, 0.4])
@pytest.mark.parametrize(("direction", "left", "right"), [(1, 1, 2), (-1, 2, 1)])
def test_borders_are_measured_square_across(tmp_path, direction, left, right, slant):
    angles = np.linspace(0, 2 * np.pi, 201)[[0, 1, *range(1, 201)]]
    rows = np.hstack([ring(angles, 5), ring(angles + slant, 4), ring(angles - slant, 7)])[::direction]
    np.save(tmp_path / "t.npy", rows)
    np.savetxt(tmp_path / "t.csv", rows[:, ::-1], header="outer_y outer_x inner_y inner_x center_y center_x")
    for path in ((tmp_path / "t.npy").rename(tmp_path / "T.NPY"), tmp_path / "t.csv"):
        track = read_track(path)
        assert (len(track.points), track.closed) == (200, True)
        np.testing.assert_allclose([track.left, track.right], [[left] * 200, [right] * 200], atol=2e-3)


def test_the_width_holds_at_a_crossing_and_at_open_ends(tmp_path):
    def eight(at, offset):
        centre, ahead = 20 * np.sin(at) + 10j * np.sin(2 * at), 20 * np.cos(at) + 20j * np.cos(2 * at)
        line = centre + 1j * offset * ahead / np.abs(ahead)
        return np.column_stack([line.real, line.imag])

    at = np.linspace(-0.5, 4, 900)
    np.save(tmp_path / "t.npy", np.hstack([eight(at, 0), eight(at + 0.01, 0.5), eight(at - 0.01, -0.3)]))
    track = read_track(tmp_path / "t.npy")
    np.testing.assert_allclose([track.left, track.right], [[0.5] * 900, [0.3] * 900], atol=0.01)


def test_a_straight_track_is_open(tmp_path):
    track = read_track(write(tmp_path, "x,y\n", ["0,0", "1,0", "2,0"]))
    assert (track.closed, track.length_m, track.left) == (False, 2, None)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (SQUARE[[0, 1, 1, 0]], r"t\.npy has 2 distinct points"),
        (np.zeros((0, 6)), "0 distinct points"),
        (np.zeros(5), "shape"),
        (SQUARE * [[1], [1], [np.nan], [1]], "Row 3 .* NaN"),
        (np.hstack([SQUARE, -np.ones((4, 2))]), "Row 1 .* width"),
        (np.array([{}]), "plain numbers"),
    ],
)
def test_a_bad_track_is_refused(tmp_path, array, message):
    np.save(tmp_path / "t.npy", array)
    with pytest.raises(UserError, match=message):
        read_track(tmp_path / "t.npy")


def test_an_array_is_refused_by_its_header(tmp_path):
    with (tmp_path / "t.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**11, 6)})
    with pytest.raises(UserError, match="under 128 MB"):
        read_track(tmp_path / "t.npy")


def test_a_barn_folder(tmp_path):
    shape = "<link><collision><geometry><cylinder><radius>0.075</radius></cylinder></geometry></collision></link>"
    model = f"<model><pose>-1 6 0 0 0 0</pose>{shape}</model>"
    for index in (10, 2):
        (tmp_path / f"world_{index}.world").write_text(f"<sdf><world>{model}<state>{model}</state></world></sdf>")
    with pytest.raises(UserError, match=r"path_files/path_2\.npy"):
        read_barn(tmp_path)
    (tmp_path / "path_files").mkdir()
    for index in (10, 2):
        np.save(tmp_path / "path_files" / f"path_{index}.npy", [[15.5, 0], [15.5, 20]])
    worlds = read_barn(tmp_path)
    assert [world.index for world in worlds] == [2, 10]
    assert (worlds[0].cylinders.tolist(), worlds[0].path_length) == ([[-1, 6, 0.075]], pytest.approx(10))


def test_a_barn_archive(tmp_path):
    arrays = {
        "world": [1, 0, 1],
        "x": [1, 2, 3],
        "y": [4, 5, 6],
        "radius": [1, 1, 1],
        "path_length": [10, 11],
    }
    arrays |= {"path_world": [0, 1], "path_xy": [[0, 0], [1, 1]], "start": [0, 0, 1]}
    np.savez(tmp_path / "w.npz", **arrays)
    with pytest.raises(UserError, match="no array `goal`"):
        read_barn(tmp_path / "w.npz")
    np.savez(tmp_path / "w.npz", **arrays, goal=[0, 9])
    world = read_barn(tmp_path / "w.npz")[1]
    assert (world.cylinders.tolist(), world.path_length, world.goal) == ([[1, 4, 1], [3, 6, 1]], 11, (0, 9))


def test_a_time_is_not_taken_for_a_position(tmp_path):
    (tmp_path / "r.csv").write_text("time,x,y\n0,5,\n1,6,\n")
    with pytest.raises(UserError, match=r"Line 2 .* nothing in column 3"):
        read_routes(tmp_path / "r.csv")
