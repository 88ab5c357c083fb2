"""The people in a bag's scans, through the tracker that a robot would use."""

import math
import warnings
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trundle.core.geometry import compose, relative, to_frame
from trundle.core.portable import Array
from trundle.deploy.messages import Scan
from trundle.deploy.people import PeopleTracker
from trundle.formats import bags
from trundle.sensors.matching import Pose
from trundle.sensors.people.tracks import SLOTS, is_person

_UNSEEN_S = 1.0  # The tracker keeps a hidden person for longer, but their place is then a guess.
_ODOMETRY_GAP_S = 0.5


class Person(NamedTuple):
    """In the scanner's frame: metres, and m/s over the ground."""

    id: int
    x: float
    y: float
    vx: float
    vy: float
    radius: float


class Tracked(NamedTuple):
    stamp: float
    """The seconds in the scan's header."""
    scan: Scan
    people: list[Person]


def track_bag(path: str | Path, scan_topic: str | None = None, odom_topic: str | None = None) -> Iterator[Tracked]:
    """One entry for each scan, which owes nothing to later scans."""
    bag = bags.read_bag(path)
    topic = bag.choose(bags.SCAN, scan_topic, "--scan-topic")
    scans, stamps = bag.scans(topic), bag.stamps(topic)
    first = next(scans)
    stamped, pose_at, upside_down = _odometry(bag, odom_topic, first, stamps)
    tracker, sense = PeopleTracker(upside_down), -1.0 if upside_down else 1.0
    for stamp, recorded in zip(stamps.tolist(), chain([first], scans), strict=False):
        limits = recorded.angle_min, recorded.angle_increment, recorded.range_min, recorded.range_max
        scan = Scan(stamp if stamped else recorded.time, *limits, recorded.ranges)
        tracks, people = tracker.update(scan, pose_at(scan.time)), []
        for slot in range(SLOTS):
            if is_person(tracks, slot) and scan.time - tracker.time + tracks.unseen[slot] <= _UNSEEN_S:
                x, y, _ = relative((tracks.x[slot], tracks.y[slot], 0.0), tracker.pose)
                vx, vy = to_frame(
                    tracks.vx[slot], tracks.vy[slot], math.cos(tracker.pose[2]), math.sin(tracker.pose[2])
                )
                people.append(Person(tracks.id[slot], x, sense * y, vx, sense * vy, tracks.radius[slot]))
        yield Tracked(stamp, scan, sorted(people))


def _runs_on(stamps: Array) -> bool:
    return bool(stamps.min() > 0.0 and (np.diff(stamps) > 0.0).sum() >= 0.9 * (len(stamps) - 1))


def _odometry(
    bag: bags.Bag, topic: str | None, first: bags.Scan, stamps: Array
) -> tuple[bool, Callable[[float], Pose | None], bool]:
    """Whether to go by stamps, which beat log times; the scanner's pose at a time; and if it is upside down."""
    stamped = _runs_on(stamps)
    if not (topic or bag.topics_of(bags.ODOMETRY)):
        return stamped, lambda _: None, False
    topic = bag.choose(bags.ODOMETRY, topic, "--odom-topic")
    odometry, own = bag.odometry(topic), bag.stamps(topic)
    mount = bag.mount(first.frame, odometry.body_frame or "base_link")
    if mount is None:
        warnings.warn(
            f"The bag {bag.path} does not say where the lidar '{first.frame}' stands, so its odometry is left out "
            "and the motion is found from the scans.",
            stacklevel=3,
        )
        return stamped, lambda _: None, False
    stamped = stamped and _runs_on(own) and abs((own[0] - odometry.times[0]) - (stamps[0] - first.time)) < 1.0
    times = np.maximum.accumulate(own) if stamped else odometry.times
    whole = np.isfinite(odometry.poses).all(axis=1)
    times, poses = times[whole], odometry.poses[whole]

    def pose_at(time: float) -> Pose | None:
        after = int(np.searchsorted(times, time))
        if not 0 < after < len(times) or times[after] - times[after - 1] > _ODOMETRY_GAP_S:
            return None
        before, share = tuple(poses[after - 1]), (time - times[after - 1]) / (times[after] - times[after - 1])
        x, y, turn = relative(tuple(poses[after]), before)
        return compose(compose(before, (share * x, share * y, share * turn)), mount[:3])

    return stamped, pose_at, mount.upside_down
