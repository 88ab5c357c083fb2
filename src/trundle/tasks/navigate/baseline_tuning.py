"""The baselines' tuned values, which `scripts/tune_navigate_baselines.py` writes."""

from pathlib import Path

from trundle.core.settings import read_toml

FILE = Path(__file__).with_suffix(".toml")


def tuned(baseline: str) -> dict[str, float]:
    return read_toml(FILE)[baseline]
