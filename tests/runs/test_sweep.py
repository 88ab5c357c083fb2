import csv
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import trundle
from trundle.runs.config import resolve
from trundle.runs.folder import locked
from trundle.runs.sweep.plan import read_plan
from trundle.runs.sweep.results import Result, _score, collect, interval, write_results

ROOT = Path(__file__).parents[2]
TROUBLE = """
import os, pathlib, time
import numpy as np
import trundle

here, calls = pathlib.Path(__file__).parent, iter(range(10**9))

@trundle.reward_term
def harmless(state):
    print("chatter on stdout")
    if (here / "dawdle").exists() and next(calls) > 70:
        (here / "dawdling").touch()
        time.sleep(0.02)
    return np.zeros(len(state))

@trundle.reward_term
def fatal(state):
    if (here / "die").exists():
        os._exit(9)
    return np.zeros(len(state))
"""


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_sweep_survives_ctrl_c_and_failures(small, write_toml, tmp_path, spawn, wait_until, cli, finished, outcome):
    terms = [{"harmless": 1}, {"fatal": 1}, {"absent": 1}]
    file = write_toml(small(grid={"env.terms": terms}, tests={"more": {"episodes": 5, "seed": 3}}))
    (plugin := tmp_path / "trouble.py").write_text(TROUBLE)
    command = "sweep", file, "--out", (out := tmp_path / "out"), "--plugin", plugin, "--jobs", 1
    first, second, _ = (job.folder for job in read_plan(file, out).jobs)

    (tmp_path / "dawdle").touch()
    process = spawn(*command)
    wait_until((tmp_path / "dawdling").exists, process)
    os.killpg(process.pid, signal.SIGINT)
    complaint = process.communicate()[1]
    assert (process.returncode, "Traceback" in complaint) == (130, False), complaint
    assert first.checkpoints() and not first.finished()

    (tmp_path / "dawdle").rename(tmp_path / "die")
    done = cli(*command)
    assert "2 of the runs failed" in done.code
    errors = {row["run"]: row["error"] for row in rows(out / "runs.csv")}
    assert errors.pop(first.path.name) == ""
    assert "process died" in errors.pop(second.path.name)
    assert "'absent' is not defined" in errors.popitem()[1]
    assert outcome(first.path)[0] == outcome(finished)[0]
    [more] = [row for row in rows(out / "runs.csv") if row["test"] == "more"]
    assert float(more["mean_reward"]) == pytest.approx(trundle.score(finished, episodes=5, seed=3).mean_reward, 1e-5)


SCRIPT = """
import os, trundle

print("the script runs")
before = dict(os.environ)
assert not trundle.sweep("small.toml", out="out", jobs=1, plugins=["trouble.py"]).failures
assert all(os.environ.get(name) == before.get(name) for name in ("PYTHONSAFEPATH", "MKL_NUM_THREADS"))
"""


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_its_workers_die_with_it(small, write_toml, tmp_path, wait_until):
    [job] = read_plan(write_toml(small(env={"terms": {"harmless": 1}})), tmp_path / "out").jobs
    (tmp_path / "trouble.py").write_text(TROUBLE + "\n(here / os.environ['TRUNDLE_THREADS']).touch()")
    (tmp_path / "pickle.py").write_text("raise SystemExit('a file in the working folder was run')")
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts" / "unguarded.py").write_text(SCRIPT)
    options = {"cwd": tmp_path, "env": os.environ | {"TRUNDLE_THREADS": "2"}, "text": True}
    command = [sys.executable, "scripts/unguarded.py"]

    (tmp_path / "dawdle").touch()
    process = subprocess.Popen(command, stderr=subprocess.PIPE, **options)
    wait_until((tmp_path / "dawdling").exists, process)
    process.kill()
    process.communicate(timeout=120)  # The worker holds this pipe until it has left.
    assert job.folder.checkpoints() and not job.folder.finished()

    (tmp_path / "dawdle").unlink()
    assert subprocess.check_output(command, **options) == "the script runs\n"
    assert job.folder.finished()
    assert (tmp_path / "2").exists()  # A lone run has all the threads.


def test_finished_runs_are_skipped_and_never_taken_for_others(small, write_toml, finished, tmp_path, monkeypatch):
    monkeypatch.setattr("trundle.runs.sweep.api.train_locally", lambda *_, **__: pytest.fail("a run was started"))
    (out := tmp_path / "out").mkdir()
    (out / "seed=0").symlink_to(finished.path)
    done = trundle.sweep(write_toml(small(report={"episodes": 8})), out=out)
    assert {row["test"]: row["seeds"] for row in rows(done.summary)} == {"validation": "1", "test": "1"}
    assert float(rows(done.summary)[1]["success_rate"]) == finished.score["success_rate"]
    assert 'href="seed%3D0/report.html"' in done.page.read_text(encoding="utf-8")
    with pytest.raises(trundle.UserError, match=r"has report.episodes = 8, and .* asks for 0"):
        trundle.sweep(write_toml(small()), out=out)
    with locked(out), pytest.raises(trundle.UserError, match="Another process"):
        trundle.sweep(write_toml(small(report={"episodes": 8})), out=out)


def test_a_test_is_scored_again_when_its_map_is_repainted(write_toml, tmp_path, monkeypatch):
    keys = "image: walls.png\nresolution: 1\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.1"
    (office := tmp_path / "office.yaml").write_text(keys)
    plan = read_plan(write_toml({"task": "follow", "tests": {"office": {"env": {"map": str(office)}}}}), tmp_path)
    plan.jobs[0].folder.path.mkdir()
    plan.jobs[0].folder.policy.touch()
    calls = iter(range(9))
    monkeypatch.setattr("trundle.runs.sweep.results.score", lambda *_, **__: SimpleNamespace(to_json=calls.__next__))
    scores = []
    for grey in (254, 254, 0):
        Image.new("L", (4, 4), grey).save(tmp_path / "walls.png")
        scores.append(_score(plan.jobs[0], plan.tests["office"]))
    assert scores == [0, 0, 1]


def test_the_grid_goes_seed_by_seed_and_over_the_shared_settings(tmp_path):
    (file := tmp_path / "grid.toml").write_text(
        'format = "trundle-sweep/1"\ntask = "follow"\nseeds = [4, 2]\nsteps = 99\nenv.rocks = 3\n'
        '[grid]\nenv.sensors = ["rays", "radar"]\n"env.rocks" = [7]\nalgo = ["sac"]'
    )
    jobs = read_plan(file, tmp_path).jobs
    assert [(job.config.seed, job.config.env.sensors) for job in jobs] == [
        (4, "rays"), (4, "radar"), (2, "rays"), (2, "radar")
    ]  # fmt: skip
    assert {(job.config.env.rocks, job.config.sac.steps) for job in jobs} == {(7, 99)}
    assert jobs[0].name == "env.sensors=rays,env.rocks=7,algo=sac,seed=4"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sedes = [1]", "did you mean 'seeds'"),
        ("seed = 1", "did you mean 'seeds'"),
        ("seeds = []", "seeds is []"),
        ("seeds = [1, 1]", "twice"),
        ("seeds = [-1]", "seed cannot be -1"),
        ("grid = 3", "grid"),
        ("grid.preset = []", "grid.preset is []"),
        ("grid.preset = 'paper-a'", "give it a list"),
        ("grid.presets = ['paper-a']", "did you mean 'preset'"),
        ("grid.env.sensor = ['rays']", "did you mean 'env.sensors'"),
        ("grid.env.sensors = ['rays', 'sonar']", "'sonar'"),
        (f"seeds = {list(range(200))}\ngrid.env.rocks = {list(range(51))}", "limit of 10,000"),
        ("tests.a = 'file.json'", "tests.a is no table"),
        ("tests.a.suit = 'file.json'", "did you mean 'tests.a.suite'"),
        ("tests.a.suite = 'absent.json'", "absent.json does not exist"),
        ("tests.a.preset = 'nowhere'", "paper-a"),
        ("tests.a.split = 'train'", "'test' or 'validation'"),
        ("format = 'trundle-sweep/2'", "reads trundle-sweep/1"),
        ("tests.test.episodes = 3", "rename it"),
        ("files = ['absent.yaml']", "absent.yaml"),
        ("config = 'absent.toml'", "absent.toml"),
        ("seeds = [1,", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_before_any_run(text, words, cli, tmp_path):
    (file := tmp_path / "bad.toml").write_text(f'task = "follow"\n{text}')
    done = cli("sweep", file, "--out", tmp_path / "out")
    assert (done.code, done.err.count("\n")) == (2, 1), done.err
    assert words in done.err and "bad.toml" in done.err
    assert not (tmp_path / "out").exists()


def test_names_and_values_stay_text(write_toml, tmp_path):
    values = ["=1+1", "@x", "-x", "<script>alert(1)</script>", "../../up", "A", "a", "é" * 300, 'a,"b"\nc']
    file = write_toml({"task": "Pendulum-v1", "grid": {"env.kwargs.note": values}}, "<b>.toml")
    plan = read_plan(file, tmp_path)
    assert {job.folder.path.parent for job in plan.jobs} == {tmp_path}
    assert len({job.name.lower() for job in plan.jobs}) == len(values)
    assert max(len(job.name.encode()) for job in plan.jobs) < 255
    score, curve = {"success_rate": 0.0, "mean_reward": -2.5}, [{"step": 1, "episode/reward": 1, "time/wall_s": 1}]
    results = [Result(job, None, {"+t": score}, curve) for job in plan.jobs[1:]]
    runs, summary, page = (tmp_path / name for name in ("runs.csv", "summary.csv", "sweep.html"))
    write_results(plan, [Result(plan.jobs[0], "=<img src=x>"), *results], runs, summary, page)
    for table in (runs, summary):
        assert [row["env.kwargs.note"] for row in rows(table)] == ["'=1+1", "'@x", "'-x", *values[3:]]
        assert (rows(table)[1]["test"], rows(table)[1]["mean_reward"]) == ("'+t", "-2.5")
    html = page.read_text(encoding="utf-8")
    assert "&lt;script&gt;" in html and "&lt;b&gt;" in html
    assert "<script" not in html and "<img" not in html


def test_intervals_agree_with_the_t_table():
    assert interval([1, 2, 3]) == pytest.approx((2, 2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5), abs=1e-3)
    assert interval([0.9, 1.0], share=True) == pytest.approx((0.95, 0.95 - 12.706 * 0.05, 1), abs=1e-3)
    assert interval([0.5]) == (0.5, None, None)


def test_the_checked_in_sweep_is_sound(shared_data, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    plan = read_plan(Path("sweeps/table1.toml"), tmp_path)
    assert len({(job.config.preset, job.config.env.sensors) for job in plan.jobs}) == 9
    assert list(plan.tests) == ["one-goal", "three-goals"]
    default = resolve({"task": "follow", "env": {"sensors": "rays"}})
    for config in (job.config for job in plan.jobs):
        assert (config.ppo, config.validation) == (default.ppo, default.validation)
        assert config.env.model_copy(update={"rocks": 35, "goals": 1, "sensors": "rays"}) == default.env


def test_the_searched_recipe_holds_only_in_the_world_that_it_was_searched_in(tmp_path):
    assert read_plan(ROOT / "sweeps/follow-recipe.toml", tmp_path).search

    def gamma(**env):
        return resolve({"task": "follow", "env": env}).ppo.gamma

    assert gamma() == gamma(weights={"table": 1}) < gamma(sensors="rays") == gamma(faults={"missed": 0.2})


def test_the_manuals_table_comes_from_the_runs(write_toml, tmp_path):
    rates = {"radar": [0.5] * 3, "lidar": [0.6] * 3, "rays": [0.59, 0.61, 0.63]}
    grid = {"preset": ["paper-a", "paper-b", "paper-c"], "env.sensors": list(rates)}
    plan, results = read_plan(write_toml({"task": "follow", "seeds": [0, 1, 2], "grid": grid}), tmp_path), []
    for job in plan.jobs:
        score = {"success_rate": rates[job.config.env.sensors][job.config.seed], "mean_reward": 0}
        clocks = {"step": 1, "time/wall_s": 70.0, "time/cpu_s": 60.0}
        results.append(Result(job, None, {"one-goal": score, "three-goals": score}, [clocks]))
    write_results(plan, results, tmp_path / "runs.csv", tmp_path / "summary.csv", tmp_path / "sweep.html")
    text = runpy.run_path(str(ROOT / "scripts/table1.py"))["table"](rows(tmp_path / "runs.csv"))
    assert "| `paper-b` | `rays` | 77 | **61.0** (59, 61, 63) | **61.0** (59, 61, 63) |" in text
    assert "7 of the 9" in text and "27 CPU-minutes" in text
    assert "in 3 by the mean, and in 0 for every pair of seeds" in text


def test_rewards_compare_though_a_run_was_scored_by_its_own_weights(small, write_toml, tmp_path):
    settings = small(env={"weights": {"length": -5}}, report={"episodes": 3})
    [job] = read_plan(write_toml(settings), tmp_path).jobs
    trundle.train(out=job.folder.path, **settings)
    expected = {test: score["mean_reward"] for test, score in collect(job, {}, None).scores.items()}
    # As version 0.1 left it.
    job.folder.metrics.write_text(job.folder.metrics.read_text().replace("validation/mean_reward", "other"))
    as_trained = trundle.score(job.folder.path, episodes=3, env=settings["env"]).to_json()
    job.folder.write_result(job.folder.read_result()["best_step"], as_trained)
    again = {test: score["mean_reward"] for test, score in collect(job, {}, None).scores.items()}
    assert again == pytest.approx(expected, rel=1e-4)
    assert as_trained["mean_reward"] < expected["test"]  # Its own weights do charge more.
