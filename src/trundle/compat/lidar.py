"""A lidar among Shapely obstacles that can move."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from shapely import affinity

from trundle.core.errors import UserError
from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.core.settings import build
from trundle.sensors import rays
from trundle.worlds.obstacles import Obstacles


@kernel
def _scan(parts: Array, x: float, y: float, yaw: float, beams: Array, reach: float, ranges: Array) -> bool:
    return rays.scan_shapes(parts, x, y, yaw, beams, reach, ranges)


@lru_cache(maxsize=4096)
def _parts(obstacle: shapely.Geometry) -> Array:
    return build(Obstacles, {"wkt": [obstacle.wkt]}).parts()


class LidarModel:
    """`num_angle` beams over `scan_angle` degrees, from right to left. x is east and y north."""

    def __init__(self, max_range: float = 500.0, scan_angle: float = 128.0, num_angle: int = 128) -> None:
        if not (max_range > 0 and 0 < scan_angle <= 360 and num_angle >= 1):
            raise UserError("A lidar needs a max_range over 0, a scan_angle from 0 to 360 and at least one beam.")
        self.max_range, self.scan_angle, self.num_angle = float(max_range), float(scan_angle), int(num_angle)
        self._angles = np.radians(np.linspace(-scan_angle / 2, scan_angle / 2, self.num_angle))
        self._beams = rays.fan(self._angles)
        self.obstacles: list[shapely.Geometry] = []
        self._intensities: list[int] = []

    def add_obstacles(self, obstacles: Any, intensities: int | Sequence[int] = 255) -> None:
        """One geometry or a list, with one intensity for all or one for each."""
        new = list(obstacles) if np.iterable(obstacles) else [obstacles]
        if np.size(intensities) not in (1, len(new)):
            raise UserError(f"There are {len(new)} obstacles and {np.size(intensities)} intensities; give one each.")
        for obstacle in new:
            if not isinstance(obstacle, shapely.Geometry):
                raise UserError(f"An obstacle cannot be a {type(obstacle).__name__}; give Shapely geometry.")
            _parts(obstacle)  # Refuses a shape that is not valid.
        self.obstacles += new
        self._intensities += np.broadcast_to(intensities, len(new)).tolist()

    def move_obstacle(self, index: int, dx: float, dy: float, drot: float = 0.0) -> None:
        """`drot` is radians counter-clockwise, about the centre of the obstacle's bounding box."""
        self.obstacles[index] = affinity.translate(
            affinity.rotate(self.obstacles[index], drot, use_radians=True), dx, dy
        )

    def scan(self, x: float, y: float, yaw: float, mode: int = 0) -> Any:
        """(3, beams) rows of angle from `yaw`, distance and intensity. `mode=1` adds a list of the [x, y] hit.

        A miss has distance -1. From inside an obstacle, all distances are 0.
        """
        ranges, intensities = np.full(self.num_angle, self.max_range, np.float32), np.zeros(self.num_angle)
        for obstacle, intensity in zip(self.obstacles, self._intensities, strict=True):
            before = ranges.copy()
            if _scan(_parts(obstacle), float(x), float(y), float(yaw), self._beams, self.max_range, ranges):
                ranges[:] = intensities[:] = 0
                break
            intensities[ranges < before] = intensity
        distances = np.where(ranges < np.float32(self.max_range), ranges, -1.0)
        data = np.array([self._angles, distances, intensities])
        if not mode:
            return data
        hits = np.column_stack([x + distances * np.cos(yaw + self._angles), y + distances * np.sin(yaw + self._angles)])
        return data, hits[distances > 0].tolist()
