"""Helpers compile kernels for a first run. Their errors are silent there, so they are looked for here."""

import subprocess
import sys

import pytest

from trundle.core import kernel_cache, threads
from trundle.runs import first_run
from trundle.runs.config import resolve


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "follow"},
        {"task": "navigate", "algo": "sac"},
        {"task": "waypoints", "ppo": {"memory": 64}},
        {"task": "lane"},
    ],
    ids=str,
)
def test_every_job_runs(settings):
    config = resolve(settings)
    for job in first_run.JOBS.values():
        job(config)
    assert first_run.start_helper(config, []).wait(60) == 0


def test_helpers_start_at_the_first_miss_and_end_with_the_run(monkeypatch):
    started = []

    def start(config, jobs):
        started.append((jobs, subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])))
        return started[-1][1]

    monkeypatch.setattr(first_run, "start_helper", start)
    monkeypatch.setattr(kernel_cache, "on_miss", [])
    with threads.using(8):
        with first_run.compiling_ahead(resolve({"task": "follow"})):
            pass
        assert not started and not kernel_cache.on_miss
        with first_run.compiling_ahead(resolve({"task": "follow"})):
            kernel_cache.on_miss.pop()()
    assert [jobs for jobs, _ in started] == [["simulator"], ["learner"]]
    assert all(helper.poll() is not None for _, helper in started)
