"""Measure the shipped lane policies through `DonkeyPilot`: `python scripts/lane_pilot.py [FOLDER of tubs]`."""

import argparse
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from trundle.core.portable import Array
from trundle.deploy.donkey import DonkeyPilot
from trundle.deploy.policy import load_policy
from trundle.deploy.replay import replay_tub
from trundle.evaluate.episodes import Score, run_episodes
from trundle.evaluate.trial import prepare
from trundle.formats.pictures import read_picture
from trundle.formats.tubs import is_tub
from trundle.tasks.lane.controls import STEP_S

POLICIES = ("pretrained:lane", "pretrained:lane-hard", "pretrained:lane-edges")


def laps(simulator: Any, make_pilot: Callable[[], Any], episodes: int) -> Score:
    """Each world gets a pilot of its own."""

    def make_driver(_: object) -> Callable[[Any], Array]:
        pilots = [make_pilot() for _ in range(simulator.num_worlds)]

        def drive(_: object) -> Array:
            actions = np.zeros((len(pilots), 2), np.float32)
            for world in np.flatnonzero(simulator.outcome == 0):
                actions[world] = pilots[world].step(simulator.obs["image"][world], simulator.length[world] * STEP_S)
            return actions * (1, 2) - (0, 1)

        return drive

    return run_episodes("lane", simulator, make_driver, episodes)


def in_the_simulator(name: str, episodes: int) -> None:
    policy = load_policy(name, threads=1)
    for delay, scale in ((0.0, 1.0), (0.2, 1.0), (0.2, 0.5)):
        trial = prepare(name, env={"car": {"delay_s": delay}})
        simulator = trial.task.simulate(trial.config, min(episodes, 50), split="test")
        score = laps(simulator, lambda scale=scale: DonkeyPilot(policy, throttle_scale=scale), episodes)  # type: ignore[misc]
        outcomes = {outcome: count for outcome, count in score.outcomes.items() if count}
        print(f"{name}, {delay} s late, throttle_scale {scale}: {outcomes}, ", end="")
        print(f"steering change {score.figures['steering_change']:.3f}", flush=True)


def on_recordings(folder: Path) -> None:
    for tub in filter(is_tub, sorted(folder.iterdir())):
        summary = replay_tub(POLICIES[-1], tub).summary()
        shown = "track", "lane_found", "with_throttle", "agreement", "steering_change", "verdict"
        print(POLICIES[-1], tub.name, {name: summary[name] for name in shown}, flush=True)
    floors = [read_picture(path)[:, ::way] for path in sorted(folder.glob("no_track/*")) for way in (1, -1)]
    for name in POLICIES:
        pilot = DonkeyPilot(name)
        driven = sum(pilot.step(floor, 2.0 * index)[1] > 0 for index, floor in enumerate(floors))
        print(f"{name} drives on {driven} of {len(floors)} pictures of bare floors, half of them mirrored")


def step_time() -> None:
    simulator, pilot = prepare(POLICIES[-1]).simulator(1), DonkeyPilot(POLICIES[-1])
    simulator.start()
    began = time.process_time()
    for step in range(500):
        pilot.step(simulator.obs["image"][0], step * STEP_S)
    print(f"One step of the part takes {(time.process_time() - began) / 500 * 1000:.2f} CPU ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tubs", type=Path, nargs="?")
    parser.add_argument("--episodes", type=int, default=30, help="laps for each row; 0 for none")
    args = parser.parse_args()
    logging.getLogger("trundle.deploy.donkey").setLevel(logging.ERROR)
    step_time()
    if args.tubs:
        on_recordings(args.tubs)
    for policy_name in POLICIES if args.episodes else ():
        in_the_simulator(policy_name, args.episodes)
