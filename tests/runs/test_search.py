import csv
import json

import gymnasium
import numpy as np
import pytest

import trundle
from trundle.runs.folder import RunFolder
from trundle.runs.sweep.worker import attempt

pytest.importorskip("optuna")


class Hill(gymnasium.Env):
    """Whatever the policy does, pays most when `x` is 3 and `side` is right."""

    observation_space = action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))

    def __init__(self, x=0.0, side="right"):
        self.reward = -abs(x - 3) - (side != "right")

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.reward, True, False, {}


gymnasium.register("Hill-v0", Hill)
SPACE = {"env.kwargs.x": {"low": 0.0, "high": 10.0}, "env": {"kwargs": {"side": ["left", "right"]}}}


class Kill(BaseException):
    pass


@pytest.fixture
def search(small, write_toml, tmp_path, monkeypatch, no_export):
    """Searches in this process. With `calls`, it is killed after that many, before it hears of the last."""
    monkeypatch.setattr("trundle.runs.sweep.worker.gc.collect", lambda: None)

    def run(out, calls=None, seeds=(0,), **search):
        def train_here(jobs, more, **_):
            job, made = jobs[0], 0
            while job:
                error = attempt(out=job.folder.path, **job.arguments())
                if (made := made + 1) == calls:
                    raise Kill
                yield job, error
                job = more()

        monkeypatch.setattr("trundle.runs.sweep.api.train_locally", train_here)
        ppo, search = {"steps": 24, "worlds": 1, "horizon": 8}, {"space": SPACE, "random_trials": 3} | search
        file = write_toml(small(task="Hill-v0", ppo=ppo, seeds=list(seeds), search=search))
        return trundle.sweep(file, out=tmp_path / out)

    return run


def table(sweep):
    with sweep.runs.open(encoding="utf-8", newline="") as file:
        return [{key: value for key, value in row.items() if not key.endswith("_s")} for row in csv.DictReader(file)]


def test_poor_trials_are_pruned_and_the_best_is_named(search):
    done = search("out", trials=12)
    rows = sorted(table(done), key=lambda row: int(row["trial"]))
    rewards = [Hill(float(row["env.kwargs.x"]), row["env.kwargs.side"]).reward for row in rows]
    finished = []
    for row, reward in zip(rows, rewards, strict=True):
        is_poor = len(finished) >= 3 and reward < np.median(finished)
        assert (row["status"], row["trained_steps"]) == (("pruned", "8") if is_poor else ("finished", "24"))
        finished += [] if is_poor else [reward]
    assert 3 < len(finished) < 12
    assert Hill(*(done.best_values[f"env.kwargs.{name}"] for name in ("x", "side"))).reward == pytest.approx(
        max(rewards), abs=1e-4
    )
    assert RunFolder(done.best).read_config().env.kwargs["x"] == done.best_values["env.kwargs.x"]
    assert f"{12 - len(finished)} were pruned" in done.page.read_text(encoding="utf-8")


def test_a_search_that_is_killed_again_and_again_ends_like_an_unbroken_one(search):
    whole = search("whole", trials=6, seeds=(0, 1))
    search("broken", trials=1, seeds=(0, 1))
    for calls in 1, 2, 3, 5, 4:
        with pytest.raises(Kill):
            search("broken", calls, trials=6, seeds=(0, 1))
    assert table(search("broken", trials=6, seeds=(0, 1))) == table(whole)
    with pytest.raises(trundle.UserError, match="began with other seeds"):
        search("broken", trials=6)


def test_a_range_gives_whole_numbers_only_where_the_setting_takes_them(search):
    space = {"ppo.epochs": {"low": 1, "high": 3}, "ppo.gamma": {"low": 0, "high": 1}}
    values = search("out", trials=1, space=space).best_values
    assert isinstance(values["ppo.epochs"], int) and 0 < values["ppo.gamma"] < 1


def test_a_damaged_record_is_named(search, tmp_path):
    search("out", trials=1)
    stored = json.loads((file := tmp_path / "out" / "search.json").read_text())
    stored["trials"][0]["drawn"]["env.kwargs.side"] = 7
    for text in "", "[]", json.dumps(stored):
        file.write_text(text)
        with pytest.raises(trundle.UserError, match=r"search\.json is damaged"):
            search("out", trials=1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("search.trials = 3", "search.space is missing"),
        ("search.space = {}", "search.space is empty"),
        ("search.space.ppo.epochs = 3", "is no range or choice"),
        ("search.space.ppo.epoch = [1, 2]", "did you mean 'ppo.epochs'"),
        ("search.space.ppo.epochs = { low = 0, high = 3 }", "ppo.epochs cannot be 0"),
        ("search.space.ppo.epochs = { low = 1.5, high = 3 }", "ppo.epochs cannot be 1.5"),
        ("search.space.ppo.clip = { low = 3, high = 1 }", "low is not under high"),
        ("search.space.ppo.entropy = { low = 0, high = 1, log = true }", "must lie above 0"),
        ("search.space.sac.tau = [0.1, 0.2]", "would have no effect"),
        ("search.space.ppo.epochs = [1, 2]\ngrid.ppo.clip = [0.1]", "not both"),
        ("search.space.ppo.epochs = [1, 2]\nvalidation.episodes = 0", "validation.episodes above 0"),
    ],
)
def test_a_bad_search_is_refused_before_any_run(text, words, cli, tmp_path):
    (file := tmp_path / "bad.toml").write_text(f'task = "waypoints"\n{text}')
    done = cli("sweep", file, "--out", tmp_path / "out")
    assert done.code == 2 and words in done.err and "bad.toml" in done.err, done.err
    assert not (tmp_path / "out").exists()
