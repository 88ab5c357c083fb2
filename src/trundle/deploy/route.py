"""A robot's place along the path that it was given."""

import math

import numpy as np

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.tasks.navigate import senses

_SAME_GOAL_M = 0.1
_AS_NEAR_M = 0.3


class Route:
    def __init__(self, path: Array, x: float, y: float, before: "Route | None") -> None:
        """Join `path`, (n, 2), near (x, y). A path that is planned anew to the same goal goes on from `before`."""
        self.path, self.goal = path, (float(path[-1, 0]), float(path[-1, 1]))
        self.points = path.data
        """The path as a memoryview, which plain Python indexes faster than an array."""
        steps = np.diff(path, axis=0)
        self._to_go = np.append(np.hypot(*steps.T)[::-1].cumsum()[::-1], 0.0)
        self.goes_on = before is not None and math.dist(before.goal, self.goal) < _SAME_GOAL_M
        self.at = 0.0
        """A place, as `senses.track` counts them."""
        if len(steps):
            starts = path[:-1] - (x, y)
            shares = np.clip(-(starts * steps).sum(axis=1) / ((steps * steps).sum(axis=1) + 1e-18), 0.0, 1.0)
            distances = np.hypot(*(starts + shares[:, None] * steps).T)
            # A loop passes the robot more than once: take the first pass, or the one that it was on.
            (near,) = (distances < distances.min() + _AS_NEAR_M).nonzero()
            passes = [run[distances[run].argmin()] for run in np.split(near, (np.diff(near) > 1).nonzero()[0] + 1)]
            places = [float(index + shares[index]) for index in passes]
            self.at = places[0]
            if before is not None and self.goes_on:
                self.at = min(places, key=lambda place: abs(self._left_at(place) - before.left))

    def _left_at(self, place: float) -> float:
        index = min(int(place), len(self._to_go) - 1)
        here, following = self._to_go[index], self._to_go[min(index + 1, len(self._to_go) - 1)]
        return float(here + (place - index) * (following - here))

    @property
    def left(self) -> float:
        """Metres of path beyond the robot's place."""
        return self._left_at(self.at)

    def track(self, x: float, y: float, window: float) -> None:
        self.at = senses.track(self.points, self.at, x, y, window)


def as_path(goal: object) -> Array:
    """(n, 2) points, of which there may be none."""
    try:
        path = np.array(() if goal is None else goal, float, ndmin=2)
    except (TypeError, ValueError):
        raise UserError("The goal is not made of numbers; give (x, y), or a path of (n, 2) points.") from None
    if path.size and (path.ndim != 2 or path.shape[1] != 2):
        raise UserError(f"The goal has shape {path.shape}; give (x, y), or a path of (n, 2) points.")
    return path
