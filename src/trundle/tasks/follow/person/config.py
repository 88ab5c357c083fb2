"""Settings of `follow` behind a person."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from trundle.core.settings import Layer, Settings
from trundle.core.spans import Counts, Span
from trundle.robots.commands import HISTORY
from trundle.robots.config import Robot
from trundle.sensors.config import Lidar
from trundle.tasks.task import TaskConfig
from trundle.worlds.crowds.config import CrowdSettings
from trundle.worlds.maps import MapSettings

Scene = Literal[
    "paths", "circle", "random", "along", "across", "corridor", "crossing", "doorway", "clutter", "buildings"
]
Share = Annotated[float, Field(ge=0, le=1)]
MOST_BYSTANDERS = 30


def _few_enough(counts: tuple[int, ...]) -> tuple[int, ...]:
    if counts[-1] > MOST_BYSTANDERS:
        raise ValueError(f"the most is {MOST_BYSTANDERS}")
    return counts


def _a_walk(speeds: tuple[float, ...]) -> tuple[float, ...]:
    if speeds[0] < 0.1 or speeds[1] > 3:
        raise ValueError("give 0.1 to 3 m/s")
    return speeds


class Person(Settings):
    """The one who is followed."""

    speed: Annotated[Span, AfterValidator(_a_walk)] = (0.6, 1.5)
    """m/s, drawn for each leg of the walk, and at most 85% of the robot's. One number or a range."""
    stops: float = Field(2.0, ge=0, le=60)
    """Halts of 1 to 4 s in a minute, besides those between legs."""
    turn_back: Share = 0.3
    """The chance that a leg is followed by one straight back the way they came."""
    ignore: Share = 1.0
    """The share of episodes in which they walk as if the robot were not there."""
    told: Share = 0.5
    """The share of episodes in which their position is given while they are in sight. In the others it is tracked."""
    noise: Span = (0.0, 0.06)
    """Standard deviation of a given position, in metres. One number or a range."""


class PersonWeights(Settings):
    """What each reward term is multiplied by."""

    near: float = 0.1
    """1 at the set distance, less 1 for each metre nearer, and 0.5 for each beyond 0.7 s of their walk."""
    hidden: float = -0.05
    """1 while the person is out of sight."""
    facing: float = -0.02
    """From 0 with the person straight ahead, to 1 with them behind."""
    wake: float = -0.05
    """Up to 1 straight behind the person, where a robot that cannot back away quickly is hit if they turn round."""
    collision: float = -10.0
    """1 on a collision."""
    lost: float = -6.0
    """1 when `patience` runs out."""
    closeness: float = -0.15
    """From 0 with 0.4 m between the body and anyone's, to 1 at contact."""
    jerk: float = -0.03
    """The squared change of the action."""
    guard: float = -0.05
    """The share of the command that the guard took away."""


class PersonConfig(TaskConfig, MapSettings, CrowdSettings):
    """A walking person leads."""

    weights: PersonWeights = PersonWeights()
    person: Person = Person()
    scenes: tuple[Scene, ...] = Field(
        (
            *("paths", "buildings") * 3,
            "circle",
            "random",
            "along",
            "across",
            "corridor",
            "crossing",
            "doorway",
            "clutter",
        ),
        min_length=1,
        max_length=100,
    )
    """Each world is one of these. Name a scene twice to have it twice as often."""
    bystanders: Annotated[Counts, AfterValidator(_few_enough)] = (0, MOST_BYSTANDERS)
    """Who go to and fro in every scene but `paths` and `buildings`, where `people` walk. One number or a range."""
    distance: float = Field(1.5, ge=0.5, le=4)
    """Metres to keep from the person, centre to centre."""
    patience: float = Field(10.0, gt=0, le=600)
    """Seconds out of sight after which the person is lost."""
    goal_radius: float = Field(0.3, ge=0.1, le=5)
    """The person has ended a leg when this near its end (m)."""
    variety: Share = 0.5
    """The share of training episodes with another robot and set distance, from the range in the task's page."""
    dt: float = Field(0.1, ge=0.02, le=0.5)
    """Seconds in a step."""
    guard: bool = True
    """Cut each command down to one from which the robot can still stop, as a pilot does."""
    robot: Robot = Robot()
    lidar: Lidar = Lidar()

    training_settings = ("variety",)
    robot_settings = ("dt",)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.robot.delay[-1] > (HISTORY - 2) * self.dt:
            raise ValueError(f"robot.delay is over {HISTORY - 2} steps; lower it or raise dt")
        if self.distance < self.robot.spec().reach + 0.4:
            raise ValueError("distance leaves no room between the robot and the person; raise it")
        return self

    def unused(self) -> dict[str, str]:
        routed = {scene in ("paths", "buildings") for scene in self.scenes}
        rules = [
            (self.map, "scenes", "the map takes their place"),
            (self.map or all(routed), "bystanders", "only `people` walk on maps, paths and in buildings"),
            (not self.map and not any(routed), "people", "only `bystanders` walk in these scenes"),
            (not self.guard, "weights.guard", "there is no guard"),
        ]
        return {name: reason for applies, name, reason in rules if applies} | self.unused_by_map()


PRESET: Layer = {
    "person": {},
    "people": (0, 4),
    "people_speed": (0.5, 1.6),
    "crowd": {"ignore": (0.0, 0.6), "acceleration": (2.0, 8.0), "radius": (0.22, 0.32)},
    "robot": {  # Follow-Bench's, with the errors of a real one.
        "footprint": (0.7, 0.55),
        "max_speed": 2.0,
        "reverse_speed": 2.0,
        "max_turn": math.pi,
        "acceleration": 2.0,
        "turn_acceleration": math.pi,
        "delay": (0.0, 0.2),
        "odometry_noise": (0.0, 0.02),
        "pose_noise": 0.0,
    },
    "lidar": {
        "beams": 200,
        "min_range": 0.05,
        "max_range": 5.0,
        "mount": (0.0, 0.0, 0.0),
        "dropout": (0.0, 0.01),
        "height": (0.2, 1.4),
    },
}
