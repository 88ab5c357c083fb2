"""A trial's episodes, driven in Gazebo through the pilot."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trundle.backends.gazebo.baseline import BaselinePilot
from trundle.backends.gazebo.config import GazeboSettings, configure
from trundle.backends.gazebo.process import find_gazebo
from trundle.backends.gazebo.simulator import GazeboSimulator
from trundle.core.errors import UserError
from trundle.core.settings import Layer, merge
from trundle.deploy.navigate import NavigatePilot
from trundle.evaluate.trial import Trial
from trundle.tasks.config_files import read_tables
from trundle.tasks.navigate.config import DifferentialConfig
from trundle.tasks.simulator import Simulator
from trundle.tasks.task import Driver


@dataclass(frozen=True, kw_only=True)
class GazeboTrial(Trial):
    config: DifferentialConfig
    settings: GazeboSettings
    own: Trial
    """The same episodes in trundle's simulator."""

    def simulator(self, num_worlds: int) -> GazeboSimulator:
        """It holds one world, whatever is asked."""
        self.own.simulator(1).close()  # Refuses a policy that does not fit the settings.
        return GazeboSimulator(self.config, self.settings, self.seed, self.split, self.suite)

    def driver(self, simulator: Simulator[Any]) -> Driver:
        assert isinstance(simulator, GazeboSimulator)
        if isinstance(self.policy, str):
            return simulator.driven_by(BaselinePilot(simulator, super().driver(simulator)))
        robot, card = simulator.robot, self.policy.card
        drawn = card.guidance and card.guidance.least_acceleration
        known = (robot.acceleration, robot.turn_acceleration) if drawn else None
        return simulator.driven_by(NavigatePilot(self.policy, simulator.mount, acceleration=known))

    def replay_command(self, episode: int) -> str:
        return f"{self.own.replay_command(episode)}  # the same world, in trundle's own simulator"


def in_gazebo(trial: Trial, settings: Layer, file: str | Path | None = None) -> GazeboTrial:
    """`settings` go over the `[gazebo]` table of the config `file`."""
    if trial.task.name != "navigate":
        raise UserError(f"Gazebo runs only navigate, not {trial.task.name}; leave --simulator out.")
    if not isinstance(trial.config, DifferentialConfig):
        raise UserError("Gazebo needs a robot with wheels; use a robot preset or its policy, such as turtlebot4.")
    table = read_tables(Path(file)).get("gazebo", {}) if file else {}
    if not isinstance(table, dict):
        raise UserError("Setting gazebo must be a table of the model's settings; write it as [gazebo].")
    resolved = configure(trial.config, merge(table, settings))
    find_gazebo()
    named = replace(trial, arguments=[f"{trial.arguments[0]} --simulator gazebo", *trial.arguments[1:]])
    return GazeboTrial(**vars(named), settings=resolved, own=trial)
