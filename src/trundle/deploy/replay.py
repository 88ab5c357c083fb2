"""Run a policy on a recording. The recording does not answer to it, so this shows reactions, not driving."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from trundle.deploy.donkey import DonkeyPilot
from trundle.deploy.verdict import MotionDetector, Verdict, judge
from trundle.formats.tubs import read_tub
from trundle.tasks.lane.controls import STEP_S

COMMANDS = {"tub": ("steering", "throttle"), "bag": ("linear", "angular")}


@dataclass(frozen=True)
class Replay:
    kind: Literal["tub", "bag"]
    x: np.ndarray
    """(steps,) a tub's record indexes, or a bag's seconds."""
    policy: np.ndarray
    """(steps, 2) the policy's commands, as `COMMANDS` names them."""
    recorded: np.ndarray
    """(steps, 2) the driver's, NaN where there were none."""
    stops: list[str | None]
    """At each step, why the pilot held the robot still, or None."""
    facts: dict[str, Any]
    """What was read, for the summary."""
    verdict: Verdict | None = None
    """For a tub."""

    def summary(self) -> dict[str, Any]:
        compared = zip(COMMANDS[self.kind], map(_compare, self.policy.T, self.recorded.T), strict=True)
        stopped, judged = dict(Counter(filter(None, self.stops))), self.verdict.summary() if self.verdict else {}
        return {"kind": self.kind, **self.facts, "stopped": stopped, **dict(compared), **judged}


def _compare(policy: np.ndarray, recorded: np.ndarray) -> dict[str, float | None]:
    known = np.isfinite(recorded)
    ours, theirs = policy[known], recorded[known]
    both_vary = known.any() and min(np.ptp(ours), np.ptp(theirs)) > 1e-6
    figures = {
        "policy_mean": policy.mean(),
        "recorded_mean": theirs.mean() if known.any() else None,
        "mean_difference": np.abs(ours - theirs).mean() if known.any() else None,
        "correlation": np.corrcoef(ours, theirs)[0, 1] if both_vary else None,
    }
    return {name: None if value is None else round(float(value), 4) for name, value in figures.items()}


def replay_tub(policy: str | Path, path: Path) -> Replay:
    """The pilot remembers its own commands, as on the car. Given the driver's, it could just echo them."""
    pilot, tub, moves = DonkeyPilot(policy), read_tub(path), MotionDetector()
    records, rows, stops = [], [], []
    for record, image in tub.frames():
        now = record.time if math.isfinite(record.time) else record.index * STEP_S
        commands = *pilot.step(image, now), record.steering, record.throttle
        rows.append((record.index, *commands, pilot.confidence, moves(image)))
        records.append(record)
        stops.append(pilot.stopped)
    table = np.array(rows)
    facts = {"records": len(rows), "skipped": sum(tub.skipped.values()) + len(tub.records) - len(rows)}
    ours, theirs, confidence, moving = table[:, 1:3], table[:, 3:5], table[:, 5], table[:, 6] > 0
    verdict = judge(replace(tub, records=records), pilot.markings, ours, theirs[:, 0], confidence, moving)
    return Replay("tub", table[:, 0], ours, theirs, stops, facts, verdict)
