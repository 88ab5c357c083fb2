import numpy as np
import pytest

import trundle
from trundle.control.dwa import Window, steer

WINDOW = Window(0.0, 1.0, 1.5, 0.2, 0.5, 0.0, 0.0, 0.2)
NOTHING = np.zeros((0, 2))


def test_in_the_open_it_speeds_up_as_fast_as_it_can():
    assert steer(NOTHING, 5.0, 0.0, 0.5, 0.0, WINDOW) == pytest.approx((0.7, 0.0))


@pytest.mark.parametrize("side", [1.0, -1.0])
def test_it_turns_toward_the_target_within_the_window(side):
    assert steer(NOTHING, 0.0, 2.0 * side, 0.5, 0.0, WINDOW)[1] == pytest.approx(0.5 * side)


def test_it_drives_round_a_post():
    post, (x, y, heading, speed, turn), nearest = np.array([2.0, 0.05]), np.zeros(5), 9.0
    for _ in range(100):
        back = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
        speed, turn = steer((back @ (post - (x, y)))[None], *(back @ (4 - x, -y)), speed, turn, WINDOW)
        heading += 0.1 * turn
        x, y = x + 0.1 * speed * np.cos(heading), y + 0.1 * speed * np.sin(heading)
        nearest = min(nearest, np.hypot(*(post - (x, y))))
    assert nearest > 0.2 and np.hypot(4 - x, y) < 0.3


def test_with_a_perfect_scanner_the_guard_does_not_hold_it_still():
    exact = {"lidar": {"noise": 0.0, "dropout": 0.0}}
    score = trundle.score("baseline:dwa", task="navigate", preset="barn", split="validation", episodes=12, env=exact)
    assert score.figures["guard_share"] < 0.3
