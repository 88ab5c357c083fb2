"""Scan matching, in the place of the localisation that a robot with a map has, such as AMCL."""

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from trundle.core.geometry import compose, relative
from trundle.core.portable import Array
from trundle.deploy.messages import Odometry, Scan
from trundle.deploy.odometer import Pose
from trundle.worlds.occupancy import Grid

_POINTS, _ROUNDS = 180, 3
_ON_WALL_M = 0.05  # Returns much farther than this from the map's walls are clutter, and count for little.
_STIFFNESS = np.diag([20.0, 20.0, 50.0])  # Odometry's say in x, y and heading, as a number of returns.


class Localiser:
    """Follows a robot from a known start, with only its scans, its odometry and the map."""

    def __init__(self, grid: Grid, mount: Pose) -> None:
        blocked = (grid.room == 0).view(np.uint8)
        depth = cv2.distanceTransform(blocked, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) - 0.5 * blocked.astype(np.float32)
        self._distance = grid.clearance - depth * np.float32(grid.resolution)
        """Metres from each cell's centre to the nearest wall's face; negative inside."""
        self._grid, self._mount = grid, mount
        self.reset()

    def reset(self) -> None:
        """Take the next odometry's pose to be right."""
        self._last: tuple[Pose, Pose] | None = None

    def correct(self, scan: Scan, odometry: Odometry) -> Odometry:
        """The odometry, with its pose in the map's frame."""
        reckoned = pose = odometry[1:4]
        if self._last:
            pose = compose(self._last[1], relative(reckoned, self._last[0]))
        ranges = np.asarray(scan.ranges, float)
        beams = np.flatnonzero(np.isfinite(ranges))
        beams = beams[:: max(len(beams) // _POINTS, 1)]
        pose = self._match(pose, ranges[beams], scan.angle_min + scan.angle_increment * beams)
        self._last = reckoned, pose
        return odometry._replace(x=pose[0], y=pose[1], heading=pose[2])

    def _match(self, guess: Pose, ranges: Array, angles: Array) -> Pose:
        """Gauss-Newton steps that put the returns on the walls, held back by the guess."""
        (x, y, heading), nudge = guess, 0.25 * self._grid.resolution
        for _ in range(_ROUNDS):
            from_x, from_y, facing = compose((x, y, heading), self._mount)
            xs, ys = from_x + ranges * np.cos(facing + angles), from_y + ranges * np.sin(facing + angles)
            errors = self._at(xs, ys)
            east, north = (self._at(xs + nudge, ys) - errors) / nudge, (self._at(xs, ys + nudge) - errors) / nudge
            jacobian = np.column_stack([east, north, north * (xs - x) - east * (ys - y)])
            weighted = jacobian.T / (1.0 + (errors / _ON_WALL_M) ** 2) ** 2
            pull = weighted @ errors + _STIFFNESS @ np.subtract((x, y, heading), guess)
            x, y, heading = ((x, y, heading) - np.linalg.solve(weighted @ jacobian + _STIFFNESS, pull)).tolist()
        return x, y, heading

    def _at(self, xs: Array, ys: Array) -> Array:
        grid = self._grid
        east, north = (xs - grid.x) / grid.resolution, (ys - grid.y) / grid.resolution
        cells = [grid.cos * north - grid.sin * east - 0.5, grid.cos * east + grid.sin * north - 0.5]
        return map_coordinates(self._distance, cells, float, order=1, mode="nearest")
