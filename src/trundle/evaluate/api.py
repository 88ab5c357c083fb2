"""`trundle.score` and `trundle.compare`: what `trundle eval` and `trundle compare` do."""

from pathlib import Path
from typing import Any

from trundle.core.errors import UserError, unknown
from trundle.core.files import check_output
from trundle.core.settings import Layer
from trundle.evaluate.comparison import Comparison, run_paired
from trundle.evaluate.episodes import Score
from trundle.evaluate.pairing import prepare_alike
from trundle.evaluate.trial import Trial, prepare

SIMULATORS = ("trundle", "gazebo")
MAX_COMPARED = 16
PICTURES = 12
"""Failures drawn in a report."""


def score(
    policy: str | Path,
    *,
    episodes: int | None = None,
    report: str | Path | None = None,
    simulator: str = "trundle",
    gazebo: Layer | None = None,
    **options: Any,
) -> Score:
    """Score a run folder, an `.onnx` file, `pretrained:NAME` or `baseline:NAME`.

    `options` are `task`, `suite`, `seed`, `split`, `preset`, `config` and `env` (a dict of task settings).
    `report` names an HTML page to write. With `simulator="gazebo"`, `gazebo` is a dict of its model's settings.
    """
    _check_options(simulator, report)
    trial = _placed(prepare(policy, **options), simulator, gazebo, report, options)
    result = trial.run(episodes, PICTURES if report else 0)
    if report:
        from trundle.evaluate.report.run import write_report

        write_report(Path(report), trial, result)
    return result


def compare(
    *policies: str | Path,
    episodes: int | None = None,
    report: str | Path | None = None,
    simulator: str = "trundle",
    gazebo: Layer | None = None,
    **options: Any,
) -> Comparison:
    """Score policies on the same episodes, and set each against the first. The options are those of `score`."""
    if not 2 <= len(policies) <= MAX_COMPARED:
        raise UserError(f"A comparison takes 2 to {MAX_COMPARED} policies, not {len(policies)}; give each by itself.")
    _check_options(simulator, report)
    trials = [_placed(trial, simulator, gazebo, report, options) for trial in prepare_alike(policies, **options)]
    result = run_paired(trials, episodes, drawing=bool(report))
    if report:
        from trundle.evaluate.report.compare import write_comparison

        write_comparison(Path(report), trials, result)
    return result


def _check_options(simulator: str, report: str | Path | None) -> None:
    if simulator.lower() not in SIMULATORS:
        raise unknown("simulator", simulator, SIMULATORS)
    if report and (Path(report).suffix.lower() not in (".html", ".htm") or Path(report).is_dir()):
        raise UserError(f"Cannot write a report to {report}; give a file name that ends in .html.")


def _placed(trial: Trial, simulator: str, gazebo: Layer | None, report: str | Path | None, options: Layer) -> Trial:
    """The trial in the simulator that was asked for, once `report` is known to replace none of its files."""
    if simulator.lower() == "gazebo":
        from trundle.evaluate.gazebo import in_gazebo

        trial = in_gazebo(trial, gazebo or {}, options.get("config"))
    elif gazebo:
        raise UserError("The gazebo settings would have no effect in trundle's own simulator; add --simulator gazebo.")
    if report:
        check_output(report, *trial.files())
    return trial
