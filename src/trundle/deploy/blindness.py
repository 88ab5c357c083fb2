"""Telling a blind scanner from an open floor, where both give no return."""

import math

import numpy as np

from trundle.control.outline import EMPTY, HIT, SECTORS, TOO_CLOSE, UNSEEN
from trundle.core.geometry import compose
from trundle.core.portable import Array
from trundle.deploy.scan import Scanner, Sweep

_SURE = 0.8  # Of `range_max`. Farther things come and go.
_NEARBY_M = 3.0
_WIDE = SECTORS // 8
_EDGE = 8  # Sectors. Someone this near the edge of the field may have walked out of it since the last scan.
_AHEAD = np.arange(-SECTORS // 24, SECTORS // 24) + SECTORS // 2


class Blindness:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._last: Sweep | None = None
        self._missing: Array | None = np.ones(SECTORS, bool)
        """While blind, the sectors in which things must show again."""
        self._needed = 1

    def is_blind(self, sweep: Sweep, moved: tuple[float, float, float], ranges: tuple[float, float]) -> bool:
        """Whether the scanner has seen nothing since the start, or has lost at once what it saw.

        `moved` is the robot's motion since the last sweep, and `ranges` the scanner's least and greatest.
        """
        last, self._last, returns = self._last, sweep, sweep.kind == HIT
        if self._missing is not None:
            if np.count_nonzero(returns & self._missing) < self._needed:
                return True
            self._missing = None
        elif last is not None and (vanished := np.count_nonzero(last.kind == HIT) - np.count_nonzero(returns)) > 0:
            self._look_for_losses(last, sweep, moved, ranges, int(vanished))
        return self._missing is not None

    def _look_for_losses(
        self, last: Sweep, sweep: Sweep, moved: tuple[float, float, float], ranges: tuple[float, float], vanished: int
    ) -> None:
        anything = (sweep.kind == HIT).any()
        if anything and vanished < _WIDE:  # A thing that only moves is lost in some sectors, and found in others.
            return
        from_x, from_y, heading = compose(moved, (self._scanner.x, self._scanner.y, 0.0))
        x, y = last.x[last.kind == HIT] - from_x, last.y[last.kind == HIT] - from_y
        distance = np.hypot(x, y)
        sector = np.floor(((np.arctan2(y, x) - heading) / math.tau + 0.5) * SECTORS).astype(np.intp) % SECTORS
        gone = (sweep.kind == EMPTY) | (sweep.kind == TOO_CLOSE)
        inside = np.all([np.roll(self._scanner.field, shift) for shift in range(-_EDGE, _EDGE + 1, 2)], axis=0)
        lost = (gone & inside)[sector] & (distance > ranges[0] + 0.03) & (distance < _SURE * ranges[1])
        if not anything and (np.count_nonzero(lost) >= _WIDE or (distance[lost] < _NEARBY_M).any()):
            self._missing, self._needed = np.ones(SECTORS, bool), 1
        elif np.count_nonzero(lost := lost & (sweep.kind[sector] == EMPTY) & (distance < _NEARBY_M)) >= _WIDE:
            self._missing, self._needed = np.isin(np.arange(SECTORS), sector[lost]), _WIDE // 3

    def cannot_see(self, sweep: Sweep, speed: float) -> bool:
        """Whether its readings fail in the direction of travel. Outside its field, the guard goes by memory."""
        sectors = _AHEAD if speed >= 0.0 else _AHEAD - SECTORS // 2
        return bool(((sweep.kind[sectors] == UNSEEN) & self._scanner.field[sectors]).any())
