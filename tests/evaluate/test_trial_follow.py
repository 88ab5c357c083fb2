"""What a policy is scored on: settings, splits and suites."""

import json

import onnx
import pytest

import trundle
from trundle.evaluate.trial import prepare

EPISODE = {"name": "one", "boxes": [], "leader": [3, 4, 0], "follower": [1, 4, 0], "route": [[6, 4]]}


@pytest.fixture
def suite(tmp_path):
    def write(episode=EPISODE, **keys):
        top = {"format": "trundle-suite/1", "task": " Follow", "size_m": [12, 8], "time_limit_s": 20}
        (tmp_path / "suite.json").write_text(json.dumps(top | {"episodes": [episode]} | keys))
        return tmp_path / "suite.json"

    return write


def test_a_configs_unset_clears_the_policys_setting(tmp_path):
    policy = onnx.load(trundle.load_policy("pretrained:follow").path)
    card = json.loads(policy.metadata_props[0].value)
    card["settings"]["map"] = "office.yaml"
    onnx.helper.set_model_props(policy, {"trundle": json.dumps(card)})
    onnx.save(policy, path := tmp_path / "policy.onnx")
    (tmp_path / "config.toml").write_text('unset = ["env.map", "init"]')
    assert prepare(path).config.map is not None
    assert prepare(path, config=tmp_path / "config.toml").config.map is None


@pytest.mark.parametrize("split", ["val", "train"])
def test_only_test_and_validation_worlds_are_scored(split):
    with pytest.raises(trundle.UserError, match="choose from test, validation"):
        trundle.score("baseline:pursuit", split=split)


def test_going_round_a_suite_again_is_said(cli, suite):
    for episodes in (1, 2):
        done = cli("eval", "baseline:pursuit", "--suite", suite(), "--episodes", episodes)
        assert (done.code, "repeat the suite's 1" in done.err) == (0, episodes > 1)


@pytest.mark.parametrize("change", [{"leader": [300, 400, 0]}, {"follower": [-1, 4, 0]}, {"route": [[6, 4], [6, 9]]}])
def test_a_suite_that_leaves_its_world_is_refused(suite, change):
    with pytest.raises(trundle.UserError, match=r"'one' .* outside its 12 x 8 m"):
        trundle.score("baseline:pursuit", suite=suite(EPISODE | change))


def test_a_newer_suite_asks_for_a_newer_trundle(suite):
    with pytest.raises(trundle.UserError, match="upgrade trundle"):
        trundle.score("baseline:pursuit", suite=suite(format="trundle-suite/2"))


def test_a_foreign_policy_is_warned_of_whichever_episode_is_shown(tmp_path, monkeypatch):
    warning = "trundle.tasks.follow.simulator.FollowSimulator.foreign_policy_warning"
    monkeypatch.setattr(warning, lambda self: "Take care.", raising=False)
    policy = onnx.load(trundle.load_policy("pretrained:follow").path)
    onnx.helper.set_model_props(policy, {})
    onnx.save(policy, path := tmp_path / "foreign.onnx")
    with pytest.warns(UserWarning, match="Take care"):
        trundle.watch(path, tmp_path / "a.mp4", episode=3, speed=1000, width=320, task="follow")
