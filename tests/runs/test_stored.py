"""Runs that earlier versions wrote must keep working. Never remake these: add a folder for each new format."""

import shutil
from pathlib import Path

import pytest

import trundle
from trundle.runs.folder import RunFolder
from trundle.runs.metrics import read_metrics
from trundle.tasks.config_files import FORMAT

STORED = Path(__file__).with_name("stored")
RUNS = pytest.mark.parametrize("run", sorted(STORED.iterdir()), ids=lambda path: path.name)


def test_the_present_format_is_among_them():
    for algo in ("ppo", "sac"):
        assert FORMAT in (STORED / f"v{FORMAT.partition('/')[2]}-{algo}" / "config.toml").read_text()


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
