"""`trundle.score`: what `trundle eval` does."""

from pathlib import Path
from typing import Any

from trundle.core.errors import UserError
from trundle.core.files import check_output
from trundle.evaluate.episodes import Score
from trundle.evaluate.trial import prepare

PICTURES = 12
"""Failures drawn in a report."""


def score(
    policy: str | Path, *, episodes: int | None = None, report: str | Path | None = None, **options: Any
) -> Score:
    """Score a run folder, an `.onnx` file, `pretrained:NAME` or `baseline:NAME`.

    `options` are `task`, `suite`, `seed`, `split`, `preset`, `config` and `env` (a dict of task settings).
    `report` names an HTML page to write.
    """
    if report and (Path(report).suffix.lower() not in (".html", ".htm") or Path(report).is_dir()):
        raise UserError(f"Cannot write a report to {report}; give a file name that ends in .html.")
    trial = prepare(policy, **options)
    if report:
        check_output(report, *trial.files())
    result = trial.run(episodes, PICTURES if report else 0)
    if report:
        from trundle.evaluate.report.run import write_report

        write_report(Path(report), trial, result)
    return result
