"""Motion, rewards and endings, against sums done by hand and against Shapely."""

import math

import numpy as np
import pytest
import shapely
from shapely import affinity, ops

from trundle.evaluate.episodes import run_episodes
from trundle.tasks.follow import baselines

STAND, GO = (-1.0, 0.0), (1.0, 0.0)


def finish(simulator, action):
    """Hold an action to the end: the outcome, the seconds taken and the last reward."""
    while not simulator.outcome[0]:
        reward = simulator.step([action])[0]
    return simulator.outcome_name(0), simulator.state["frame"][0] / 100, reward


def test_speed_rises_within_its_limit(scene):
    simulator = scene()
    for _ in range(20):
        simulator.step([GO])
    # 100 frames gaining 0.005 m/s each, then 100 at 0.5 m/s.
    assert simulator.state["follower"]["x"][0] == pytest.approx(3 + 0.005 * 5050 * 0.01 + 0.5)
    assert simulator.state["leader"]["x"][0] == pytest.approx(6)


def test_standing_is_lost_at_5_6_m(scene):
    outcome, seconds, reward = finish(scene(), STAND)
    assert (outcome, seconds, reward) == ("lost", pytest.approx(3.6 / 0.5, abs=0.011), pytest.approx(0.1 - 10))


def test_too_close_ends_after_61_frames(scene):
    assert finish(scene(follower=(4.1, 10, 0), speed=0), STAND) == ("penalty", 0.61, -15)


def test_off_the_route_ends_after_301_frames(scene):
    simulator = scene(speed=0)
    simulator.state["follower"]["y"] += 1.2
    simulator.state["place_slack"] = 0
    assert finish(simulator, STAND) == ("penalty", 3.01, -11)


def test_success_comes_2_s_after_the_leader_finishes(scene):
    simulator = scene(route=[(7, 10)])
    outcome, seconds, _ = finish(simulator, STAND)
    assert (outcome, seconds) == ("success", pytest.approx(1.5 / 0.5 + 2, abs=0.021))
    assert simulator.truncated(np.array([0]))[0]


def test_limits_in_time_and_in_steps(scene):
    assert finish(scene(speed=0, time_limit=3), STAND)[:2] == ("timeout", 3)
    assert finish(scene(speed=0, time_limit=3, step_limit=45), STAND)[:2] == ("timeout", 4.5)


def test_collisions(scene):
    assert finish(simulator := scene(boxes=[(4.2, 10.7, 0.2, 1)]), GO)[0] == "collision"
    assert simulator.state["follower"]["x"][0] == pytest.approx(4.1 - 0.175, abs=0.006)
    assert finish(scene(follower=(0.3, 10, math.pi), leader=(2, 10, 0)), GO)[0] == "collision"
    assert finish(simulator := scene(speed=0, zone={"min_d": 0}), GO)[0] == "collision"
    assert simulator.state["distance"][0] == pytest.approx(0.175 + 0.26, abs=0.006)
    assert finish(scene(boxes=[(7, 10, 1, 1)]), GO)[::2] == ("leader_crash", 1)


def test_a_turned_body_collides_as_its_upright_box_or_as_itself(scene):
    turned = {"follower": (3, 10, math.pi / 4), "boxes": [(3.78, 10.78, 1, 1)], "speed": 0, "time_limit": 1}
    assert finish(scene(**turned), STAND)[0] == "collision"
    assert finish(scene(**turned, bodies="rectangles"), STAND)[0] == "timeout"


@pytest.mark.parametrize(("measure", "reward"), [("straight", 0.5), ("trail", -5)])
def test_too_close_beside_the_trail(scene, measure, reward):
    simulator = scene(speed=0, zone={"too_close": measure})
    simulator.state["follower"]["x"], simulator.state["follower"]["y"] = 4.5, 10.95  # 1.07 m off, 0.5 m back.
    assert simulator.step([STAND])[0] == reward


def test_the_schedules(scene):
    simulator = scene(driving={"schedule": [(0, 0, 0), (1, 0.5, 0.5)], "accelerations": [(0, 0), (2, 0.1)]})
    speeds = []
    for _ in range(60):
        simulator.step([STAND])
        speeds.append(simulator.state["leader"]["speed"][0])
    assert [speeds[at] for at in (5, 15, 29, 59)] == pytest.approx([0, 0.25, 0.35, 0.5])


def test_steps_last_2_to_19_frames(batch):
    simulator = batch(512)
    simulator.step(np.zeros((512, 2)))
    assert set(simulator.state["frame"]) == set(range(2, 20))


def test_commands_lag(scene):
    simulator = scene(faults={"lag": (0.15, 0.15)})
    simulator.step([GO])
    simulator.step([GO])
    assert simulator.state["follower"]["speed"][0] == pytest.approx(5 * 0.005)


def body(pose, length, width, upright):
    shape = affinity.rotate(shapely.box(-length / 2, -width / 2, length / 2, width / 2), pose.heading, use_radians=True)
    return affinity.translate(shape.envelope if upright else shape, pose.x, pose.y)


@pytest.mark.parametrize("bodies", ["boxes", "rectangles"])
def test_every_frame_agrees_with_shapely(batch, bodies):
    """With one frame a step, any ending that the lazy tests missed would show."""
    simulator = batch(
        24, "paper-b", frames=(1, 1), frame_s=0.1, bodies=bodies, zone={"penalty": -1e6, "lost": 9, "min_d": 1.5}
    )
    noises, state = np.random.default_rng(0).normal((0.5, 0), 0.8, (10, 24, 2)), simulator.state.view(np.recarray)
    trails = [[(world.follower.x, world.follower.y), (world.leader.x, world.leader.y)] for world in state]
    rocks = [shapely.box(*(row[:2] - row[2:]), *(row[:2] + row[2:])) for row in simulator.live.boxes]
    drive, wrong, rewards = baselines.pursuit(simulator), 0, []
    for step in range(250):
        running = np.flatnonzero(simulator.outcome == 0)
        given = simulator.step(drive(simulator) + noises[step // 25])
        for index in running:
            world, upright = state[index], bodies == "boxes"
            trails[index].append((world.leader.x, world.leader.y))
            follower, centre = (
                body(world.follower, 0.35, 0.5, upright),
                shapely.Point(world.follower.x, world.follower.y),
            )
            hit = shapely.intersects(follower, [*rocks[index], body(world.leader, 0.52, 0.38, upright)]).any()
            assert (simulator.outcome_name(index) == "collision") == (
                hit or not shapely.box(0, 0, 30, 20).contains(centre)
            )
            if step % 5 == 0 and not simulator.outcome[index]:
                trail = shapely.LineString(trails[index])
                away = ops.substring(trail, max(trail.length - 4, 0), trail.length).distance(centre)
                place = 1 if away <= 0.5 else 0.5 if away <= 1 else 0.1 if trail.distance(centre) <= 0.5 else -1
                rewards.append(-5 if centre.distance(shapely.Point(trails[index][-1])) <= 1.5 else place)
                wrong += not math.isclose(given[index], rewards[-1], rel_tol=1e-6)
    assert set(rewards) == {1, 0.5, 0.1, -1, -5}
    assert wrong <= 0.005 * len(rewards)
    assert (simulator.outcome == 2).any()


@pytest.mark.parametrize("action", [STAND, GO])
def test_a_follower_that_stands_or_drives_flat_out_fails(batch, action):
    score = run_episodes("follow", batch(100), lambda _: lambda _: np.tile(action, (100, 1)), 100)
    assert score.success_rate == 0


@pytest.mark.parametrize("baseline", [baselines.pursuit, baselines.dwa])
def test_the_baselines_follow(batch, baseline):
    assert run_episodes("follow", batch(20), baseline, 20).success_rate >= 0.8


def test_failures_are_explained(scene):
    for expected, settings, action in [
        ("turning back", {"route": [(6.5, 10), (0.5, 10)]}, STAND),
        ("standing", {"speed": 0}, GO),
        ("on the bridge", {"follower": (9, 10, 0), "leader": (11, 10, 0), "route": [(25, 10)]}, STAND),
        ("in the open", {}, STAND),
    ]:
        finish(simulator := scene(**settings), action)
        assert simulator.explain(0) == expected
