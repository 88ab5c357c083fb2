"""The manual's Gazebo scores, each beside trundle's own simulator on the same episodes. One JSON line for each."""

import argparse
import dataclasses
import json
import logging
from pathlib import Path

from trundle.evaluate.gazebo import in_gazebo
from trundle.evaluate.trial import Trial, prepare

BARN_TEST_WORLDS = [f"world {index}" for index in range(0, 300, 6)]
# The challenge's scanner, and a delay for its ROS stack, in place of the ranges that training draws from.
BARN_RULES = {"robot": {"delay": 0.1}, "lidar": {"noise": 0.001, "dropout": 0.0}}


def barn(policy: str, worlds: Path, seed: int) -> Trial:
    preset = "barn" if policy.startswith("baseline:") else None  # The same limits and lidar as the policy's.
    trial = prepare(policy, task="navigate", preset=preset, suite=worlds, seed=seed, env=BARN_RULES)
    assert trial.suite is not None
    by_name = dict(zip(trial.suite.names, trial.suite.episodes, strict=True))
    suite = dataclasses.replace(trial.suite, names=BARN_TEST_WORLDS, episodes=[by_name[n] for n in BARN_TEST_WORLDS])
    return dataclasses.replace(trial, suite=suite)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    place = parser.add_mutually_exclusive_group(required=True)
    place.add_argument("--barn", type=Path, help="BARN's 300 worlds, of which the 50 test worlds are run")
    place.add_argument("--map", help="a map, on which 25 routes are run")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="one run of them all for each")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("trundle.progress").setLevel(logging.INFO)
    for seed in args.seeds:
        if args.barn:
            own, episodes = barn(args.policy, args.barn, seed), None
        else:
            own, episodes = prepare(args.policy, task="navigate", seed=seed, env={"map": args.map}), 25
        for simulator, trial in (("trundle", own), ("gazebo", in_gazebo(own, {}))):
            score = trial.run(episodes)
            failures = {episode.name: f"{episode.outcome}, {episode.circumstance}" for episode in score.failures}
            line = {"policy": args.policy, "simulator": simulator, "seed": seed, **score.to_json()}
            print(json.dumps(line | {"failures": failures}), flush=True)


if __name__ == "__main__":
    main()
