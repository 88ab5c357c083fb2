"""Score `pretrained:waypoints-courses` beside A* on unseen courses: python scripts/waypoints_courses.py DATA."""

import argparse
import math
import time
from pathlib import Path

import numpy as np

from trundle.evaluate.trial import prepare
from trundle.formats import polyline
from trundle.tasks.waypoints.laying.baseline import plan


def cell(clear, lengths, simulator, began) -> str:
    each, ratio = (time.process_time() - began) / len(clear), (lengths / simulator.state.shortest)[clear].mean()
    return f"**{clear.mean():.1%}**, {ratio:.3f}, {1e3 * each:.2f} ms"


def row(env: dict, episodes: int) -> str:
    """The times leave out making the courses and compiling."""
    trial = prepare("pretrained:waypoints-courses", env=env)
    simulator, limits = trial.simulator(episodes), (trial.config.points, math.radians(trial.config.max_turn))
    simulator.start()
    plan(simulator.maker, simulator.state.course[0], *limits)
    drive, began = trial.driver(simulator), time.process_time()
    while not simulator.outcome.all():
        simulator.step(drive(simulator))
    policy, began = cell(simulator.outcome == 1, simulator.state.length, simulator, began), time.process_time()
    paths, clear = zip(*(plan(simulator.maker, course, *limits) for course in simulator.state.course), strict=True)
    return f"{policy} | {cell(np.array(clear), np.array([*map(polyline.length, paths)]), simulator, began)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of test material")
    parser.add_argument("--episodes", type=int, default=200)
    args = parser.parse_args()
    depot = {"map": str(args.data / "maps/ros/nav2_depot/depot.yaml")}
    print("| Courses | The policy | A* with smoothing |\n|---|---|---|")
    for name, env in ("Fields", {"world": "fields"}), ("Buildings", {"world": "buildings"}), ("Nav2 depot", depot):
        print(f"| {name} | {row(env, args.episodes)} |", flush=True)
