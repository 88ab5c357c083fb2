"""The records of a batch of people and their followers."""

from typing import NamedTuple

from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.robots.motion import Body
from trundle.sensors.people.model import TrackerModel
from trundle.tasks.follow.person.config import MOST_BYSTANDERS
from trundle.tasks.follow.person.scenes import Course
from trundle.tasks.follow.person.senses import View
from trundle.tasks.follow.senses import Memory

OUTCOMES = ("success", "collision", "lost", "timeout")
RUNNING, SUCCESS, COLLISION, LOST, TIMEOUT = range(5)
STEERED = 1 + MOST_BYSTANDERS
"""The crowd's first rows: the person who is followed, then the bystanders."""
WALL = -1


class World(Body):
    """The robot's own fields come first. Metres, radians and seconds, in the map's frame."""

    distance: float
    """To the person, centre to centre."""
    gap: float
    """From the body to the nearest person's."""
    unseen: float
    """Seconds for which the person has been out of sight."""
    steps: int
    limit: int
    rng: Array = array(1, "u8")
    told: bool
    noise: float
    sighted: bool
    sighting: Array = array(2)
    """The person's forward and left from the robot, as measured in this step if `sighted`."""
    leg: int
    rests: bool
    """Whether the person will stand at the end of this leg."""
    finished: float
    """Seconds since the end of the last."""
    waypoints: Array = array(MOST_BYSTANDERS, "i1")
    hit: int
    """After a collision, the person's row or `WALL`."""
    drove_into: bool
    total_distance: float
    personal: int
    hidden: int
    """Steps in the person's personal zone, and with them out of sight."""
    turning: float
    """The summed change of the turn action."""
    course: Course
    shown: View
    memory: Memory
    tracker: TrackerModel


class Rules(Record):
    """The config's settings, its `person`'s, and these."""

    dt: float
    distance: float
    patience: float
    goal_radius: float
    variety: float
    speed: tuple[float, float]
    noise: tuple[float, float]
    stops: float
    ignore: float
    told: float
    people_speed: tuple[float, float]
    radius: tuple[float, float]
    distances: tuple[float, float]
    slices: int
    blind_back: bool
    """Whether the config's own lidar has one."""
    masked: int
    """The beams at each end of the scan that a drawn robot with a blind back lacks."""


class Terms(Record):
    """As in `config.PersonWeights`."""

    near: float
    hidden: float
    facing: float
    wake: float
    collision: float
    lost: float
    closeness: float
    jerk: float
    guard: float


class Batch(NamedTuple):
    """One row for a world. `people`, `crowds` and `robots` are the `crowds.batch.Crowds`'s."""

    state: Array
    people: Array
    crowds: Array
    robots: Array
    parts: Array
    ranges: Array
    """(worlds, beams) float32: the last scan as the robot got it, in metres."""
    obs: Array
