"""Run every shipped policy, a fresh one and each pilot on Python 3.10, with nothing but `robot.txt` installed."""

import importlib.util
import math
import sys

import numpy as np

import trundle
from trundle.deploy.donkey import DonkeyPilot
from trundle.deploy.follow import FollowPilot, Odometry, Scan, Sighting
from trundle.deploy.navigate import NavigatePilot
from trundle.deploy.policy import PRETRAINED, load_policy

assert sys.version_info[:2] == (3, 10)
assert not any(map(importlib.util.find_spec, ("torch", "numba", "gymnasium", "pydantic")))
for path in [*sorted(PRETRAINED.glob("*.onnx")), *sys.argv[1:]]:
    policy = load_policy(path)
    assert np.isfinite(policy({name: np.ones((2, *shape)) for name, shape in policy.inputs.items()})).all(), path

scan, odometry = Scan(0, -math.pi, math.tau / 360, 0.1, 12, np.full(360, 8.0)), Odometry(0, 0, 0, 0, 0, 0)
assert FollowPilot("pretrained:follow-field").step(scan, odometry, Sighting(0, 3.5, 0), 0).speed > 0
for name in ("turtlebot4", "jackal"):
    assert NavigatePilot(f"pretrained:{name}").step(scan, odometry, (4, 0), 0).speed > 0
assert len(DonkeyPilot("pretrained:lane").step(np.zeros((120, 160, 3), np.uint8), 0)) == 2
try:
    trundle.train("follow")
except trundle.UserError as error:
    assert "3.11" in str(error)
else:
    raise AssertionError("Training did not say what it needs.")
print("The robot's install works.")
