import math
import sys

import numpy as np
import pytest

from trundle.errors import UserError
from trundle.formats.bags import read_bag
from trundle.formats.routes import read_routes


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
def test_a_cut_bag_is_refused(make_bag, storage):
    path = make_bag(storage)
    file = path if path.is_file() else next(path.glob("run*"))
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(UserError, match="cannot be read"):
        list(read_bag(path).scans())


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags", None)
    (tmp_path / "a.bag").touch()
    with pytest.raises(UserError, match=r"trundle\[bags\]"):
        read_bag(tmp_path / "a.bag")
