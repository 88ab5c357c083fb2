"""`trundle drive` and `trundle train donkey` against the stand-in."""

import json

import pytest

from trundle.backends.unity.stand_in import StandIn
from trundle.deploy.donkey import DonkeyPilot
from trundle.deploy.policy import load_policy

TINY = ["--ppo.horizon", 16, "--ppo.minibatch", 16, "--ppo.epochs", 1, "--env.settle_s", 0.2, "--env.max_steps", 12]


def test_a_lap_of_generated_track(cli):
    with StandIn(decimal_comma=True, lockstep=True) as server:
        summary = json.loads(cli("drive", "pretrained:lane", "--port", server.port, "--json").out)
    assert (summary["outcome"], summary["laps"], server.dropped) == ("success", 1, [])
    assert 27 / 2.5 < summary["lap_times_s"][0] < 27 / 0.75
    assert summary["line_distance_m"] < 0.05  # Inside the best reward's band.


@pytest.mark.parametrize(("flags", "outcome"), [([], "line_lost"), (["--seconds", 0.5], "timeout")])
def test_a_car_that_sees_no_line_stays_put(cli, server, car, flags, outcome):
    car.picture[:] = 0
    summary = json.loads(cli("drive", "baseline:learned", "--port", server.port, "--json", *flags).out)
    assert summary["outcome"] == outcome
    assert not any(float(message.get("throttle", 0)) for message in server.executed)


def test_training_gives_a_policy_for_the_car(cli, server, car, tmp_path):
    counts = ["--validation.times", 1, "--report.episodes", 1]
    result = cli("train", "donkey", "--steps", 32, "--env.port", server.port, "--out", tmp_path, *TINY, *counts)
    assert result.code == 0, result.err
    assert json.loads((tmp_path / "result.json").read_text())["test"]["outcomes"]["timeout"] == 1
    assert load_policy(tmp_path).outputs == ("action", "perception/presence", "perception/marking")
    pilot = DonkeyPilot(tmp_path)
    assert pilot.run(0 * car.picture)[1] == 0 < pilot.run(car.picture)[1]


def test_training_keeps_what_it_learnt_when_the_simulator_dies(cli, car, tmp_path):
    command = ["train", "donkey", "--steps", 96, "--out", tmp_path, *TINY]
    command += ["--validation.episodes", 0, "--validation.times", 1, "--report.episodes", 0]
    step, driven = car.step, []

    def step_until_the_end(steering, throttle, brake):
        driven.append(not brake)
        if sum(driven) == 40:
            server.stopping.set()
        return step(steering, throttle, brake)

    car.step = step_until_the_end
    with StandIn(make_car=lambda scene: car, lockstep=True) as server:
        result = cli(*command, "--env.port", server.port)
    assert (result.code, "closed the connection" in result.err) == (2, True)
    [checkpoint] = (tmp_path / "checkpoints").iterdir()
    assert 32 <= int(checkpoint.stem.removeprefix("step-")) <= 48
    car.step = step
    with StandIn(server.port, make_car=lambda scene: car, lockstep=True):
        assert cli(*command, "--resume").code == 0


def test_there_is_one_car(cli, server, tmp_path):
    result = cli("train", "trundle/Donkey-v0", "--ppo.worlds", 2, "--env.port", server.port, "--out", tmp_path)
    assert (result.code, "one car" in result.err) == (2, True)
