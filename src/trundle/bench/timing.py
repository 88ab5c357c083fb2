"""Rates, taken in turns so that changes in the machine's load fall on every contender alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

from trundle.core import threads

ROUNDS = 3

Entry = tuple[str, int]
"""A contender's name and thread count."""
Work = Callable[[], float]
"""Does a little work, and returns how much."""


def thread_counts() -> list[int]:
    """One, and all."""
    return sorted({1, threads.available()})


def race(contenders: Mapping[Entry, Work], seconds: float) -> dict[Entry, float]:
    """Each entry's work a second: the median of `ROUNDS` turns that last `seconds` together.

    A first, untimed call of each compiles it.
    """
    rates: dict[Entry, list[float]] = {key: [] for key in contenders}
    for (_, count), work in contenders.items():
        with threads.using(count):
            work()
    for _ in range(ROUNDS):
        for key, work in contenders.items():
            with threads.using(key[1]):
                done, start = 0.0, time.perf_counter()
                while not done or time.perf_counter() - start < seconds / ROUNDS:
                    done += work()
                rates[key].append(done / (time.perf_counter() - start))
    return {key: statistics.median(turns) for key, turns in rates.items()}


def standings(rates: Mapping[Entry, float], unit: str) -> dict[str, Any]:
    """trundle's rate on every core and on one, and each peer's best with the ratio to it."""
    ours, alone = rates["trundle", threads.available()], rates["trundle", 1]
    peers = {
        name: {"rate": rate, "threads": count, "ratio": ours / rate}
        for (name, count), rate in sorted(rates.items(), key=lambda item: item[1])
        if name != "trundle"
    }
    return {"unit": unit, "rate": ours, "rate_one_thread": alone, "speed_up": ours / alone, "peers": peers}
