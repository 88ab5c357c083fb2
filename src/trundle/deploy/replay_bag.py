"""Run a lidar policy on a bag, through the pilot that a robot would use."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trundle.core.errors import UserError
from trundle.deploy.messages import Odometry, Scan
from trundle.deploy.navigate import NavigatePilot
from trundle.deploy.policy import load_policy
from trundle.deploy.replay import Replay
from trundle.formats import bags
from trundle.formats.polyline import steps

_HORIZON_M = 6.0  # Of the recorded route that is given as the path; past all that a policy looks at.
_SPACING_M = 0.1
_COMMAND_LIFE_S = 0.5  # As long as a ROS base usually obeys one.


@dataclass(frozen=True)
class BagOptions:
    scan_topic: str | None = None
    odom_topic: str | None = None
    cmd_topic: str | None = None
    mount: tuple[float, float, float] | None = None
    """The lidar's x, y and yaw on the body, in place of the recorded transforms."""
    goal: tuple[float, float] | None = None
    """In the odometry's frame, in place of the recorded route."""


class _Journey:
    """Where the robot was, and where it went next. With no odometry, it stands at the origin."""

    def __init__(self, odometry: bags.Odometry | None) -> None:
        self._odometry = odometry
        if odometry is not None:
            whole = np.isfinite(odometry.poses).all(axis=1)
            self._times, self._points = odometry.times[whole], odometry.poses[whole, :2]
            self._along = np.r_[0.0, steps(self._points).cumsum()]

    def state(self, now: float) -> Odometry | None:
        if self._odometry is None:
            return Odometry(now, 0.0, 0.0, 0.0, 0.0, 0.0)
        times, poses, speeds, _ = self._odometry
        row = np.searchsorted(times, now, "right") - 1
        return Odometry(times[row], *poses[row], *speeds[row]) if row >= 0 else None

    def ahead(self, now: float, distances: np.ndarray) -> np.ndarray:
        """(len(distances), 2) points so many metres on along the route, which stop at its end."""
        if self._odometry is None or not len(self._points):
            return distances[:, None] * (1.0, 0.0)
        along = np.interp(now, self._times, self._along) + distances
        return np.column_stack([np.interp(along, self._along, axis) for axis in self._points.T])


def replay_bag(policy: str | Path, path: Path, options: BagOptions) -> Replay:
    """Step the pilot at its own rate, on the newest scan and odometry."""
    if str(policy).lower().startswith("baseline:"):
        raise UserError(f"{policy} has no pilot for lidar bags; give a trained policy, such as pretrained:turtlebot4.")
    loaded, bag = load_policy(policy, threads=1), bags.read_bag(path)
    if loaded.task == "follow":
        raise UserError(
            "A follow policy needs the leader's position, which a bag's scans and odometry lack; "
            f"to have the leader drive this bag's route, run `trundle eval {policy} --env.route {path}`."
        )
    if loaded.task != "navigate":
        raise UserError(
            f"The policy {loaded.path} is for {loaded.task or 'no task of trundle'}, and a bag's scans need one "
            "for navigate; give such a policy, or a tub for a lane policy."
        )
    scan_topic = bag.choose(bags.SCAN, options.scan_topic, "--scan-topic")
    odometry = bag.odometry(options.odom_topic) if options.odom_topic or bag.topics_of(bags.ODOMETRY) else None
    if odometry is None:
        aim = "" if options.goal else f", bound for {_HORIZON_M:g} m straight ahead"
        warnings.warn(f"The bag {path} has no odometry, so the robot is taken to stand still{aim}.", stacklevel=2)
    source, commands = _commands(bag, options.cmd_topic, odometry)
    scans = bag.scans(scan_topic)
    first = next(scans)
    mount = _mount(bag, first.frame, odometry.body_frame if odometry else "", options.mount)
    pilot = NavigatePilot(loaded, mount and mount[:3], bool(mount and mount.upside_down), delay=0.0)
    journey, distances = _Journey(odometry), np.arange(0.0, _HORIZON_M + _SPACING_M / 2, _SPACING_M)
    rows, stops = [], []
    for scan in _thinned(itertools.chain([first], scans), pilot.period):
        goal = options.goal or journey.ahead(scan.time, distances)
        rows.append((scan.time, *pilot.step(scan, journey.state(scan.time), goal, scan.time)))
        stops.append(None if pilot.status == "driving" else pilot.status)
    table = np.array(rows)
    facts = {"scans": bag.topics[scan_topic].messages, "steps": len(rows), "recorded_from": source}
    return Replay("bag", table[:, 0], table[:, 1:], _in_force(commands, table[:, 0]), stops, facts)


def _thinned(scans: Iterator[bags.Scan], period: float) -> Iterator[Scan]:
    """One scan to a period on average. A scanner at about that rate loses none to jitter."""
    due = -np.inf
    for scan in scans:
        if scan.time >= due:
            due = max(due + period, scan.time + period / 2)
            yield Scan(scan.time, scan.angle_min, scan.angle_increment, scan.range_min, scan.range_max, scan.ranges)


def _mount(bag: bags.Bag, frame: str, body: str, given: tuple[float, float, float] | None) -> bags.Mount | None:
    recorded = bag.mount(frame, body or "base_link")
    if given:
        return bags.Mount(*given, upside_down=bool(recorded and recorded.upside_down))
    if recorded is None:
        warnings.warn(
            f"The bag {bag.path} does not say where the lidar '{frame}' stands, so it is taken to face forward; "
            "set --mount X Y YAW if it did not.",
            stacklevel=3,
        )
    return recorded


def _commands(
    bag: bags.Bag, topic: str | None, odometry: bags.Odometry | None
) -> tuple[str | None, bags.Commands | None]:
    """The recorded commands and their topic, or failing those the speeds that were measured."""
    if topic or bag.topics_of(bags.COMMAND):
        chosen = bag.choose(bags.COMMAND, topic, "--cmd-topic")
        if topic or bag.is_timed(chosen):
            return chosen, bag.commands(chosen)
        warnings.warn(f"The commands on {chosen} were all logged at time zero, so they are left out.", stacklevel=3)
    return ("odometry", bags.Commands(odometry.times, odometry.speeds)) if odometry else (None, None)


def _in_force(commands: bags.Commands | None, times: np.ndarray) -> np.ndarray:
    """(times, 2) the command that held at each time, NaN where none did."""
    if commands is None:
        return np.full((len(times), 2), np.nan)
    rows = np.searchsorted(commands.times, times, "right") - 1
    held = (rows >= 0) & (times - commands.times[rows] <= _COMMAND_LIFE_S)
    return np.where(held[:, None], commands.speeds[rows], np.nan)
