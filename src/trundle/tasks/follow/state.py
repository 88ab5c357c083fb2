"""What a `follow` world holds, and the settings as kernels read them."""

from typing import Any, NamedTuple

import numpy as np

from trundle.core import rng
from trundle.core.jit import constants
from trundle.core.portable import Array
from trundle.core.settings import Settings
from trundle.robots.motion import BODY
from trundle.tasks.follow.config import LAG_FRAMES, MAX_MOVERS, MAX_PHASES, FollowConfig

OUTCOMES = ("success", "collision", "lost", "penalty", "timeout", "leader_crash")
SUCCESS, COLLISION, LOST, PENALTY, TIMEOUT, LEADER_CRASH = range(1, 7)

WORLD = np.dtype(
    [
        ("follower", BODY),
        ("leader", BODY),
        ("action", "f8", (2,)),  # The last, in [-1, 1].
        ("distance", "f8"),  # m between the robots' centres.
        ("zone_distance", "f8"),  # m from the follower's centre to the zone's centre line.
        ("clearance", "f8"),  # m that the follower can surely move without touching an obstacle.
        ("penalty", "f8"),  # Sum of the present run of negative frames.
        ("frame", "i8"),
        ("steps", "i8"),
        ("finished", "i8"),  # 1 once the leader has.
        ("held", "i8"),  # Frames in the zone since then.
        ("place_reward", "f8"),  # What the table pays here, unless too close.
        ("place_slack", "f8"),  # m of motion before `place_reward` might change sign.
        rng.STREAM,
        # The leader.
        ("leader_rng", np.uint64, (1,)),  # Its own, so that a rehearsal foretells its drive exactly.
        ("waypoint", "i8"),
        ("phase", "i8"),  # Rows of the two schedules.
        ("boost_phase", "i8"),
        ("boost", "f8"),  # m/s from the acceleration schedule.
        ("leader_clearance", "f8"),
        ("trail_m", "f8"),
        # How much of the world's other arrays is in use.
        ("boxes", "i8"),
        ("waypoints", "i8"),
        ("trail_points", "i8"),
        ("history_points", "i8"),
        ("posts", "i8"),
        ("readings", "i8"),
        ("border", "f8", (4,)),  # Least x and y, greatest x and y.
        # What the follower measures.
        ("seen", "i8"),  # 1 if the leader was, at the last reading.
        ("sighting", "f8", (2,)),  # Where, in the world frame.
        ("gap", "f8", (2,)),  # s: start and end of the next spell in which it is missed.
        ("odometry", "f8", (3,)),  # x, y, heading.
        ("odometry_scale", "f8", (2,)),  # Of distance and of turns.
        ("lag", "i8"),  # Frames.
        ("commands", "f4", (LAG_FRAMES, 2)),  # m/s and rad/s, in a ring.
        ("movers", "f8", (MAX_MOVERS, 6)),  # Both ends' x and y, crossings a second, and crossings made at 0 s.
    ],
    align=True,
)


BUSY_BYTES = WORLD.fields["commands"][1]  # type: ignore[index]
"""The start of a `WORLD`, which every step reads."""


class Layouts(NamedTuple):
    """Worlds, each a row of every array. Metres, in the world frame."""

    state: Array
    """(n,) `WORLD`."""
    boxes: Array
    """(n, 4, most boxes) float32: centre x, centre y, half-width, half-height."""
    route: Array
    """(n, most waypoints, 2) float32."""


def empty_layouts(count: int, boxes: int, waypoints: int) -> Layouts:
    shapes = (count, 4, boxes), (count, waypoints, 2)
    return Layouts(np.zeros(count, WORLD), *(np.zeros(shape, np.float32) for shape in shapes))


def _numbers(group: Settings) -> dict[str, Any]:
    """A group's numbers and pairs, typed by the field and not by the value, so that kernels compile once."""
    values = {}
    for name, value in group:
        if isinstance(value, Settings):
            values[name] = constants(**_numbers(value))[0]
        elif type(group).model_fields[name].annotation in (int, bool):
            values[name] = value
        elif isinstance(value, int | float) or (isinstance(value, tuple) and np.ndim(value) == 1):
            values[name] = np.asarray(value, float)
    return values


def _phases(rows: tuple[tuple[float, ...], ...], frame_s: float) -> Array:
    """A schedule with its times as frames, and rows that never come after its last."""
    table = np.full((MAX_PHASES + 1, len(rows[0])), 1e18)
    table[: len(rows)] = rows
    table[: len(rows), 0] = np.round(table[: len(rows), 0] / frame_s)
    return table


def _hull(length: float, width: float) -> Any:
    """What collides. Both robots' have one type, so that the tests compile once."""
    return constants(length=max(float(length), 0.0), width=max(float(width), 0.0))[0]


def make_rules(config: FollowConfig) -> Array:
    """The config as one record with the same nested names, and what follows from it."""
    leader, follower, grazed = config.leader, config.follower, 2 * config.leader.graze
    derived = {
        "leader_hull": _hull(leader.length - grazed, leader.width - grazed),
        "follower_hull": _hull(follower.length, follower.width),
        "time_limit": config.seconds,
        "step_limit": config.step_limit or 2**62,
        "frame_limit": round(config.seconds / config.frame_s),
        "hold_frames": round(config.zone.hold_s / config.frame_s),
        "frames": config.frames,
        "drill_frame": round(min(config.leader.schedule[-1][0], config.seconds / 2) / config.frame_s),
        "upright": config.bodies == "boxes",
        "along_trail": config.zone.too_close == "trail",
        "lidar_points": config.lidar.returns == "points",
        "lidar_exact": config.lidar.returns == "exact",
        "schedule": _phases(config.leader.schedule, config.frame_s),
        "accelerations": _phases(config.leader.accelerations, config.frame_s),
    }
    own = {name: value for name, value in _numbers(config).items() if name not in derived}
    return constants(**own, **derived)
