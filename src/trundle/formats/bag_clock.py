"""One clock for a bag's topics: the recorder's, mended by the messages' own stamps where it was not running."""

import warnings
from typing import NamedTuple

import numpy as np

from trundle.core.errors import UserError

_YEAR_NS = 365 * 86_400 * 10**9
_SAME_RATE = 1.1


class Times(NamedTuple):
    """Of one topic's messages, as (messages,) int64 ns."""

    logged: np.ndarray
    stamped: np.ndarray
    """From their headers, or 0."""


def shared_clock(topics: dict[str, Times], source: str) -> dict[str, np.ndarray]:
    """For each topic, (messages,) seconds from the bag's start, never decreasing; all NaN if nothing times it."""
    every = list(topics.values())
    logged = dict(zip(topics, _seconds([times.logged for times in every]), strict=True))
    stamped = dict(zip(topics, _seconds([times.stamped for times in every], together=False), strict=True))
    unset = {name: int(np.isnan(times).sum()) for name, times in logged.items()}
    logged = _at_true_rate(logged, stamped, source)

    delays = {name: (delay := logged[name] - stamped[name])[np.isfinite(delay)] for name in topics}
    anyones = max(delays.values(), key=len, default=np.empty(0))
    known = np.concatenate([np.empty(0), *(times[np.isfinite(times)] for times in logged.values())])
    mended = {}
    for name, times in logged.items():
        delay = delays[name] if len(delays[name]) else anyones
        by_stamp = stamped[name] + (np.median(delay) if len(delay) else _origins_apart(every))
        times = _at_usual_rate(np.where(np.isnan(times), by_stamp, times))
        if unset[name] == len(times) > 1 and len(known) > 10 and (times[0] > known.max() or times[-1] < known.min()):
            raise UserError(
                f"The {source} has no log times on {name}, and its stamps are on another clock than the other "
                "topics, so nothing lines them up; record it again, with --use-sim-time only if /clock is published."
            )
        if np.isfinite(times).all() and unset[name] > 1:
            warnings.warn(
                f"The {source} has {unset[name]:,} messages on {name} that were logged before its clock was set; "
                "they are timed by their stamps, or else by the topic's rate.",
                stacklevel=2,
            )
        mended[name] = np.maximum.accumulate(times)
        if (back := np.fmax.reduce(mended[name] - times, initial=0)) > 1:
            warnings.warn(f"The clock of the {source} runs back {back:.3g} s on {name}, so it waits.", stacklevel=2)
    start = min((times[0] for times in mended.values() if np.isfinite(times).any()), default=0.0)
    return {name: (times - start).round(9) for name, times in mended.items()}


def _is_set(times: np.ndarray, latest: int) -> np.ndarray:
    """Not zero, not a computer's 1970 before it learnt the date, and not one value for good."""
    frozen = len(times) > 10 and not np.ptp(times)
    return (times > max(0, latest - _YEAR_NS)) & (not frozen)


def _latest(series: list[np.ndarray]) -> int:
    return max((int(times.max(initial=0)) for times in series), default=0)


def _seconds(series: list[np.ndarray], together: bool = True) -> list[np.ndarray]:
    """From the last whole second of them all, since float64 cannot hold Unix time in ns. NaN where it is not set."""
    latest = _latest(series)
    origin = latest // 10**9 * 10**9
    return [
        np.where(_is_set(times, latest if together else _latest([times])), (times - origin) / 1e9, np.nan)
        for times in series
    ]


def _origins_apart(every: list[Times]) -> int:
    return _latest([times.stamped for times in every]) // 10**9 - _latest([times.logged for times in every]) // 10**9


def _at_true_rate(logged: dict[str, np.ndarray], stamped: dict[str, np.ndarray], source: str) -> dict[str, np.ndarray]:
    """A bag that a script rewrote, or a simulator's, was logged faster or slower than the robot moved."""
    pairs = []
    for name, times in logged.items():
        both = np.isfinite(times + stamped[name])
        log, stamp = times[both], stamped[name][both]
        gaps = np.diff(stamp)
        if len(log) > 10 and gaps.min() >= 0 and gaps.max() < np.ptp(stamp) / 2 and np.diff(log).min() >= 0:
            pairs.append((log, stamp))
    if not pairs or any(max(spans := np.ptp(pair, axis=1)) <= _SAME_RATE * min(spans) + 0.5 for pair in pairs):
        return logged
    log, stamp = max(pairs, key=lambda pair: len(pair[0]))
    warnings.warn(
        f"The {source} took {np.ptp(log):.3g} s to log what its stamps put at {np.ptp(stamp):.3g} s; "
        "it is timed by the stamps.",
        stacklevel=3,
    )
    return {name: _extended(times, log, stamp) for name, times in logged.items()}


def _extended(at: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.interp`, running on past the ends at the usual slope."""
    moved = np.diff(known) > 0
    slope = np.median(np.diff(values)[moved] / np.diff(known)[moved]) if moved.any() else 0.0
    return np.interp(at, known, values) + slope * (at - np.clip(at, known[0], known[-1]))


def _at_usual_rate(times: np.ndarray) -> np.ndarray:
    """Messages with no time at all are spaced as their neighbours are."""
    known = np.flatnonzero(np.isfinite(times))
    return _extended(np.arange(len(times)), known, times[known]) if 0 < len(known) < len(times) else times
