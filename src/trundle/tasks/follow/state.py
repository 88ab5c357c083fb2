"""What a `follow` world holds, and the settings as kernels read them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from trundle.core.portable import Array
from trundle.core.records import Record, array, dtype, one
from trundle.robots.motion import Body
from trundle.robots.spec import RobotSpec
from trundle.sensors.spec import LidarSpec
from trundle.tasks.follow.config import (
    MAX_MOVERS,
    MAX_PHASES,
    Arena,
    Faults,
    FollowConfig,
    Leader,
    Movers,
    PaperLidar,
    Radar,
    Rays,
    Table,
    Zone,
)
from trundle.tasks.follow.senses import Tracking

OUTCOMES = ("success", "collision", "lost", "penalty", "timeout", "leader_crash")
SUCCESS, COLLISION, LOST, PENALTY, TIMEOUT, LEADER_CRASH = range(1, 7)


class World(Record):
    follower: Body
    leader: Body
    action: Array = array(2)
    """The last, in [-1, 1]."""
    distance: float
    """Metres between the robots' centres."""
    zone_distance: float
    """Metres from the follower's centre to the zone's centre line."""
    clearance: float
    """Metres that the follower can surely move without touching an obstacle."""
    penalty: float
    """Sum of the present run of negative frames."""
    frame: int
    steps: int
    finished: int
    """1 once the leader has."""
    held: int
    """Frames in the zone since then."""
    place_reward: float
    """What the table pays here, unless too close."""
    place_slack: float
    """Metres of motion before `place_reward` might change sign."""
    rng: Array = array(1, "u8")

    leader_rng: Array = array(1, "u8")
    """The leader's own, so that a rehearsal foretells its drive exactly."""
    waypoint: int
    phase: int
    boost_phase: int
    """Rows of the two schedules."""
    boost: float
    """m/s from the acceleration schedule."""
    leader_clearance: float
    trail_m: float

    boxes: int
    waypoints: int
    trail_points: int
    history_points: int
    posts: int
    """How much of the world's other arrays is in use."""
    readings: int
    border: Array = array(4)
    """Least x and y, greatest x and y."""

    seen: int
    """1 if the leader was, at the last reading."""
    sighting: Array = array(2)
    """Where, in the world frame."""
    gap: Array = array(2)
    """Seconds: start and end of the next spell in which it is missed."""
    odometry: Array = array(3)
    odometry_scale: Array = array(2)
    """Of distance and of turns."""
    movers: Array = array((MAX_MOVERS, 6))
    """As in `worlds.people`."""


class Terms(Record):
    """As in `config.Weights`."""

    table: float
    failure: float
    spacing: float
    clearance: float


WORLD = dtype(World)
BUSY_BYTES = WORLD.fields["movers"][1]  # type: ignore[index]
"""The start of a `WORLD`, which every step reads."""


class Layouts(NamedTuple):
    """Worlds, each a row of every array. Metres, in the world frame."""

    state: Array
    """(n,) `WORLD`."""
    boxes: Array
    """(n, 4, most boxes), as in `worlds.boxes`."""
    route: Array
    """(n, most waypoints, 2) float32."""


def empty_layouts(count: int, boxes: int, waypoints: int) -> Layouts:
    shapes = (count, 4, boxes), (count, waypoints, 2)
    return Layouts(np.zeros(count, WORLD), *(np.zeros(shape, np.float32) for shape in shapes))


class Params(Record):
    """The config under its own names, and what follows from it."""

    leader: Leader
    arena: Arena
    zone: Zone
    table: Table
    radar: Radar
    lidar: PaperLidar
    rays: Rays
    faults: Faults
    movers: Movers
    rocks: int
    goals: int
    start_gap: tuple[float, float]
    frame_s: float
    frames: tuple[int, int]
    spacing: float
    robot: RobotSpec
    leader_hull: RobotSpec
    """What collides of the leader. It has the follower's type, so that the tests compile once."""
    reach: float
    """Metres from the follower's centre to its farthest point."""
    goal_radius: float
    scanner: LidarSpec
    tracking: Tracking
    time_limit: float
    step_limit: int
    frame_limit: int
    hold_frames: int
    upright: bool
    along_trail: bool
    lidar_points: bool
    lidar_exact: bool
    schedule: Array = array((MAX_PHASES + 1, 3))
    accelerations: Array = array((MAX_PHASES + 1, 2))


def _phases(rows: tuple[tuple[float, ...], ...], frame_s: float) -> Array:
    """A schedule with its times as frames, and rows that never come after its last."""
    table = np.full((MAX_PHASES + 1, len(rows[0])), 1e18)
    table[: len(rows)] = rows
    table[: len(rows), 0] = np.round(table[: len(rows), 0] / frame_s)
    return table


def make_rules(config: FollowConfig) -> Array:
    leader, robot = config.leader, config.vehicle()
    long, wide = (max(size / 2 - leader.graze, 0.0) for size in (leader.length, leader.width))
    lidar = config.lidar if isinstance(config.lidar, PaperLidar) else PaperLidar()
    derived = {
        "robot": robot,
        "leader_hull": dataclasses.replace(robot, half_length=long, half_width=wide, radius=0.0),
        "reach": robot.reach,
        "lidar": lidar,
        "scanner": config.beams(),
        "tracking": Tracking.of(config.model_dump(include={"zone", "table", "faults", "frame_s"})),
        "time_limit": config.seconds,
        "step_limit": config.step_limit or 2**62,
        "frame_limit": round(config.seconds / config.frame_s),
        "hold_frames": round(config.zone.hold_s / config.frame_s),
        "upright": config.bodies == "boxes",
        "along_trail": config.zone.too_close == "trail",
        "lidar_points": lidar.returns == "points",
        "lidar_exact": lidar.returns == "exact",
        "schedule": _phases(leader.schedule, config.frame_s),
        "accelerations": _phases(leader.accelerations, config.frame_s),
    }
    return one(Params, **{"goal_radius": leader.reach, **dict(config), **derived})
