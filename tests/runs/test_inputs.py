"""A run owns the files that it trained on, and no output replaces them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trundle
from trundle.runs.config import resolve
from trundle.runs.folder import RunFolder
from trundle.runs.sweep.worker import attempt
from trundle.tasks.inputs import Inputs, files_read, input_files, keep

KEYS = "resolution: 0.25\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.1\n"
ENV = {"map": "maps/office.yaml", "start": [1, 1], "goal": [9, 1], "max_steps": 5}


def paint(folder, wall=20):
    """A room with a wall so many cells long. The YAML names its image by an absolute path."""
    (folder := Path(folder) / "maps/pictures").mkdir(parents=True, exist_ok=True)
    cells = np.full((40, 40), 254, np.uint8)
    cells[-wall:, 20] = 0
    Image.fromarray(cells).save(folder / "walls.png")
    (folder.parent / "office.yaml").write_text(f"image: {folder.absolute() / 'walls.png'}  # saved\n{KEYS}")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, small):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home := tmp_path_factory.mktemp("home"))
        paint(home)
        run = trundle.train(out="run", **small(env=ENV, report={"episodes": 2}))
    shutil.rmtree(home / "maps")
    return home / "run", run.score


@pytest.fixture
def score(trained, tmp_path, monkeypatch):
    """That of `moved`, a copy of the run in a folder with no map."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained[0], "moved")
    return trained[1]


def test_a_moved_run_needs_no_original(score, small, no_export):
    for policy in ("moved", "moved/policy.onnx"):
        assert trundle.score(policy, episodes=2).to_json() == score
    trundle.train(out="tuned", init="moved", steps=8, ppo={"horizon": 2}, report={"episodes": 0})
    trundle.train(out="again", config="moved/config.toml", report={"episodes": 0})
    hashes = {RunFolder(run).inputs().records["map"].sha256 for run in ("moved", "tuned", "again")}
    shutil.rmtree("moved")
    assert len(hashes) == 1 and trundle.train(out="again", resume=True, steps=2048).policy.exists()


def test_a_changed_original_is_used_only_when_it_is_named(score, small, outcome, cli):
    shutil.copytree("moved", "undisturbed")
    trundle.train(out="undisturbed", resume=True, steps=2048)
    paint(".", wall=30)
    with pytest.warns(UserWarning, match="the run's copy is used"):
        assert trundle.score("moved", episodes=2).to_json() == score
    assert trundle.score("moved", episodes=2, env={"map": ENV["map"]}).to_json() != score
    with pytest.warns(UserWarning, match="the run's copy is used"):
        trundle.train(out="moved", resume=True, **small(env=ENV, report={"episodes": 2}, steps=2048))
    assert outcome("moved") == outcome("undisturbed")


def test_a_resume_takes_a_new_path_only_for_the_same_map(score, no_export):
    paint("same")
    paint("other", wall=30)
    with pytest.raises(trundle.UserError, match="cannot change"):
        trundle.train(out="moved", resume=True, env={"map": "other/maps/office.yaml"})
    trundle.train(out="moved", resume=True, env={"map": "same/maps/office.yaml"}, on_progress=pytest.fail)


def test_a_policy_on_its_own_refuses_another_map(score):
    shutil.copy("moved/policy.onnx", "alone.onnx")
    with pytest.raises(trundle.UserError, match=r"is gone.*--env.map"):
        trundle.score("alone.onnx")
    paint(".", wall=30)
    with pytest.raises(trundle.UserError, match="has changed since training"):
        trundle.score("alone.onnx")
    paint(".")
    assert trundle.score("alone.onnx", episodes=2).to_json() == score


def test_a_run_that_kept_no_copy_takes_one_when_it_resumes(score):
    shutil.rmtree("moved/inputs")
    paint("elsewhere")
    trundle.train(out="moved", resume=True, steps=2048, env={"map": "elsewhere/maps/office.yaml"})
    shutil.rmtree("elsewhere")
    assert len(trundle.score("moved", episodes=1).episodes) == 1


def test_every_run_of_a_sweep_gets_the_first_map(small, write_toml, tmp_path, monkeypatch, no_export):
    def here(jobs, next_job, **_):
        return ((job, attempt(out=job.folder.path, **job.config.model_dump(mode="json"))) for job in jobs)

    monkeypatch.setattr("trundle.runs.sweep.api.train_locally", here)
    monkeypatch.chdir(tmp_path)
    paint(".", wall=40)  # No way through, which the user then mends.
    assert trundle.sweep(write_toml(small(env=ENV)), out="out").failures
    for seeds, change in (([0], lambda: paint(".")), ([0, 1], lambda: paint(".", wall=40)), ([0, 1, 2], None)):
        change() if change else shutil.rmtree("maps")
        assert not trundle.sweep(write_toml(small(env=ENV, seeds=seeds)), out="out").failures
    assert len({RunFolder(f"out/seed={seed}").inputs().records["map"].sha256 for seed in seeds}) == 1


@pytest.mark.parametrize(
    ("task", "setting", "value"),
    [
        ("follow", "route", "bag"),
        ("follow", "route", "bag/metadata.yaml"),
        ("follow", "route", "bag/0.db3"),
        ("lane", "track", "track.csv"),
        ("lane", "perception", "track.csv"),
    ],
)
def test_each_kind_of_input_is_kept_whole(task, setting, value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bag").mkdir()
    for name in ("bag/metadata.yaml", "bag/0.db3", "bag/0.db3-wal", "track.csv", "random"):
        Path(name).write_text(name)
    config = resolve({"task": task, "env": {setting: value}})
    assert input_files(config.env) == {setting: Path(value)}
    keep(Path("run"), input_files(config.env))
    copy = Path(getattr(config.reading(Inputs.of_run(Path("run"))).env, setting))
    assert copy.is_relative_to("run")
    expected = {"bag/0.db3": 2, "track.csv": 1}.get(value, 3)
    assert [file.read_text().endswith(file.name) for file in files_read(setting, copy)] == [True] * expected


def test_of_a_large_input_the_hash_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("trundle.tasks.inputs.MAX_COPY_MB", 0)
    (route := tmp_path / "route.csv").write_text("1,2")
    inputs = keep(tmp_path / "run", {"route": route})
    assert inputs.locate("route") == route
    route.write_text("1,3")
    with pytest.raises(trundle.UserError, match="has changed since training"):
        inputs.locate("route")


@pytest.mark.parametrize("text", ["", "[1]", '{"map": {"path": "a", "name": "a", "sha256": "../.."}}'])
def test_a_damaged_list_of_copies_is_named(score, text):
    Path("moved/inputs/copies.json").write_text(text)
    with pytest.raises(trundle.UserError, match=r"copies\.json is damaged"):
        trundle.train(out="moved", resume=True, steps=2048)


@pytest.mark.parametrize(
    "command",
    [
        "export moved --stochastic --out moved/policy.onnx",
        "export moved --logprob --out link/../moved/policy.onnx",
        "export moved --out other/policy.onnx",
        "eval moved --report link/report.html",
        "eval baseline:shortest --report other/report.html",
        "eval moved --config page.html --report page.html",
        "watch moved --env.map plan.yaml --out plan.gif",
        "train waypoints --out moved/checkpoints",
        "sweep runs.csv --out .",
    ],
)
def test_no_output_replaces_an_input_or_a_runs_file(command, score, cli):
    shutil.copytree("moved", "other")
    Path("link").symlink_to("moved")
    Path("page.html").touch()
    Path("runs.csv").write_text("task = 'waypoints'")
    Path("plan.yaml").write_text(f"image: plan.gif\n{KEYS}")
    Image.new("L", (40, 40), 254).save("plan.gif")
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    done = cli(*command.split())
    assert done.code == 2 and any(words in done.err for words in ("replace", "overwrite", "belongs to")), done.err
    assert {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()} == before
