"""A setting that would have no effect is an error."""

from pathlib import Path

import gymnasium
import pytest

import trundle
from trundle.runs.config import read_config, resolve
from trundle.runs.sweep.plan import read_plan
from trundle.runs.unused import check_effect


@pytest.mark.parametrize(
    "command",
    [
        "train waypoints --sac.batch 64",
        "train waypoints --algo sac --ppo.epochs 2",
        "train waypoints --ppo.epochs 2 --sac.batch 64",
        "train waypoints --algo sac --sac.priority_exponent 0.5",
        "train waypoints --ppo.state_std true --ppo.log_std -1",
        "train waypoints --ppo.mirror true",
        "train waypoints --net.encoder pooled",
        "train waypoints --env.pool 8",
        "train waypoints --env.route 2",
        "train waypoints --env.cell_m 2",
        "train waypoints --env.map a.yaml --env.cell_m 2",
        "train waypoints --env.map a.map --env.obey_free_thresh true",
        "train Pendulum-v1 --env.renew_steps 8",
        "train Pendulum-v1 --ppo.mirror true",
        "train --out {run} --resume --sac.batch 3",
        "bench waypoints --sac.batch 64",
        "eval pretrained:waypoints --env.route 1",
        "eval pretrained:navigate --env.pool 8",
    ],
)
def test_it_is_refused(command, cli, finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli(*command.format(run=finished).split())
    assert done.code == 2 and "would have no effect" in done.err, done.err
    assert not list(tmp_path.iterdir())


def test_gymnasium_make_refuses_it_too():
    with pytest.raises(trundle.UserError, match="pool would have no effect"):
        gymnasium.make("trundle/Waypoints-v0", pool=8)


@pytest.mark.parametrize("net", [{"encoder": "gru"}, {"normalise": False}])
def test_pictures_take_no_net_settings(net):
    from trundle.learn.config import NetConfig
    from trundle.learn.models.networks import Inputs

    pictures, window = gymnasium.spaces.Box(0, 255, (32, 32, 3), "uint8"), gymnasium.spaces.Box(0, 1, (4, 3))
    assert f"net.{min(net)}" in Inputs(pictures, NetConfig(**net)).unused()
    assert not Inputs(gymnasium.spaces.Dict(a=pictures, b=window), NetConfig(**net)).unused()


@pytest.mark.parametrize("algo", ["ppo", "sac"])
@pytest.mark.parametrize("config", ["lane-pixels", Path(__file__).with_name("stored") / "v1-ppo/config.toml"])
def test_a_config_may_serve_both_learners(config, algo):
    layers = [read_config(config), {"algo": algo}]
    check_effect((resolve(*layers), layers))
    with pytest.raises(trundle.UserError, match="no effect"):
        check_effect((resolve(*layers), [*layers, {"sac" if algo == "ppo" else "ppo": {"gamma": 0.5}}]))


def test_in_a_sweep_it_must_act_in_some_run(write_toml, tmp_path):
    shared = {"task": "waypoints", "sac": {"batch": 8}}
    assert len(read_plan(write_toml(shared | {"grid": {"algo": ["ppo", "sac"]}}), tmp_path).jobs) == 2
    with pytest.raises(trundle.UserError, match=r"sac\.batch would have no effect"):
        read_plan(write_toml(shared), tmp_path)
