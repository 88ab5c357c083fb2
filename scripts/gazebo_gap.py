"""How a preset's robot answers commands in Gazebo, on an empty floor."""

import argparse

import numpy as np

from trundle.backends.gazebo.config import configure
from trundle.backends.gazebo.robot import GazeboRobot
from trundle.tasks.navigate.config import TASK

SHARES = [(1.0, 0.0), (0.0, 0.15), (0.0, 0.5), (0.0, 1.0), (0.3, 0.15), (0.3, 0.5), (0.3, 1.0)]
SHARES += [(1.0, 0.15), (1.0, 0.33), (1.0, 0.66), (1.0, 1.0)]
"""Of the top speed and the top turn rate."""
PERIOD_S, DRIVE_S, BRAKE_S = 0.05, 1.5, 0.8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset")
    parser.add_argument("--step-ms", type=int, default=5)
    args = parser.parse_args()
    config = TASK.configure(args.preset, {"robot": {"delay": 0.0}})
    settings = configure(config, {"step_ms": args.step_ms})
    print("| Told m/s, rad/s | Does | Sideways m/s | 90% of both after | Stops in m, rad |\n|---|---|---|---|---|")
    with GazeboRobot(config, settings, np.zeros((0, 4)), (0.0, 0.0, 0.0), np.random.default_rng(0), PERIOD_S) as robot:

        def hold(speed: float, turn_rate: float, seconds: float) -> np.ndarray:
            """(steps + 1, 7) as in `Truth`."""
            rows = [robot.truth]
            for _ in range(round(seconds / PERIOD_S)):
                robot.step(speed, turn_rate)
                rows.append(robot.truth)
            return np.array(rows, float)

        for told in np.multiply(SHARES, (config.robot.max_speed, config.robot.max_turn)):
            driving, braking = hold(*told, DRIVE_S), hold(0.0, 0.0, BRAKE_S)
            rates = driving[:, [3, 5]]
            risen = (rates >= 0.9 * rates[-1])[:, told > 0].all(axis=1).argmax() * PERIOD_S
            slid, spun = np.hypot(*(braking[-1, :2] - braking[0, :2])), np.ptp(np.unwrap(braking[:, 2]))
            print(
                f"| {told[0]:.2f}, {told[1]:.2f} | {rates[-1, 0]:.2f}, {rates[-1, 1]:.2f} | {driving[-1, 4]:.2f} "
                f"| {risen:.2f} s | {slid:.2f}, {spun:.2f} |"
            )


if __name__ == "__main__":
    main()
