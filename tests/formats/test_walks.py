"""Recorded pedestrians as `follow`'s leader."""

import numpy as np
import pytest

import trundle
from trundle.tasks.task import get_task

TASK = get_task("follow")
TIMES = np.arange(41) * 0.4
EAST = np.interp(TIMES, [0, 6, 10, 16], [0, 7.2, 7.2, 10.8])  # 1.2 m/s, a halt of 4 s, then 0.6 m/s.


@pytest.fixture
def walk(tmp_path):
    np.savetxt(tmp_path / "eth.txt", np.column_stack([TIMES * 25, 0 * TIMES + 7, EAST, 0 * TIMES]), "%.3f")
    return tmp_path / "eth.txt"


def test_a_pedestrian_is_where_the_recording_has_them_at_every_step(walk):
    config = TASK.configure(None, {"route": walk, "frames": (10, 10), "zone": {"lost": 10, "penalty": -1e6}})
    with pytest.warns(UserWarning, match=r"0\.6[78] m/s .* env\.follower\.max_speed"):
        simulator = TASK.simulate(config, 1, 0, "test")
    simulator.start()
    leader, seen = simulator.state["leader"], []
    assert leader["x"][0] == pytest.approx(2.4)  # The first point past the middling start gap, 2 s in.
    for _ in range(150):
        simulator.step(np.array([[-1, 0]], np.float32))
        seen.append((leader["x"][0], leader["speed"][0], simulator.state["finished"][0]))
    x, speed, finished = np.transpose(seen)
    np.testing.assert_allclose(x, np.interp(2.1 + np.arange(150) / 10, TIMES, EAST), atol=1e-4)
    np.testing.assert_allclose(speed[[20, 60, 100, 145]], [1.2, 0, 0.6, 0], atol=1e-3)
    assert (finished[138], finished[141]) == (0, 1)


def test_a_long_walk_is_cut_to_fit_the_time_limit(tmp_path):
    times = np.arange(0, 100.1, 0.5)
    rows = np.column_stack([times, 0 * times, 0.3 * times, 0 * times])
    np.savetxt(tmp_path / "w.csv", rows, "%.3f", ",", header="time,person,x,y")
    score = trundle.score(
        "baseline:pursuit", task="follow", episodes=4, env={"route": tmp_path / "w.csv", "time_limit": 40}
    )
    assert score.success_rate == 1
