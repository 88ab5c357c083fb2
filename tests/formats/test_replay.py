"""`trundle replay`, with one-layer policies whose answers can be worked out by hand."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from trundle.deploy.card import Card
from trundle.deploy.policy import METADATA_KEY
from trundle.deploy.replay_bag import BagOptions, replay_bag
from trundle.tasks.navigate.senses import Guidance, layout
from trundle.tasks.task import get_task

CONFIG = get_task("navigate").configure("turtlebot4", {"robot": {"reverse_speed": 0.0}, "lidar": {"max_range": 12.0}})
SECTORS, TOP_SPEED, TOP_TURN = CONFIG.lidar.sectors, CONFIG.robot.max_speed, CONFIG.robot.max_turn
AIM_LEFT = 2 * SECTORS + 3


@pytest.fixture
def make_policy(tmp_path):
    """Half speed, and a turn equal to one entry of the observation."""

    def make(entry=AIM_LEFT, task="navigate", dt=0.1):
        weights = np.zeros((layout(CONFIG.lidar.spec(), {}).size, 2), np.float32)
        weights[entry, 1] = 1
        ends = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])]
            for name, size in zip(("observation", "action"), weights.shape, strict=True)
        ]
        node = helper.make_node("MatMul", ["observation", "w"], ["action"])
        graph = helper.make_graph([node], "policy", *ends, [numpy_helper.from_array(weights, "w")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        specs = {"robot": CONFIG.robot.spec(), "lidar": CONFIG.lidar.spec(), "guidance": Guidance(0.25, 1.5)}
        card = Card(task, period=dt, **specs).to_json()
        helper.set_model_props(model, {METADATA_KEY: json.dumps(card)})
        (tmp_path / "p.onnx").write_bytes(model.SerializeToString())
        return tmp_path / "p.onnx"

    return make


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap"])
def test_a_bag_beside_its_commands(cli, make_bag, make_policy, storage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    summary = json.loads(cli("replay", make_policy(), make_bag(storage), "--goal", -95, 0, "--json").out)
    assert (summary["scans"], summary["steps"], summary["recorded_from"]) == (21, 21, "/cmd_vel")
    assert summary["linear"]["mean_difference"] == pytest.approx(0.2 - TOP_SPEED / 2, abs=1e-4)
    # The robot faces north, so a goal far to the west is square to its left.
    assert summary["angular"]["mean_difference"] == pytest.approx(TOP_TURN - 0.1, abs=1e-3)
    assert np.ptp(np.asarray(Image.open("run-replay.png").convert("L"))) > 200


@pytest.mark.filterwarnings("ignore:The")
def test_a_bag_logged_at_zero_is_replayed_beside_its_odometry(make_bag, make_policy):
    bag = make_bag(commands="Twist", logged=lambda i, topic: 0, stamped=lambda i, topic: (50 + i) * 10**8)
    summary = replay_bag(make_policy(), bag, BagOptions()).summary()
    assert (summary["steps"], summary["recorded_from"], summary["linear"]["recorded_mean"]) == (21, "odometry", 0.2)


def test_the_recorded_route_is_the_path(make_bag, make_policy):
    replay = replay_bag(make_policy(), make_bag(), BagOptions())
    assert replay.stops == [None] * 18 + ["arrived"] * 3  # 5 cm short of the end of 0.4 m.
    np.testing.assert_allclose(replay.policy[:8], [[TOP_SPEED / 2, 0]] * 8, atol=1e-5)


def test_the_pilot_steps_at_its_own_rate(make_bag, make_policy):
    assert len(replay_bag(make_policy(dt=0.5), make_bag(), BagOptions()).x) == 5


def test_the_recorded_mount_places_the_scan(make_bag, make_policy):
    """Everything is 3 m from a lidar that stands 0.2 m behind the centre."""
    ahead, bag = make_policy(SECTORS // 2), make_bag()
    for mount, x in [(None, -0.2), ((1.0, 0.0, 0.0), 1.0)]:
        turn = replay_bag(ahead, bag, BagOptions(mount=mount)).policy[0, 1] / TOP_TURN
        assert 0.4 / turn - 0.4 == pytest.approx(3 + x - CONFIG.robot.footprint[0] / 2, abs=0.03)


def test_a_bag_of_scans_alone_says_what_it_assumes(cli, make_bag, make_policy, tmp_path):
    result = cli("replay", make_policy(), make_bag(odometry=False, transforms=False), "--out", tmp_path / "o.png")
    assert (result.code, "stand still" in result.err, "--mount" in result.err) == (0, True, True)


@pytest.mark.parametrize(
    ("scans", "task", "flags", "message"),
    [
        ((), "navigate", [], "no LaserScan"),
        (("/front", "/rear"), "navigate", [], "--scan-topic to one of /front, /rear"),
        (("/scan",), "navigate", ["--cmd-topic", "cmd"], "choose from /cmd_vel"),
        (("/scan",), "navigate", ["--goal", "nan", "0"], "--goal"),
        (("/scan",), "lane", [], "is for lane"),
        (("/scan",), "follow", [], "leader's position"),
    ],
)
def test_mistakes_with_a_bag(cli, make_bag, make_policy, tmp_path, scans, task, flags, message):
    result = cli("replay", make_policy(task=task), make_bag(scans=scans), "--out", tmp_path / "o.png", *flags)
    assert (result.code, message in result.err, (tmp_path / "o.png").exists()) == (2, True, False)


def test_a_tub_beside_its_driver(cli, make_tub, tmp_path):
    pictures = np.full((12, 120, 160, 3), 110, np.uint8)
    for i, picture in enumerate(pictures):
        picture[50:, 66 + 2 * i : 74 + 2 * i] = (214, 167, 86)
    tub = make_tub(12, deleted=[3], pictures=pictures)
    (tub / "images" / "5_cam.png").unlink()
    (tub / "images" / "6_cam.png").write_bytes(b"")
    summary = json.loads(cli("replay", "baseline:hough", tub, "--out", tmp_path / "o.svg", "--json").out)
    assert (summary["records"], summary["skipped"]) == (9, 3)
    assert summary["steering"]["correlation"] > 0.9 and summary["throttle"]["recorded_mean"] == 0.5


def test_mistakes_with_a_tub(cli, make_tub, make_policy, tmp_path):
    tub = make_tub(2)
    for arguments, message in [
        ((make_policy(), tub), "does not drive from a camera"),
        (("baseline:dwa", tub), "choose from hough, learned"),
        (("baseline:hough", tub, "--goal", 1, 1), "is for bags"),
        (("baseline:hough", tub / "images"), "is no recording"),
    ]:
        result = cli("replay", *arguments, "--out", tmp_path / "o.png")
        assert (result.code, message in result.err) == (2, True)
