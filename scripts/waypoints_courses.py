"""Score `pretrained:waypoints-courses` beside A* on unseen courses: python scripts/waypoints_courses.py DATA."""

import argparse
import time
from pathlib import Path

from trundle.evaluate.trial import prepare


def cell(driver: str, env: dict, episodes: int) -> str:
    """The time leaves out making the courses, and the shortest routes that they are judged by."""
    trial = prepare(driver, task="waypoints", preset="courses", env=env)
    simulator = trial.simulator(episodes)
    for count in 1, episodes:  # The first pass compiles.
        simulator.start(first_episode=0)
        simulator.outcome[count:], drive, began = 2, trial.driver(simulator), time.process_time()
        while not simulator.outcome.all():
            simulator.step(drive(simulator))
    each, clear = (time.process_time() - began) / episodes, simulator.outcome == 1
    ratio = simulator.summarise(simulator.measures(), clear)["length_ratio"]
    return f"**{clear.mean():.1%}**, {ratio:.3f}, {1e3 * each:.2f} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of test material")
    parser.add_argument("--episodes", type=int, default=200)
    args = parser.parse_args()
    depot = {"map": str(args.data / "maps/ros/nav2_depot/depot.yaml")}
    print("| Courses | The policy | A* with smoothing |\n|---|---|---|")
    for name, env in ("Fields", {"world": "fields"}), ("Buildings", {"world": "buildings"}), ("Nav2 depot", depot):
        cells = (cell(driver, env, args.episodes) for driver in ("pretrained:waypoints-courses", "baseline:shortest"))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
