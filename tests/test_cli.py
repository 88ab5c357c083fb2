import json
import subprocess
import sys

import pytest

from trundle.evaluate.episodes import wilson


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
        ("train CartPole-v1", "continuous"),
        ("eval cut.toml", "not a whole ONNX policy"),
        ("eval pretrained:follow --task navigate", "is for follow"),
        ("eval pretrained:follow --env.sensors rays", "settings that it was trained with"),
        ("eval pretrained:folow", "did you mean 'follow'"),
        ("eval pretrained:follow --episodes -1", "-1 episodes"),
        ("eval pretrained:follow --suite absent.json", "does not exist"),
        ("eval baseline:dwa", "--task"),
    ],
)
def test_a_mistake_gets_one_sentence_and_writes_nothing(cli, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.toml").write_text('[env]\nsensors = "ra')
    result = cli(*command.split())
    assert result.code == 2
    assert cause in result.err.splitlines()[-1]
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["cut.toml"]


def test_eval_prints_one_object(cli):
    score = json.loads(
        cli(
            "eval", "pretrained:follow", "--preset", "paper-a", "--episodes", 20, "--env.foresight", "none", "--json"
        ).out
    )
    assert (score["task"], score["episodes"], sum(score["outcomes"].values())) == ("follow", 20, 20)
    assert score["ci95"][0] < score["success_rate"] == score["outcomes"]["success"] / 20 >= 0.9


def test_wilsons_interval():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe (1998), the first example.
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_a_short_run_learns_to_follow(cli, tmp_path):
    flags = "--steps", "200k", "--validation.times", 1, "--validation.episodes", 20, "--report.episodes", 40
    assert cli("train", "follow", "--out", tmp_path / "run", *flags).code == 0
    assert json.loads(cli("eval", tmp_path / "run", "--json").out)["success_rate"] > 0.6
    assert cli("train", "follow", "--out", tmp_path / "run").code == 2
