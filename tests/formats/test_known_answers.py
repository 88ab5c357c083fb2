"""Other people's real files, against the figures that their sources state."""

import numpy as np
import pytest
import shapely

from trundle.formats.bags import read_bag
from trundle.formats.barn import read_barn
from trundle.formats.identify import inspect_file
from trundle.formats.maps import read_map
from trundle.formats.movingai import read_scenarios

MAPS = {
    "aws_small_house": (3442, 63021, 183537),
    "f1tenth_stata": (1939279, 309721, 0),
    "mit_basement_yaw": (14374, 275742, 1399884),
    "nav2_depot": (5947, 179481, 0),
    "nav2_tb3_sandbox": (870, 7903, 138683),
    "nav2_warehouse": (30951, 1422292, 230801),
    "rosbot_ascii_pgm": (36, 64, 0),
    "rrt_negate": (14625, 235375, 0),
    "willow": (544, 109207, 234377),
}
TRACKS = {
    "deepracer/reinvent_base.npy": (17.7,),
    "deepracer/reInvent2019_track.npy": (23.1,),
    "deepracer/reInvent2019_track_cw.npy": (23.1,),
    "deepracer/reInvent2019_wide.npy": (16.6,),
    "deepracer/Oval_track.npy": (19.5,),
    "deepracer/Bowtie_track.npy": (17.4,),
    "deepracer/Straight_track.npy": (5.7,),
    "deepracer/Monaco.npy": (60.3,),
    "deepracer/2022_reinvent_champ.npy": (33.3,),
    "f1tenth/BrandsHatch_centerline.csv": (356.3, 2.2, 2.2),
    "f1tenth/IMS_centerline.csv": (293.1, 2.2, 2.2),
    "f1tenth/Monza_centerline.csv": (446.1, 2.2, 2.2),
    "f1tenth/Oschersleben_centerline.csv": (260.7, 2.2, 2.2),
    "f1tenth/Silverstone_centerline.csv": (457.9, 2.2, 2.2),
    "f1tenth/Spielberg_centerline.csv": (343.3, 2.2, 2.2),
    "tumftm/Monza.csv": (5790.2, 7.52, 12.42),
    "tumftm/Suzuka.csv": (5802.9, 7.79, 15.33),
}
RECORDINGS = {
    "routes/mit_csail_odom.tum": {"points": 1988, "duration_s": 424, "length_m": 374},
    "routes/intel_lab_odom.tum": {"points": 13631, "duration_s": 2691, "length_m": 508},
    "routes/turtlebot4_odom.tum": {"points": 920, "duration_s": 46, "length_m": 8.3},
    "routes/eth_ucy/biwi_eth.txt": {"routes": 360},
    "routes/eth_ucy/biwi_hotel.txt": {"routes": 389},
    "routes/eth_ucy/crowds_zara01.txt": {"routes": 148},
    "routes/eth_ucy/crowds_zara02.txt": {"routes": 204},
    "routes/eth_ucy/students003.txt": {"routes": 434},
    "tubs/v1_simulator": {"version": 1, "records": 60},
    "tubs/v2_donkeycar": {"version": 2, "records": 60},
    "tubs/v2_with_deleted": {"records": 54, "deleted": 6},
}


@pytest.mark.parametrize("name", MAPS)
def test_ros_maps(shared_data, name):
    [path] = (shared_data / "maps/ros" / name).rglob("*.yaml")
    summary = inspect_file(path, obey_free_thresh=True).summary
    assert (summary["occupied"], summary["free"], summary["unknown"]) == MAPS[name]


def test_the_depot_has_the_205_trap_and_its_speed_mask_has_shades(shared_data):
    with pytest.warns(UserWarning, match="8,894"):
        assert (read_map(shared_data / "maps/ros/nav2_depot/depot.yaml").cells == -1).sum() == 8894
    mask = read_map(shared_data / "maps/ros/nav2_depot_speed_scale/depot_speed.yaml").cells
    assert mask.shape == (307, 604) and mask.min() == 0 and ((mask > 0) & (mask < 100)).any()


@pytest.mark.parametrize("suffix", ["png", "pgm", "bmp"])
def test_the_nav2_test_map_cell_by_cell(shared_data, tmp_path, suffix):
    folder = shared_data / "maps/ros/nav2_testmap"
    text = (folder / "testmap.yaml").read_text().replace("testmap.png", str(folder / f"testmap.{suffix}"))
    (tmp_path / "m.yaml").write_text(text)
    expected = np.zeros((10, 10))
    expected[1:, 0] = expected[1:3, :4] = expected[1:3, 6:9] = expected[5:9, 6:8] = 100
    grid = read_map(tmp_path / "m.yaml")
    np.testing.assert_array_equal(grid.cells, expected)
    assert (grid.resolution, grid.origin) == (0.1, (2, 3, 1))


@pytest.mark.parametrize(
    ("name", "size", "count"),
    [
        ("arena", (49, 49), 160),
        ("den312d", (65, 81), 320),
        ("Berlin_0_256", (256, 256), 930),
        ("16room_000", (512, 512), 1860),
    ],
)
def test_movingai(shared_data, name, size, count):
    problems = read_scenarios(shared_data / f"maps/movingai/{name}.map.scen")
    blocked = read_map(problems.map_path).blocked
    assert (problems.size, blocked.T.shape, len(problems.lengths)) == (size, size, count)
    assert not blocked.T[tuple(np.vstack([problems.starts, problems.goals]).T)].any()


def test_barn_reads_alike_from_the_archive_and_the_folder(shared_data):
    archive, folder = (read_barn(shared_data / "maps/barn" / name) for name in ("worlds.npz", "BARN"))
    assert (len(archive), [world.index for world in folder]) == (300, [0, 6])
    assert folder[0].path_length == pytest.approx(13.5923, abs=1e-4)
    for world in folder:
        np.testing.assert_allclose(world.cylinders, archive[world.index].cylinders, atol=1e-5)
        np.testing.assert_allclose(world.path, archive[world.index].path, atol=1e-5)
        assert (world.start, world.goal) == (archive[0].start, archive[0].goal)


@pytest.mark.parametrize("name", TRACKS)
def test_tracks(shared_data, name):
    summary = inspect_file(shared_data / "tracks" / name).summary
    assert (summary["kind"], summary["closed"]) == ("track", "Straight" not in name)
    assert summary["length_m"] == pytest.approx(TRACKS[name][0], abs=0.051)
    widths = TRACKS[name][1:]
    if not widths:  # Shapely's distances from the centre line's points to the two borders.
        rows = np.load(shared_data / "tracks" / name)
        both = sum(
            shapely.distance(shapely.points(rows[:, :2]), shapely.LineString(rows[:, i : i + 2])) for i in (2, 4)
        )
        widths = both.min(), both.max()
    assert summary["width_m"] == pytest.approx(widths, abs=0.002 if name.endswith("npy") else 0.011)


@pytest.mark.parametrize("name", RECORDINGS)
def test_routes_and_tubs(shared_data, name):
    summary = inspect_file(shared_data / name).summary
    assert {key: summary[key] for key in RECORDINGS[name]} == pytest.approx(RECORDINGS[name], abs=0.5)


def test_bags(shared_data):
    pytest.importorskip("rosbags")
    topics = inspect_file(shared_data / "bags/macfirst_floor_take_2").summary["topics"]
    assert [topics[name]["messages"] for name in ("/scan", "/odom", "/cmd_vel")] == [357, 920, 192]
    assert topics["/scan"]["mount"] == pytest.approx([0.004, 0, np.pi / 2], abs=1e-3)
    assert topics["/odom"]["length_m"] == pytest.approx(8.3, abs=0.06)
    ranges = np.array([scan.ranges for scan in read_bag(shared_data / "bags/positive_2.bag").scans()])
    assert ranges.shape == (243, 768) and all((ranges == value).any() for value in (0, np.inf, -np.inf))
