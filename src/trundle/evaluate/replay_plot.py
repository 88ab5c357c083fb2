"""A policy's commands beside the recorded ones."""

import numpy as np
from matplotlib.figure import Figure

from trundle.deploy.replay import COMMANDS, Replay

_LABELS = {
    "steering": "steering (right is positive)",
    "throttle": "throttle",
    "linear": "forward speed (m/s)",
    "angular": "turn to the left (rad/s)",
}


def draw_replay(replay: Replay) -> Figure:
    figure = Figure(figsize=(10, 6), layout="constrained")
    rows, stops = figure.subplots(2, sharex=True), np.array(replay.stops, object)
    recorded_label = "measured" if replay.facts.get("recorded_from") == "odometry" else "recorded"
    for column, axes in enumerate(rows):
        if np.isfinite(recorded := replay.recorded[:, column]).any():
            axes.plot(replay.x, recorded, ".-", markersize=2, color="0.35", label=recorded_label)
        axes.plot(replay.x, replay.policy[:, column], ".-", markersize=2, color="C0", label="policy")
        for colour, reason in enumerate(dict.fromkeys(filter(None, stops)), 1):
            band = {"color": f"C{colour}", "alpha": 0.2, "linewidth": 0, "transform": axes.get_xaxis_transform()}
            axes.fill_between(replay.x, 0, stops == reason, step="mid", label=f"stopped: {reason}", **band)
        axes.set_ylabel(_LABELS[COMMANDS[replay.kind][column]])
        axes.grid(alpha=0.3)
    rows[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False)
    rows[1].set_xlabel("record" if replay.kind == "tub" else "time (s)")
    return figure
