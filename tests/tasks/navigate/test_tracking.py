"""Tracked people in the simulator, and what training adds to its worlds."""

import numpy as np
import pytest

from trundle.sensors.people.tracks import PERSON
from trundle.tasks.navigate.config import TASK

RANDOMISE = {"density": 0.1, "halls": 2, "least_acceleration": (2, 4)}


def started(preset, split, worlds=8, **settings):
    simulator = TASK.simulate(TASK.configure(preset, settings), worlds, split=split)
    simulator.start()
    return simulator


def drive(simulator, steps):
    for _ in range(steps):
        simulator.step(np.tile((-0.4, 0.1), (simulator.num_worlds, 1)))


@pytest.mark.parametrize("split", ["train", "test"])
def test_tracks_are_the_people_nearby_with_their_velocities(split):
    simulator, errors, near = started("crossing", split, tracker={"observed": True}), [], 0
    drive(simulator, 15)
    for world in np.flatnonzero(simulator.outcome == 0):
        tracks, robot = simulator.track_people().tracks[world], simulator.state[world]
        found = np.column_stack([tracks[name] for name in ("x", "y", "vx", "vy")])
        found = found[(tracks["id"] != 0) & (tracks["sure"] >= PERSON)]
        for person in simulator.crowds.people[world]:
            if np.hypot(person.x - robot.x, person.y - robot.y) < 4 and person.x > robot.x and person.pause <= 0:
                off = found - (person.x, person.y, person.vx, person.vy)
                errors += [np.hypot(*row[2:]) for row in off if np.hypot(*row[:2]) < person.radius][:1]
                near += 1
    # Most are not hidden, and a velocity is of use only if it is out by less than the slowest walk.
    assert len(errors) > near / 2 > 5 and np.median(errors) < 0.5
    start = simulator.layouts["observation"].starts
    assert simulator.obs[:, start["dangers"] : start["people"]].max() > 0.5


def test_a_tracker_leaves_the_episode_as_it_was():
    plain, tracked = (started("crossing", "test", tracker={"observed": on}) for on in (False, True))
    drive(plain, 10), drive(tracked, 10)
    assert np.array_equal(plain.obs, tracked.obs[:, : plain.obs.shape[1]])


def test_only_training_draws_slower_robots_and_scored_worlds_have_no_people():
    train, test = (started("jackal", split, 32, randomise=RANDOMISE, pool=4) for split in ("train", "test"))
    drawn = train.rig.models["robot"]["acceleration"][train.rig.states["model"]]
    assert (drawn.min(), drawn.max()) == (2, 4) and train.crowds.people.present.any()
    assert test.rig.models["robot"]["acceleration"].tolist() == [4] and test.crowds is None


def test_the_users_own_people_take_the_place_of_the_recipes():
    config = TASK.configure("jackal", {"randomise": RANDOMISE, "people": 3})
    assert config.for_split("train") == config and "randomise.density" in config.unused()


def test_crowding_is_by_the_closest_approach():
    simulator = started("crossing", "test", 1, people=1, robot={"delay": 0})
    person, robot = simulator.crowds.people[0, 0], simulator.state[0]
    person.x, person.y, person.radius = robot.x + 0.8, robot.y, 0.25
    person.vx = person.vy = person.chosen_vx = person.chosen_vy = 0.0
    person.pause = 5.0
    simulator.step(simulator.action_for(np.zeros(1), np.zeros(1)))
    body = 0.5 * (np.hypot(0.254, 0.215) + 0.215)
    assert simulator.terms.crowding[0] == pytest.approx((1 - (0.8 - 0.25 - body) / 0.5) ** 2, abs=1e-3)
