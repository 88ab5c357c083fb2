"""The manual's `python` blocks run, its links lead somewhere, and its generated page is current."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page)), str(page), "exec"), {"__name__": "snippet"})


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_settings_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "settings_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/settings_page.py"


def test_the_stable_baselines3_example_runs(monkeypatch):
    monkeypatch.setattr("sys.argv", ["example", "1"])
    assert runpy.run_path(str(ROOT / "examples" / "stable_baselines3_follow.py"))["model"].num_timesteps == 8192
