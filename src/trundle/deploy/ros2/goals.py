"""Where the node has been sent, and how that can end."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from trundle.core.portable import Array
from trundle.deploy.mask import place
from trundle.deploy.odometer import Pose

_PROGRESS_M, _DETOUR_M = 0.5, 2.0


class Code(IntEnum):
    """The `error_code` of Nav2's `FollowPath`."""

    NONE = 0
    INVALID_CONTROLLER = 101
    TF_ERROR = 102
    INVALID_PATH = 103
    FAILED_TO_MAKE_PROGRESS = 105
    NO_VALID_CONTROL = 106


@dataclass
class Goal:
    frame: str
    points: Array
    """(n, 2) metres; the last is the goal itself."""
    heading: float | None = None
    needs_route: bool = False
    """Whether it is a bare pose, to which the node plans a route if it has a map."""
    on_end: Callable[[str, Code, str], None] | None = None
    """An action's goal is told the status that it ended in, the code and the reason."""

    def fault(self) -> str | None:
        if not len(self.points):
            return "the path is empty"
        if not (np.abs(self.points) < 1e8).all():
            return "the goal holds a NaN or an infinity"
        return None if self.frame else "the goal's header has no frame_id"

    def seen_from(self, pose: Pose) -> tuple[Array, float | None]:
        """The points and the heading in another frame, in which the goal's own stands at `pose`."""
        return place(self.points, pose), None if self.heading is None else self.heading + pose[2]

    def move_to(self, frame: str, pose: Pose) -> None:
        self.frame, (self.points, self.heading) = frame, self.seen_from(pose)


class Progress:
    def __init__(self, now: float) -> None:
        self.moved_at = now
        """When the robot last parked or moved half a metre, which is how Nav2 judges progress."""
        self.gained_at = now
        """When it last got that much farther along its route. One that paces before a shut door does not."""
        self._place: tuple[float, float] | None = None
        self._to_go, self._parked = -math.inf, False

    def note(self, now: float, place: tuple[float, float], to_go: float, parked: bool) -> None:
        self._place = self._place or place
        if math.dist(place, self._place) > _PROGRESS_M or (parked and not self._parked):
            self.moved_at, self._place, self._parked = now, place, parked
        if not self._to_go - _PROGRESS_M < to_go < self._to_go + _DETOUR_M:
            self.gained_at, self._to_go = now, to_go
