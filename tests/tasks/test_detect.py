import csv
import json
from collections import Counter

import cv2
import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from trundle.formats.frames import read_frames
from trundle.formats.pictures import read_picture
from trundle.perception import network
from trundle.perception.samples import make_samples
from trundle.runs import perception
from trundle.sensors.camera.config import Hough
from trundle.sensors.camera.detectors import make_detector
from trundle.sensors.camera.perception import SHIPPED, Perception

PAINT = (214, 167, 86)
RIGHT = 0.9
"""What is asked of the network. Three misses running, which take a car out of the reward's middle band at full grip,
then come by chance once in 1,000 frames: less than once in the longest lap at top speed."""


def road(column=None, paint=PAINT):
    """A grey road under a blue sky, with a line from the horizon to `column` at row 110."""
    picture = np.full((120, 160, 3), (121, 116, 111), np.uint8)
    picture[:44] = (150, 180, 220)
    for side in (-1, 1):
        cv2.line(picture, (80, 44), ((column or 80) + side * 155, 110), (230, 230, 230), 2)
    if column is not None:
        bottom = 80 + (column - 80) * 75 / 66
        cv2.fillPoly(picture, [np.array([(80, 44), (bottom - 6, 119), (bottom + 6, 119)], np.int32)], paint)
    return picture


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "frames").mkdir()
    for name, column in (("10.png", 120), ("9.png", 50), ("11.png", None)):
        Image.fromarray(road(column)).save(path / name)
    (path / "notes.txt").write_text("no picture")
    return path


def hits(shared_data, detector):
    find, counts = make_detector(detector), Counter()
    with (shared_data / "frames" / "labels.csv").open() as file:
        for row in csv.DictReader(file):
            if row["x_row110"] not in ("out", ""):
                column = find(read_picture(shared_data / "frames" / row["source"] / row["file"]))
                counts[row["source"]] += column is not None and abs(column - float(row["x_row110"])) <= 8
    return counts


def test_hough_gives_the_published_table_on_recorded_frames(shared_data):
    table = {
        "sim_generated_road": 9,
        "sim_generated_track_plain": 15,
        "sim_generated_track_trees": 8,
        "sim_mini_monaco": 0,
        "real_mat_dashed": 14,
        "real_warehouse_dashed": 0,
    }
    assert dict(hits(shared_data, "hough")) == pytest.approx(table, abs=1)


def test_learned_finds_the_line_on_recorded_frames(shared_data):
    assert hits(shared_data, "learned").total() >= RIGHT * 64


def test_learned_finds_the_line_and_its_absence_on_unseen_looks():
    samples = make_samples(256, seed=999, batch=0)
    samples = samples.take(~samples.wild)  # The mark is for the camera that the reward's bands are drawn for.
    true = np.where(samples.marking == 0, samples.columns[:, -2], np.nan)
    found = Perception().read(samples.images).line()
    there = ~np.isnan(true)
    assert (np.abs(found - true)[there] <= 8).mean() >= RIGHT
    assert np.isnan(found[~there]).mean() >= RIGHT


def test_learned_tells_how_a_lane_is_marked_and_finds_its_centre():
    samples = make_samples(256, seed=999, batch=0)
    found = Perception().read(samples.images)
    kinds = np.c_[found.marking, 1 - found.marking.sum(axis=1)].argmax(axis=1)
    assert all((kinds[samples.marking == kind] == kind).mean() > 0.5 for kind in range(4))  # Chance is a quarter.
    unpainted = (samples.marking > 0) & ~samples.lost
    errors = np.abs(found.geometry - samples.geometry)[unpainted, 0]
    assert np.median(errors) < 0.1  # Half the car's width.


def test_a_mirrored_sample_s_answers_follow_its_picture():
    samples = make_samples(64, seed=999, batch=0)
    twice, mirrored = samples.mirrored().mirrored(), samples.mirrored()
    assert all(np.allclose(one, other, atol=1e-4, equal_nan=True) for one, other in zip(samples, twice, strict=True))
    read = Perception().read(mirrored.images)
    assert np.nanmedian(np.abs(read.columns - mirrored.columns)[mirrored.marking == 0]) < 8
    assert np.corrcoef(read.geometry[~samples.lost, 6], mirrored.geometry[~samples.lost, 6])[0, 1] > 0.5


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_has_no_line(level):
    assert Perception().read(np.full((1, 120, 160, 3), level, np.uint8)).column() is None


def test_hough_reads_rgb_and_obeys_its_settings():
    assert make_detector("hough")(road(50)) == pytest.approx(50, abs=6)
    assert make_detector("hough")(road(50, PAINT[::-1])) is None
    assert make_detector("hough", Hough(hue=(95, 110)))(road(50, PAINT[::-1])) == pytest.approx(50, abs=6)
    assert make_detector("hough", Hough(row=77))(road(50)) == pytest.approx(65, abs=4)


@pytest.mark.parametrize("detector", ["hough", "learned"])
def test_a_folder_is_read_in_natural_order(cli, folder, detector):
    result = cli("detect", folder, "--detector", detector, "--json")
    assert json.loads(result.out) == [
        {"file": "9.png", "x": pytest.approx(50, abs=6)},
        {"file": "10.png", "x": pytest.approx(120, abs=6)},
        {"file": "11.png", "x": None},
    ]
    assert "2 of 3 frames; none in 11.png" in result.err


@pytest.mark.parametrize("mode", ["RGBA", "P", "L"])
def test_pictures_of_any_size_and_kind_are_read_at_160_by_120(cli, tmp_path, mode):
    picture = Image.fromarray(road(50)).resize((640, 360)).convert(mode, palette=Image.Palette.ADAPTIVE)
    picture.save(tmp_path / "a.png")
    (found,) = json.loads(cli("detect", tmp_path / "a.png", "--detector", "hough", "--json").out)
    assert found["x"] == (None if mode == "L" else pytest.approx(50, abs=6))


def test_marked_frames_have_a_green_circle_on_the_line(cli, folder, tmp_path):
    cli("detect", folder, "--out", tmp_path / "marked")
    green = {file.name: (np.array(Image.open(file)) == (0, 255, 0)).all(2) for file in tmp_path.glob("marked/*")}
    assert np.argwhere(green["9.png.png"]).mean(axis=0) / 3 == pytest.approx([110, 50], abs=3)
    assert not green["11.png.png"].any() and len(green) == 3
    assert cli("detect", folder, "--out", tmp_path / "marked.mp4").code == 0
    assert len(list(read_frames(tmp_path / "marked.mp4"))) == 3


def test_closing_the_window_leaves_no_frame_out(cli, folder, monkeypatch):
    pygame = pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown = []
    monkeypatch.setattr(pygame.display, "flip", lambda: shown.append(pygame.event.post(pygame.Event(pygame.QUIT))))
    assert len(json.loads(cli("detect", folder, "--show", "--json").out)) == 3
    assert len(shown) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["frames/none.jpg"], "none.jpg does not exist"),
        (["frames/notes.txt"], "no picture"),
        (["frames", "--detector", "huff"], "choose from hough, learned"),
        (["frames", "--env.hough.vots", "3"], "votes"),
        (["frames", "--env", "3"], "--env"),
        (["frames", "--env.perception", "frames/9.png"], "no perception network"),
        (["frames/9.png", "--out", "frames/9.png"], "input"),
        (["frames", "--out", "frames/9.png"], "input"),
        (["frames/9.png", "--out", "."], "no empty folder"),
        (["frames", "--out", "one.png"], "can hold one frame"),
        (["frames", "--out", "film.avi"], "ends in .png, .mp4 or .gif"),
    ],
)
def test_mistakes_are_named_and_write_nothing(cli, folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder.parent)
    before = {file: file.stat().st_mtime_ns for file in folder.parent.rglob("*")}
    result = cli("detect", *arguments)
    assert result.code == 2 and message in result.err
    assert before == {file: file.stat().st_mtime_ns for file in folder.parent.rglob("*")}


def test_the_shipped_network_names_the_command_that_made_it():
    notes = {entry.key: entry.value for entry in onnx.load(SHIPPED).metadata_props}
    assert notes["command"] in (SHIPPED.parents[4] / "docs" / "lane.md").read_text()


def test_the_command_makes_a_network_that_detectors_load(tmp_path):
    perception.main(["--frames", "64", "--out", str(out := tmp_path / "own.onnx")])
    assert np.isfinite(Perception(out).read(road(50)[None]).geometry).all()
    with torch.no_grad():
        loaded = network.load(out)(torch.from_numpy(road(50)[None]))[2].numpy()
    assert loaded == pytest.approx(Perception(out).read(road(50)[None]).geometry, abs=1e-4)
    assert onnx.load(out).ir_version == 8 and b"network.py" not in out.read_bytes()


@pytest.mark.parametrize(("device", "message"), [("tpu", "invalid choice"), ("cuda", "no CUDA device")])
def test_a_device_that_is_not_there_is_refused(device, message, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit):
        perception.main(["--device", device])
    assert message in capsys.readouterr().err
