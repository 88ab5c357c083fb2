"""A trial's episodes, driven in Gazebo through the pilot."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trundle.backends.gazebo.baseline import BaselinePilot
from trundle.backends.gazebo.config import GazeboSettings, configure
from trundle.backends.gazebo.follow import GazeboFollow
from trundle.backends.gazebo.lane import GazeboLane
from trundle.backends.gazebo.process import find_gazebo
from trundle.backends.gazebo.simulator import GazeboSimulator
from trundle.core.errors import UserError
from trundle.core.settings import Layer, merge
from trundle.deploy.donkey import DonkeyPilot
from trundle.deploy.follow import FollowPilot
from trundle.deploy.navigate import NavigatePilot
from trundle.deploy.own_robot import NEEDED
from trundle.evaluate.trial import Trial
from trundle.tasks.config_files import read_tables
from trundle.tasks.follow.person.config import PersonConfig
from trundle.tasks.lane.config import LaneConfig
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


@dataclass(frozen=True, kw_only=True)
class GazeboFollowTrial(Trial):
    config: PersonConfig
    settings: GazeboSettings
    own: Trial

    def simulator(self, num_worlds: int) -> GazeboFollow:
        self.own.simulator(1).close()
        return GazeboFollow(self.config, self.settings, self.seed, self.split, self.suite)

    def driver(self, simulator: Simulator[Any]) -> Driver:
        assert isinstance(simulator, GazeboFollow) and not isinstance(self.policy, str)
        following, told = self.policy.card.following, dict[str, Any]()
        if following and following.ranges:
            told = {"robot": {key: getattr(self.config.robot, key) for key in NEEDED}, "distance": self.config.distance}
        return simulator.driven_by(FollowPilot(self.policy, simulator.lidar.mount, **told))

    def replay_command(self, episode: int) -> str:
        return f"{self.own.replay_command(episode)}  # the same world, in trundle's own simulator"


@dataclass(frozen=True, kw_only=True)
class GazeboLaneTrial(Trial):
    config: LaneConfig
    own: Trial

    def simulator(self, num_worlds: int) -> GazeboLane:
        self.own.simulator(1).close()
        return GazeboLane(self.config, self.seed, self.split)

    def driver(self, simulator: Simulator[Any]) -> Driver:
        assert isinstance(simulator, GazeboLane)
        policy = f"baseline:{self.policy}" if isinstance(self.policy, str) else self.policy
        return simulator.driven_by(DonkeyPilot(policy, throttle_scale=1.0))  # The car is the one that it trained on.

    def replay_command(self, episode: int) -> str:
        return f"{self.own.replay_command(episode)}  # the same track, in trundle's own simulator"


def in_gazebo(trial: Trial, settings: Layer, file: str | Path | None = None) -> Trial:
    """`settings` go over the `[gazebo]` table of the config `file`."""
    named = replace(trial, arguments=[f"{trial.arguments[0]} --simulator gazebo", *trial.arguments[1:]])
    if isinstance(trial.config, LaneConfig):
        if settings:
            raise UserError("The gazebo settings are of a lidar robot; describe the car under env.car instead.")
        if trial.config.camera.barrel:
            raise UserError("Gazebo's camera is a pinhole; add --env.camera.barrel 0, or leave --simulator out.")
        find_gazebo()
        return GazeboLaneTrial(**vars(named), own=trial)
    if isinstance(trial.config, PersonConfig):
        if isinstance(trial.policy, str):
            raise UserError("In Gazebo a pilot follows the person, and runs no baseline; give a trained policy.")
    elif trial.task.name != "navigate":
        raise UserError("Gazebo runs only navigate, lane, and follow behind a person; leave --simulator out.")
    elif not isinstance(trial.config, DifferentialConfig):
        raise UserError("Gazebo needs a robot with wheels; use a robot preset or its policy, such as turtlebot4.")
    table = read_tables(Path(file)).get("gazebo", {}) if file else {}
    if not isinstance(table, dict):
        raise UserError("Setting gazebo must be a table of the model's settings; write it as [gazebo].")
    resolved = configure(trial.config, merge(table, settings))
    find_gazebo()
    kind = GazeboFollowTrial if isinstance(trial.config, PersonConfig) else GazeboTrial
    return kind(**vars(named), settings=resolved, own=trial)
