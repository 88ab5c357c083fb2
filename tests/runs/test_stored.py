"""Runs that earlier versions wrote must keep working. Never remake these: add some for each released format."""

import shutil
from pathlib import Path

import pytest

import trundle
from trundle.core.settings import flatten, read_toml
from trundle.runs.config import read_config
from trundle.runs.folder import RunFolder
from trundle.runs.metrics import read_metrics
from trundle.runs.starting import resolve_new, resolve_resumed
from trundle.runs.sweep.plan import read_plan
from trundle.tasks.config_files import read_task_settings
from trundle.tasks.migrations import OLDER_FORMATS

STORED = Path(__file__).with_name("stored")
RUNS = pytest.mark.parametrize("run", sorted(STORED.iterdir()), ids=lambda path: path.name)
CONFIGS = STORED.with_name("stored_configs")
"""The settings of default runs of the other tasks."""
OTHER_VEHICLES = {
    "classic": ("env.robot.", "env.lidar."),
    "differential": ("env.bearing", "env.reward", "env.tau", "env.scaled", "env.miss"),
}
"""For each of `navigate`'s vehicles, the other's settings, which version 1 stored too."""


def with_config(name, folder):
    folder.mkdir(parents=True)
    shutil.copy(CONFIGS / name, folder / "config.toml")
    return RunFolder(folder)


def test_every_older_format_is_among_them():
    assert {read_toml(run / "config.toml")["format"] for run in STORED.iterdir()} >= set(OLDER_FORMATS)


@RUNS
def test_its_policy_scores_as_it_did(run):
    then = RunFolder(run).read_result()["test"]
    now = trundle.score(run, episodes=then["episodes"])
    assert (now.outcomes, now.mean_reward) == (then["outcomes"], pytest.approx(then["mean_reward"], rel=1e-3))


@RUNS
def test_it_trains_on(run, tmp_path):
    folder = RunFolder(shutil.copytree(run, tmp_path / "run"))
    before = read_metrics(folder.metrics)
    trundle.train(out=folder.path, resume=True, steps=2048)
    after = read_metrics(folder.metrics)
    assert after[: len(before)] == before and after[-1]["step"] == 2048


@RUNS
def test_it_starts_another_run(run, tmp_path, no_export):
    done = trundle.train(out=tmp_path, init=run, config=run / "config.toml", steps=256, report={"episodes": 0})
    assert not RunFolder(done.path).has_older_format()


def test_adam_starts_anew_after_soap_and_goes_on_after_adam():
    soap, adam = (RunFolder(STORED / name).load_checkpoint()["learner"]["optimiser"] for name in ("v1-soap", "v1-ppo"))
    assert (soap["count"], soap["mean"].any(), soap["square"].any()) == (0, False, False)
    assert (adam["count"], adam["mean"].any()) == (1536 // 128, True)


@pytest.mark.parametrize("name", sorted(path.name for path in CONFIGS.iterdir()))
def test_a_config_keeps_its_values_whatever_the_defaults_have_become(name, tmp_path):
    folder, stored = with_config(name, tmp_path / "run"), flatten(read_toml(CONFIGS / name))
    gone = ("format", "unset", "env.drills", "ppo.optimiser", *OTHER_VEHICLES.get(stored.get("env.vehicle"), ()))
    stored = {key: value for key, value in stored.items() if not key.startswith(gone)}
    if "env.people" in stored:  # Both are now ranges.
        count, speed = stored["env.people"], stored["env.people_speed"]
        stored |= {"env.people": [count, count], "env.people_speed": [speed / 3, speed]}
    for config in (folder.read_config(), resolve_resumed(folder), resolve_new(read_config(folder.config))):
        assert stored.items() <= flatten(config.model_dump(mode="json")).items()
    assert resolve_new({"init": str(folder.path)}).preset == stored["preset"]
    assert "drills" not in read_task_settings(folder.config)["env"]


def test_newer_settings_are_as_the_run_trained_but_for_the_guard(tmp_path):
    names = "v1-navigate-turtlebot4.toml", "v1-follow-field.toml", "v1-follow-paper-c.toml"
    robot, field, paper = (with_config(name, tmp_path / name).read_config().env for name in names)
    assert (robot.weights.guard, robot.pixel_m) == (0, None)
    assert (robot.guard, field.guard, paper.guard) == (True, True, False)


def test_the_command_that_began_a_run_resumes_it(tmp_path):
    folder = with_config("v1-follow-paper-c.toml", tmp_path / "run")
    assert resolve_resumed(folder, {"env": {"drills": 0.9}, "ppo": {"optimiser": "soap"}}) == folder.read_config()


@pytest.mark.parametrize(
    ("name", "tables"),
    [
        ("v1-navigate-turtlebot4.toml", {"task": "navigate", "preset": "turtlebot4"}),
        ("v1-navigate-classic.toml", {"task": "navigate"}),
        ("v1-follow-field.toml", {"task": "follow", "preset": "field", "env": {"drills": 0.0}}),
    ],
)
def test_a_sweep_keeps_the_settings_that_it_began_with(name, tables, write_toml, tmp_path):
    stored = with_config(name, tmp_path / "out" / "seed=0").read_config()
    with pytest.warns(UserWarning, match="earlier release"):
        begun, new = read_plan(write_toml(tables | {"seeds": [0, 1]}), tmp_path / "out").jobs
        with pytest.raises(trundle.UserError, match="asks for 7"):
            read_plan(write_toml(tables | {"steps": 7}), tmp_path / "out")
    assert begun.config.model_dump() == stored.model_dump() == new.config.model_dump() | {"seed": 0}


@pytest.mark.filterwarnings("ignore:An earlier release")
def test_a_sweep_that_was_cut_short_goes_on(write_toml, tmp_path):
    folder = RunFolder(shutil.copytree(STORED / "v1-soap", tmp_path / "out" / "seed=0"))
    folder.result.unlink()
    file = write_toml({"task": "waypoints", "steps": 1536, "ppo": {"optimiser": "soap"}})
    assert not trundle.sweep(file, out=tmp_path / "out", jobs=1).failures
    assert folder.finished() and read_plan(file, tmp_path / "out").jobs[0].config.ppo.worlds == 8
