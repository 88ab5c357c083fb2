"""Each pilot carries a recurrent policy's state, and clears it when the run of steps is broken."""

import dataclasses
import json
import math

import numpy as np
import pytest
from onnx import helper, parser
from shapely import box

from trundle.deploy.donkey import DonkeyPilot
from trundle.deploy.follow import FollowPilot, Sighting
from trundle.deploy.navigate import NavigatePilot
from trundle.deploy.policy import load_policy

HALL = box(-7, -7, 7, 7).difference(box(-6, -6, 6, 6))


@pytest.fixture
def counter(tmp_path):
    """Stands in for a shipped policy. Both its actions are a tenth of the number of steps that it remembers."""

    def make(name):
        shipped = load_policy(f"pretrained:{name}")
        inputs = "".join(
            f"{'uint8' if key == 'image' else 'float'}[N, {', '.join(map(str, shape))}] {key}, "
            for key, shape in shipped.inputs.items()
        )
        model = parser.parse_model(f"""<ir_version: 8, opset_import: ["": 13]>
        policy ({inputs} float[N, 2] memory) => (float[N, 2] action, float[N, 2] next_memory) {{
            tenth = Constant<value = float {{0.1}}>()
            next_memory = Add(memory, tenth)
            action = Identity(memory)
        }}""")
        helper.set_model_props(model, {"trundle": json.dumps(dataclasses.replace(shipped.card, state=2).to_json())})
        (tmp_path / "counter.onnx").write_bytes(model.SerializeToString())
        return load_policy(tmp_path / "counter.onnx")

    return make


@pytest.mark.parametrize("name", ["turtlebot4", "follow-field"])
def test_a_lidar_pilot_forgets_at_a_stop_and_after_a_pause(name, counter, rig):
    policy, robot = counter(name), rig(name, [HALL])
    pilot, other = ((NavigatePilot if name == "turtlebot4" else FollowPilot)(policy) for _ in range(2))

    def count(pilot, wait=pilot.period, seeing=True):
        robot.obey((0, 0), wait)
        scan, odometry = robot.sense()
        pilot.step(scan if seeing else None, odometry, (4, 0) if name == "turtlebot4" else leader(), robot.now)
        return round(10 * float(pilot.action[1]))

    def leader():
        return Sighting(robot.now, 3, 0)

    assert [count(pilot) for _ in range(3)] + [count(other, 0), count(pilot)] == [0, 1, 2, 0, 3]
    count(pilot, seeing=False)
    assert [count(pilot), count(pilot), count(pilot, wait=2)] == [0, 1, 0]


def test_the_donkey_pilot_forgets_without_a_picture_and_after_a_pause(counter):
    pilot, road = DonkeyPilot(counter("lane"), lost_s=math.inf), np.full((120, 160, 3), 110, np.uint8)
    road[50:, 76:84] = (214, 167, 86)
    steps = [(road, 0), (road, 0.05), (road, 0.1), (None, 0.15), (road, 0.2), (road, 0.25), (road, 5)]
    assert [pilot.step(*step)[0] for step in steps] == pytest.approx([0, 0.1, 0.2, 0, 0, 0.1, 0])
