"""Small cars for the stand-in server. Every server is on a loopback port that the test opens itself."""

import numpy as np
import pytest

from trundle.backends.unity.stand_in import StandIn


class ToyCar:
    """Goes a node a step at full throttle. `fields` overrule its telemetry, and None drops one."""

    def __init__(self):
        self.fields, self.node = {}, 0
        self.picture = np.full((120, 160, 3), 110, np.uint8)
        self.picture[50:, 76:84] = (214, 167, 86)

    def reset(self):
        self.node, self.fields = 0, {key: value for key, value in self.fields.items() if value is None}

    def step(self, steering, throttle, brake):
        self.node += throttle == 1
        plain = {"image": self.picture, "vel_z": 1.5 * throttle, "cte": -2.0, "hit": "none"}
        fields = plain | {"activeNode": self.node % 10, "totalNodes": 10} | self.fields
        return {key: value for key, value in fields.items() if value is not None}


@pytest.fixture
def car():
    return ToyCar()


@pytest.fixture
def server(car):
    with StandIn(make_car=lambda scene: car, decimal_comma=True, lockstep=True) as running:
        yield running
