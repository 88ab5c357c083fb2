"""A policy's commands beside the recorded ones."""

import numpy as np
from matplotlib.figure import Figure, SubFigure

from trundle.deploy.replay import COMMANDS, Replay
from trundle.deploy.verdict import Verdict

_LABELS = {
    "steering": "steering (right is positive)",
    "throttle": "throttle",
    "linear": "forward speed (m/s)",
    "angular": "turn to the left (rad/s)",
}


def draw_replay(replay: Replay) -> Figure:
    figure = Figure(figsize=(10, 8 if replay.verdict else 6), layout="constrained")
    plots: Figure | SubFigure = figure
    if replay.verdict:
        plots, pictures = np.asarray(figure.subfigures(2, height_ratios=(3, 1)))
        _draw_verdict(pictures, replay.verdict)
    rows, stops = plots.subplots(2, sharex=True), np.array(replay.stops, object)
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


def _draw_verdict(figure: SubFigure, verdict: Verdict) -> None:
    figure.suptitle(f"{verdict.summary()['verdict'].capitalize()}. The worst frames, with the lane's centre in green:")
    for axes, frame in zip(figure.subplots(1, len(verdict.worst), squeeze=False)[0], verdict.worst, strict=True):
        axes.imshow(frame.picture)
        axes.plot(*frame.centre.T, ".", color="lime", markersize=4)
        axes.set_title(frame.caption, fontsize=8)
        axes.set_axis_off()
