"""All that the `follow` node decides: whom to follow, and when to stand. It imports no ROS."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trundle.core.geometry import compose
from trundle.deploy.follow import FollowPilot
from trundle.deploy.leader import Leader
from trundle.deploy.messages import Command, Odometry, Scan
from trundle.deploy.odometer import Pose
from trundle.deploy.people import PeopleTracker
from trundle.deploy.ros2.driver import ADVICE, Driver, StandError
from trundle.deploy.ros2.frames import NoTransformError

_TAG_S = 1.0


class Follower(Driver[FollowPilot]):
    untroubled = ("no leader", "following", "searching")
    moving = ("following", "searching")

    def __init__(
        self,
        policy: str | Path,
        base_frame: str = "base_link",
        patience: float = 10.0,
        robot: str | Mapping[str, Any] | None = None,
        distance: float | None = None,
    ) -> None:
        """A leader who is hidden for `patience` seconds is lost. `robot` and `distance` are `FollowPilot`'s."""
        self.leader, self._robot, self._distance = Leader(patience), robot, distance
        self.people = PeopleTracker()
        self.tag_fault = ""
        """Why the tag's last position was of no use."""
        self._heeds_tag, self._tracked_at = True, -math.inf
        self._tag_heard_at = -math.inf
        self._tag: tuple[float, str, float, float] | None = None
        super().__init__(policy, base_frame, "no leader")

    @property
    def frame(self) -> str:
        """That of the tracks."""
        return self._fixed_frame

    def _make_pilot(self, mount: Pose | None, upside_down: bool) -> FollowPilot:
        patience = self.leader.patience if self._policy.card.following else None
        pilot = FollowPilot(
            self._policy, mount, upside_down, patience=patience, robot=self._robot, distance=self._distance
        )
        if not self._mount or self._mount[1] != upside_down:
            self.people = PeopleTracker(upside_down)
            self.leader.release()
        if pilot.people:
            pilot.people = self.people
        return pilot

    def start(self) -> tuple[bool, str]:
        """Follow the tag if one is heard, and otherwise the person in front. Says whether it will, and why."""
        self._heeds_tag = self._urgent = True
        if self._tracked_at != self._now or not self._mount:
            return False, f"{self.status}: {self.reason}" if self.reason else "no scan has come yet"
        self.pilot = self._make_pilot(*self._mount)  # The last leader's trail must not be followed.
        if abs(self._tag_heard_at - self._now) <= _TAG_S:
            self.leader.release()
            return True, "following the tag"
        if not self.leader.lock():
            return False, self.leader.reason
        return True, f"following person {self.leader.id}"

    def stop(self) -> None:
        """Until the next `start`, whatever a tag says."""
        self.leader.release()
        self._heeds_tag, self._urgent = False, True

    def take_tag(self, time: float, frame: str, x: float, y: float) -> None:
        """A stamp of 0 stands for the present."""
        self._tag = time or self._now, frame, x, y

    def _drive(self, now: float, odometry: Odometry, pilot: FollowPilot) -> Command:
        scan, leader = self._scan, self.leader
        assert scan is not None and self._mount is not None
        pose = self._pose_at(scan, odometry)
        tracks, self._tracked_at = self.people.update(scan, compose(pose, self._mount[0])), now
        self._heed_tag(now)
        sighting = leader.update(tracks, self.people.time, pose)
        if leader.must_stop:
            raise StandError(leader.status, leader.reason or self.tag_fault)
        command = pilot.step(scan, odometry, sighting, now)
        if pilot.status == "driving":
            self.status, self.reason = "following" if leader.status == "following" else "searching", leader.reason
        else:
            self.status, self.reason = pilot.status, ADVICE.get(pilot.status, "")
        return command

    def _pose_at(self, scan: Scan, odometry: Odometry) -> Pose:
        pose, _, time = self.frames.look_up(self._fixed_frame, self.base_frame, scan.time)
        gap = scan.time - time if math.isfinite(time + odometry.speed + odometry.turn_rate) else 0.0
        return compose(pose, (gap * odometry.speed, 0.0, gap * odometry.turn_rate)) if gap else pose

    def _heed_tag(self, now: float) -> None:
        if not self._tag:
            return
        (time, frame, x, y), self._tag = self._tag, None
        if not abs(now - time) <= _TAG_S:
            self.tag_fault = f"the tag's position is stamped over {_TAG_S:g} s from now"
        elif not math.isfinite(x + y):
            self.tag_fault = "the tag's position holds a NaN or an infinity"
        else:
            try:
                origin = self.frames.look_up(self._fixed_frame, frame, time).pose
            except NoTransformError as error:
                self.tag_fault = f"the tag's position is of no use: {error}"
            else:
                self.tag_fault, self._tag_heard_at = "", time
                if self._heeds_tag:
                    self.leader.hint(time, *compose(origin, (x, y, 0.0))[:2])
