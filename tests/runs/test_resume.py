import contextlib
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import trundle
from trundle import BUILT_IN_TASKS
from trundle.runs.folder import RunFolder, locked
from trundle.runs.metrics import read_metrics

pytestmark = pytest.mark.usefixtures("no_export")


class Crash(BaseException):
    pass


def crash(out, at_step, **settings):
    def on_progress(progress):
        if progress.steps >= at_step:
            raise Crash

    with pytest.raises(Crash):
        trundle.train(out=out, on_progress=on_progress, **settings)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
@pytest.mark.parametrize("task", BUILT_IN_TASKS)
def test_a_broken_run_ends_like_an_unbroken_one(task, algo, small, outcome, tmp_path):
    pool = {} if task == "waypoints" else {"pool": 16, "renew_steps": 64}
    settings = small(task=task, algo=algo, env=pool, validation={"episodes": 0})
    trundle.train(out=tmp_path / "whole", **settings)
    crash(tmp_path / "broken", 256, **settings)
    assert not RunFolder(tmp_path / "broken").checkpoints()
    crash(tmp_path / "broken", 1280, resume=True)
    steps = []
    trundle.train(out=tmp_path / "broken", resume=True, on_progress=lambda progress: steps.append(progress.steps))
    assert steps[0] > 1024
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


def test_another_seed_ends_elsewhere(small, finished, outcome, tmp_path):
    trundle.train(out=tmp_path, **small(seed=1))
    assert outcome(tmp_path)[0] != outcome(finished)[0]


def test_tensorboard_reads_each_row_once_after_a_resume(small, tmp_path):
    crash(tmp_path, 768, **small())
    trundle.train(out=tmp_path, resume=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss/critic")
    rows = read_metrics(tmp_path / "metrics.csv")
    assert [event.step for event in events] == [row["step"] for row in rows] == list(range(256, 1537, 256))
    assert [event.value for event in events] == pytest.approx([row["loss/critic"] for row in rows], rel=1e-5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(number, cli, small, write_toml, finished, outcome, tmp_path, monkeypatch):
    handler, out = signal.getsignal(number), tmp_path / "my run"
    with monkeypatch.context() as patch:
        patch.setattr("trundle.cli.train._Display.__call__", lambda _, now: now.saved or signal.raise_signal(number))
        stopped = cli("train", "--config", write_toml(small(validation={"times": 1})), "--out", out)
    assert stopped.code == 128 + number
    assert f"trundle train --out '{out}' --resume" in stopped.err
    assert [path.name for path in RunFolder(out).checkpoints()] == ["step-000000000512.pt"]
    assert signal.getsignal(number) is handler
    assert cli("train", "--out", out, "--resume").code == 0
    assert outcome(out)[0] == outcome(finished)[0]


@pytest.mark.parametrize("damage", ["cut off", "one byte", "directory", "empty", "both"])
def test_a_damaged_checkpoint_falls_back(damage, small, finished, outcome, tmp_path):
    crash(tmp_path, 1280, **small())
    older, newest = RunFolder(tmp_path).checkpoints()
    data = bytearray(newest.read_bytes())
    data[data.index(RunFolder(tmp_path).load_checkpoint()["learner"]["model"]["return_mean"].numpy().tobytes())] ^= 1
    deflated = newest.read_bytes().replace(b"PK\1\2\0\0\0\0\b\b\0", b"PK\1\2\0\0\0\0\b\b\b")  # Its method.
    newest.write_bytes({"cut off": data[: len(data) // 2], "one byte": data, "directory": deflated}.get(damage, b""))
    if damage == "both":
        older.write_text("no checkpoint")
    with pytest.warns(UserWarning, match="is damaged") as warned:
        trundle.train(out=tmp_path, resume=True)
    assert f"falling back to {'the start' if damage == 'both' else older.name}" in str(warned[-1].message)
    assert outcome(tmp_path) == outcome(finished)


def test_a_checkpoint_that_may_not_be_read_is_not_given_up(small, tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied", path)

    crash(tmp_path, 1280, **small())
    before = RunFolder(tmp_path).checkpoints()
    monkeypatch.setattr("trundle.learn.checkpoint.zipfile.ZipFile", refuse)
    with pytest.raises(PermissionError):
        trundle.train(out=tmp_path, resume=True)
    assert RunFolder(tmp_path).checkpoints() == before


def test_a_full_disk_keeps_the_checkpoint_before(small, finished, outcome, tmp_path):
    resource = pytest.importorskip("resource")
    crash(tmp_path, 768, **small())
    [kept] = RunFolder(tmp_path).checkpoints()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (kept.stat().st_size // 2, limits[1]))
        with pytest.raises(trundle.UserError, match=f"is full.*falls back to {kept.name}"):
            trundle.train(out=tmp_path, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(kept.parent.iterdir()) == [kept]
    trundle.train(out=tmp_path, resume=True)
    assert outcome(tmp_path) == outcome(finished)


def test_a_full_disk_at_export_loses_no_training(small, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(trundle.UserError, match=r"is full.*step-000000001536"):
        patch.setattr("trundle.runs.exporting.write_policy", full)
        trundle.train(out=tmp_path, **small())
    assert trundle.train(out=tmp_path, resume=True, on_progress=pytest.fail).policy.exists()


def test_a_reward_that_turns_nan_keeps_the_last_good_checkpoint(small, tmp_path):
    calls = iter(range(10**6))

    @trundle.reward_term
    def spoils(state):
        return np.full(len(state), np.nan if next(calls) > 100 else 0.0)

    with pytest.raises(trundle.UserError, match="'spoils' returned NaN"):
        trundle.train(out=tmp_path, **small(env={"terms": {"spoils": 1}}, validation={"episodes": 0}))
    state = RunFolder(tmp_path).load_checkpoint()["learner"]
    assert state["steps"] == 512
    assert all(part.isfinite().all() for part in state["model"].values())


def test_a_folder_takes_one_process_at_a_time(small, tmp_path):
    with locked(tmp_path), pytest.raises(trundle.UserError, match="Another process is training"):
        trundle.train(out=tmp_path, **small())
    assert trundle.train(out=tmp_path, **small()).policy.exists()


def test_a_finished_run_is_left_alone_or_made_longer(small, tmp_path):
    trundle.train(out=tmp_path, **small())
    for checkpoint in RunFolder(tmp_path).checkpoints()[:-1]:
        checkpoint.unlink()
    trundle.train(out=tmp_path, resume=True, on_progress=pytest.fail)
    trundle.train(out=tmp_path, resume=True, steps=2048)
    assert [row["step"] for row in read_metrics(tmp_path / "metrics.csv")] == list(range(256, 2049, 256))


def test_default_folders_count_up(small, tmp_path):
    with contextlib.chdir(tmp_path):
        Path("runs/waypoints-7").mkdir(parents=True)
        assert trundle.train(**small()).path == Path("runs/waypoints-8")
        assert trundle.train("waypoints", resume=True).path == Path("runs/waypoints-8")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the script forks")
@pytest.mark.slow
def test_the_kill_script():
    script = Path(__file__).parents[2] / "scripts" / "kill_test.py"
    command = [sys.executable, script, "--kills", "3", "--tasks", "waypoints", "--algos", "sac"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "3 of 3 identical" in done.stdout, done.stdout + done.stderr


def test_a_metrics_file_that_is_open_in_a_spreadsheet_stops_nothing(small, finished, outcome, tmp_path, monkeypatch):
    def replace_as_on_windows(path, target, replace=Path.replace):
        if target.name == "metrics.csv" and target.exists():
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="go to metrics.new.csv") as warned:
        patch.setattr(Path, "replace", replace_as_on_windows)
        trundle.train(out=tmp_path, **small())
    assert len(warned) == 1 and outcome(tmp_path) == outcome(finished)
    trundle.train(out=tmp_path, resume=True, steps=2048)
    assert [path.name for path in tmp_path.glob("*.csv")] == ["metrics.csv"]
