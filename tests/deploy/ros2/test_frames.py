import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from trundle.deploy.ros2.frames import Frames, NoTransformError

LEVEL = (0, 0, 0, 1)


@pytest.mark.parametrize("seed", range(10))
def test_a_look_up_across_branches_agrees_with_scipy(seed):
    random, frames = np.random.default_rng(seed), Frames()
    world = {"a": (Rotation.identity(), np.zeros(3))}
    for parent, child in ("ab", "bc", "cd", "be", "ef"):
        turn, shift = Rotation.from_quat(random.normal(size=4)), random.normal(size=3)
        frames.add(parent, child, tuple(shift), tuple(turn.as_quat()))
        world[child] = world[parent][0] * turn, world[parent][1] + world[parent][0].apply(shift)
    turn, shift = world["d"][0].inv() * world["f"][0], world["d"][0].inv().apply(world["f"][1] - world["d"][1])
    pose, upside_down, _ = frames.look_up("d", "f")
    assert pose == pytest.approx((*shift[:2], turn.as_euler("ZYX")[0]))
    assert upside_down == (turn.apply((0, 0, 1))[2] < 0)


def test_a_look_up_takes_the_nearest_in_time_and_gives_the_oldest_stamp():
    frames = Frames()
    frames.add("map", "odom", (10, 0, 0), LEVEL, 5.0)
    for time in (1.0, 2.0, 3.0):
        frames.add("odom", "base", (time, 0, 0), LEVEL, time)
    assert frames.look_up("map", "base") == ((13, 0, 0), False, 3)
    assert frames.look_up("odom", "base", 2.2) == ((2, 0, 0), False, 2)


def test_what_is_no_rigid_motion_is_dropped_and_a_loop_is_no_hang():
    frames = Frames()
    frames.add("a", "b", (math.nan, 0, 0), LEVEL)
    frames.add("a", "b", (0, 0, 0), (0, 0, 0, 0))
    for parent, child in ("bc", "cb"):
        frames.add(parent, child, (0, 0, 0), LEVEL)
    with pytest.raises(NoTransformError, match="'a' to 'b'"):
        frames.look_up("a", "b")
