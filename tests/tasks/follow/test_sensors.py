import math

import numpy as np
import pytest
import shapely

from trundle.learn.ppo.mirror import Mirror
from trundle.learn.spaces import named
from trundle.tasks.follow import senses

BORDER = shapely.box(0, 0, 30, 20).boundary
STAND = [(-1.0, 0.0)]


def test_lidar_returns(scene):
    wall = {"boxes": [(4.55, 10, 0.1, 8)], "leader": (2, 12, 0), "sensors": "lidar"}
    exact = 1.5 / np.cos(np.radians(np.linspace(-50, 50, 21)))
    assert scene(**wall, lidar={"returns": "exact"}).obs[0, 9:] * 5 == pytest.approx(exact, abs=1e-5)
    assert scene(**wall).obs[0, 9:19] * 5 == pytest.approx(np.ceil(exact * 6)[:10] / 6)
    points = scene(**wall, lidar={"returns": "points"}).obs[0, 9:].reshape(21, 30, 2) * 5
    assert points.any(axis=2).sum(axis=1)[:10].tolist() == np.floor(exact * 6)[:10].tolist()
    assert points[0, 5] == pytest.approx([math.cos(math.radians(50)), -math.sin(math.radians(50))])


def test_radar_runs_from_right_to_left(scene):
    assert scene(leader=(3.1, 8, 0), sensors="radar").obs[0] == pytest.approx([math.hypot(0.1, 2) / 4] + [0] * 8)


def test_rays_meet_the_corridor(scene):
    simulator = scene(follower=(3, 10, 0), leader=(5.5, 10, 0), sensors="rays", rays={"sides": True, "rear": True})
    assert simulator.obs[0, 9:].tolist() == [1] * 7
    for _ in range(8):
        simulator.step(STAND)
    slant = 1 / math.sin(math.radians(40))
    assert simulator.obs[0, 9:] * 2 == pytest.approx([2, 1, slant, 2, slant, 1, 2], abs=1e-4)


def test_the_scanner_agrees_with_shapely(batch):
    simulator = batch(12, "paper-b", scanner={"range": 8})
    for world, boxes, ranges in zip(
        simulator.state.view(np.recarray), simulator.live.boxes, simulator.full.ranges, strict=True
    ):
        leader, centre = world.leader, np.array([world.follower.x, world.follower.y])
        half = np.abs([[leader.cos, leader.sin], [leader.sin, leader.cos]]) @ (0.26, 0.19)
        solid = shapely.union_all(
            [
                *shapely.box(*(boxes[:2] - boxes[2:]), *(boxes[:2] + boxes[2:])),
                shapely.box(*np.subtract((leader.x, leader.y), half), *np.add((leader.x, leader.y), half)),
                shapely.box(0, 0, 30, 20).exterior,
            ]
        )
        for angle, measured in zip(world.follower.heading + simulator.angles, ranges, strict=True):
            hits = solid.intersection(
                shapely.LineString([centre, centre + 8 * np.array([np.cos(angle), np.sin(angle)])])
            )
            assert measured == pytest.approx(8 if hits.is_empty else hits.distance(shapely.Point(centre)), abs=1e-3)


def test_full_describes_a_leader_straight_ahead(scene):
    simulator = scene(follower=(3, 10, math.pi / 2), leader=(3, 12, math.pi / 2), route=[(3, 18)])
    for _ in range(20):
        simulator.step(STAND)
    obs = simulator.obs[0]
    assert obs[4:17] == pytest.approx([3, 0, 3, 1, 0, 0.5, 0, 1, 0, -3, 0, 0.5, 0], abs=0.01)
    assert obs[17:29:2] == pytest.approx([2.5, 2, 1, 0, 0, 0], abs=0.01)
    assert obs[29:35] == pytest.approx([3, 0, 0, 0, 1, 0], abs=0.01)
    assert 1 / obs[senses.FEATURES.size + 12] - 0.5 == pytest.approx(3 - 0.26, abs=0.01)


def test_only_foresight_shows_the_route_ahead(scene):
    for foresight, same in (("none", True), ("actor", False)):
        left, right = (scene(route=[(7, 10), (7, y)], foresight=foresight).obs for y in (15, 5))
        assert np.array_equal(left, right) == same
    simulator = scene(foresight="critic")
    assert np.array_equal(simulator.obs["observation"], scene().obs)
    assert simulator.policy_settings()["foresight"] == "none"


@pytest.mark.parametrize(
    "settings",
    [
        {"foresight": "critic"},
        {"foresight": "actor", "scanner": {"beams": 7}},
        {"sensors": "radar"},
        {"sensors": "rays", "rays": {"sides": True, "rear": True}, "foresight": "critic"},
        {"sensors": "lidar", "lidar": {"returns": "exact"}},
        {"sensors": "lidar", "lidar": {"returns": "points"}},
    ],
    ids=range(6),
)
def test_a_mirrored_world_gives_the_mirrored_observation(scene, settings):
    def world(side):
        boxes = [(5.3, 10 + 2.37 * side, 1, 1), (2.1, 10 - 1.83 * side, 1, 1), (8.2, 10 - 1.2 * side, 1, 1)]
        route = [(7, 10), (7.5, 10 + 3 * side), (12, 10 + 4 * side)]
        return scene((3, 10 - 0.2 * side, 0.1 * side), (5, 10, -0.3 * side), route, boxes, **settings)

    real, image = world(1), world(-1)
    mirror = Mirror(real.mirror())
    for step in range(90):
        action = np.array([[0.5, 0.3 * math.cos(step / 9)]], np.float32)
        assert real.step(action) == image.step(mirror.reflect("action", action))
        for name, part in named(real.obs).items():
            assert named(image.obs)[name] == pytest.approx(mirror.reflect(name, part), abs=1e-3)
    assert real.outcome_name(0) == "running"


def test_beams_meet_the_boxes_that_shapely_finds(batch):
    simulator = batch(8, rocks=90, leader={"length": 0.01, "width": 0.01}, scanner={"range": 12})
    for world, boxes, ranges in zip(
        simulator.state.view(np.recarray), simulator.live.boxes, simulator.full.ranges, strict=True
    ):
        solid = shapely.union_all([*shapely.box(*(boxes[:2] - boxes[2:]), *(boxes[:2] + boxes[2:])), BORDER])
        start = shapely.Point(world.follower.x, world.follower.y)
        for angle, reach in zip(simulator.angles + world.follower.heading, ranges, strict=True):
            beam = shapely.LineString([start, (start.x + 12 * math.cos(angle), start.y + 12 * math.sin(angle))])
            if abs(angle - world.follower.heading) > 0.01:  # That one meets the leader.
                assert reach == pytest.approx(np.fmin(start.distance(beam & solid), 12), abs=1e-3)
