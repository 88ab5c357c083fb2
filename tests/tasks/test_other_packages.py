"""A task from another package that offers nothing but stepping, and packages that are broken."""

import json

import numpy as np
import pytest
from gymnasium.spaces import Box

from trundle import UserError
from trundle.runs.config import resolve
from trundle.tasks import registry
from trundle.tasks.envs import TaskEnv
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import TaskConfig, get_task

MODULE = """
from trundle.core.settings import Settings
from trundle.tasks.task import Task, TaskConfig

class Weights(Settings):
    time: float = -1.0

class Config(TaskConfig):
    weights: Weights = Weights()

recipe = {"ppo": {"worlds": 3}, "presets": {"big": {"ppo": {"worlds": 5}}}}
TASK = Task("bare", Config, {"small": {}, "big": {}}, "bare_task:Bare", {"still": "bare_task:still"}, recipe)
"""


class Bare(Simulator):
    outcomes = ("success", "timeout")
    observation_space = Box(-1, 1, (1,))

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.state = np.zeros(self.num_worlds, [("x", "f4")])
        self.obs = np.zeros((self.num_worlds, 1), np.float32)

    def _start(self, worlds, ids, keys):
        pass

    def _advance(self, actions):
        self.outcome[self.outcome == RUNNING] = 2


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, entries):
        (folder := tmp_path / f"{package}-1.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[trundle.tasks]\n{entries}\n")
        monkeypatch.syspath_prepend(tmp_path)
        registry.register_installed()

    (tmp_path / "bare_task.py").write_text(MODULE)
    monkeypatch.setattr(registry, "_locations", {name: set(places) for name, places in registry._locations.items()})
    install("bare", "bare = bare_task:TASK")
    monkeypatch.setattr("bare_task.Bare", Bare, raising=False)
    monkeypatch.setattr("bare_task.still", lambda _: lambda batch: np.zeros((batch.num_worlds, 2)), raising=False)
    return install


def test_its_recipe_sets_trainings_defaults(install):
    assert [resolve({"task": "Bare", "preset": preset}).ppo.worlds for preset in ("big", "small")] == [5, 3]
    assert get_task("trundle/Bare-v0").name == "bare"


def test_it_is_scored_and_what_it_lacks_is_named(install, cli, tmp_path):
    scored = cli("eval", "baseline:still", "--episodes", 3, "--json", "--report", tmp_path / "report.html")
    assert json.loads(scored.out)["outcomes"] == {"success": 0, "timeout": 3}
    assert "0.0% success" in cli("eval", "baseline:still").out
    assert "draws no pictures" in cli("watch", "baseline:still", "--out", tmp_path / "a.gif").err
    assert "reads no suite" in cli("eval", "baseline:still", "--suite", tmp_path / "bare_task.py").err
    assert TaskEnv("bare").metadata["render_modes"] == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"draw": lambda self, world: None}, "add readout"), ({"outcomes": ("timeout",)}, "no outcome 'success'")],
)
def test_a_half_written_simulator_is_refused(install, change, cause):
    with pytest.raises(UserError, match=cause):
        type("Half", (Bare,), change)(get_task("bare").configure(), 1)


def test_a_task_without_a_reward_is_refused():
    with pytest.raises(UserError, match="no reward term"):
        Bare(TaskConfig(), 1)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("odd = absent:TASK", "No module named 'absent'"),
        ("odd = raising:TASK", "ZeroDivisionError.*raising.py line 1"),
        ("odd = bare_task:TASK", "no Task named 'odd'"),
        ("odd = bare_task:recipe", "no Task named 'odd'"),
        ("lane = bare_task:TASK", "Two packages define"),
    ],
)
def test_a_broken_package_is_named_and_stops_no_other_task(install, cli, tmp_path, entry, cause):
    (tmp_path / "raising.py").write_text("1 / 0")
    install("odd", entry)
    with pytest.raises(UserError, match=cause):
        get_task(entry.split()[0])
    assert cli("eval", "baseline:still").code == 0
