"""Run episodes to their ends, and sum them up."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from trundle.core.portable import Array
from trundle.tasks import registry
from trundle.tasks.protocols import CannotDraw, Scoring, pictures_of
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Driver


@dataclass(frozen=True)
class Episode:
    number: int
    """What `watch --episode` takes."""
    name: str
    outcome: str
    steps: int
    terms: dict[str, float]
    """The weighted sum of each reward term."""
    circumstance: str = ""
    """For a failure, the task's word on it, such as "turning back"."""
    picture: Array | None = field(default=None, repr=False, compare=False)
    """RGB, of the last moment, for the first few failures, and for the first few episodes until one fails."""
    sums: dict[str, float] = field(default_factory=dict, repr=False)
    """The unweighted sum of each reward term."""

    @property
    def reward(self) -> float:
        return sum(self.terms.values())


def has_success(task: str, successes: float) -> bool:
    """Most of Gymnasium's environments have no notion of success, and are judged by reward."""
    return task in registry.names() or successes > 0


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson interval, which stays honest at 0% and 100%."""
    z, rate = 1.959964, successes / trials
    middle = rate + z * z / (2 * trials)
    half_width = z * math.sqrt(rate * (1 - rate) / trials + z * z / (4 * trials * trials))
    low, high = ((middle + sign * half_width) / (1 + z * z / trials) for sign in (-1, 1))
    return (low if successes else 0.0), (high if successes < trials else 1.0)


@dataclass(frozen=True)
class Score:
    task: str
    outcomes: dict[str, int]
    """A count for every way that the task can end."""
    episodes: list[Episode] = field(repr=False)
    figures: dict[str, float | None]
    """The task's own, such as `mean_length_m`."""

    @property
    def success_rate(self) -> float:
        return self.outcomes["success"] / len(self.episodes)

    @property
    def ci95(self) -> tuple[float, float]:
        return wilson(self.outcomes["success"], len(self.episodes))

    @property
    def mean_reward(self) -> float:
        return float(np.mean([episode.reward for episode in self.episodes]))

    def reward_under(self, weights: Mapping[str, float]) -> float:
        """The mean reward that other weights would give."""
        return float(
            sum(weight * np.mean([one.sums[name] for one in self.episodes]) for name, weight in weights.items())
        )

    @property
    def failures(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.outcome != "success"]

    @property
    def circumstances(self) -> dict[str, int]:
        return dict(Counter(episode.circumstance for episode in self.failures if episode.circumstance).most_common())

    def to_json(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "episodes": len(self.episodes),
            "success_rate": self.success_rate,
            "ci95": list(self.ci95),
            "outcomes": self.outcomes,
            "circumstances": self.circumstances,
            "mean_reward": self.mean_reward,
            **self.figures,
        }


class Batch(NamedTuple):
    """The episodes that a simulator ran at once, in the order of its worlds."""

    episodes: list[Episode]
    measures: dict[str, Array]


def run_episodes(
    task: str,
    simulator: Simulator[Any],
    make_driver: Callable[[Simulator[Any]], Driver],
    count: int,
    pictures: int = 0,
) -> Score:
    return sum_up(task, simulator, list(run_batches(simulator, make_driver, count, pictures)))


def run_batches(
    simulator: Simulator[Any], make_driver: Callable[[Simulator[Any]], Driver], count: int, pictures: int = 0
) -> Iterator[Batch]:
    """Run episodes 0 to `count` - 1, each once: restarting finished worlds would favour short episodes."""
    samples = pictures // 2  # To show if none fails.
    scoring = simulator if isinstance(simulator, Scoring) else None
    for first in range(0, count, simulator.num_worlds):
        used = min(simulator.num_worlds, count - first)
        simulator.start(first_episode=first)
        simulator.outcome[used:] = 1  # The last batch's spare worlds stand still.
        driver = make_driver(simulator)
        while (simulator.outcome == RUNNING).any():
            simulator.step(driver(simulator))
        measures = scoring.measures() if scoring else {}
        batch = Batch([], {name: np.array(values[:used]) for name, values in measures.items()})
        for world in range(used):
            number, outcome = first + world, simulator.outcome_name(world)
            if outcome == "success":
                drawn = number < samples
            else:
                drawn, pictures, samples = pictures > 0, pictures - 1, 0
            episode = Episode(
                number=number,
                name=simulator.suite.names[number % len(simulator.suite.names)] if simulator.suite else str(number),
                outcome=outcome,
                steps=int(simulator.length[world]),
                terms=dict(zip(simulator.term_names, simulator.returns(world).tolist(), strict=True)),
                circumstance=scoring.explain(world) if scoring and outcome != "success" else "",
                picture=picture(simulator, world) if drawn else None,
                sums=dict(zip(simulator.term_names, simulator.totals(world).tolist(), strict=True)),
            )
            batch.episodes.append(episode)
        yield batch


def joined_measures(batches: Sequence[Batch]) -> dict[str, Array]:
    return {name: np.concatenate([batch.measures[name] for batch in batches]) for name in batches[0].measures}


def sum_up(task: str, simulator: Simulator[Any], batches: Sequence[Batch]) -> Score:
    episodes = [episode for batch in batches for episode in batch.episodes]
    outcomes = dict.fromkeys(simulator.outcomes, 0) | Counter(episode.outcome for episode in episodes)
    if not isinstance(simulator, Scoring):
        return Score(task, outcomes, episodes, {})
    success = np.array([episode.outcome == "success" for episode in episodes])
    return Score(task, outcomes, episodes, simulator.summarise(joined_measures(batches), success))


def picture(simulator: Simulator[Any], world: int) -> Array | None:
    try:
        return pictures_of(simulator).draw(world)
    except CannotDraw:
        return None
