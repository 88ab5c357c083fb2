"""A comparison's page: the scores, the paired differences, and the worlds where the policies part."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from trundle.evaluate.comparison import Comparison, successes
from trundle.evaluate.episodes import has_success
from trundle.evaluate.report.pages import write_page
from trundle.evaluate.report.run import MAX_LISTED
from trundle.evaluate.trial import Trial


def write_comparison(path: Path, trials: Sequence[Trial], comparison: Comparison) -> None:
    scores, rows, differing = comparison.scores, comparison.rows, comparison.differing
    kinds = Counter(map(successes, differing))
    drawn = [rows[number] for number in comparison.pictures]
    write_page(
        path,
        "compare.html",
        trials=trials,
        comparison=comparison,
        scores=scores,
        judged=has_success(scores[0].task, sum(score.outcomes["success"] for score in scores)),
        endings=list(dict.fromkeys(episode.outcome for score in scores for episode in score.failures)),
        circumstances=list(dict.fromkeys(name for score in scores for name in score.circumstances)),
        figures=list(dict.fromkeys(name for score in scores for name, value in score.figures.items() if value)),
        groups=[
            (
                [trial.name for trial, won in zip(trials, kind, strict=True) if won],
                count,
                [row for row in drawn if successes(row) == kind],
            )
            for kind, count in kinds.most_common()
        ],
        drawn=drawn,
        differing=len(differing),
        listed=differing[:MAX_LISTED],
    )
