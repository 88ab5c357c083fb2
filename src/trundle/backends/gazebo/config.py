"""What Gazebo needs to know of a robot, beyond the task's `robot` and `lidar`."""

from typing import Literal

from pydantic import Field

from trundle.core.errors import UserError
from trundle.core.settings import Layer, Settings, build, refuse_unused
from trundle.tasks.follow.person.config import PersonConfig
from trundle.tasks.navigate.config import DifferentialConfig

RobotConfig = DifferentialConfig | PersonConfig


class GazeboSettings(Settings):
    """Lengths and masses default to a Jackal's for a box and to a TurtleBot 4's for a disc, scaled to the footprint."""

    wheels: Literal[2, 4]
    """Two on one axle, between casters; or four that skid."""
    mass: float = Field(gt=0, le=10_000)
    """kg, wheels and all."""
    wheel_radius: float = Field(gt=0, le=5)
    """Metres."""
    track: float = Field(gt=0, le=20)
    """Metres between the left and right wheels."""
    wheelbase: float = Field(gt=0, le=20)
    """Metres between the axles, or between the casters."""
    track_factor: float = Field(gt=0, le=10)
    """The controller takes the track to be this many times wider, to make up for skid."""
    friction: float = Field(gt=0, le=10)
    """Between tyre and floor."""
    slip: float = Field(ge=0, le=100)
    """The compliance of Gazebo's wheel-slip system, along and across the tyre. 0 leaves that system out."""
    wheel_error: float = Field(0.002, ge=0, le=0.1)
    """Standard deviation of the share by which odometry has each side's wheel radius wrong."""
    gyro_error: float = Field(0.005, ge=0, le=1)
    """Standard deviation of the gyro's bias, and of its noise, in rad/s. Four wheels take their heading from it."""
    beams: int = Field(720, ge=16, le=4096)
    """Of the scanner, over `lidar.field`. The pilot resamples them for the policy."""
    max_range: float = Field(gt=0, le=200)
    """Of the scanner, in metres."""
    localise: bool = True
    """On a map, correct odometry by matching each scan to the map."""
    step_ms: int = Field(5, ge=1, le=10)
    """The longest physics step, in milliseconds."""


def configure(config: RobotConfig, given: Layer) -> GazeboSettings:
    """The model of the task's robot. Refuses a task that Gazebo cannot run."""
    if not config.guard:
        raise UserError("In Gazebo the pilot drives, and it always guards; add --env.guard true.")
    footprint = config.robot.footprint
    length, width = footprint[0], footprint[-1]
    if given.get("wheels", 2 * len(footprint)) == 4:
        along, across = length / 0.508, width / 0.430
        usual = {"wheels": 4, "mass": 19.5 * along * across, "wheel_radius": 0.098 * along, "track": 0.37559 * across}
        usual |= {"wheelbase": 0.262 * along, "track_factor": 1.5, "friction": 0.5, "slip": 1.0, "max_range": 30.0}
    else:
        along, across = length / 0.342, width / 0.342
        usual = {"wheels": 2, "mass": 3.9 * along * across, "wheel_radius": 0.036 * across, "track": 0.233 * across}
        usual |= {"wheelbase": 0.25 * along, "track_factor": 1.0, "friction": 1.0, "slip": 0.0, "max_range": 12.0}
    settings = build(GazeboSettings, usual, given, prefix="gazebo.")
    unused = {} if settings.wheels == 4 else {"gyro_error": "two wheels give the heading themselves"}
    if isinstance(config, PersonConfig):
        unused["localise"] = "a follower needs no map"
    elif config.place not in ("map", "buildings"):
        unused["localise"] = "there is no map, and no building"
    refuse_unused(given, unused, "gazebo.")
    if settings.max_range <= config.lidar.min_range:
        raise UserError("Setting gazebo.max_range is not over the lidar's min_range; raise it.")
    return settings
