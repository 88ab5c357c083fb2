"""The original's environments and lidar, against its traces and Shapely."""

import gzip
import json
import math

import gymnasium
import numpy as np
import pytest
import shapely
from matplotlib import pyplot
from PIL import Image

from trundle.compat import MAP, DynamicPathPlanning, LidarModel, NormalizedActionsWrapper, StaticPathPlanning
from trundle.core.errors import UserError

pyplot.switch_backend("agg")  # On a desktop, `show` would wait for its window to be closed.


class Yard(MAP):
    size, start_pos, end_pos = ((0, 0), (10, 20)), (1, 2), (9, 18)
    obstacles = (shapely.box(4, 12, 6, 14),)


@pytest.mark.parametrize("old", [True, False])
@pytest.mark.parametrize("kind", [DynamicPathPlanning, StaticPathPlanning])
def test_an_episode_in_either_style_ends_with_an_assertion_error(kind, old, tmp_path):
    limit = {"max_episode_steps" if kind is DynamicPathPlanning else "max_search_steps": 2}
    env = kind(old_gym_style=old, **limit)
    still = np.zeros(env.action_space.shape)
    with pytest.raises(AssertionError, match="reset before step"):
        env.step(still)
    first = env.reset(seed=0)
    assert (first if old else first[0]) in env.observation_space
    env.render(figsize=[3, 2], dpi=40)
    assert pyplot.gcf().canvas.get_width_height() == (120, 80)
    steps = [env.step(still) for _ in range(env.max_episode_steps)]
    assert [step[2:-1] for step in steps] == ([(False,)] * 2 if old else [(False, False), (False, True)])
    assert [step[-1]["terminal"] for step in steps] == [False, True]
    for call in (env.render, lambda: env.step(still)):
        with pytest.raises(AssertionError):
            call()
    if old:
        env.plot(tmp_path / "new folder" / "episode", figsize=[8, 5], dpi=50)
        picture = np.array(Image.open(tmp_path / "new folder" / "episode.png"))
        assert picture.shape[:2] == (250, 400) and np.ptp(picture) > 0
    env.close()


def test_the_fixed_course_smoothing_and_info():
    env = DynamicPathPlanning(dt=0.25, normalize_observation=False)
    obs = env.reset(mode=1, seed=3)
    x, z, speed, _ = env.state
    assert (x, z, obs["seq_vector"][-1, 0]) == pytest.approx((0, -9, math.hypot(2.5, 18)))
    push = 1.0 if speed < 0.12 else -1.0
    _, reward, _, info = env.step(np.array([push, 0.0]), tau=0.4)
    gained = 9.8 * 0.02 * 0.4 * push * 0.25
    assert env.state[2] == pytest.approx(speed + gained)
    assert info == {
        **dict.fromkeys(("terminal", "done", "truncated"), False),
        "state": "none",
        "reward": reward,
        "time_step": 1,
        "voyage": pytest.approx((speed + gained / 2) * 0.25, rel=1e-4),
        "distance": pytest.approx(math.dist(env.state[:2], (2.5, 9))),
    }
    env.step(np.zeros(2))
    assert env.state[2] == pytest.approx(speed + gained)
    assert env.reset()["seq_vector"][-1, 0] != obs["seq_vector"][-1, 0]


def test_the_defaults_are_the_original_s_bearing_and_reward():
    env, bearings = DynamicPathPlanning(normalize_observation=False, map=type("Empty", (MAP,), {"obstacles": []})), []
    for seed in range(20):
        before = env.reset(mode=1, seed=seed)["seq_vector"][-1, 0]
        obs, reward, *_ = env.step(np.zeros(2))
        x, z, speed, heading = env.state
        bearings.append(math.remainder(math.atan2(z - 9, 2.5 - x) - heading, math.tau))
        distance, _, bearing = obs["seq_vector"][-1]
        assert bearing == pytest.approx(min(abs(bearings[-1]), math.pi / 2), abs=1e-4)
        if 0.08 < speed < 0.17:
            assert reward == pytest.approx(-0.01 + (2 if distance < before else -1.5) + math.sin(bearing), abs=1e-4)
    assert min(bearings) < -math.pi / 2


def test_a_map_shows_itself_with_z_down():
    Yard.show()
    axes = pyplot.gca()
    assert (axes.get_xlim(), axes.get_ylim()) == ((0, 10), (20, 0))
    assert [tuple(patch.get_path().get_extents().extents) for patch in axes.patches] == [(4, 12, 6, 14)]
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[1, 2]], [[9, 18]]]
    pyplot.close()


def test_a_user_s_map_is_in_x_and_z():
    env = DynamicPathPlanning(normalize_observation=False, map=Yard)
    lidar, hits = LidarModel(2.5), 0
    lidar.add_obstacles(Yard.obstacles)
    for seed in range(100):
        points = env.reset(seed=seed)["seq_points"][-1]
        x, z, _, heading = env.state
        assert 0 <= x <= 10 and 0 <= z <= 20
        np.testing.assert_allclose(points, lidar.scan(x, z, -heading)[1], atol=1e-3)
        hits += points.max() > 0
    assert hits

    env = StaticPathPlanning(1, map=Yard)
    obs = env.reset()
    for target in ((5, 13), (5.5, 10)):  # Into the box, then beside it.
        env._env.simulator.state.points[:] = target[0], -target[1] + 1
        obs, _, done, info = env.step(np.array([0.0, 1.0]))
        assert (tuple(obs), done, info["terminal"]) == (target, target == (5.5, 10), target == (5.5, 10))
        assert info["碰撞次数"] == (0 if done else 2)


def test_a_map_may_be_empty_but_not_malformed():
    empty = type("Empty", (MAP,), {"obstacles": []})
    env = DynamicPathPlanning(map=empty)
    assert not any(env.reset(seed=seed)["seq_points"].any() for seed in range(30))
    assert len(StaticPathPlanning(map=empty)._env.simulator.course.route) == 2
    with pytest.raises(UserError, match="needs size, start_pos"):
        StaticPathPlanning(map=[shapely.box(0, 0, 1, 1)])
    with pytest.raises(UserError, match=r"start .* inside an obstacle"):
        StaticPathPlanning(map=type("Blocked", (Yard,), {"start_pos": (5, 13)}))


def test_the_lidar_agrees_with_the_original_s_traces(shared_data):
    traces = json.loads(gzip.decompress((shared_data / "planning" / "traces.json.gz").read_bytes()))
    steps = [step for trace in traces["dynamic"] for step in trace["steps"]]
    lidar = LidarModel(2.5)
    lidar.add_obstacles(MAP.obstacles)
    got = np.array([lidar.scan(*step["state"][:2], -step["state"][3])[1] for step in steps])
    np.testing.assert_allclose(got, [step["points"] for step in steps], rtol=0, atol=1e-3)  # Stored in millimetres.


def test_the_lidar_gives_angles_distances_intensities_and_points():
    lidar = LidarModel(10, 180, 3)
    lidar.add_obstacles([shapely.box(-1, 6, 3, 7), shapely.LineString([(0, 3), (2, 3)])], [50, 60])
    lidar.add_obstacles(shapely.box(4, -1, 8, 1))
    data, points = lidar.scan(1, 0, math.pi / 2, mode=1)
    np.testing.assert_allclose(data, [[-math.pi / 2, 0, math.pi / 2], [3, 3, -1], [255, 60, 0]], atol=1e-5)
    np.testing.assert_allclose(points, [[4, 0], [1, 3]], atol=1e-5)
    lidar.move_obstacle(2, 1, 0, math.pi / 2)
    assert lidar.obstacles[2].bounds == pytest.approx((6, -2, 8, 2))
    assert lidar.scan(1, 0, math.pi / 2)[1, 0] == pytest.approx(5)
    assert not lidar.scan(7, 0, 0)[1].any()
    with pytest.raises(UserError, match="no size"):
        lidar.add_obstacles(shapely.Point(0, 0))
    assert len(lidar.obstacles) == 3


def test_the_wrapper_scales_actions_and_passes_the_rest_on():
    pendulum = NormalizedActionsWrapper(gymnasium.make("Pendulum-v1"))
    assert (pendulum.action(np.array([0.5])), pendulum.reverse_action(np.array([-1.0]))) == (1.0, -0.5)
    env = NormalizedActionsWrapper(StaticPathPlanning(3, 7))
    before = env.reset()
    np.testing.assert_allclose(env.step(np.ones(6))[0], np.minimum(before + 1, 10), atol=1e-5)
    assert env.max_episode_steps == 7
