"""Policies that earlier versions exported must keep driving. Never remake these: add files for each new format."""

import math
from pathlib import Path

from trundle.deploy.follow import FollowPilot, Odometry, Scan, Sighting
from trundle.deploy.navigate import NavigatePilot

STORED = Path(__file__).with_name("stored")
SENSED = Scan(0.0, -math.pi, math.tau / 360, 0.1, 12.0, [8.0] * 360), Odometry(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


def test_a_stored_follower_turns_toward_its_leader():
    for side in (-1, 1):
        speed, turn_rate = FollowPilot(STORED / "v1-follow.onnx").step(*SENSED, Sighting(0.0, 3.0, 2.0 * side), 0.0)
        assert speed > 0 and turn_rate * side > 0.1


def test_a_stored_navigator_turns_toward_its_goal():
    for side in (-1, 1):
        speed, turn_rate = NavigatePilot(STORED / "v1-navigate.onnx").step(*SENSED, (3.0, 2.0 * side), 0.0)
        assert speed > 0 and turn_rate * side > 0.1
