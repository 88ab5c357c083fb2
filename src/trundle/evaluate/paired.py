"""Statistics of two policies on the same episodes."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import bdtr

from trundle.core.portable import Array
from trundle.evaluate.episodes import wilson

RESAMPLES = 2000
FEWEST = 10
"""Episodes under which a bootstrap's interval is too narrow to give."""

Figures = Callable[[Array], Mapping[str, float | None]]
"""Gives a policy's figures over the episodes with these numbers."""


def success_difference(first: Array, other: Array) -> dict[str, Any]:
    """The other's rate less the first's, from each episode's success.

    The interval is Newcombe's for paired proportions (Statistics in Medicine 17, 1998, method 10), and `p_value` is
    McNemar's exact test.
    """
    count = len(first)
    both, gained, lost = (int(part.sum()) for part in (first & other, other & ~first, first & ~other))
    neither = count - both - gained - lost
    wins, others = both + lost, both + gained
    agreement = both * neither - gained * lost
    agreement = max(agreement - count / 2, 0) if agreement > 0 else agreement  # type: ignore[assignment]
    correlation = agreement / (math.sqrt(wins * (count - wins) * others * (count - others)) or math.inf)

    def reach(one: float, two: float) -> float:
        return math.sqrt(max(one * one - 2 * correlation * one * two + two * two, 0.0))

    (low, high), (other_low, other_high) = wilson(wins, count), wilson(others, count)
    rate, other_rate, difference = wins / count, others / count, (gained - lost) / count
    below, above = reach(other_rate - other_low, high - rate), reach(other_high - other_rate, rate - low)
    return {
        "difference": difference,
        "ci95": [difference - below, difference + above],
        "p_value": min(2 * float(bdtr(min(gained, lost), gained + lost, 0.5)), 1.0),
        "both": both,
        "only_first": lost,
        "only_this": gained,
        "neither": neither,
    }


def differences(first: Figures, other: Figures, episodes: Array) -> dict[str, dict[str, Any]]:
    """Each figure of both over `episodes`, and its difference with a percentile bootstrap's 95% interval.

    A figure that either lacks, or that is zero for both, is left out.
    """
    if not len(episodes):
        return {}
    ours, theirs = first(episodes), other(episodes)
    names = [name for name in ours if None not in (ours[name], theirs.get(name)) and (ours[name] or theirs[name])]

    def gaps(chosen: Array) -> Array:
        before, after = (np.array([side.get(name) for name in names], float) for side in (first(chosen), other(chosen)))
        return after - before

    spans = np.full((len(names), 2), math.nan)
    if len(episodes) >= FEWEST and names:
        rng = np.random.default_rng(0)
        drawn = [gaps(rng.choice(episodes, len(episodes))) for _ in range(RESAMPLES)]
        spans = np.nanpercentile(drawn, (2.5, 97.5), axis=0).T
    return {
        name: {
            "first": ours[name],
            "this": theirs[name],
            "difference": float(gap),
            "ci95": span.tolist() if np.isfinite(span).all() else None,
        }
        for name, gap, span in zip(names, gaps(episodes), spans, strict=True)
    }
