"""Policies' scores on the same episodes, and the episodes in which they part."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trundle.core.portable import Array
from trundle.evaluate import paired
from trundle.evaluate.episodes import Batch, Episode, Score, joined_measures, picture, run_batches, sum_up
from trundle.evaluate.trial import Trial
from trundle.tasks.protocols import Scoring
from trundle.tasks.simulator import Simulator

_OF_A_KIND = 6
"""Episodes drawn for each way in which success is shared out."""
_MOST_PICTURES = 72

Row = tuple[Episode, ...]
"""One episode, as each policy drove it."""


@dataclass(frozen=True)
class Comparison:
    names: list[str]
    scores: list[Score]
    against_first: list[dict[str, Any]]
    """For each policy after the first, its figures less the first's."""
    settings: dict[str, Any] = field(repr=False)
    """Of the world and the robot."""
    pictures: dict[int, list[Array | None]] = field(repr=False)
    """For some episodes, each policy's last moment."""

    @property
    def rows(self) -> list[Row]:
        return list(zip(*(score.episodes for score in self.scores), strict=True))

    @property
    def differing(self) -> list[Row]:
        """The episodes in which some succeed and some fail."""
        return [row for row in self.rows if _differs(row)]

    def to_json(self) -> dict[str, Any]:
        return {
            "task": self.scores[0].task,
            "episodes": len(self.scores[0].episodes),
            "policies": [{"policy": name, **one.to_json()} for name, one in zip(self.names, self.scores, strict=True)],
            "against_first": self.against_first,
            "differing": [
                {"episode": row[0].number, "outcomes": [one.outcome for one in row]} for row in self.differing
            ],
            "settings": self.settings,
        }


def successes(row: Row) -> tuple[bool, ...]:
    return tuple(episode.outcome == "success" for episode in row)


def _differs(row: Row) -> bool:
    return len(set(successes(row))) > 1


def reward_spread(row: Row) -> float:
    return float(np.ptp([episode.reward for episode in row]))


class _Gallery:
    """Draws while the simulators still hold the episodes, since a second run of one need not end the same."""

    def __init__(self, simulators: Sequence[Simulator[Any]]) -> None:
        self._simulators = simulators
        self._kinds: Counter[tuple[bool, ...]] = Counter()
        self._differing: dict[int, list[Array | None]] = {}
        self._widest: list[tuple[float, int, list[Array | None]]] = []
        """Of the spread in reward, for when success never differs."""

    def _draw(self, world: int) -> list[Array | None]:
        return [picture(simulator, world) for simulator in self._simulators]

    def add(self, rows: Sequence[Row]) -> None:
        for world, row in enumerate(rows):
            has_room = len(self._differing) * len(row) < _MOST_PICTURES and self._kinds[successes(row)] < _OF_A_KIND
            if _differs(row) and has_room:
                self._kinds[successes(row)] += 1
                self._differing[row[0].number] = self._draw(world)
        if self._differing:
            return
        for world in sorted(range(len(rows)), key=lambda world: -reward_spread(rows[world])):
            spread = reward_spread(rows[world])
            if spread <= (self._widest[-1][0] if len(self._widest) == _OF_A_KIND else 0.0):
                break
            self._widest.append((spread, rows[world][0].number, self._draw(world)))
            self._widest = sorted(self._widest, key=lambda entry: -entry[0])[:_OF_A_KIND]

    @property
    def pictures(self) -> dict[int, list[Array | None]]:
        return self._differing or {number: drawn for _, number, drawn in self._widest}


def run_paired(trials: Sequence[Trial], episodes: int | None, drawing: bool) -> Comparison:
    count = trials[0].count(episodes)
    with ExitStack() as stack:
        simulators = [stack.enter_context(closing(trial.batch_for(count))) for trial in trials]
        gallery, done = _Gallery(simulators), []
        runs = (
            run_batches(simulator, trial.driver, count) for trial, simulator in zip(trials, simulators, strict=True)
        )
        for batches in zip(*runs, strict=True):
            done.append(batches)
            if drawing:
                gallery.add(list(zip(*(batch.episodes for batch in batches), strict=True)))
        sides = [_Side(*parts) for parts in zip(trials, simulators, zip(*done, strict=True), strict=True)]
        return Comparison(
            [trial.name for trial in trials],
            [side.score for side in sides],
            [side.against(sides[0]) for side in sides[1:]],
            trials[0].config.model_dump(mode="json"),
            gallery.pictures,
        )


class _Side:
    """One policy's episodes, as arrays that can be resampled."""

    def __init__(self, trial: Trial, simulator: Simulator[Any], batches: Sequence[Batch]) -> None:
        self._name, self.score = trial.name, sum_up(trial.task.name, simulator, batches)
        self._scoring, self._measures = simulator if isinstance(simulator, Scoring) else None, joined_measures(batches)
        self.success = np.array([episode.outcome == "success" for episode in self.score.episodes])
        self._rewards, self._steps = np.array([(episode.reward, episode.steps) for episode in self.score.episodes]).T

    def reward(self, chosen: Array) -> dict[str, float | None]:
        return {"mean_reward": float(self._rewards[chosen].mean())}

    def figures(self, chosen: Array) -> dict[str, float | None]:
        measures = {name: values[chosen] for name, values in self._measures.items()}
        own = self._scoring.summarise(measures, self.success[chosen]) if self._scoring else {}
        return {"mean_steps": float(self._steps[chosen].mean()), **own}

    def against(self, first: "_Side") -> dict[str, Any]:
        """A task's figures are compared where both arrived: an early crash would make for a short time."""
        shared = np.flatnonzero(first.success & self.success)
        return {
            "policy": self._name,
            "success_rate": paired.success_difference(first.success, self.success),
            "in_all": paired.differences(first.reward, self.reward, np.arange(len(self.success))),
            "where_both_succeed": paired.differences(first.figures, self.figures, shared),
        }
