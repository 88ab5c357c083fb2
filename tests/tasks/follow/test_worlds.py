"""Generated worlds, suites, recorded routes and maps."""

import json
import math

import cv2
import numpy as np
import pytest
import shapely

import trundle
from trundle import UserError
from trundle.tasks.follow import baselines
from trundle.tasks.follow.config import TASK
from trundle.tasks.follow.given import read_suite
from trundle.worlds import people

CARELESS = {"zone": {"lost": 100, "penalty": -1e9, "min_d": 0}, "frames": (50, 50)}


def route_of(simulator, world):
    return simulator.live.route[world, : simulator.state["waypoints"][world]].astype(float)


@pytest.mark.parametrize(("preset", "rocks"), [("paper-a", 35), ("paper-b", 70), ("paper-c", 35)])
def test_worlds_keep_to_the_paper(batch, preset, rocks):
    simulator = batch(40, preset)
    for index, world in enumerate(simulator.state.view(np.recarray)):
        boxes, route = simulator.live.boxes[index].T, route_of(simulator, index)
        assert boxes[:2] == pytest.approx(np.array([[15, 15.4, 0.4, 4.6], [15, 4.6, 0.4, 4.6]]))
        assert world.boxes == rocks + 2
        x, y = boxes[2:, 0], boxes[2:, 1]
        assert ((x > 2.59) & (x < 27.61) & (y > 0.39) & (y < 19.61) & (abs(x - 15) > 0.4)).all()
        assert not ((abs(x - 15) < 1.96) & (abs(y - 10) < 1.18)).any()
        assert np.hypot(x - world.leader.x, y - world.leader.y).min() > 4.5
        assert 19 <= world.leader.x <= 26 and 4 <= world.leader.y <= 16 and 1.1 <= world.distance <= 3.6
        behind = math.atan2(world.leader.y - world.follower.y, world.leader.x - world.follower.x)
        assert math.cos(behind - world.leader.heading) == pytest.approx(1) == math.cos(behind - world.follower.heading)
        assert np.abs(np.diff(route, axis=0)).max(axis=1) == pytest.approx(0.2, abs=1e-4)
        assert route[:, 0].min() <= 15.01
        rocks_apart = np.maximum(abs(route[:, :1] - x), abs(route[:, 1:] - y))
        assert rocks_apart.min() > 0.99


@pytest.mark.parametrize("preset", ["paper-b", "paper-c", "field"])
def test_the_leader_always_arrives_and_no_mover_meets_it(batch, preset):
    simulator = batch(64, preset, **CARELESS)
    simulator.state["follower"]["x"] = simulator.state["follower"]["y"] = 0.01  # Out of its way.
    state = simulator.state.view(np.recarray)
    while (simulator.outcome == 0).any():
        simulator.step(np.tile([-1, 0], (64, 1)))
        for world in state[:4]:
            for mover in range(simulator.config.movers.count):
                centre = people.place(world.movers[mover], world.frame / 100)
                assert world.finished or math.dist(centre, (world.leader.x, world.leader.y)) > 0.57
    assert "leader_crash" not in map(simulator.outcome_name, range(64))
    assert state.finished[simulator.outcome != 2].all()


def test_hopeless_settings_are_refused(batch):
    with pytest.raises(UserError, match="no world let the leader reach its goals within 5 s"):
        batch(time_limit=5)


def test_field_faults(batch):
    simulator = batch(64, "field", movers={"count": 0}, rocks=0)
    drive, state, seen, errors = baselines.pursuit(simulator), simulator.state, [], []
    for _ in range(150):
        simulator.step(drive(simulator))
        seen.append(state["seen"].mean())
        errors += list(
            (state["sighting"][:, 0] - state["leader"]["x"])[(state["seen"] == 1) & (simulator.outcome == 0)]
        )
    assert np.mean(seen) == pytest.approx(0.9, abs=0.03)
    assert np.std(errors) == pytest.approx(0.1, abs=0.005)


def test_odometry_drifts_and_boxes_hide_the_leader(scene):
    simulator = scene(faults={"drift": 0.02})
    for _ in range(30):
        simulator.step([(1, 0)])
    counted, driven = simulator.state["odometry"][0, 0] - 3, simulator.state["follower"]["x"][0] - 3
    assert abs(counted / driven - 1) == pytest.approx(0.02)
    for boxes, seen in ([(4, 10, 0.2, 0.2)], 0), ([(4, 10.2, 0.2, 0.2)], 1):
        simulator = scene(boxes=boxes, faults={"line_of_sight": True})
        simulator.step([(-1, 0)])
        assert simulator.state["seen"][0] == seen


SUITE = {
    "format": "trundle-suite/1",
    "task": "follow",
    "size_m": [12, 8],
    "time_limit_s": 60,
    "episodes": [
        {"name": "free", "boxes": [], "leader": [3, 4, 0], "follower": [1, 4, 0], "route": [[6, 4], [10, 5]]},
        {"name": "blocked", "boxes": [[7, 4, 1, 1]], "leader": [3, 4, 0], "follower": [1, 4, 0], "route": [[10, 4]]},
    ],
}


def test_a_suite_reports_a_crashed_leader_apart(tmp_path):
    (tmp_path / "suite.json").write_text(json.dumps(SUITE), encoding="utf-8-sig")
    score = trundle.score("baseline:pursuit", suite=tmp_path / "suite.json")
    assert [(episode.name, episode.outcome) for episode in score.episodes] == [
        ("free", "success"),
        ("blocked", "leader_crash"),
    ]
    assert (score.success_rate, score.figures["success_rate_without_leader_crashes"]) == (0.5, 1)


def test_a_large_suite_keeps_its_own_time_limit(tmp_path):
    (tmp_path / "suite.json").write_text(json.dumps(SUITE | {"size_m": [900, 700], "time_limit_s": 3}))
    assert trundle.score("baseline:pursuit", suite=tmp_path / "suite.json").outcomes["timeout"] == 2
    assert TASK.configure(None, {"step_limit": 999}, read_suite(tmp_path / "suite.json").settings).seconds == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(SUITE)[:-20], "cut off"),
        ("[" * 100_000, "not JSON"),
        ("[]", "its top"),
        (json.dumps(SUITE | {"task": "navigate"}), "mend task"),
        (json.dumps(SUITE | {"episodes": []}), "mend episodes"),
        (json.dumps(SUITE).replace("[3, 4, 0]", "[3, NaN, 0]"), "episodes.0.leader.1"),
    ],
    ids=range(6),
)
def test_bad_suites(cli, tmp_path, text, cause):
    (tmp_path / "suite.json").write_text(text)
    result = cli("eval", "baseline:pursuit", "--suite", tmp_path / "suite.json")
    assert result.code == 2
    assert cause in result.err


def test_a_recorded_route_in_utm_is_cut_into_pieces(batch, tmp_path):
    along = np.arange(0, 50.001, 0.05)
    points = np.stack([500_000 + 20 * np.sin(along / 20), 5_400_000 + 20 - 20 * np.cos(along / 20)], axis=1)
    np.savetxt(tmp_path / "route.csv", points, "%.4f", ",", header="x,y", comments="")
    simulator = batch(2, route=tmp_path / "route.csv")
    for world, turned in enumerate((0, 1.25)):
        centre = 20 * np.array([-math.sin(turned), math.cos(turned)])
        assert np.linalg.norm(route_of(simulator, world) - centre, axis=1) == pytest.approx(20, abs=0.03)
        assert np.linalg.norm(route_of(simulator, world)[-1]) == pytest.approx(40 * math.sin(1.25 / 2), abs=0.1)
    assert trundle.score("baseline:pursuit", episodes=2, env={"route": tmp_path / "route.csv"}).success_rate == 1
    (tmp_path / "short.csv").write_text("x,y\n0,0\n0.5,0\n1,0\n")
    with pytest.raises(UserError, match="nowhere to go"):
        batch(route=tmp_path / "short.csv")


def test_routes_on_a_map_keep_off_its_walls(batch, tmp_path):
    picture = np.full((200, 300), 254, np.uint8)
    picture[60:, 145:155] = 0
    cv2.imwrite(str(tmp_path / "room.pgm"), picture)
    (tmp_path / "room.yaml").write_text(
        "image: room.pgm\nresolution: 0.05\norigin: [500000, 5400000, 0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.19\n"
    )
    simulator = batch(16, map=tmp_path / "room.yaml")
    wall = shapely.box(7.3, 0, 7.8, 7.05)  # The grid gains a cell all round.
    lines = [shapely.LineString(route_of(simulator, world)) for world in range(16)]
    assert min(wall.distance(lines)) > 0.35
    assert any(line.bounds[0] < 7 and line.bounds[2] > 8 for line in lines)
    assert (simulator.full.ranges < 3).any()
    drive = baselines.pursuit(simulator)
    while (simulator.outcome == 0).any():
        simulator.step(drive(simulator))
    assert (simulator.outcome == 1).mean() > 0.7
    assert simulator.draw(0).shape[2] == 3
