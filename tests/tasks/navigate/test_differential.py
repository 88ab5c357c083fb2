"""The differential drive: limits, delay, body, senses and people."""

import math

import numpy as np
import pytest

from trundle.core.errors import UserError
from trundle.core.settings import merge

EXACT = {
    "world": "empty",
    "start": (0, 0, 0),
    "goal": (9, 0),
    "guard": False,
    "robot": {"delay": 0, "gain": 1, "skid": 0, "odometry_noise": 0, "pose_noise": 0},
    "lidar": {"noise": 0, "dropout": 0},
}


@pytest.fixture
def exact(started):
    return lambda preset, worlds=1, **settings: started(preset, worlds, **merge(EXACT, settings))


def drive(simulator, action):
    while simulator.outcome_name(0) == "running":
        simulator.step([action])
    return simulator.outcome_name(0)


def test_speeds_rise_at_their_limits(exact):
    simulator = exact("turtlebot4", dt=0.125, robot={"acceleration": 0.8, "turn_acceleration": 2})
    world, seen = simulator.state[0], []
    for _ in range(5):
        simulator.step([(1, 1)])
        seen.append((world.speed, world.turn_rate))
    np.testing.assert_allclose(seen, [(0.1, 0.25), (0.2, 0.5), (0.26, 0.75), (0.26, 1), (0.26, 1)])
    assert world.y > 0  # A positive turn is to the left.


@pytest.mark.parametrize("delay", [0.0, 0.05, 0.1, 0.35])
def test_a_delay_holds_the_robot_back_for_that_long(exact, delay):
    simulator = exact("jackal", robot={"delay": delay, "acceleration": 1e6})
    for _ in range(10):
        simulator.step([(1, 0)])
    assert simulator.state.x[0] == pytest.approx(2.0 * (1.0 - delay), abs=0.01)


@pytest.mark.parametrize(("gap", "outcome"), [(0.44, "success"), (0.42, "collision")])
def test_the_jackal_s_width_decides_which_gaps_it_passes(exact, gap, outcome):
    posts = [(3, side * (gap / 2 + 0.075), 0.075) for side in (-1, 1)]
    assert drive(exact("jackal", obstacles={"circles": posts}), (1, 0)) == outcome


def test_a_quick_robot_does_not_jump_a_thin_wall(exact):
    settings = {"robot": {"footprint": 0.05, "max_speed": 10}, "obstacles": {"wkt": "LINESTRING (5.3 -1, 5.3 1)"}}
    simulator = exact("jackal", **settings)
    assert drive(simulator, (1, 0)) == "collision" and simulator.state.x[0] == pytest.approx(5.29, abs=0.02)


def test_beams_run_from_right_to_left_from_the_mount(exact):
    lidar = {"beams": 3, "sectors": 3, "field": 1.5 * math.pi, "mount": (0.1, 0.05, math.pi / 2)}
    simulator = exact("turtlebot4", lidar=lidar, obstacles={"boxes": [(1, -5, 2, 5), (-5, 2, 0.5, 3)]})
    np.testing.assert_allclose(simulator.batch.ranges[0], [0.9, 1.95, 3.0], atol=1e-5)
    ahead = 1.0 - math.sqrt(0.171**2 - 0.05**2)
    assert simulator.obs[0, 0] == pytest.approx(0.4 / (0.4 + ahead), abs=1e-3)


def test_free_runs_are_how_far_the_body_could_drive_each_way(exact):
    lidar = {"beams": 720, "sectors": 45, "mount": (0.1, 0, 0)}
    posts = (1, 0.1), (-0.5, 0)
    simulator = exact("turtlebot4", lidar=lidar, obstacles={"circles": [(*post, 0.02) for post in posts]})
    runs = 1 / simulator.obs[0, 45:90] - 1
    for angle, run in zip(np.radians(np.arange(-176, 180, 8)), runs, strict=True):
        along = np.linspace(0, 3, 301)
        gaps = np.abs(along[:, None] * np.exp(1j * angle) - [complex(*post) for post in posts]).min(axis=1)
        # Only the nearest return of a post counts, and that is up to 0.02 m from its centre.
        soonest, latest = (np.append(along[gaps < 0.171 + slack], 3)[0] for slack in (0.02, -0.02))
        assert soonest - 0.011 <= run <= latest + 0.011
    assert 5 < (runs < 2).sum() < 12


def test_noise_and_dropout_have_the_sizes_asked_for(exact):
    world = {"worlds": 100, "obstacles": {"boxes": [(1, -5, 2, 5)]}}
    true = exact("turtlebot4", **world).batch.ranges
    noisy = exact("turtlebot4", **world, lidar={"noise": 0.02, "dropout": 0.2}, robot={"pose_noise": 0.1})
    near, lost = true < 2.5, noisy.batch.ranges == 3
    assert lost[near].mean() == pytest.approx(0.2, abs=0.02)
    assert (noisy.batch.ranges - true)[near & ~lost].std() == pytest.approx(0.02, rel=0.05)
    assert noisy.rig.states.odometry[:, :3].std() == pytest.approx(0.1, rel=0.1)


def test_each_episode_draws_its_own_robot(exact):
    state = exact("turtlebot4", 100, robot={"delay": (0.1, 0.2), "gain": (0.8, 1.2)}).rig.states
    assert 0.1 <= state.delay.min() < 0.11 and 0.19 < state.delay.max() <= 0.2
    assert 0.8 <= state.gain.min() < 0.82 and 1.18 < state.gain.max() <= 1.2


@pytest.mark.parametrize(
    ("action", "kind"), [((-1, 0), "stood"), ((-1, 1), "stood"), ((1, 1), "circled"), ((-0.5, 0), "under way")]
)
def test_timeouts_are_told_apart(exact, action, kind):
    simulator = exact("turtlebot4", patience=0)
    assert drive(simulator, action) == "timeout" and simulator.explain(0) == kind
    figures = simulator.summarise(simulator.measures(), np.zeros(1, bool))
    assert figures["timeouts_" + kind.replace(" ", "_")] == 1
    assert simulator.terms.idle[0] == pytest.approx(float(kind == "stood"))


def test_people_walk_in_free_space_are_seen_and_spare_a_standing_robot(exact, save_map, rooms):
    polite = {"people": 8, "crowd": {"ignore": 0}}
    simulator = exact("turtlebot4", map=save_map(rooms), start=(4, 4, 0), goal=(9, 4), patience=0, **polite)
    places, scans = [], []
    while simulator.outcome_name(0) == "running":
        simulator.step([(-1, 0)])
        places.append(simulator.batch.people[0][["x", "y"]].tolist())
        scans.append(simulator.batch.ranges[0].copy())
    x, y = np.moveaxis(places, -1, 0)
    assert simulator.outcome_name(0) == "timeout" and np.ptp(scans, axis=0).max() > 1
    assert (x < 12).mean() > 0.99 and np.median(np.ptp(x, axis=0)) > 1
    assert not ((np.abs(x - 6.05) < 0.2) & (y < 6)).any()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"lidar": {"field": 270}}, "270 degrees is 4.712"),
        ({"lidar": {"beams": 10}}, "lower sectors"),
        ({"robot": {"delay": (0.2, 0.1)}}, "least, most"),
        ({"robot": {"delay": 20}}, "over 62 steps"),
        ({"robot": {"footprint": 0}}, "greater than 0"),
        ({"bearing": "unsigned"}, "no setting bearing"),
    ],
)
def test_impossible_robots_are_refused(started, settings, words):
    with pytest.raises(UserError, match=words):
        started("turtlebot4", **settings)


def test_the_policy_is_shown_the_moment_at_which_its_command_will_act(exact):
    wall = {"obstacles": {"boxes": [(3, -5, 4, 5)]}}
    late, prompt = exact("jackal", **wall, robot={"delay": 0.3}), exact("jackal", **wall)
    for _ in range(8):
        late.step([(0.2, 0.1)]), prompt.step([(0.2, 0.1)])
    assert prompt.state.x[0] - late.state.x[0] == pytest.approx(0.3, abs=0.02)
    np.testing.assert_allclose(late.rig.states.expected, prompt.rig.states.odometry, atol=0.01)
    assert np.abs(late.obs - prompt.obs).mean() < 0.005


@pytest.mark.parametrize("guard", [True, False])
def test_the_guard_holds_the_robot_back_and_is_counted(exact, guard):
    simulator = exact("jackal", guard=guard, obstacles={"boxes": [(2, -3, 2.2, 3)]}, robot={"delay": 0.3})
    assert drive(simulator, (1, 0)) == ("timeout" if guard else "collision")
    assert simulator.explain(0) == ("stood" if guard else "obstacle")
    share = simulator.summarise(simulator.measures(), np.zeros(1, bool)).get("guard_share")
    assert share > 0.9 if guard else share is None


def test_a_map_has_clutter_that_its_paths_do_not_know_of(started, save_map, rooms):
    settings = {"worlds": 20, "map": save_map(rooms)}
    cluttered, bare = started(**settings), started(**settings, clutter=0)
    assert (cluttered.batch.courses["parts"] > 0).mean() > 0.5 and not bare.batch.courses["parts"].any()
    np.testing.assert_array_equal(cluttered.batch.paths, bare.batch.paths)


def test_a_collision_says_what_was_hit(exact, save_map, rooms):
    simulator = exact("turtlebot4", map=save_map(rooms), start=(4, 4, 0), goal=(9, 4), clutter=0)
    assert drive(simulator, (1, 0)) == "collision" and simulator.explain(0) == "wall"


def test_a_skid_steered_robot_turns_more_and_slides_outward(exact):
    simulator = exact("jackal", robot={"skid": 0.1})
    for _ in range(10):
        before = simulator.state.x[0] + 1j * simulator.state.y[0]
        simulator.step([(0.2, 0.25)])  # 1 m/s and 1 rad/s.
    world = simulator.state[0]
    moved = (world.x + 1j * world.y - before) / 0.1 * np.exp(-1j * (world.heading - 0.055))
    assert world.turn_rate == pytest.approx(1.1) and moved == pytest.approx(1 - 0.11j, abs=0.01)
