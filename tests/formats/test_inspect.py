import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from trundle.deploy.policy import PRETRAINED

FILES = {
    "$a$.yaml": "image: m.png\nresolution: 0.5\norigin: [1, 2, 0.5]\nnegate: 0\nfree_thresh: 0.1\noccupied_thresh: 0.6",
    "route.csv": "x,y\n0,0\n3,4\n3,6\n",
    "track.csv": "# x_m,y_m,w_tr_right_m,w_tr_left_m\n0,0,1,1\n4,0,1,1\n4,3,1,1\n",
    "g.map": "type octile\nheight 1\nwidth 3\nmap\n..@\n",
    "g.scen": "version 1\n0\tg.map\t3\t1\t0\t0\t1\t0\t1\n",
}


@pytest.fixture
def folder(tmp_path, make_tub):
    make_tub(count=4, deleted=[2])
    Image.fromarray(np.array([[0, 205, 205, 254, 254, 254]], np.uint8)).save(tmp_path / "m.png")
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "$a$.yaml",
            {"kind": "map", "occupied": 1, "unknown": 2, "free": 3, "resolution": 0.5, "origin": [1, 2, 0.5]},
        ),
        ("route.csv", {"kind": "route", "points": 3, "length_m": 7}),
        ("track.csv", {"kind": "track", "points": 3, "length_m": 12}),
        ("g.scen", {"kind": "scenarios", "problems": 1}),
        ("tub", {"kind": "tub", "records": 3, "skipped": 1}),
        ("tub/images", {"kind": "frames", "frames": 4}),
    ],
)
def test_json_and_picture(cli, folder, name, expected):
    result = cli("inspect", folder / name, "--json", "--out", folder / "out.png")
    assert json.loads(result.out).items() >= expected.items()
    assert np.ptp(np.asarray(Image.open(folder / "out.png").convert("L"))) > 200


def test_a_bag_as_itself_and_as_a_route(cli, make_bag, tmp_path):
    bag = make_bag()
    assert "upside_down   True" in cli("inspect", bag, "--out", tmp_path / "bag.svg").out
    assert json.loads(cli("inspect", bag, "--kind", "route", "--json").out)["length_m"] == 0.4


@pytest.mark.parametrize(
    ("name", "out", "message"),
    [
        ("gone.csv", "o.png", "does not exist"),
        ("g.map", "o.txt", ".png"),
        ("", "o.png", "g.scen, tub"),
        ("$a$.yaml", "m.png", "overwrite"),
    ],
)
def test_mistakes(cli, folder, name, out, message):
    before = (folder / "m.png").read_bytes()
    result = cli("inspect", folder / name, "--out", folder / out)
    assert (result.code, message in result.err, (folder / "m.png").read_bytes()) == (2, True, before)


@pytest.mark.parametrize("verb", [("inspect",), ("replay", "baseline:hough"), ("detect", "--detector", "hough")])
@pytest.mark.parametrize("given", ["tub", "tub/manifest.json"])
def test_no_picture_of_a_tub_is_replaced(cli, folder, verb, given):
    picture = folder / "tub/images/2_cam.png"
    before = picture.read_bytes()
    (folder / "link").symlink_to(picture.parent)
    for out in (picture, folder / "link/2_cam.png"):
        result = cli(*verb, folder / given, "--out", out)
        assert (result.code, "overwrite" in result.err, picture.read_bytes()) == (2, True, before)


def test_a_file_of_no_known_kind_is_told_the_kinds(cli):
    result = cli("inspect", PRETRAINED / "waypoints.onnx")
    assert (result.code, "map, scenarios, barn" in result.err) == (2, True)


def test_readers_load_neither_torch_nor_numba():
    code = "import sys, trundle.formats.identify; sys.exit(bool({'torch', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
