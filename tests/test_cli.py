import io
import json
import subprocess
import sys

import pytest

from trundle.cli.eval import summary
from trundle.cli.main import main
from trundle.cli.options import RUN_GROUPS
from trundle.core import threads
from trundle.evaluate.episodes import wilson
from trundle.runs.config import RunConfig
from trundle.tasks.config_files import TASK_KEYS, TRAINING_KEYS


def test_help_and_import_load_neither_torch_nor_numba():
    code = "import sys; from trundle.cli.main import main; main(['--help'])"
    code += "; sys.exit(bool({'torch', 'numba'} & set(sys.modules)))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0
    assert "train" in result.stdout


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("trian follow", "did you mean 'train'"),
        ("train folow", "follow, navigate, waypoints, lane"),
        ("train follow --preset paper-d", "paper-a, paper-b, paper-c, field"),
        ("train follow --env.sensor rays", "did you mean 'env.sensors'"),
        ("train follow --env.sensors sonar", "'radar', 'lidar' or 'rays'"),
        ("train follow --env.frames [9,3]", "lower bound first"),
        ("train follow --steps -5", "steps"),
        ("train follow --config absent.toml", "does not exist"),
        ("train follow --config cut.toml", "not valid TOML"),
        ("train CartPole-v1 --algo sac", "continuous"),
        ("train Pendulum-v1 --env.weights.speed 1", "none to choose from"),
        ("eval cut.toml", "not a whole ONNX policy"),
        ("eval pretrained:follow --task navigate", "is for follow"),
        ("eval pretrained:follow --env.sensors rays", "settings that it was trained with"),
        ("eval pretrained:folow", "did you mean 'follow'"),
        ("eval pretrained:follow --episodes -1", "-1 episodes"),
        ("eval pretrained:follow --suite absent.json", "does not exist"),
        ("eval baseline:dwa", "--task"),
        ("train follow --steps 2,000", "500000, 5e6 or 5M"),
        ("train follow --steps inf", "500000, 5e6 or 5M"),
        ("train follow --steps 1e30", "500000, 5e6 or 5M"),
        ("train follow --sensors rays", "as in --env.sensors"),
        ("train follow --ppo.hidden [64, 64]", "needs quotes"),
        ("train follow --pop.hidden 8", "did you mean 'ppo'"),
        ("train follow --out.dir here", "Unknown group of settings 'out'"),
        ("eval pretrained:follow --epsiodes 3", "did you mean --episodes"),
        ("eval pretrained:follow --report.episodes 3", "is for training"),
        ("eval pretrained:follow --report cut.toml", "ends in .html"),
        ("watch pretrained:follow --width.px 3", "Unknown group of settings 'width'"),
        ("sweep cut.toml --job 2", "did you mean --jobs"),
    ],
)
def test_a_mistake_gets_one_sentence_and_writes_nothing(cli, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.toml").write_text('[env]\nsensors = "ra')
    result = cli(*command.split())
    assert result.code == 2
    assert cause in result.err.splitlines()[-1]
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["cut.toml"]


@pytest.mark.parametrize("verb", ["eval pretrained:follow", "play follow", "detect absent.png"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("env = 3", "must be a table"),
        ("task = 3", "must be a name"),
        ("sensors = 'rays'", "bad.toml: Unknown setting 'sensors'"),
        ("format = 'trundle-run/9'", "upgrade trundle"),
    ],
)
def test_every_verb_checks_its_config(cli, tmp_path, verb, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    result = cli(*verb.split(), "--config", tmp_path / "bad.toml")
    assert result.code == 2 and cause in result.err


def test_the_lists_of_keys_are_the_configs_own():
    fields = RunConfig.model_fields
    assert {*TASK_KEYS, *TRAINING_KEYS} == {*fields, "steps"}
    assert set(RUN_GROUPS) == {name for name, field in fields.items() if hasattr(field.annotation, "model_fields")}


def test_eval_prints_one_object(cli):
    score = json.loads(
        cli(
            "eval", "pretrained:follow", "--preset", "paper-a", "--episodes", 20, "--env.foresight", "none", "--json"
        ).out
    )
    assert (score["task"], score["episodes"], sum(score["outcomes"].values())) == ("follow", 20, 20)
    assert score["ci95"][0] < score["success_rate"] == score["outcomes"]["success"] / 20 >= 0.9


@pytest.mark.parametrize(
    ("task", "rate", "start"),
    [
        ("Pendulum-v1", 0, "mean reward -26,880 in 1 episode;"),
        ("Reach-v0", 1, "100.0% success in 1 episode "),
        ("donkey", 0, "0.0% success"),
    ],
)
def test_an_environment_with_no_notion_of_success_is_summed_up_by_reward(task, rate, start):
    score = {"task": task, "episodes": 1, "success_rate": rate, "ci95": [0, 1], "mean_reward": -26880.2}
    assert summary(score).startswith(f"{task}: {start}")


def test_wilsons_interval():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe (1998), the first example.
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_a_short_run_learns_to_follow(cli, tmp_path):
    flags = "--steps", "500k", "--validation.times", 1, "--validation.episodes", 20, "--report.episodes", 40
    assert cli("train", "follow", "--out", tmp_path / "run", *flags).code == 0
    assert json.loads(cli("eval", tmp_path / "run", "--json").out)["success_rate"] > 0.6
    assert cli("train", "follow", "--out", tmp_path / "run").code == 2


HUGE, DEEP = "9" * 5000, ".".join("a" * 30_000)


@pytest.mark.parametrize(
    ("flags", "text", "cause"),
    [
        ("--ppo.worlds 1000000", "", "1 to 131,072"),
        (f"--ppo.epochs {HUGE}", "", "limit of 2**63"),
        (f"--env.start [{HUGE[:400]},0]", "", "limit of 2**63"),
        (f"--seed {HUGE}", "", "--seed"),
        (f"--steps {HUGE}", "", "--steps"),
        (f"--threads {HUGE[:400]}", "", "threads"),
        ("", f"seed = {HUGE}", "limit of 2**63"),
        ("", f"seed = 0x{HUGE}", "limit of 2**63"),
        (f"--env.{DEEP} 1", "", "16 deep"),
        (f"--env.terms {{{DEEP}=1}}", "", "16 deep"),
        ("", f"{DEEP} = 1", "16 deep"),
        ("", f"[{DEEP}]", "16 deep"),
        ("", DEEP.replace("a", ' "\\"" ') + "= 1", "16 deep"),
        ("", f"seed = {'[' * 30_000}", "16 deep"),
    ],
    ids=lambda text: text[:20],
)
def test_absurd_sizes_are_refused(cli, tmp_path, flags, text, cause):
    (config := tmp_path / "config.toml").write_text(text)
    result = cli("train", "waypoints", "--out", tmp_path / "run", "--config", config, *flags.split())
    assert result.code == 2 and cause in result.err and len(result.err) < 500


def test_running_out_of_memory_is_one_sentence(cli, monkeypatch):
    monkeypatch.setattr("trundle.evaluate.api.score", lambda *_, **__: bytes(2**62))
    result = cli("eval", "pretrained:follow")
    assert result.code == 2 and "too little memory" in result.err


def test_help_prints_in_a_windows_code_page(monkeypatch):
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["train", "navigate", "--help"]) == 0
    console.flush()
    assert b"--env.bearing" in console.buffer.getvalue()


@pytest.mark.parametrize(("own", "openmp", "count"), [("", "3", 3), ("", "5,2", 5), ("7", "3", 7), ("", "all", 11)])
def test_omp_num_threads_is_obeyed_unless_trundle_threads_is_set(monkeypatch, own, openmp, count):
    monkeypatch.setenv("TRUNDLE_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(11), raising=False)
    assert threads.available() == count
