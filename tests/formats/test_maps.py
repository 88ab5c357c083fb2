import json
import math

import numpy as np
import pytest
from PIL import Image

from trundle.core.errors import UserError
from trundle.formats.maps import read_map
from trundle.formats.movingai import read_scenarios

KEYS = {"image": "m.png", "resolution": 0.05, "origin": "[1, 2, 0]", "negate": 0}
KEYS |= {"occupied_thresh": 0.65, "free_thresh": 0.196}
GREYS = np.array([[0, 50, 128, 205, 254]], np.uint8)
GRID = "type octile\nheight 2\nwidth 4\nmap\n.G@O\nTSW.\n"


def save(folder, pixels=GREYS, file="m.png", **keys):
    Image.fromarray(pixels).save(folder / file)
    lines = [f"{key}: {value}\n" for key, value in (KEYS | {"image": file} | keys).items() if value is not None]
    (folder / "m.yaml").write_text("".join(lines), encoding="utf-8")
    return folder / "m.yaml"


@pytest.mark.parametrize(
    ("keys", "cells"),
    [
        ({}, [100, 100, -1, -1, 0]),
        ({"negate": 1}, [0, -1, -1, 100, 100]),
        ({"negate": "True"}, [0, -1, -1, 100, 100]),
        ({"mode": "Scale", "free_thresh": 0.1, "occupied_thresh": 0.9}, [100, 88, 50, 12, 0]),
        ({"mode": "raw", "negate": 1}, [0, 50, -1, -1, -1]),
    ],
)
@pytest.mark.parametrize("file", ["m.png", "m.pgm", "m.bmp"])
def test_modes(tmp_path, keys, cells, file):
    assert read_map(save(tmp_path, file=file, **keys)).cells.tolist() == [cells]


def test_colour_alpha_and_depth(tmp_path):
    rgba = np.array([[[255, 0, 0, 255], [254, 254, 254, 255], [254, 254, 254, 9], [205, 205, 205, 255]]])
    assert read_map(save(tmp_path, rgba.astype(np.uint8))).cells.tolist() == [[100, 0, -1, -1]]
    assert read_map(save(tmp_path, GREYS.astype(np.uint16) * 257)).cells.tolist() == [[100, 100, -1, -1, 0]]


def test_colours_are_weighed_as_nav2_weighs_them(tmp_path):
    """0.299 R + 0.587 G + 0.114 B, where the mean would make 85, 85, 85, 170 and 125."""
    colours = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0], [60, 60, 255]]], np.uint8)
    assert read_map(save(tmp_path, colours)).cells.tolist() == [[100, -1, 100, 0, 100]]
    assert read_map(save(tmp_path, colours, mode="raw")).cells.tolist() == [[76, -1, 29, -1, 82]]


def test_a_bare_picture_needs_its_scale(cli, tmp_path):
    plan = np.full((120, 160), 255, np.uint8)
    plan[:80, 78:82] = 0
    through_yaml = save(tmp_path, plan, file="plan.png", origin="[0, 0, 0]")
    score = ("eval", "pretrained:turtlebot4", "--episodes", 2, "--json", "--env.map")
    for command in ((*score, tmp_path / "plan.png"), ("inspect", tmp_path / "plan.png", "--kind", "map")):
        result = cli(*command)  # The policy's own settings hold a `cell_m`, which is no scale for this picture.
        assert (result.code, "--env.pixel_m" in result.err) == (2, True)
    lengths = [
        json.loads(cli(*score, *flags).out)["mean_length_m"]
        for flags in ([through_yaml], [tmp_path / "plan.png", "--env.pixel_m", 0.05])
    ]
    assert lengths[0] == lengths[1] > 1
    summary = json.loads(cli("inspect", tmp_path / "plan.png", "--pixel-m", 0.1, "--json").out)
    assert (summary["size_m"], summary["occupied"], summary["unknown"]) == ([16, 12], 320, 0)
    for path, scale in ((through_yaml, 0.1), (tmp_path / "plan.png", "nan"), (tmp_path / "plan.png", 0)):
        assert cli("inspect", path, "--env.pixel_m", scale).code == 2


def test_grey_205_stays_unknown_unless_the_file_is_obeyed(tmp_path):
    path = save(tmp_path, free_thresh=0.25)
    with pytest.warns(UserWarning, match="1 cells of grey 205.*obey_free_thresh"):
        assert read_map(path).cells[0, 3] == -1
    assert read_map(path, obey_free_thresh=True).cells[0, 3] == 0


def test_rows_count_from_the_bottom_and_yaw_turns_about_the_origin(tmp_path):
    grid = read_map(save(tmp_path, np.array([[0], [254]], np.uint8), origin=f"[1, 2, {math.pi / 2}]"))
    assert grid.blocked.tolist() == [[False], [True]]
    np.testing.assert_allclose(grid.to_world([0.025, 0.075]), [0.925, 2.025])


@pytest.mark.parametrize(
    "keys",
    [
        {"resolution": "5e-2"},
        {"resolution": "0,05"},
        {"origin": "[1.0, 2.0, -nan]"},
        {"image": "/home/someone/maps/Büro 1.PNG"},
        {"image": r"C:\maps\büro 1.png"},
        {"image": "../elsewhere/Büro 1.PNG"},
    ],
)
def test_files_as_people_save_them(tmp_path, keys):
    text = save(tmp_path, file="Büro 1.PNG", **keys).read_text(encoding="utf-8")
    (tmp_path / "M.YAML").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    grid = read_map(tmp_path / "M.YAML")
    assert (grid.resolution, grid.origin, grid.cells.tolist()) == (0.05, (1, 2, 0), [[100, 100, -1, -1, 0]])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resolution": None}, "no `resolution`"),
        ({"resolution": 0}, "`resolution` .* is '0'"),
        ({"resolution": "[1]"}, "`resolution` .* list"),
        ({"origin": "[1, 2]"}, "`origin` .* three numbers"),
        ({"origin": "[1, 2"}, "not valid YAML"),
        ({"origin": "[" * 5000}, "limit of 100 brackets"),
        ({"mode": "ternary"}, "trinary"),
        ({"free_thresh": 0.9}, "swap"),
        ({"image": "gone.pgm"}, "gone.pgm, which does not exist; set `image` to one of m.png"),
        ({"image": "m.yaml"}, "no picture"),
    ],
)
def test_mistakes_are_named(tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        read_map(save(tmp_path, **keys))


def test_an_image_points_to_its_yaml(tmp_path):
    with pytest.raises(UserError, match=r"give .*m\.yaml"):
        read_map(save(tmp_path).with_suffix(".png"))


@pytest.mark.parametrize("side", [9000, 90_000])
def test_a_huge_map_is_refused_by_its_header(tmp_path, side):
    (tmp_path / "big.pgm").write_bytes(b"P5 %d %d 255 " % (side, side))
    (tmp_path / "big.map").write_text(f"type octile\nheight {side}\nwidth {side}\nmap\n")
    for path in (save(tmp_path, image="big.pgm"), tmp_path / "big.map"):
        with pytest.raises(UserError, match="limit of 64,000,000"):
            read_map(path)


def test_movingai_grid_and_problems(tmp_path):
    (tmp_path / "a b.map").write_text(GRID)
    (tmp_path / "a.scen").write_text("version 1\n0\tmaps/x/a b.map\t4\t2\t0\t0\t1\t1\t2\n")
    problems = read_scenarios(tmp_path / "a.scen")
    grid = read_map(problems.map_path, cell_m=0.5)
    assert (grid.cells.tolist(), grid.resolution) == ([[100, 0, 100, 0], [0, 0, 100, 100]], 0.5)
    assert (problems.starts.tolist(), problems.goals.tolist()) == ([[0, 1]], [[1, 0]])
    (tmp_path / "a.scen").write_text("version 1\n0\ta.map\t4\t2\t0\t2\t1\t1\t2\n")
    with pytest.raises(UserError, match=r"Line 2 .* no cell"):
        read_scenarios(tmp_path / "a.scen")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("TSW.\n", "", "only 1"),
        ("TSW.", "TSW", "Row 2 .* 3 cells"),
        ("W.", "é.", "'é'"),
        ("width 4", "", "no Mov"),
    ],
)
def test_a_damaged_grid_is_named(tmp_path, old, new, message):
    (tmp_path / "a.map").write_text(GRID.replace(old, new), encoding="utf-8")
    with pytest.raises(UserError, match=message):
        read_map(tmp_path / "a.map")
