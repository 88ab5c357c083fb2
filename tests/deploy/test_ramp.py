"""Commands for a robot that may be quicker than its pilot assumes."""

import pytest

from trundle.deploy.messages import Command
from trundle.deploy.ramp import Ramp
from trundle.robots.spec import RobotSpec

QUICK = RobotSpec.of(
    (0.5,), max_speed=2, reverse_speed=1, max_turn=4, acceleration=4, turn_acceleration=12, delay=(0, 0)
)


def sent(*asked):
    ramp = Ramp(QUICK.slowed((2.0, 4.0)))
    return [tuple(ramp.limit(Command(*command), 0.1 * step, 0.1)) for step, command in enumerate(asked)]


def test_slowing_a_robot_never_makes_it_quicker():
    half = QUICK.slowed((2.0, 20.0), 0.5)
    assert (half.acceleration, half.turn_acceleration) == (3.0, 12.0)


def test_commands_speed_up_at_the_assumed_limits():
    assert sent(*[(0.5, -4.0)] * 3) == [pytest.approx(rates) for rates in ((0.2, -0.4), (0.4, -0.8), (0.5, -1.2))]


def test_a_stop_is_sent_at_once_and_costs_only_what_the_slow_robot_lost():
    *_, stop, again = sent(*[(2.0, 0.0)] * 5, (0.0, 0.0), (2.0, 0.0))
    assert stop == (0.0, 0.0) and again == pytest.approx((1.0, 0.0))


def test_reversing_waits_until_the_slow_robot_would_have_stopped():
    speeds = [speed for speed, _ in sent(*[(2.0, 0.0)] * 2, *[(-1.0, 0.0)] * 3)]
    assert speeds == pytest.approx([0.2, 0.4, 0.0, 0.0, -0.2])
