"""`trundle.score`: what `trundle eval` does."""

from pathlib import Path
from typing import Any

from trundle.core.errors import UserError, unknown
from trundle.core.files import check_output
from trundle.core.settings import Layer
from trundle.evaluate.episodes import Score
from trundle.evaluate.trial import prepare

SIMULATORS = ("trundle", "gazebo")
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
    if simulator.lower() not in SIMULATORS:
        raise unknown("simulator", simulator, SIMULATORS)
    if report and (Path(report).suffix.lower() not in (".html", ".htm") or Path(report).is_dir()):
        raise UserError(f"Cannot write a report to {report}; give a file name that ends in .html.")
    trial = prepare(policy, **options)
    if simulator.lower() == "gazebo":
        from trundle.evaluate.gazebo import in_gazebo

        trial = in_gazebo(trial, gazebo or {}, options.get("config"))
    elif gazebo:
        raise UserError("The gazebo settings would have no effect in trundle's own simulator; add --simulator gazebo.")
    if report:
        check_output(report, *trial.files())
    result = trial.run(episodes, PICTURES if report else 0)
    if report:
        from trundle.evaluate.report.run import write_report

        write_report(Path(report), trial, result)
    return result
