"""The waypoints task against the original's traces, Shapely, and lengths worked by hand."""

import gzip
import json
import math

import gymnasium
import numpy as np
import onnx
import pytest
import shapely
from PIL import Image

import trundle
from trundle.core.errors import UserError
from trundle.tasks.waypoints.config import TASK
from trundle.worlds.obstacles import CLASSIC

WALL = {"obstacles": {"boxes": [(-1, -9, 1, 4)]}, "start": (-5, 1), "goal": (5, 1)}
CORNER = math.tan(math.pi / 8) / (math.pi / 8)
"""How much longer than an arc is a way round it in turns of 45°."""


def simulate(worlds=1, **settings):
    simulator = TASK.simulate(TASK.configure(None, settings), worlds)
    simulator.start()
    return simulator


def turns(path, wrapped=True):
    headings = np.arctan2(*np.diff(path, axis=0).T[::-1])
    return np.abs(np.diff(np.unwrap(headings) if wrapped else headings))


def turn_cost(angles):
    return angles.sum() / len(angles) + (angles >= math.pi / 4).sum()


def shortest(**settings):
    return trundle.score("baseline:shortest", episodes=20, env=settings).to_json()


def test_rewards_agree_with_the_original_s_once_its_turns_are_wrapped(shared_data):
    rows = json.loads(gzip.decompress((shared_data / "planning" / "traces.json.gz").read_bytes()))["static"]
    simulator, recorded = simulate(len(rows)), np.array([row["waypoints"] for row in rows])
    simulator.state.points[:] = recorded.reshape(-1, 6, 2) * (1, -1)
    rewards = simulator.step(np.zeros_like(recorded))
    paths = [np.vstack([(0, -9), points.reshape(6, 2), (2.5, 9)]) for points in recorded]
    forgotten = np.array([turn_cost(turns(path, wrapped=False)) - turn_cost(turns(path)) for path in paths])
    assert 0 < (forgotten > 1e-9).sum() < len(rows)
    np.testing.assert_allclose(rewards, [row["reward"] for row in rows] + forgotten, atol=1e-3)
    np.testing.assert_array_equal(simulator.outcome == 1, [row["done"] for row in rows])
    np.testing.assert_allclose(simulator.obs, recorded, atol=1e-6)


@pytest.mark.parametrize("margin", [0.0, 0.5])
def test_steps_and_rewards_agree_with_shapely_among_own_obstacles(margin):
    ring = shapely.box(2, 2, 8, 6).difference(shapely.box(3, 3, 7, 5))
    obstacles = [ring, shapely.LineString([(-8, -3), (0, -4)]), shapely.Point(-4, 3).buffer(2)]
    simulator = simulate(200, obstacles=obstacles, bounds=(-10, -8, 10, 7), margin=margin)
    actions = np.random.default_rng(0).uniform(-1, 1, (200, 12))
    points = (simulator.obs.reshape(-1, 6, 2) + actions.reshape(-1, 6, 2) * (2, 1.5)).clip((-10, -8), (10, 7))
    rewards = simulator.step(actions)
    np.testing.assert_allclose(simulator.obs.reshape(-1, 6, 2), points, atol=1e-5)
    for reward, middle in zip(rewards, points, strict=True):
        path = np.vstack([(0, 9), middle, (2.5, -9)])
        segments = shapely.linestrings(np.stack([path[:-1], path[1:]], axis=1))
        touches = shapely.dwithin(segments[:, None], obstacles, margin).sum()
        at_bound = ((middle == (-10, -8)) | (middle == (10, 7))).sum()
        cost = shapely.length(segments).sum() + turn_cost(turns(path)) + touches + 2 * at_bound
        assert reward == pytest.approx(-cost, abs=1e-3)


def test_the_layout_names_and_bounds_each_coordinate():
    simulator = simulate(points=2, bounds=(-10, -9.5, 8, 12))
    assert list(simulator.layouts["observation"].starts) == ["x0", "z0", "x1", "z1"]
    assert simulator.observation_space.low.tolist() == [-10, -12] * 2
    assert simulator.observation_space.high.tolist() == [8, 9.5] * 2


def test_an_episode_is_cut_short_at_the_step_limit():
    env = gymnasium.make("trundle/Waypoints-v0", max_steps=2, step_bound=0.01)
    before, _ = env.reset(seed=0)
    after, _, *ended, _ = env.step(np.ones(12, np.float32))
    assert (after - before, ended) == (pytest.approx(0.01, abs=1e-5), [False, False])
    assert env.step(np.ones(12, np.float32))[2:4] == (False, True)


def test_the_baseline_finds_the_classic_map_s_shortest_path():
    score = shortest()
    assert score["shortest_length_m"] == pytest.approx(18.88, abs=0.01)
    assert score["success_rate"] == 1
    arcs = turns(simulate().course.route).sum() * max(radius for *_, radius in CLASSIC.circles)
    assert -0.01 < score["mean_length_m"] - score["shortest_length_m"] < arcs * (CORNER - 1)


@pytest.mark.parametrize("points", [2, 6])
def test_the_baseline_goes_over_a_wall(points):
    score = shortest(**WALL, points=points)
    assert score["shortest_length_m"] == pytest.approx(5 + 2 + 5, abs=1e-3)
    assert score["success_rate"] == 1 and 12 <= score["mean_length_m"] < 12 * CORNER


def test_the_baseline_splits_a_corner_that_is_too_sharp_and_fails_where_it_cannot():
    hairpin = WALL | {"start": (-2, -2), "goal": (2, -2)}
    assert shortest(**hairpin)["success_rate"] == 1
    assert shortest(**hairpin, points=2, max_steps=20)["circumstances"] == {"sharp turn": 20}


def test_the_margin_rounds_the_shortest_route():
    around = shortest(obstacles={"circles": [(0, 0, 2)]}, margin=0.5, start=(-5, 0), goal=(5, 0))
    assert around["shortest_length_m"] == pytest.approx(2 * math.sqrt(5**2 - 2.5**2) + 2.5 * math.pi / 3, abs=0.01)


def write_map(folder, yaw=0.0, wall_rows=slice(50, None)):
    """20 x 20 m round the origin, with the wall of `WALL` down to the bottom."""
    pixels = np.full((200, 200), 254, np.uint8)
    pixels[wall_rows, 90:110] = 0
    Image.fromarray(pixels).save(folder / "room.png")
    x, y = 10 * (math.sin(yaw) - math.cos(yaw)), -10 * (math.sin(yaw) + math.cos(yaw))
    keys = {"image": "room.png", "resolution": 0.1, "origin": [x, y, yaw], "negate": 0}
    (folder / "room.yaml").write_text(json.dumps(keys | {"occupied_thresh": 0.65, "free_thresh": 0.19}))
    return folder / "room.yaml"


@pytest.mark.parametrize(("yaw", "start", "goal"), [(0, (-5, 2), (5, 2)), (math.pi / 2, (-2, -5), (-2, 5))])
def test_a_map_gives_the_same_route_as_its_shapes(tmp_path, yaw, start, goal):
    score = shortest(map=write_map(tmp_path, yaw), start=start, goal=goal, margin=0)
    assert score["success_rate"] == 1
    shift = 0.1 * math.sqrt(2)  # Each of the two corners may be a cell's diagonal out.
    assert 12 <= score["shortest_length_m"] < 12 + 2 * shift * 2 * math.sin(math.atan2(3, 4) / 2)
    assert 12 <= score["mean_length_m"] < score["shortest_length_m"] * CORNER


def test_a_map_counts_each_blocked_stretch(tmp_path):
    simulator = simulate(map=write_map(tmp_path), start=(-5, 2), goal=(5, 2), points=2, bounds=(-20, -20, 20, 20))
    simulator.state.points[:] = (15, 2), (5, 8)  # Through the wall and off the map, then back onto it.
    simulator.step(np.zeros((1, 4)))
    assert simulator.state.touches[0] == 3


def test_ends_drawn_on_a_map_are_blind_solvable_and_kept_with_the_policy(tmp_path):
    room = write_map(tmp_path)
    first, again, other = (simulate(map=room, route=route).policy_settings() for route in (0, 0, 1))
    assert first == again != other
    assert shapely.LineString([first["start"], first["goal"]]).dwithin(shapely.box(-1, -10, 1, 5), 0.3)
    assert shortest(map=room)["success_rate"] == 1
    assert simulate(map=room, goal=(5, 2)).policy_settings()["goal"] == [5, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start": (0, -2)}, r"start \(0, -2\) is inside an obstacle"),
        ({"goal": (0, 2), "margin": 1}, r"goal \(0, 2\) is inside an obstacle, or within the margin of 1 m"),
        ({"start": (5, -9), "goal": (5, -9)}, "same point"),
        ({"obstacles": {"boxes": [(-11, -1, 11, 1)]}}, "wall the goal off"),
        ({"obstacles": shapely.Point(0, 9).buffer(1).exterior}, "wall the goal off"),
        ({"obstacles": {"circles": [(x / 10 - 9, 0, 0.01) for x in range(180)]}}, "11,520 corners"),
        ({"bounds": (1, 0, 0, 1)}, "enclose nothing"),
        ({"points": 0}, "points cannot be 0"),
        ({"map": "room.yaml", **WALL}, "not both"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        simulate(**settings)


def test_bad_maps_and_ends_are_refused(tmp_path):
    room = write_map(tmp_path, wall_rows=slice(None))
    for ends, message in [((0, 0), "inside an obstacle"), ((50, 0), "inside an obstacle"), ((5, 0), "No route")]:
        with pytest.raises(UserError, match=message):
            simulate(map=room, start=(-5, 0), goal=ends)
    Image.new("L", (200, 200)).save(tmp_path / "room.png")
    with pytest.raises(UserError, match="no free space"):
        simulate(map=room)


def test_another_project_s_policy_runs_in_x_and_z_and_is_told_of_the_step_bound(tmp_path, recwarn):
    rightward = [1.1, -6.0, 2.2, -3.3, 3.4, -0.5, 4.3, 2.0, 4.1, 4.3, 3.4, 6.6]
    text = f"""<ir_version: 8, opset_import: ["": 11]>
    policy (float[batch, 12] observation) => (float[batch, 12] action) <float[12] goal = {{{str(rightward)[1:-1]}}}> {{
        action = Sub(goal, observation)
    }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "foreign.onnx")
    assert trundle.score(tmp_path / "foreign.onnx", task="waypoints", env={"step_bound": 1}).success_rate == 1
    assert not recwarn
    with pytest.warns(UserWarning, match=r"--env\.step_bound 1"):
        trundle.score(tmp_path / "foreign.onnx", task="waypoints", episodes=1)


def test_the_pretrained_policy_solves_unseen_starts_with_short_paths():
    score = trundle.score("pretrained:waypoints", episodes=500)
    assert score.success_rate >= 0.99
    assert (
        score.figures["mean_length_m"] <= 19.5
    )  # The aim: a third of the way from the original's 19.83 to the shortest.
