import html
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trundle
from trundle.evaluate import charts
from trundle.evaluate.report import write_report
from trundle.evaluate.trial import prepare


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
