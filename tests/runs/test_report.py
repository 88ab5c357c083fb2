import html
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trundle
from trundle.core.settings import merge
from trundle.evaluate.report import charts
from trundle.evaluate.report.run import write_report
from trundle.evaluate.trial import prepare
from trundle.runs.metrics import read_metrics


def test_a_runs_report_is_whole_and_fetches_nothing(finished):
    page = finished.report.read_text(encoding="utf-8")
    assert f">{finished.score['success_rate']:.1%}<" in page
    assert all(f"<td>{name}<" in page for name in finished.score["outcomes"])
    assert all(f"<td>{name}<" in page for name in trundle.score(finished, episodes=1).episodes[0].terms)
    assert "<polyline" in page and "ppo.horizon" in page and "sac.batch" not in page
    assert "<script" not in page
    assert all(link.startswith("data:image/") for link in re.findall(r'(?:src|href)="([^"]*)', page))


def test_a_failures_command_replays_it(cli, tmp_path):
    options = {"task": "navigate", "seed": 4, "preset": "fields", "env": {"max_steps": 3, "weights": {"step": -2}}}
    score = trundle.score("baseline:dwa", episodes=3, report=tmp_path / "r.html", **options)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.count("<img") == len(score.failures) == 3
    assert all(f"<td>{name}<br>" in page for name in score.circumstances)
    command = shlex.split(html.unescape(re.findall(r'class="command">(.*?)<', page)[-1]))
    assert command[:2] == ["trundle", "watch"] and command[-2:] == ["--episode", "2"]
    assert cli("eval", *command[2:-2], "--episodes", 3, "--report", tmp_path / "again.html").code == 0
    assert re.findall("<img.*", (tmp_path / "again.html").read_text(encoding="utf-8")) == re.findall("<img.*", page)
    assert "Episode 2: timeout" in cli(*command[1:], "--out", tmp_path / "a.mp4", "--width", 320).out


def test_users_text_stays_text(finished, tmp_path):
    trial, nasty = prepare(finished.path), '"><script>$(x)'
    score = trial.run(1, pictures=1)
    episode = replace(score.episodes[0], name=nasty, outcome="timeout", circumstance=nasty, terms={nasty: 1.0})
    rows = [{"step": 1, f"reward/{nasty}": 1.0, "reward/other": float("nan")}]
    write_report(tmp_path / "r.html", replace(trial, arguments=[nasty]), replace(score, episodes=[episode]), rows)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert shlex.split(html.unescape(re.findall(r'class="command">(.*?)<', page)[0]))[2] == nasty


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=5))
def test_a_charts_axis_covers_its_values(values):
    low, high = min(values), max(values)
    ticks = charts.ticks(low, high)
    slack = 1e-6 * (ticks[-1] - ticks[0])
    assert 2 <= len(ticks) <= 7 and ticks[0] - slack <= low and high <= ticks[-1] + slack


def test_a_mean_line_has_the_seeds_range_as_its_band():
    steps = np.array([0.0, 10.0])
    line = charts.mean_line("", [charts.Line("", steps, np.array(values)) for values in ([0, 4], [2, 2])])
    assert np.array([line.values, *line.band]) == pytest.approx(np.array([[1, 3], [0, 2], [2, 4]]))


def test_rewards_are_scored_by_the_presets_weights_whatever_training_used(small, finished, tmp_path):
    doubled = {name: 2 * weight for name, weight in prepare(finished.path).config.weights}
    run = trundle.train(out=tmp_path, **small(env={"weights": doubled}, report={"episodes": 8}))
    as_trained = trundle.score(run, episodes=8, env={"weights": doubled})
    assert as_trained.mean_reward == pytest.approx(2 * run.score["mean_reward"])
    last = read_metrics(tmp_path / "metrics.csv")[-1]
    assert last["validation/reward"] == pytest.approx(2 * last["validation/mean_reward"], rel=1e-4)
    pages = [report.read_text(encoding="utf-8") for report in (run.report, finished.report)]
    assert ["As scored" in page for page in pages] == [True, False]


@pytest.mark.xdist_group("follow")
def test_longer_training_steps_do_not_change_the_scale_of_the_reward_curves(small, tmp_path):
    # Every frame earns 1, so an episode earns as much as it has steps.
    table = dict.fromkeys(("too_close", "core", "zone", "trail", "astray"), 1)
    env = {"stride": 3, "table": table, "weights": {"table": 1, "failure": 0, "clearance": 0}}
    run = trundle.train(out=tmp_path, **small(task="follow", env=env | {"pool": 4}, report={"episodes": 1}))
    last = merge(*read_metrics(tmp_path / "metrics.csv"))
    assert last["validation/reward"] > last["episode/reward"] == last["episode/steps"]
    assert last["validation/step_reward"] == last["episode/step_reward"] == 1
    page = run.report.read_text(encoding="utf-8")
    assert "Reward in a step" in page and "Reward in an episode" not in page


def test_with_no_failure_episodes_are_still_shown_and_a_users_map_is_named(tmp_path):
    (grid := tmp_path / "hall.map").write_text("type octile\nheight 9\nwidth 9\nmap\n" + ".........\n" * 9)
    score = trundle.score("baseline:shortest", episodes=8, report=tmp_path / "r.html", env={"map": grid})
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert not score.failures and page.count("<img") == 6 and "--episode 7" in page
    assert "with the map <code>hall.map</code>" in page and "generated" not in page.partition("<summary>Settings")[0]
