"""Keeps a route to one goal up to date, with the planner's work spread between commands."""

from collections.abc import Generator

import numpy as np

from trundle.core.portable import Array
from trundle.deploy.mask import Mask
from trundle.deploy.ros2.planner import NoRouteError, Point, plan

_REPLAN_S = 1.0
_MOST_SEEN = 20_000


class Router:
    def __init__(self, frame: str, goal: Point, clearance: float) -> None:
        self.frame, self.goal, self._clearance = frame, goal, clearance
        self._work: Generator[None, None, None] | None = None
        self._started = -np.inf
        self._seen = np.zeros((0, 2))
        self.route: Array | None = None
        """(n, 2) points in the map's frame."""
        self.failure: str | None = None
        """Why the last search found none."""

    def avoid(self, points: Array) -> None:
        """Plan round these (n, 2) points too, for as long as there is a way round."""
        self._seen = np.vstack([self._seen, points])[-_MOST_SEEN:]

    def renew(self, now: float, walls: Mask, start: Point, keep_out: Mask | None) -> None:
        """Start a search, if one is due."""
        if self._work is None and abs(now - self._started) >= _REPLAN_S - 1e-6:
            self._work, self._started = self._search(walls, start, keep_out), now

    def think(self) -> bool:
        """Do about a millisecond of the search. False if none is under way."""
        if self._work is not None and next(self._work, True):
            self._work = None
        return self._work is not None

    def _search(self, walls: Mask, start: Point, keep_out: Mask | None) -> Generator[None, None, None]:
        try:
            self.route = yield from plan(walls, start, self.goal, self._clearance, keep_out, self._seen)
            self.failure = None
        except NoRouteError as error:
            if len(self._seen):  # What was in the way may have gone; the robot goes to look.
                self._seen = self._seen[:0]
                yield from self._search(walls, start, keep_out)
            else:
                self.route, self.failure = None, str(error)
