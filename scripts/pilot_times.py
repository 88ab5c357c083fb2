"""Time `NavigatePilot.step`, guard and any tracker included, on a simulated scanner of 720 beams."""

import time
import warnings

import numpy as np

from trundle.deploy.navigate import NavigatePilot, Odometry, Scan
from trundle.evaluate.trial import prepare

EPISODES, MOST_STEPS = 5, 100
WORLDS = {"turtlebot4": {}, "barn": {}, "jackal": {"crowd": {"density": 0.1}}}


def step_times(name: str) -> list[float]:
    """CPU seconds."""
    trial = prepare(f"pretrained:{name}", env={"lidar": {"beams": 720}, **WORLDS[name]})
    simulator, lidar, times = trial.simulator(1), trial.config.lidar.spec(), []
    angles, batch = lidar.angles(), simulator.batch
    for _ in range(EPISODES):
        simulator.start()
        pilot, path = NavigatePilot(trial.policy), batch.paths[0, : batch.courses["points"][0]]
        while not simulator.outcome[0] and simulator.length[0] < MOST_STEPS:
            now = simulator.length[0] * pilot.period
            scan = Scan(now, angles[0], angles[1] - angles[0], lidar.min_range, lidar.max_range, batch.ranges[0])
            began = time.process_time()
            command = pilot.step(scan, Odometry(now, *simulator.rig.states["odometry"][0]), path, now)
            times.append(time.process_time() - began)
            simulator.step(simulator.action_for(*np.array(command)[:, None]))
    return times


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for policy in WORLDS:
        median, worst = 1e3 * np.percentile(step_times(policy), (50, 99))
        print(f"{policy}: median {median:.2f} ms, 99th percentile {worst:.2f} ms")
