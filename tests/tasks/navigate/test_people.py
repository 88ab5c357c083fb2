"""The differential drive among people: collisions, measures, the square and recorded crowds."""

import numpy as np
import pytest

from trundle.core.errors import UserError
from trundle.evaluate.trial import prepare
from trundle.tasks.migrations import from_version_1
from trundle.tasks.navigate.config import TASK

EXACT = {"robot": {"delay": 0, "gain": 1, "skid": 0, "footprint": (0.5, 0.4)}, "guard": False}


def finish(simulator, speed, turn=0.0):
    while simulator.outcome_name(0) == "running":
        simulator.step(simulator.action_for(np.array([speed]), np.array([turn])))
    return simulator.outcome_name(0)


def one_walker(started, x, y, vx):
    """The robot at the origin, facing east, and someone who keeps to a velocity along x."""
    simulator = started("jackal", world="empty", start=(0, 0, 0), goal=(8, 0), people=1, crowd={"density": 0}, **EXACT)
    person = simulator.crowds.people[0]
    person.x, person.y, person.vx, person.chosen_vx, person.vy, person.chosen_vy = x, y, vx, vx, 0, 0
    person.radius, person.due, simulator.crowds.states.due = 0.3, 1e9, 1e9
    return simulator


@pytest.mark.parametrize(
    ("x", "vx", "speed", "word"),
    [(3, 0, 1.0, "person"), (3, -1, 0.0, "walked into"), (3, -1.5, -0.3, "walked into"), (-3, 1.8, 0.5, "walked into")],
)
def test_a_collision_says_whether_the_robot_moved_toward_the_person(started, x, vx, speed, word):
    simulator = one_walker(started, x, 0, vx)
    assert finish(simulator, speed) == "collision" and simulator.explain(0) == word
    assert simulator.measures()["least_person_m"][0] == 0


@pytest.mark.parametrize(("y", "outcome", "gap"), [(1.2, "success", 0.7), (0.49, "collision", 0)])
def test_a_quick_pass_is_measured_from_body_to_body(started, y, outcome, gap):
    simulator = one_walker(started, 6, y, -5)
    assert finish(simulator, 2.0) == outcome
    assert simulator.measures()["least_person_m"][0] == pytest.approx(gap, abs=1e-6)


def test_jerk_and_turn_change(started):
    simulator = started("jackal", world="empty", start=(0, 0, 0), goal=(8, 0), people=0, crowd={"density": 0}, **EXACT)
    sums = []
    for _ in range(40):
        simulator.step(simulator.action_for(np.array([1.0]), np.array([2.0])))
        sums.append(simulator.measures()["jerk"][0] * simulator.length[0])
    assert np.diff(sums)[20:] == pytest.approx(4.0, rel=0.02)  # On a circle, the jerk is v ω².
    assert simulator.measures()["turn_change"][0] == pytest.approx(2.0 / (2 * simulator.robot.max_turn) / 40)


def test_the_square_keeps_its_twenty_people_and_cannot_be_driven_round(started):
    simulator = started("crossing", **EXACT)
    people = simulator.crowds.people[0]
    assert people.present.sum() == 20 and not people.sees.any() and np.abs([people.x, people.y]).max() <= 6
    people.present = False
    simulator.state.heading, simulator.state.cos, simulator.state.sin = np.pi / 2, 0.0, 1.0
    assert finish(simulator, 1.0) == "strayed"


def test_a_snapshot_brings_the_crowd_back(started):
    simulator, action = started("crossing", worlds=2), np.zeros((2, 2))
    snapshot, runs = simulator.snapshot(), []
    for _ in range(2):
        for _ in range(30):
            simulator.step(action - (0.6, 0))
        runs.append(simulator.crowds.people.x.copy())
        assert simulator.restore(snapshot)
    assert (runs[0] == runs[1]).all() and (runs[0] != simulator.crowds.people.x).all()


def test_the_first_releases_people_still_give_way():
    config = TASK.configure("turtlebot4", from_version_1("navigate", {"people": 4, "people_speed": 0.9, "lidar": {}}))
    assert (config.people, config.crowd.ignore, config.lidar.height) == ((4, 4), (0, 0), (1, 1))
    assert config.people_speed == pytest.approx((0.3, 0.9))


def save_crowd(path, pace):
    """ETH/UCY rows of people who walk 12 m east, in lanes, one every 2 s."""
    rows = [
        (50 * one + 10 * row, one, 0.4 * pace * row, one % 5) for one in range(40) for row in range(int(30 / pace) + 1)
    ]
    np.savetxt(path, sorted(rows))
    return path


def test_a_recorded_crowd_replays_at_its_own_timing(tmp_path):
    trial = prepare("baseline:dwa", task="navigate", preset="jackal", suite=save_crowd(tmp_path / "lanes.txt", 1.5))
    simulator = trial.simulator(20)
    simulator.start()
    for _ in range(7):
        simulator.step(simulator.action_for(np.zeros(20), np.zeros(20)))
    for people, course in zip(simulator.crowds.people, trial.suite.episodes, strict=False):
        walked = 1.5 * (course.walks_at + 0.7 - 2.0 * np.arange(40))
        expected = [(x - 6, one % 5 - 2) for one, x in enumerate(walked) if 0 <= x <= 12]
        shown = sorted(zip(people.x[people.present], people.y[people.present], strict=True), reverse=True)
        np.testing.assert_allclose(shown, expected, atol=1e-6)
        assert people.vx[people.present] == pytest.approx(1.5)


def test_someone_who_appears_on_top_of_the_robot_does_not_count_until_clear(tmp_path):
    trial = prepare("baseline:dwa", task="navigate", preset="jackal", suite=save_crowd(tmp_path / "lanes.txt", 1.5))
    simulator = trial.simulator(1)
    simulator.start()
    simulator.state.x, simulator.state.y, simulator.crowds.times[0], simulator.crowds.people.present = -6, -2, -1, False
    counts = []
    for _ in range(25):
        simulator.step(simulator.action_for(np.zeros(1), np.zeros(1)))
        counts.append(simulator.crowds.people.present.sum())
    assert simulator.outcome_name(0) == "running" and counts[15] == 0 and counts[20] == 1


def test_a_recording_that_is_no_walk_is_left_out(tmp_path):
    with pytest.raises(UserError, match=r"2\.50 m/s, which is no walk"):
        prepare("baseline:dwa", task="navigate", preset="jackal", suite=save_crowd(tmp_path / "fast.txt", 2.5))
    save_crowd(tmp_path / "slow.txt", 1.0)
    with pytest.warns(UserWarning, match="fast.txt"):
        names = prepare("baseline:dwa", task="navigate", preset="jackal", suite=tmp_path).suite.names
    assert len(names) == 75 and all(name.startswith("slow at ") for name in names)
