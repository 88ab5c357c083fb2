import numpy as np
import pytest

import trundle
from trundle import UserError
from trundle.control import outline
from trundle.core import records
from trundle.robots.spec import RobotSpec
from trundle.sensors.people.tracks import Tracks
from trundle.tasks.follow.config import TASK
from trundle.tasks.follow.person import senses, suites
from trundle.tasks.follow.person.scenes import SCENES, Course, Maker
from trundle.tasks.follow.senses import Memory

ROBOT = RobotSpec.of(
    (0.7, 0.5), max_speed=2, reverse_speed=2, max_turn=3, acceleration=2, turn_acceleration=3, delay=(0, 0)
)


def observe(ranges=None, walk=((0.0, 30.0),), others=(), ahead=(0.0,) * 7):
    """The parts by name, for a robot at the origin. The person has taken `walk`, a point for each step."""
    free, memory, tracks, view = map(records.plain, (outline.Outline, Memory, Tracks, senses.View))
    ranges = np.full(outline.SECTORS, 5.0) if ranges is None else np.minimum(ranges, 5.0)
    free.x, free.y, free.kind = (
        ranges * outline.COS,
        ranges * outline.SIN,
        np.where(ranges < 5, outline.HIT, outline.EMPTY),
    )
    memory.track, view.distance = np.array(memory.track), 1.5
    for step, place in enumerate(walk):
        senses.remember(memory, 0.1 * step, (0.0, 0.0, 0.0), True, tuple(place))
    for slot, other in enumerate(others):
        tracks.id[slot], tracks.sure[slot] = slot + 1, 1.0
        tracks.x[slot], tracks.y[slot], tracks.vx[slot], tracks.vy[slot] = other
    out = np.zeros(senses.LAYOUT.size)
    senses.observe(view, ROBOT, memory, tracks, free, (0.0, 0.0, 0.0), ahead, out)
    return {"all": out} | {
        part.name: out[senses.LAYOUT.starts[part.name] :][: part.size] for part in senses.LAYOUT.parts
    }


def test_gaps_and_runs_before_a_wall():
    seen = observe(2.0 / np.maximum(outline.COS, 1e-3))
    assert 0.4 / seen["gaps"][9:11] - 0.4 == pytest.approx(2.0 - 0.35)
    # A disc of radius 0.25 that drives at an angle to the wall's normal meets it after 1.75 / cos.
    # The wall is known by a point in every 9°, up to 0.46 m apart there, and the disc gets 0.15 m in between two.
    slant = np.cos(np.radians([7.5, 22.5, 37.5]))
    assert (1 / seen["runs"][12:15] - 1) * slant == pytest.approx(1.75 + 0.075, abs=0.076)
    assert 1 / seen["runs"][0] - 1 == pytest.approx(5.0)


def test_a_walker_narrows_the_gaps_and_not_the_runs():
    seen = observe(np.where(outline.COS > 0.985, 1.3, 5.0), walk=[(1.5, 0.0)])
    assert 0.4 / seen["gaps"][10] - 0.4 == pytest.approx(1.3 - 0.35, abs=0.03)
    assert 1 / seen["runs"] - 1 == pytest.approx(5.0)


def test_dangers_foresee_who_will_cross():
    straight = observe(others=[(1.4, -2.0, 0.0, 1.4)])["dangers"].reshape(5, 6)[2]
    # At 1.2 m/s the robot is at x = 1.35 after 1.43 s, just as the walker is. Standing or reversing lets them by.
    assert straight[4] > 0.5
    assert straight[:3].max() == 0
    assert observe(others=[(1.4, -2.0, 0.0, -1.4)])["dangers"].max() == 0


def test_the_nearest_of_many_bystanders_are_shown_and_the_person_is_not_among_them():
    distances = np.random.default_rng(0).permutation(np.arange(1.0, 4.0, 0.25))
    seen = observe(walk=[(0.0, 0.8)], others=[(0.0, 0.9, 0, 0), *((x, 0, 0, 0) for x in distances)])
    assert seen["people"][::4] == pytest.approx(1 - np.array([1.0, 1.25, 1.5, 1.75]) / 4, abs=1e-4)


def test_the_mirror_image_of_a_scene_gives_that_of_its_observation():
    random, flip = np.random.default_rng(1), np.array([1, -1])
    ranges, others = random.uniform(0.8, 6.0, outline.SECTORS), random.uniform(-2, 2, (9, 4))
    walk, ahead = (
        np.array([1.5, 0]) + random.uniform(0, 0.1, (30, 2)).cumsum(axis=0),
        np.array([0.1, 0.01, 0.2, 1, 0.8, 0.1, 0.2]),
    )
    seen = observe(ranges, walk, others, tuple(ahead))["all"]
    image = observe(ranges[::-1], walk * flip, others * np.tile(flip, 2), tuple(ahead * (1, -1, -1, 1, -1, 1, 1)))[
        "all"
    ]
    order, signs, shifts = senses.LAYOUT.reflection()
    assert image == pytest.approx(seen[order] * signs + shifts, abs=1e-5)


@pytest.mark.parametrize("scene", SCENES[:-1])
def test_every_scene_starts_clear_with_all_its_bystanders(scene):
    maker, courses = Maker(TASK.configure("person"), "validation"), records.zeros(Course, 8)
    count = dict(sum(suites.PARTS.values(), [])).get(scene, 0)  # noqa: RUF017
    for key, course in enumerate(courses):
        maker.make(course, key, scene, count)
        places = np.vstack([course.start, course.route[0], course.walks[: course.bystanders, 0]]) @ (1, 1j)
        assert course.bystanders == count
        assert np.abs(places - places[:, None])[np.triu_indices(len(places), 1)].min() > 0.7
        assert abs(places[0] - places[1]) <= 1.5 + 1e-6


def run(action, **settings):
    simulator = TASK.simulate(TASK.configure("person", {"people": 0}, settings), 8, split="validation")
    simulator.start()
    while not simulator.outcome.all():
        simulator.step(np.tile(action, (8, 1)))
    return simulator, {simulator.outcome_name(world) for world in range(8)}


def test_a_robot_that_stands_loses_the_person_when_patience_ends():
    simulator, outcomes = run((0, 0), scenes=["corridor"], bystanders=0, patience=2.0, person={"turn_back": 0})
    assert outcomes == {"lost"}
    assert simulator.state.unseen == pytest.approx(2.05, abs=0.051)
    assert (simulator.state.distance > 5).all()


def test_a_person_who_turns_back_walks_into_a_robot_that_stands():
    simulator, _ = run((0, 0), scenes=["paths"], patience=30, person={"turn_back": 1})
    assert "a person walked into it" in map(simulator.explain, range(8))


def test_only_the_guard_keeps_a_robot_at_full_speed_off_the_person():
    rush = {"scenes": ["corridor"], "bystanders": 0, "person": {"turn_back": 0}}
    simulator, _ = run((1, 0), guard=False, **rush)
    assert {simulator.explain(world) for world in range(8)} == {"drove into a person"}
    assert "collision" not in run((1, 0), lidar={"height": 1.0}, **rush)[1]


def test_only_training_draws_other_robots():
    for split, least, most in ("train", 8, 25), ("test", 1, 1):
        simulator = TASK.simulate(TASK.configure("person", {"pool": 4, "scenes": ["paths"]}), 32, split=split)
        simulator.start()
        assert least <= len(np.unique(simulator.obs[:, senses.LAYOUT.starts["robot"]])) <= most


def test_the_baseline_follows_through_a_crowd():
    score = trundle.score(
        "baseline:mppi", task="follow", preset="person", suite="follow-bench/crowd-5", split="validation", episodes=8
    )
    assert score.success_rate > 0.5
    assert score.figures["mean_distance_m"] < 2.5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"suite": "follow-bench/crowd-15"}, "follow-bench/crowd-"),
        ({"env": {"distance": 0.6}}, "no room between"),
        ({"env": {"bystanders": 31}}, "the most is 30"),
        ({"env": {"scenes": ["paths"], "bystanders": 3}}, "would have no effect"),
        ({"env": {"person": {"speed": 0}}}, "0.1 to 3 m/s"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(UserError, match=words):
        trundle.score("baseline:mppi", **{"task": "follow", "preset": "person", "episodes": 1} | options)
