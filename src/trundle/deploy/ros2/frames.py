"""The tree of frames that `/tf` and `/tf_static` describe, for a robot on a flat floor."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from trundle.core.portable import Array
from trundle.deploy.odometer import Pose

Quaternion = tuple[float, float, float, float]
"""x, y, z and w."""

_KEPT = 50  # Transforms of each frame: enough to match TF to a reading that came later.


class NoTransformError(LookupError):
    pass


class Placement(NamedTuple):
    """Where one frame stands in another."""

    pose: Pose
    upside_down: bool
    time: float
    """The stamp of the oldest transform on the way; inf if all are static."""


def rotation(quaternion: Quaternion) -> Array | None:
    """The (3, 3) matrix, or None for a quaternion of zeros or NaN."""
    length = math.hypot(*quaternion)
    if not 1e-6 < length < math.inf:
        return None
    x, y, z, w = (part / length for part in quaternion)
    cross = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])
    return np.eye(3) + 2.0 * (w * cross + cross @ cross)


def yaw(quaternion: Quaternion) -> float | None:
    matrix = rotation(quaternion)
    return None if matrix is None else math.atan2(matrix[1, 0], matrix[0, 0])


class _Link(NamedTuple):
    time: float
    parent: str
    shift: tuple[float, float, float]
    quaternion: Quaternion


class Frames:
    def __init__(self) -> None:
        self._links: dict[str, deque[_Link]] = {}

    def add(
        self, parent: str, child: str, shift: tuple[float, float, float], quaternion: Quaternion, time: float = math.inf
    ) -> None:
        """Without a `time`, the transform is static. One that is no rigid motion is dropped, as tf2 does."""
        if math.isfinite(sum(shift)) and 0.5 < math.hypot(*quaternion) < 1.5:
            links = self._links.setdefault(child, deque(maxlen=_KEPT))
            if links and (time <= links[-1].time or time == math.inf):
                links.clear()
            links.append(_Link(time, parent, shift, quaternion))

    def forget_moving(self) -> None:
        """Keep the static transforms alone: nobody sends those again."""
        self._links = {child: links for child, links in self._links.items() if links[-1].time == math.inf}

    def look_up(self, parent: str, child: str, time: float = math.inf) -> Placement:
        """Where `child` stands in `parent`, by the transforms nearest to `time`, or the newest."""
        above_parent, above_child = self._ancestry(parent), self._ancestry(child)
        shared = next((frame for frame in above_child if frame in above_parent), None)
        if shared is None:
            raise NoTransformError(f"TF does not link '{parent}' to '{child}'")
        parent_matrix, parent_time = self._compose(above_parent[: above_parent.index(shared)], time)
        child_matrix, child_time = self._compose(above_child[: above_child.index(shared)], time)
        turn = parent_matrix[:3, :3].T @ child_matrix[:3, :3]
        x, y, _ = (parent_matrix[:3, :3].T @ (child_matrix[:3, 3] - parent_matrix[:3, 3])).tolist()
        return Placement((x, y, math.atan2(turn[1, 0], turn[0, 0])), bool(turn[2, 2] < 0), min(parent_time, child_time))

    def rides_on(self, frame: str, base: str, fixed: str) -> bool:
        """Whether `frame` is on the robot: it hangs from the same child of the `fixed` frame as `base` does."""
        body = self._ancestry(base)
        return fixed in body and not set(body[: body.index(fixed)]).isdisjoint(self._ancestry(frame))

    def _ancestry(self, frame: str) -> list[str]:
        """The frame, its parent and so on. A loop ends where it closes."""
        chain = [frame]
        while chain[-1] in self._links and (parent := self._links[chain[-1]][-1].parent) not in chain:
            chain.append(parent)
        return chain

    def _compose(self, chain: list[str], time: float) -> tuple[Array, float]:
        """The (4, 4) transform up a chain of frames, and its oldest stamp."""
        whole, oldest = np.eye(4), math.inf
        for frame in chain:
            links = self._links[frame]
            link = links[-1] if time >= links[-1].time else min(links, key=lambda link: abs(link.time - time))
            matrix = np.eye(4)
            matrix[:3, :3], matrix[:3, 3] = rotation(link.quaternion), link.shift
            whole, oldest = matrix @ whole, min(oldest, link.time)
        return whole, oldest
