import math
import shutil
import sqlite3
import sys
from contextlib import closing
from itertools import product

import numpy as np
import pytest

from trundle.core.errors import UserError
from trundle.formats.bags import read_bag
from trundle.formats.routes import read_routes
from trundle.formats.twist import body_speeds


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap"])
def test_each_storage_gives_the_same(make_bag, storage):
    path = make_bag(storage)
    bag = read_bag(path)
    scans, odometry = list(bag.scans()), bag.odometry()
    assert (len(scans), scans[5].time, bag.duration_s) == (21, 0.5, pytest.approx(2))
    np.testing.assert_array_equal(scans[0].ranges[:4], [np.inf, np.nan, 0, 3])
    np.testing.assert_allclose(odometry.poses[-1], [5, 0.4, math.pi / 2])
    np.testing.assert_allclose([odometry.speeds[0], bag.commands().speeds[0]], [[0.2, 0.1]] * 2)
    x, y, yaw, upside_down = bag.mount("laser")
    assert (x, y, abs(yaw), upside_down) == pytest.approx((-0.2, 0, math.pi, True))
    assert bag.mount("camera") is None
    assert read_routes(path)[0].length_m == pytest.approx(0.4)


@pytest.mark.parametrize(("storage", "suffix"), [("ros1", ".BAG"), ("sqlite3", ".DB3"), ("mcap", ".MCAP")])
def test_a_lone_file_in_upper_case(make_bag, tmp_path, storage, suffix):
    make_bag(storage)
    [file] = tmp_path.rglob(f"*{suffix.lower()}")
    assert len(list(read_bag(file.rename(tmp_path / f"Büro 2{suffix}")).scans())) == 21


def test_a_folder_without_metadata(make_bag):
    folder = make_bag("mcap")
    (folder / "metadata.yaml").unlink()
    assert read_bag(folder).topics["/scan"].messages == 21


def test_several_scans_need_a_choice(make_bag):
    bag = read_bag(make_bag(scans=("/front", "/rear")))
    with pytest.raises(UserError, match="--scan-topic to one of /front, /rear"):
        bag.scans()
    with pytest.raises(UserError, match="did you mean '/rear'"):
        bag.scans("/raer")
    assert len(list(bag.scans("rear"))) == 21


def test_no_scan_lists_what_there_is(make_bag):
    with pytest.raises(UserError, match=r"no LaserScan .* /cmd_vel, /odom"):
        read_bag(make_bag(scans=())).scans()


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap"])
def test_a_bag_cut_before_its_first_message_is_refused(make_bag, storage):
    path = make_bag(storage)
    file = path if path.is_file() else next(path.glob("run*"))
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(UserError, match="cannot be read"):
        read_bag(path)


@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_a_power_cut_leaves_the_first_messages_unchanged(make_bag, storage, padding):
    folder = make_bag(storage, steps=range(60))
    (folder / "metadata.yaml").write_text("rosbag2_bagfile_information:\n  ver")
    file, counts = next(folder.glob("run*")), []
    whole = file.read_bytes()
    for size in range(12 * 4096, len(whole) - 8192, 4096):
        file.write_bytes(whole[:size] + bytes(padding))
        with pytest.warns(UserWarning, match="cut off"):
            bag = read_bag(folder)
        scans = list(bag.scans())
        assert [scan.time for scan in scans] == pytest.approx(np.arange(bag.topics["/scan"].messages) / 10)
        assert (scans[-1].ranges[3:] == 3).all()
        counts.append(len(scans))
    assert counts == sorted(counts) and counts[-1] > 50


@pytest.mark.parametrize("metadata", [True, False])
@pytest.mark.parametrize(
    ("storage", "compression"), [("mcap", "storage"), *product(["sqlite3", "mcap"], ["file", "message"])]
)
def test_compression(make_bag, storage, compression, metadata):
    folder = make_bag(storage, compression=compression)
    if not metadata:
        (folder / "metadata.yaml").unlink()
    assert [scan.ranges[-1] for scan in read_bag(folder).scans()] == [3] * 21


@pytest.mark.parametrize("form", ["run_{}", "{0}_run_2026_01_02-10_00_{0:02}"])
@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_a_split_bag_whose_recorder_died(make_bag, tmp_path, storage, form):
    (folder := tmp_path / "split").mkdir()
    for part in (9, 10):
        file = next(make_bag(storage, name=f"p{part}", steps=range(10 * part, 10 * part + 10)).glob("p*"))
        file.rename(folder / (form.format(part) + file.suffix))
    (folder / (form.format(11) + file.suffix)).touch()
    with pytest.warns(UserWarning, match="cut off"):
        assert read_bag(folder).odometry().times == pytest.approx(np.arange(20) / 10)
    (folder / f"other{file.suffix}").touch()
    with pytest.raises(UserError, match="several recordings"):
        read_bag(folder)


def test_messages_that_are_still_in_the_write_ahead_log(make_bag, tmp_path):
    folder = make_bag()
    with closing(sqlite3.connect(folder / "run.db3")) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute("INSERT INTO messages SELECT id + 999, topic_id, timestamp + 2100000000, data FROM messages")
        recorder.commit()
        left = shutil.copytree(folder, tmp_path / "left #1?")
    before = {file: file.read_bytes() for file in left.iterdir()}
    assert len(list(read_bag(left).scans())) == 42
    assert {file: file.read_bytes() for file in left.iterdir()} == before


def true(i, topic):
    return 17 * 10**17 + i * 10**8


CLOCKS = {
    "scans logged at zero": (lambda i, topic: 0 if topic == "/scan" else true(i, topic), true),
    "all logged at zero": (lambda i, topic: 0, true),
    "the first have no time at all": (lambda i, topic: true(i, topic) * (i > 4),) * 2,
    "logged on a simulator's clock": (lambda i, topic: (50 + i) * 10**8 * (i > 4), true),
    "the date was learnt late": (lambda i, topic: true(i, topic) if i > 4 else (300 + i) * 10**8,) * 2,
    "rewritten by a script": (lambda i, topic: 18 * 10**17 + i * 10**5, true),
}


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap"])
@pytest.mark.parametrize("clock", CLOCKS)
def test_log_times_that_are_not_the_robots(make_bag, storage, clock):
    logged, stamped = CLOCKS[clock]
    with pytest.warns(UserWarning, match="timed by"):
        bag = read_bag(make_bag(storage, logged=logged, stamped=stamped))
    assert bag.duration_s == pytest.approx(2)
    for times in ([scan.time for scan in bag.scans()], bag.odometry().times):
        assert times == pytest.approx(np.arange(21) / 10, abs=1e-6)


def test_times_that_nothing_gives_are_refused(make_bag):
    logged = CLOCKS["scans logged at zero"][0]
    with pytest.raises(UserError, match=r"/scan .* no log times and no stamps"):
        read_bag(make_bag(logged=logged)).scans()
    with pytest.raises(UserError, match="another clock"):
        read_bag(make_bag(name="b", logged=logged, stamped=lambda i, topic: true(i, topic) // (1 + (topic == "/scan"))))


@pytest.mark.parametrize(("velocity", "message"), [((0, 0.2, 0), "world's frame"), ((0, 0, 0), "no twist")])
def test_a_twist_that_is_not_the_bodys(make_bag, velocity, message):
    with pytest.warns(UserWarning, match=message):
        speeds = read_bag(make_bag(velocity=velocity)).odometry().speeds
    np.testing.assert_allclose(speeds, [[0.2, 0]] * 21, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The bag")
@pytest.mark.parametrize("speed", [0.5, -0.5])
def test_speeds_round_a_circle(speed):
    times = np.arange(200) / 20
    yaw, ones = 0.8 * times, np.ones(200)
    poses = np.column_stack([speed / 0.8 * np.sin(yaw), -speed / 0.8 * np.cos(yaw), (yaw + np.pi) % math.tau - np.pi])
    body, world = [speed * ones, 0 * ones, 0.8 * ones], [speed * np.cos(yaw), speed * np.sin(yaw), 0.8 * ones]
    for twists in (body, world, [0 * ones] * 3, [np.nan * ones] * 3):
        found = body_speeds(times, poses, np.transpose(twists), "bag")
        np.testing.assert_allclose(found, [[speed, 0.8]] * 200, atol=0.002)


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags", None)
    (tmp_path / "a.bag").touch()
    with pytest.raises(UserError, match=r"trundle\[bags\]"):
        read_bag(tmp_path / "a.bag")
