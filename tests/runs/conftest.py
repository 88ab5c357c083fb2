import os
import signal
import subprocess
import sys
import time

import pytest
import tomli_w

import trundle
from trundle.core.settings import merge
from trundle.runs.folder import RunFolder
from trundle.runs.metrics import read_metrics

SMALL = {
    "task": "waypoints",
    "ppo": {"steps": 1536, "worlds": 8, "horizon": 32, "minibatch": 128, "epochs": 1, "hidden": [8]},
    "sac": {
        "steps": 1536,
        "worlds": 8,
        "batch": 16,
        "warmup": 64,
        "capacity": 512,
        "hidden": [8],
        "updates_per_step": 1 / 16,
    },
    "validation": {"episodes": 2, "times": 3},
    "report": {"episodes": 0},
}


@pytest.fixture(scope="session")
def small():
    """The settings of a run that takes a fraction of a second, under any layers."""
    return lambda *layers, **settings: merge(SMALL, *layers, settings)


@pytest.fixture
def write_toml(tmp_path):
    def write(tables, name="small.toml"):
        (tmp_path / name).write_text(tomli_w.dumps(tables), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def no_export(monkeypatch):
    """Export takes longer than these runs do."""
    monkeypatch.setattr(
        "trundle.runs.exporting.write_policy", lambda config, inputs, weights, path: path.write_bytes(b"")
    )


@pytest.fixture(scope="session")
def finished(tmp_path_factory, small):
    """A whole run, which no test may change."""
    return trundle.train(out=tmp_path_factory.mktemp("runs") / "finished", **small(report={"episodes": 8}))


@pytest.fixture(scope="session")
def outcome():
    """A run's last weights, and its metrics without the clocks."""

    def read(path):
        folder = RunFolder(path)
        weights = {name: part.tolist() for name, part in folder.load_checkpoint()["learner"]["model"].items()}
        rows = read_metrics(folder.metrics)
        return weights, [{name: value for name, value in row.items() if not name.startswith("time/")} for row in rows]

    return read


@pytest.fixture
def spawn():
    """Start the `trundle` command in a process group of its own, as a shell does."""
    started = []

    def start(*arguments, prefix=(), **options):
        command = [*prefix, sys.executable, "-m", "trundle", *map(str, arguments)]
        options.setdefault("env", os.environ | {"TRUNDLE_THREADS": "1"})
        # A test run in the background ignores Ctrl-C, and its children would too.
        options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        started.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stderr.close()


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition, process):
        deadline = time.monotonic() + 600
        while not condition():
            assert process.poll() is None, process.communicate()[1]
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait
