"""Ray asks cloud metadata addresses when it starts, so it only ever starts in namespaces with no route out."""

import contextlib
import csv
import importlib.util
import os
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import trundle

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")

HEAD = "192.0.2.1"  # From the range that is kept for documentation.
STALLING = """
import os, pathlib, time
import numpy as np
import trundle

steps = iter(range(10**9))

@trundle.reward_term
def stall(state):
    assert pathlib.Path("input/note.txt").read_text() == "sent along"
    if node := os.environ.get("NODE"):
        signs = pathlib.Path(os.environ["SIGNS"])
        if len(state) == 8:  # Training, not validation.
            with (signs / node).open("a") as tally:
                tally.write(".")
            if node == "1" and next(steps) == 150:
                (signs / "stalled").touch()
                time.sleep(3600)
            while node == "2" and not (signs / "stalled").exists():  # Or it might take every run.
                time.sleep(0.1)
    return np.zeros(len(state))
"""


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


def kill_all_in(namespace):
    for pid in ip("netns", "pids", namespace).split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)


@pytest.fixture
def namespaces():
    """A head and two workers on one bridge, which has no link to anything else."""
    head, *workers = names = [f"trundle-{os.getpid()}-{node}" for node in range(3)]
    with contextlib.ExitStack() as undo:
        try:
            for name in names:
                ip("netns", "add", name)
                undo.callback(ip, "netns", "delete", name)
                undo.callback(kill_all_in, name)
                ip("-n", name, "link", "set", "lo", "up")
            ip("-n", head, "link", "add", "lan", "type", "bridge")
            for node, name in enumerate(workers, 1):
                ip("-n", head, "link", "add", f"to{node}", "type", "veth", "peer", "name", "lan", "netns", name)
                ip("-n", head, "link", "set", f"to{node}", "master", "lan", "up")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces cannot be made here ({error})")
        for node, name in enumerate(names):
            ip("-n", name, "address", "add", f"192.0.2.{node + 1}/24", "dev", "lan")
            ip("-n", name, "link", "set", "lan", "up")
            assert [line.split()[0] for line in ip("-n", name, "route").splitlines()] == ["192.0.2.0/24"]
        yield names


@pytest.fixture
def cluster(namespaces):
    """The environment of the head. Each worker has one core, and an empty disk in place of the head's folder."""
    root = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # Short, for the paths of Ray's sockets.
    for name in ("disk", "signs", "home"):
        (root / name).mkdir()
    (root / "home" / "ray_bootstrap_config.yaml").write_text("{}")  # With it, Ray does not look for a cloud.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | {
        "HOME": str(root / "home"),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "TMPDIR": str(root / "disk"),
        "SIGNS": str(root / "signs"),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_memory_monitor_refresh_ms": "0",
        "RAY_worker_niceness": "0",  # Or the other tests starve the workers.
    }
    try:
        for node, name in enumerate(namespaces):
            start = [sys.executable, "-m", "ray.scripts.scripts", "start", f"--node-ip-address=192.0.2.{node + 1}"]
            start += ["--object-store-memory=100000000", f"--num-cpus={min(node, 1)}", "--num-gpus=0"]
            start += [f"--address={HEAD}:6379"] if node else ["--head", "--include-dashboard=false"]
            hide = f"mount -t tmpfs none {root}/disk && " if node else ""
            with (log := root / f"{node}.log").open("w") as output:
                started = subprocess.run(
                    ["ip", "netns", "exec", name, "sh", "-c", hide + shlex.join(start)],
                    env=environment | {"NODE": str(node)},
                    cwd=root,
                    stdout=output,
                    stderr=output,
                    timeout=600,
                )
            assert started.returncode == 0, log.read_text()
        yield environment
    finally:
        for name in namespaces:
            kill_all_in(name)
        shutil.rmtree(root, ignore_errors=True)


@pytest.mark.slow
def test_a_killed_workers_run_goes_on_elsewhere(cluster, namespaces, small, write_toml, spawn, wait_until, monkeypatch):
    monkeypatch.chdir(cluster["TMPDIR"])
    signs = Path(cluster["SIGNS"])
    Path("stalling.py").write_text(STALLING)
    Path("input").mkdir()
    Path("input/note.txt").write_text("sent along")
    settings = {"env": {"terms": {"stall": 1}}, "report": {"episodes": 4}, "tests": {"more": {"episodes": 9}}}
    Path("hall.map").write_text("type octile\nheight 9\nwidth 9\nmap\n" + "....@....\n" * 6 + ".........\n" * 3)
    settings["env"] |= {"map": str(Path("hall.map").absolute()), "start": [1, 7], "goal": [8, 7]}  # Not in `files`.
    shutil.copy(write_toml(small(settings, seeds=[0, 1], files=["input"])), "both.toml")

    command = "sweep", "both.toml", "--plugin", "stalling.py", "--ray", f"{HEAD}:6379", "--out", "there"
    driver = spawn(*command, prefix=["ip", "netns", "exec", namespaces[0]], env=cluster)
    wait_until((signs / "stalled").exists, driver)
    wait_until(lambda: len(list(Path("there").glob("*/*/step-*1024.pt"))) == 2, driver)
    kill_all_in(namespaces[1])
    said = driver.communicate(timeout=600)[1]
    assert driver.returncode == 0, said
    assert "lost its worker, and goes on elsewhere from step-000000001024.pt" in said
    assert len((signs / "2").read_text()) == (1536 + 512) / 8

    here = trundle.sweep("both.toml", out="here", jobs=1, plugins=["stalling.py"])
    assert not here.failures
    assert Path("there/summary.csv").read_text() == here.summary.read_text()
    for run in ("seed=0", "seed=1"):
        assert Path("there", run, "policy.onnx").read_bytes() == Path("here", run, "policy.onnx").read_bytes()
        assert f"<code>there/{run}</code>" in Path("there", run, "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_search_prunes_on_a_cluster_and_goes_on_after_a_kill(
    cluster, namespaces, small, write_toml, spawn, wait_until
):
    pytest.importorskip("optuna")
    space = {"ppo.learning_rate": {"low": 1e-6, "high": 1e-2, "log": True}}
    search = {"trials": 12, "random_trials": 3, "metric": "mean_reward", "space": space}
    plan, out = write_toml(small({"validation": {"times": 3}}, search=search)), Path(cluster["TMPDIR"], "there")
    command = "sweep", plan, "--ray", f"{HEAD}:6379", "--out", out
    inside = {"prefix": ["ip", "netns", "exec", namespaces[0]], "env": cluster}
    driver = spawn(*command, **inside)
    wait_until(lambda: len(list(out.glob("*/result.json"))) >= 2, driver)
    driver.kill()
    driver.communicate()
    finished = {path: path.stat().st_mtime_ns for path in out.glob("*/result.json")}
    driver = spawn(*command, **inside)
    said = driver.communicate(timeout=600)
    assert driver.returncode == 0, said[1]
    rows = csv.DictReader((out / "runs.csv").read_text(encoding="utf-8-sig").splitlines())
    statuses = {row["trial"]: row["status"] for row in rows}
    assert len(statuses) == 12 and set(statuses.values()) == {"finished", "pruned"}
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())


def test_no_cluster_is_a_message(cli, small, write_toml, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address, words in ((f"127.0.0.1:{closed.getsockname()[1]}", "Cannot join"), ("local", "HOST:PORT")):
            done = cli("sweep", write_toml(small()), "--ray", address, "--out", tmp_path / "out")
            assert done.code == 2 and words in done.err
