"""`report.html`: how a policy scored, how it learned, and where it fails."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trundle.core.settings import describe
from trundle.evaluate.episodes import Episode, Score, has_success
from trundle.evaluate.report.charts import Rows, chart, column
from trundle.evaluate.report.pages import write_page
from trundle.evaluate.trial import Trial
from trundle.tasks.inputs import input_files

MAX_LISTED = 500


def write_report(
    path: Path, trial: Trial, score: Score, rows: Rows = (), settings: Iterable[tuple[str, Any, str]] = ()
) -> None:
    """`rows` are a run's metrics, and `settings` what `describe` gives for its config."""
    judged = has_success(score.task, score.outcomes["success"])
    failures = score.failures if judged else sorted(score.failures, key=lambda episode: episode.reward)
    listed = [(episode, trial.replay_command(episode.number)) for episode in (failures or score.episodes)[:MAX_LISTED]]
    causes = Counter((episode.circumstance, episode.outcome) for episode in failures)
    settings = list(settings) or list(describe(trial.config, "env."))
    unused = next(({"ppo": "sac.", "sac": "ppo."}[value] for name, value, _ in settings if name == "algo"), " ")
    groups = {"All": score.episodes}
    if 0 < len(failures) < len(score.episodes):
        groups["Successes"] = [episode for episode in score.episodes if episode.outcome == "success"]
        groups["Failures"] = failures
    write_page(
        path,
        "report.html",
        trial=trial,
        score=score,
        judged=judged,
        last_row=rows[-1] if rows else {},
        circumstances=[
            (name, count, {outcome: n for (cause, outcome), n in causes.most_common() if cause == name})
            for name, count in score.circumstances.items()
        ],
        groups=list(groups),
        terms=_term_means(list(groups.values())),
        trained_terms=_trained_term_means(trial, list(groups.values())),
        files={name: path.name for name, path in input_files(trial.config).items()},
        listed=listed,
        failures=len(failures),
        settings=[(name, json.dumps(value), text) for name, value, text in settings if not name.startswith(unused)],
        **_charts(rows, judged),
    )


def _term_means(groups: Sequence[Sequence[Episode]]) -> dict[str, list[float]]:
    return {
        name: [float(np.mean([episode.terms[name] for episode in group])) for group in groups]
        for name in groups[0][0].terms
    }


def _trained_term_means(trial: Trial, groups: Sequence[Sequence[Episode]]) -> dict[str, list[float]]:
    """The same table under the weights that the policy trained with, if they are others."""
    usual = trial.config.weights.model_dump()
    weights = {} if isinstance(trial.policy, str) else trial.policy.settings.get("weights", {})
    if all(usual.get(name, weight) == weight for name, weight in weights.items()):
        return {}
    return {
        name: [weights[name] * float(np.mean([episode.sums[name] for episode in group])) for group in groups]
        for name in usual
        if name in weights
    }


def _charts(rows: Rows, judged: bool) -> dict[str, list[Any]]:
    """Every column of the metrics but the clocks, sorted into the page's sections."""
    names = list(dict.fromkeys(name for row in rows for name in row))

    def named(*prefixes: str) -> list[str]:
        found = [name for name in names if name.startswith(prefixes)]
        names[:] = [name for name in names if name not in found]
        return found

    def pair(title: str, validation: str, training: str, share: bool = False) -> Any:
        lines = {"validation": column(rows, validation), "training": column(rows, training)}
        return chart(title, [line._replace(label=label) for label, line in lines.items()], share)

    named("step", "time/", "validation/success", "validation/reward", "validation/mean_reward", "episode/reward")
    by_step = named("validation/step_reward", "episode/step_reward")
    outcomes = [column(rows, name) for name in named("outcome/")]
    learning = [
        judged and pair("Success", "validation/success", "outcome/success", share=True),
        pair("Reward in a step", "validation/step_reward", "episode/step_reward")
        if by_step
        else pair("Reward in an episode", "validation/reward", "episode/reward"),
        judged
        and chart(
            "How training episodes fail",
            [line for line in outcomes if line.label != "success" and line.values.any()],
            share=True,
        ),
        *(chart(name.replace("/", ": "), [column(rows, name)]) for name in named("curriculum/")),
    ]
    terms = [column(rows, name) for name in named("reward/")]
    sections: dict[str, list[Any]] = {
        "learning": learning,
        "term_charts": [chart(line.label, [line]) for line in terms if line.values.any() and len(terms) > 1],
        "other_charts": [chart(name, [column(rows, name)]) for name in sorted(names)],
    }
    return {section: list(filter(None, charts)) for section, charts in sections.items()}
