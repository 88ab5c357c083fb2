import json
import math
import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from trundle.backends.unity.stand_in import LaneCar
from trundle.core.errors import UserError
from trundle.deploy.card import Card
from trundle.deploy.donkey import DonkeyPilot
from trundle.deploy.policy import METADATA_KEY
from trundle.tasks.lane.controls import CarFit

DARK = np.zeros((120, 160, 3), np.uint8)


@pytest.fixture(scope="module")
def road():
    return LaneCar("generated_track").step(0.0, 0.0, 1.0)["image"]


@pytest.fixture
def make_pilot(tmp_path):
    """Its action is `bias`, and its steering also gets half of the last throttle."""

    def make(bias=(0.25, 0.0), card=None, presence=None, **options):
        weights = np.zeros((40, 2), np.float32)
        weights[1, 0] = 0.5
        info = helper.make_tensor_value_info
        graph = helper.make_graph(
            [helper.make_node("Gemm", ["commands", "w", "b"], ["action"])],
            "policy",
            [info("image", TensorProto.UINT8, ["n", 120, 160, 3]), info("commands", TensorProto.FLOAT, ["n", 40])],
            [info("action", TensorProto.FLOAT, ["n", 2])],
            [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(np.float32(bias), "b")],
        )
        if presence is not None:  # As the perception network of version 1 gave it.
            value = numpy_helper.from_array(np.full((1, 12), presence, np.float32))
            graph.node.append(helper.make_node("Constant", [], ["perception/presence"], value=value))
            graph.output.append(info("perception/presence", TensorProto.FLOAT, [1, 12]))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, {METADATA_KEY: json.dumps((card or Card()).to_json())})
        (tmp_path / "p.onnx").write_bytes(model.SerializeToString())
        return DonkeyPilot(tmp_path / "p.onnx", **{"throttle_scale": 1, **options})

    return make


def test_the_policy_remembers_its_own_throttle_and_forgets_it_after_a_pause(make_pilot, road):
    pilot = make_pilot(throttle_scale=0.5)
    assert [pilot.step(road, now) for now in (0, 0.05, 5)] == [(0.25, 0.25), (0.5, 0.25), (0.25, 0.25)]
    assert [type(value) for value in pilot.run(road)] == [float, float]


@pytest.mark.parametrize("picture", [None, np.zeros((0, 0, 3)), np.zeros(7), "text", [[1], [1, 2]]])
def test_no_picture_gives_zero_throttle_at_once(make_pilot, road, picture):
    pilot = make_pilot()
    assert pilot.step(road, 0.0)[1] == 0.5
    assert (pilot.step(picture, 0.05), pilot.stopped) == ((0, 0), "no picture")
    assert pilot.step(road, 0.1)[1] == 0.5


@pytest.mark.parametrize(("period", "driven"), [(0.05, 9), (0.25, 1)])
def test_a_lost_line_stops_the_car_by_the_clock_until_it_is_back(make_pilot, road, period, driven):
    pilot, pictures = make_pilot(lost_s=0.5), [DARK, road, *[DARK] * 12, road]
    throttles = [pilot.step(picture, i * period)[1] for i, picture in enumerate(pictures)]
    assert throttles == [0, 0.5, *[0.5] * driven, *[0] * (12 - driven), 0.5]


def test_other_pictures_work(make_pilot, road):
    large, alpha = road.repeat(2, 0).repeat(2, 1), np.dstack([road, road[..., 0]])
    assert [make_pilot().run(picture)[1] for picture in (large, alpha, road.astype(float))] == [0.5] * 3
    assert make_pilot(lost_s=math.inf).run(road[..., 0])[1] == 0.5


def test_a_policy_with_an_older_network_drives_only_where_both_networks_see_a_line(make_pilot, road):
    assert [make_pilot(presence=chance).run(road)[1] for chance in (1.0, 0.5)] == [0.5, 0]
    assert make_pilot(presence=1.0).run(road[::-1])[1] == 0


def test_commands_are_fitted_to_the_driver_s_car(make_pilot, road):
    card = Card(car=CarFit(steering_sign=-1.0, steering_trim=0.125, throttle=(0.25, 0.375)))
    pilot = make_pilot(card=card, throttle_scale=0.5)
    assert [pilot.step(road, now) for now in (0, 0.05)] == [(-0.125, 0.3125), (-0.375, 0.3125)]
    assert pilot.step(None, 0.1) == (0.125, 0)
    assert make_pilot(card=card, throttle_scale=0.3).run(road)[1] == 0.3


def test_wild_actions_never_reach_the_motors(make_pilot, road):
    assert make_pilot((math.nan, 1.0)).run(road) == (0, 0)
    assert make_pilot((-7.0, 7.0)).run(road) == (-1, 1)


@pytest.mark.parametrize("options", [{"lost_s": 0}, {"lost_s": math.nan}, {"throttle_scale": 2}])
def test_bad_options(make_pilot, options):
    with pytest.raises(UserError, match="cannot be"):
        make_pilot(**options)


@pytest.mark.parametrize("baseline", [None, "baseline:learned"])
def test_the_part_needs_no_training_library(make_pilot, tmp_path, baseline):
    make_pilot()
    code = (
        "import sys, numpy; from trundle.deploy.donkey import DonkeyPilot;"
        "DonkeyPilot(sys.argv[1]).run(numpy.zeros((120, 160, 3), 'u1'));"
        "print(*{'torch', 'numba', 'cv2', 'scipy', 'onnx', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, baseline or tmp_path / "p.onnx"]).strip() == b""
