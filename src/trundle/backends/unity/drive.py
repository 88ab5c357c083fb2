"""Drive a policy round a scene of the Unity simulator."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trundle.backends.unity.client import UnityClient
from trundle.backends.unity.referee import Referee
from trundle.deploy.donkey import DonkeyPilot
from trundle.tasks.lane.controls import STEP_S


@dataclass
class Drive:
    """A run so far. It is filled in place, so that an interrupted one can still be reported."""

    outcome: str = "interrupted"
    lap_times_s: list[float] = field(default_factory=list)
    seconds: float = 0.0
    line_distances_m: list[float] = field(default_factory=list)
    pilot_cpu_s: list[float] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        known = [distance for distance in self.line_distances_m if math.isfinite(distance)]
        return {
            "outcome": self.outcome,
            "laps": len(self.lap_times_s),
            "lap_times_s": [round(seconds, 2) for seconds in self.lap_times_s],
            "seconds": round(self.seconds, 2),
            "frames": len(self.pilot_cpu_s),
            "line_distance_m": round(float(np.mean(known)), 4) if known else None,
            "pilot_cpu_ms": round(1000 * float(np.median(self.pilot_cpu_s)), 2) if self.pilot_cpu_s else None,
        }


def drive(
    client: UnityClient,
    pilot: DonkeyPilot,
    result: Drive,
    laps: int = 1,
    seconds: float = math.inf,
    on_lap: Callable[[int, float], None] = lambda lap, seconds: None,
) -> None:
    """From the start until `laps` are done (0 for no end), `seconds` have passed or the car has failed."""
    frame, referee = client.reset(), Referee(client.scene)
    pilot.reset()
    began = frame.time
    while True:
        before = time.thread_time()
        client.control(*pilot.step(frame.image, result.seconds))
        result.pilot_cpu_s.append(time.thread_time() - before)
        frame = client.next_frame()
        elapsed = frame.time - began
        result.seconds = elapsed if math.isfinite(elapsed) else result.seconds + STEP_S
        result.line_distances_m.append(referee.line_distance_m(frame))
        if frame.laps > len(result.lap_times_s):
            result.lap_times_s.append(result.seconds - sum(result.lap_times_s))
            on_lap(len(result.lap_times_s), result.lap_times_s[-1])
        failure = referee.judge(frame)
        if failure:
            # A car that is stuck sees a frozen picture, which is then no cause of its standing.
            blind = pilot.stopped not in (None, "frozen picture")
            result.outcome = "line_lost" if failure == "stalled" and blind else failure
            return
        if 0 < laps <= len(result.lap_times_s):
            result.outcome = "success"
            return
        if result.seconds >= seconds:
            result.outcome = "timeout"
            return
