"""The whole chain, from scan through tracker, lock, policy and guard: python scripts/person_chain.py.

Each world is driven twice by `FollowPilot`: told where the person is while they are in sight, and from the scan alone.
"""

import argparse
import math
from collections import Counter

import numpy as np

from trundle.core.geometry import compose
from trundle.deploy.follow import FollowPilot, Odometry, Scan, Sighting
from trundle.deploy.leader import Leader
from trundle.evaluate.trial import prepare

LEGS = {"height": 0.3, "beams": 720}
SCENES = {
    "Crowd of 10, bodies": {"suite": "follow-bench/crowd-10", "env": {}},
    "Set paths, legs": {"suite": "follow-bench/paths", "env": {"lidar": LEGS}},
    "Buildings with 0 to 4 people, legs": {"env": {"scenes": ["buildings"], "lidar": LEGS}},
}
WRONG_STEPS = 10  # For which the lock is on somebody else.


def drive(simulator, policy: str, episode: int, told: bool) -> tuple[str, bool]:
    """The outcome, and whether a stranger was followed."""
    simulator.start(first_episode=episode)
    pilot, leader, lidar, wrong = FollowPilot(policy), Leader(), simulator.lidar, 0
    world, people, angles = simulator.state[0], simulator.crowds.people[0], lidar.angles()
    while not simulator.outcome[0]:
        now, odometry = world.steps * simulator.step_s, simulator.rig.states[0].odometry.tolist()
        scan = Scan(now, angles[0], angles[1] - angles[0], lidar.min_range, lidar.max_range, simulator.ranges[0])
        sighting = Sighting(now, *world.sighting) if world.sighted else None
        if not told:
            pose = tuple(odometry[:3])
            sighting = leader.update(pilot.people.update(scan, compose(pose, lidar.mount)), now, pose)
            if leader.status == "no leader" and now < 1.0:
                leader.lock()
            if sighting and not leader.must_stop:
                x, y, _ = compose((world.x, world.y, world.heading), (sighting.x, sighting.y, 0.0))
                wrong += math.hypot(people.x[0] - x, people.y[0] - y) > 0.75
        sensed = (None, None, None) if leader.must_stop and not told else (scan, Odometry(now, *odometry), sighting)
        simulator.step(simulator.action_for(*np.array([pilot.step(*sensed, now)]).T))
    outcome = simulator.outcome_name(0)
    return outcome if told or outcome == "success" or not leader.must_stop else leader.status, wrong >= WRONG_STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="pretrained:follow-person")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    print("| Worlds | Told | From the scan | Its failures | Followed a stranger |\n|---|---|---|---|---|")
    for name, scene in SCENES.items():
        env = scene["env"] | {"guard": False, "person": {"told": 1.0, "turn_back": 0.3}}  # The pilot has its own guard.
        simulator = prepare(options.policy, split=options.split, suite=scene.get("suite"), env=env).simulator(1)
        runs = [[drive(simulator, options.policy, k, told) for k in range(options.episodes)] for told in (True, False)]
        told, tracked = (Counter(outcome for outcome, _ in each) for each in runs)
        rates = [f"{ends.pop('success', 0) / options.episodes:.0%}" for ends in (told, tracked)]
        failures = ", ".join(f"{count} {outcome}" for outcome, count in tracked.items())
        print(f"| {name} | {' | '.join(rates)} | {failures} | {sum(wrong for _, wrong in runs[1])} |", flush=True)


if __name__ == "__main__":
    main()
