"""Tubs, pictures, folders and videos."""

import json

import imageio.v2 as imageio
import numpy as np
import pytest
from PIL import Image

from trundle.core.errors import UserError
from trundle.formats.frames import read_frames
from trundle.formats.pictures import as_frame, read_picture
from trundle.formats.tubs import read_tub


def test_a_v2_tub_is_read_as_far_as_it_is_whole(make_tub):
    folder = make_tub(count=12, deleted=[1, 7])
    (folder / "images" / "3_cam.png").unlink()
    last = folder / "catalog_2.catalog"
    last.write_bytes(last.read_bytes()[:-20])
    (folder / "images" / "4_cam.png").write_bytes(b"cut")
    with pytest.warns(UserWarning, match="1 damaged records and 1 with no picture"):
        tub = read_tub(folder)
    assert [record.index for record in tub.records] == [0, 2, 4, 5, 6, 8, 9, 10]
    assert tub.skipped == {"deleted": 2, "no_picture": 1, "damaged": 1}
    assert (tub.records[1].steering, tub.records[1].time) == (0.02, 1000.1)
    with pytest.warns(UserWarning, match="1 damaged pictures"):
        assert [image[0, 0, 0] for _, image in tub.frames()] == [0, 2, 5, 6, 8, 9, 10]


def test_deletions_hold_when_a_catalog_is_lost(make_tub):
    folder = make_tub(count=8, deleted=[6])
    (folder / "catalog_0.catalog").unlink()
    with pytest.warns(UserWarning, match="lacks its catalog|5 damaged records"):
        assert [record.index for record in read_tub(folder / "manifest.json").records] == [5, 7]


def test_a_power_cut_leaves_empty_files(make_tub):
    folder = make_tub(count=8)
    for name in ("catalog_1.catalog", "images/4_cam.png"):
        (folder / name).write_bytes(b"")
    with pytest.warns(UserWarning, match="3 damaged records and 1 with no picture"):
        assert len(read_tub(folder).records) == 4


def test_deletions_that_were_edited_by_hand(make_tub):
    assert [record.index for record in read_tub(make_tub(4, deleted=["0", 2.0])).records] == [1, 3]


def test_no_cut_in_the_manifest_brings_deleted_records_back(make_tub):
    folder = make_tub(count=7, deleted=[1, 6])
    whole = (folder / "manifest.json").read_bytes()
    for size in range(len(whole)):
        (folder / "manifest.json").write_bytes(whole[:size] + b"\0" * 3)
        if b"[1, 6]" in whole[:size]:
            assert [record.index for record in read_tub(folder).records] == [0, 2, 3, 4, 5]
        else:
            with pytest.raises(UserError, match=r"deleted records in .*manifest\.json"):
                read_tub(folder)
    (folder / "manifest.json").unlink()
    with pytest.raises(UserError, match="make it the one line") as refusal:
        read_tub(folder)
    (folder / "manifest.json").write_text(str(refusal.value).partition("one line ")[2].rstrip("."))
    assert len(read_tub(folder).records) == 7


@pytest.mark.parametrize("text", ["", "[1, 2", '[1, "x"]'])
def test_a_damaged_exclusion_list_is_refused(tmp_path, text):
    (tmp_path / "record_1.json").write_text("{}")
    (tmp_path / "Exclude.json").write_text(text)
    with pytest.raises(UserError, match="list of deleted records"):
        read_tub(tmp_path)


@pytest.mark.filterwarnings("ignore:.*tub")
@pytest.mark.parametrize(("name", "kept"), [("_cam", [5, 7]), ("-shot", [])])
def test_deletions_hold_without_indexes_after_a_gap(make_tub, name, kept):
    folder = make_tub(count=8, deleted=[6])
    (folder / "catalog_0.catalog").unlink()
    catalog = folder / "catalog_1.catalog"
    catalog.write_text(catalog.read_text().replace("_index", "other").replace("_cam", name))
    for picture in list((folder / "images").iterdir()):
        picture.rename(picture.with_name(picture.name.replace("_cam", name)))
    assert [record.index for record in read_tub(folder).records] == kept


def test_steering_under_its_newer_name(make_tub):
    catalog = make_tub(count=3) / "catalog_0.catalog"
    catalog.write_text(catalog.read_text().replace("user/angle", "user/steering"))
    assert [record.steering for record in read_tub(catalog.parent).records] == [0, 0.01, 0.02]


def test_a_v1_tub_is_in_numeric_order_with_gaps(tmp_path):
    Image.new("RGB", (160, 120)).save(tmp_path / "a.jpg")
    for index in (10, 9, 2, 30):
        (tmp_path / f"record_{index}.json").write_text(json.dumps({"cam/image_array": "a.jpg", "user/angle": 1}))
    (tmp_path / "exclude.json").write_text("[30]")
    tub = read_tub(tmp_path)
    assert (tub.version, [record.index for record in tub.records], tub.skipped) == (
        1,
        [2, 9, 10],
        {"deleted": 1},
    )
    assert np.isnan([tub.records[0].throttle, tub.records[0].time]).all()


def test_a_tub_with_every_record_deleted(make_tub):
    folder = make_tub(count=2, deleted=[0, 1])
    assert read_tub(folder).records == []
    with pytest.raises(UserError, match="no record"):
        list(read_frames(folder))


@pytest.mark.parametrize("size", [(160, 120), (640, 480), (50, 50)])
@pytest.mark.parametrize(
    ("mode", "colour", "rgb"),
    [
        ("RGB", (200, 150, 9), (200, 150, 9)),
        ("RGBA", (200, 150, 9, 99), (200, 150, 9)),
        ("L", 70, 70),
        ("LA", (70, 5), 70),
    ],
)
def test_any_picture_becomes_a_frame(tmp_path, size, mode, colour, rgb):
    picture = Image.new(mode, size, colour)
    picture.save(tmp_path / "p.png")
    for frame in (read_picture(tmp_path / "p.png"), as_frame(np.asarray(picture))):
        assert (frame.shape, frame.dtype) == ((120, 160, 3), np.uint8)
        assert (frame == rgb).all()


def test_a_folder_is_in_natural_order_and_other_files_are_passed_over(tmp_path):
    for name in ("10.png", "9.JPG", "100.bmp"):
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    for name in ("labels.csv", "._9.JPG", "11.png"):
        (tmp_path / name).write_text("no picture")
    with pytest.warns(UserWarning, match=r"1 unreadable .* 11\.png"):
        assert [frame.name for frame in read_frames(tmp_path)] == ["9.JPG", "10.png", "100.bmp"]


def test_a_video(tmp_path):
    imageio.mimwrite(tmp_path / "v.mp4", [np.full((240, 320, 3), (200, 60 * i, 20), np.uint8) for i in range(4)])
    frames = list(read_frames((tmp_path / "v.mp4").rename(tmp_path / "my lap.MP4")))
    assert [frame.name for frame in frames] == [f"my lap.MP4#{i}" for i in range(4)]
    np.testing.assert_allclose(frames[3].image, np.full((120, 160, 3), (200, 180, 20)), atol=8)


@pytest.mark.parametrize("name", ["bad.mp4", "bad.jpg", "gone.png", ""])
def test_what_holds_no_frames_is_refused(tmp_path, name):
    if name.startswith("bad"):
        (tmp_path / name).write_text("text")
    with pytest.raises(UserError, match=name or "no readable pictures"):
        list(read_frames(tmp_path / name))
