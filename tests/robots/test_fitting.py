"""Fitting a robot whose true limits are known."""

import json
import math
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest

from trundle import UserError
from trundle.deploy.navigate import Scan
from trundle.robots.fitting import Trace, fit
from trundle.tasks.task import get_task


def drive(delay, limits, ramps, seed=0, rate=20, gain=1.0):
    """A minute of a driver who asks for too much, stepped at 1 kHz. Odometry has 2% of noise."""
    random, times = np.random.default_rng(seed), np.arange(0, 60, 0.1)
    low, high = np.array([-limits[1], -limits[2]]), np.array([limits[0], limits[2]])
    asked = np.column_stack([random.choice([1.3 * a, 0, b / 2, 1.3 * b], 20) for a, b in zip(low, high, strict=True)])
    asked, speeds, measured = asked.repeat(30, axis=0), np.zeros(2), []
    for tick in range(60_000):
        target = np.clip(gain * asked[int((tick / 1000 - delay) * 10)], low, high) if tick > 1000 * delay else 0
        speeds = speeds + np.minimum(np.maximum(target - speeds, -ramps / 1000), ramps / 1000)
        measured.append(speeds)
    measured = np.array(measured[:: 1000 // rate])
    return Trace(times, asked), Trace(
        np.arange(60 * rate) / rate, measured + random.normal(0, 0.02, measured.shape) * high
    )


@pytest.mark.parametrize(
    ("delay", "limits", "ramps", "gain"),
    [
        (0.12, (0.3, 0.0, 1.9), (0.9, 3.2), 1),
        (0.03, (2.0, 0.5, 4.0), (5, 12), 0.93),
        (0.4, (0.8, 0.8, 1.0), (0.5, 1.5), 1),
    ],
)
def test_delay_and_limits_are_recovered(delay, limits, ramps, gain):
    found = fit(*drive(delay, limits, np.array(ramps), gain=gain))
    assert found.delay == pytest.approx(delay, abs=0.03)
    assert found[1:6] == pytest.approx((*limits, *ramps), rel=0.1)


def test_a_robot_that_never_changes_speed_is_refused():
    steady = Trace(np.arange(600) / 10, np.full((600, 2), 0.3))
    with pytest.raises(UserError, match="speed changes too seldom"):
        fit(steady, steady)


def test_inspect_writes_a_file_that_both_tasks_take(cli, tmp_path):
    pytest.importorskip("rosbags")
    write_bag = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "gazebo_fit.py"))["write_bag"]
    sent, measured = drive(0.15, (0.6, 0.2, 1.5), np.array((1.0, 3.0)), rate=10)
    headings = measured.speeds[:, 1].cumsum() / 10
    places = (measured.speeds[:, 0] * np.exp(1j * headings)).cumsum() / 10
    odometry = np.column_stack([measured.times, places.real, places.imag, headings, measured.speeds])
    scan = Scan(0, -2.356, 4.712 / 539, 0.05, 10, np.full(540, 3.0))
    write_bag(tmp_path / "bag", 0.2, zip(sent.speeds, odometry, [scan] * 600, strict=True))

    command = "inspect", tmp_path / "bag", "--out", tmp_path / "rover.toml", "--footprint", 0.4, 0.3, "--json"
    printed, written = json.loads(cli(*command).out), tomllib.loads((tmp_path / "rover.toml").read_text())
    assert printed["fitted"] == written["env"]
    for task in "follow", "navigate":
        config = get_task(task).configure(written["preset"], written["env"])
        assert np.mean(config.robot.delay) == pytest.approx(0.15, abs=0.03) and config.robot.footprint == (0.4, 0.3)
        assert config.lidar.field == pytest.approx(1.5 * math.pi, abs=0.02) and config.lidar.mount == (0.2, 0, 0)
    assert "exists" in cli(*command).err


def test_a_base_that_turns_more_than_it_is_told_is_taken_to_skid():
    sent, measured = drive(0.1, (1.0, 0.0, 2.6), np.array((3.0, 9.0)), gain=1.2)
    found = fit(sent._replace(speeds=sent.speeds.clip((0, -2.6 / 1.2), (2, 2.6 / 1.2))), measured)
    assert (found.max_turn, found.skid) == pytest.approx((2.6 / 1.2, 0.2), abs=0.03)
