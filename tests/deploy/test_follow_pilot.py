import math

import numpy as np
import pytest

from trundle import UserError
from trundle.core.geometry import to_frame
from trundle.deploy.follow import FollowPilot, Odometry, Scan, Sighting
from trundle.evaluate.trial import prepare


def raw_sensors(simulator):
    world = simulator.state.view(np.recarray)[0]
    now, follower = world.frame / 100, world.follower
    scan = Scan(now, simulator.angles[0], math.tau / len(simulator.angles), 0.01, 12.0, simulator.full.ranges[0])
    odometry = Odometry(now, *world.odometry, *(world.odometry_scale * (follower.speed, follower.turn_rate)))
    leader = to_frame(*(world.sighting - (follower.x, follower.y)), follower.cos, follower.sin)
    return scan, odometry, Sighting(now, *leader) if world.seen else None, now


@pytest.mark.parametrize("policy", ["pretrained:follow", "pretrained:follow-field"])
def test_the_pilot_gives_the_simulators_own_actions(policy):
    trial, pilot = prepare(policy, split="validation"), FollowPilot(policy, patience=60)
    simulator = trial.simulator(1)
    simulator.start()
    drive = trial.driver(simulator)
    while not simulator.outcome[0]:
        command, action = pilot.step(*raw_sensors(simulator)), drive(simulator)[0]
        assert pilot.action == pytest.approx(action, abs=1e-3)
        assert pilot.guarded or command == pytest.approx((0.25 * (action[0] + 1), action[1]), abs=1e-3)
        simulator.step([action])
    assert simulator.length[0] > 100


def inputs(now, leader=(3.5, 0.0), x=0.0):
    return (
        Scan(now, -math.pi, math.tau / 360, 0.1, 12, np.full(360, 8.0)),
        Odometry(now, x, 0, 0, 0, 0),
        Sighting(now, *leader),
        now,
    )


@pytest.mark.parametrize(
    ("spoil", "status"),
    [
        (lambda scan, odometry, leader: (None, odometry, leader), "no scan"),
        (lambda scan, odometry, leader: (scan._replace(time=0), odometry, leader), "stale scan"),
        (lambda scan, odometry, leader: (scan._replace(ranges=np.zeros(360)), odometry, leader), "faulty scan"),
        (lambda scan, odometry, leader: (scan, odometry._replace(x=math.nan), leader), "faulty odometry"),
        (lambda scan, odometry, leader: (scan, odometry, None), "stale leader"),
        (lambda scan, odometry, leader: (scan, odometry, leader._replace(x=math.nan)), "stale leader"),
        (lambda scan, odometry, leader: (scan, odometry._replace(x=1e9), None), "faulty odometry"),
    ],
)
def test_the_pilot_stops_on_bad_input_and_goes_on_after(spoil, status):
    pilot = FollowPilot("pretrained:follow-field")
    pilot.step(*inputs(0))
    assert pilot.step(*spoil(*inputs(5)[:3]), 5) == (0, 0)
    assert pilot.status == status
    assert pilot.step(*inputs(6)).speed > 0


def test_the_pilot_refuses_another_tasks_policy():
    with pytest.raises(UserError, match="not one for follow"):
        FollowPilot("pretrained:navigate")


def test_a_sighting_counts_once():
    repeated, single = FollowPilot("pretrained:follow-field"), FollowPilot("pretrained:follow-field")
    first = inputs(0.0)
    assert repeated.step(*first) == single.step(*first)
    scan, odometry, _, now = inputs(0.3, x=0.1)
    assert repeated.step(scan, odometry, first[2], now) == single.step(scan, odometry, None, now) != (0, 0)
