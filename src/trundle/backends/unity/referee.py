"""When a run in the Unity simulator is over."""

import math

from trundle.backends.unity.client import UNITS_PER_M, Telemetry
from trundle.tasks.lane.controls import STEP_S

LINE_CTE = {"generated_track": -2.0, "generated_road": -2.2}
"""The `cte` of the yellow line, in the scenes where it is known."""
_HALF_ROAD = 5.0
MAX_CTE = 8.0
_SPIKE_FRAMES = 10
_STALL_SPEED, _STALL_FRAMES = 0.1 / 3.0, round(3.0 / STEP_S)


class Referee:
    """Judges one run, a frame at a time.

    The car is off the course at `max_cte` from the simulator's path. Without `max_cte`, it is off when it
    leaves the road in a scene whose road is known, and otherwise at gym-donkeycar's 8 units.
    """

    def __init__(self, scene: str | None, max_cte: float | None = None) -> None:
        self._line = LINE_CTE.get(scene or "", math.nan)
        by_road = max_cte is None and not math.isnan(self._line)
        self._centre, self._limit = (self._line, _HALF_ROAD) if by_road else (0.0, max_cte or MAX_CTE)
        self._spikes = self._slow = 0

    def line_distance_m(self, frame: Telemetry) -> float:
        """NaN in a scene where the line's place is not known."""
        return abs(frame.cte - self._line) / UNITS_PER_M

    def judge(self, frame: Telemetry) -> str | None:
        """`collision`, `off_course` or `stalled`, or None while the run goes on."""
        away = abs(frame.cte - self._centre)
        # `cte` spikes for a few frames after a reset. One that stays huge is a car that has gone.
        self._spikes = self._spikes + 1 if away > 2 * self._limit else 0
        self._slow = self._slow + 1 if frame.speed < _STALL_SPEED else 0
        if frame.hit:
            return "collision"
        if away > self._limit and not 0 < self._spikes <= _SPIKE_FRAMES:
            return "off_course"
        return "stalled" if self._slow >= _STALL_FRAMES else None
