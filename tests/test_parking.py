"""`examples/parking` is another package's task: every verb must work on it, by its entry point alone."""

import csv
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trundle
from trundle.tasks import registry
from trundle.tasks.envs import make_batch

EXAMPLE = Path(__file__).parents[1] / "examples" / "parking"


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    """What an editable install leaves, on the path of this process and its children."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    [(group, entries)] = project["entry-points"].items()
    (record := tmp_path_factory.mktemp("site") / "trundle_parking-0.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\n")
    (record / "entry_points.txt").write_text(f"[{group}]\nparking = {entries['parking']}\n")
    with pytest.MonkeyPatch.context() as patch:
        for folder in (EXAMPLE, record.parent):
            patch.syspath_prepend(folder)
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setattr(registry, "_locations", dict(registry._locations))
        registry.register_installed()
        yield


@pytest.fixture(scope="module")
def run(installed, tmp_path_factory):
    return trundle.train("parking", out=tmp_path_factory.mktemp("parking") / "run")


def test_its_recipe_reaches_the_95_percent_that_it_promises(run):
    assert run.score["success_rate"] >= 0.95
    assert "The last moment of" in run.report.read_text(encoding="utf-8")


def test_random_actions_do_not_park_and_a_snapshot_repeats_them():
    env, other = (make_batch(200, "parking", autoreset_mode="Disabled") for _ in range(2))
    env.reset(seed=0)
    other.simulator.restore(env.simulator.snapshot())
    for actions in np.random.default_rng(0).uniform(-1, 1, (100, 200, 2)):
        assert np.array_equal(env.step(actions)[0], other.step(actions)[0])
    ends = [env.simulator.outcome_name(world) for world in range(200)]
    assert ends.count("success") < 10 and {"collision", "timeout"} <= set(ends)


def test_it_is_scored_exported_and_shown(run, cli, tmp_path, monkeypatch):
    assert cli("export", run, "--out", tmp_path / "p.onnx").code == 0
    assert trundle.load_policy(tmp_path / "p.onnx").metadata["action_high"] == [0.6, 1.5]
    assert json.loads(cli("eval", tmp_path / "p.onnx", "--episodes", 200, "--json").out) == run.score
    assert "env.robot.max_speed is 0.5, not 0.6" in cli("eval", run, "--env.robot.max_speed", 0.5).err
    assert json.loads(cli("eval", "baseline:line-up", "--json").out)["success_rate"] > 0.5
    assert cli("watch", run, "--out", tmp_path / "p.gif").code == 0
    with Image.open(tmp_path / "p.gif") as movie:
        assert movie.n_frames > 5
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert cli("play", "parking", "--speed", 1000).out == "Last episode: timeout\n"  # No key is held, so it stands.


def test_it_is_timed(cli):
    timed = json.loads(cli("bench", "parking", "--only", "simulator,training", "--seconds", 0.05, "--json").out)
    assert (timed["task"], timed["simulator"]["worlds"], timed["training"]["worlds"]) == ("parking", 2048, 256)


@pytest.mark.slow
def test_it_is_swept_in_worker_processes(cli, tmp_path):
    (file := tmp_path / "gaps.toml").write_text('task = "parking"\nsteps = 1\n[grid]\nenv.gap = [0.1, 0.2]\n')
    assert cli("sweep", file, "--out", tmp_path / "out", "--jobs", 1).code == 0
    rows = csv.DictReader((tmp_path / "out/runs.csv").read_text(encoding="utf-8-sig").splitlines())
    assert {(row["env.gap"], row["status"]) for row in rows} == {("0.1", "finished"), ("0.2", "finished")}


def test_a_fresh_process_finds_it_for_help_and_for_gymnasium():
    code = """
import sys, gymnasium, trundle.cli.main, gymnasium.utils.env_checker
trundle.cli.main.main(["train", "parking", "--help"])
assert "numba" not in sys.modules
gymnasium.utils.env_checker.check_env(gymnasium.make("trundle/Parking-v0", gap=0.2).unwrapped)
"""
    shown = " ".join(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "--env.gap 0.15" in shown and "--ppo.worlds 256" in shown and "parking or a Gymnasium id" in shown
