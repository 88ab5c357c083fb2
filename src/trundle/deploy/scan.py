"""Any laser scanner's readings, as the guard's sectors and as the beams that a policy was trained on."""

import math
from typing import NamedTuple

import numpy as np

from trundle.control.outline import COS, EMPTY, HIT, SECTORS, SIN, TOO_CLOSE, UNSEEN, slice_beams
from trundle.core.errors import UserError
from trundle.core.geometry import compose
from trundle.core.portable import Array
from trundle.deploy.messages import Scan
from trundle.robots.spec import RobotSpec
from trundle.sensors.spec import LidarSpec

_LEAST_USABLE = 0.1  # With a smaller share of usable readings, the scanner is taken to be faulty.
_LEAST_COVERED = 0.97
_OWN_BODY_M = 0.03
_NEAREST_M = 1e-3  # At 0 a reading would lose its direction.
_NARROW = 4  # Sectors. A failed stretch this short is a post of the robot's, or a dark patch of wall.
# Failed readings are open space between returns at the end of the range, or between the far ends of a corridor's walls.
_FADING, _RECEDING = 0.9, 0.4


class Sweep(NamedTuple):
    """One scan in the robot's frame. The first four are (SECTORS,), each for its sector's nearest reading."""

    x: Array
    y: Array
    distance: Array
    """Metres from the scanner, and `range_max` where nothing was measured."""
    kind: Array
    """As in `control.outline`."""
    points: tuple[Array, Array]
    """The x and y of every return."""


class Scanner:
    """A real scanner on the robot. It need not stand where the policy's did, nor have its beams."""

    def __init__(
        self, robot: RobotSpec, lidar: LidarSpec, mount: tuple[float, float, float] | None, upside_down: bool
    ) -> None:
        """`lidar` is the policy's. `mount` is the real scanner's x, y and yaw; by default there, facing forward."""
        if mount is not None and not (np.shape(mount) == (3,) and np.isfinite(mount).all()):
            raise UserError(f"The scanner's mount cannot be {mount}; give its x and y in metres, and yaw in radians.")
        self._body, self._lidar, self._sense = robot, lidar, -1.0 if upside_down else 1.0
        self._angles, self._spacing = lidar.bearings(), min(lidar.field, math.tau) / lidar.beams
        self.x, self.y, self._yaw = (*lidar.mount[:2], 0.0) if mount is None else map(float, mount)
        self._layout: tuple[float, float, int] | None = None
        self.field = np.zeros(SECTORS, bool)
        """The sectors that its beams reach."""

    def _beam_at(self, bearings: Array) -> Array:
        """The policy's beam nearest to each bearing; one past the last for a bearing outside its field."""
        turns = (bearings - (self._angles[0] - self._spacing / 2)) * (1 / math.tau)
        turns -= np.floor(turns)
        return np.minimum((turns * (math.tau / self._spacing)).astype(np.intp), len(self._angles))

    def _lay_out(self, first: float, increment: float, count: int) -> None:
        bearings = self._yaw + self._sense * (first + increment * np.arange(count))
        slices = slice_beams(bearings, min(self._spacing, math.tau / SECTORS))
        covered = np.isin(np.arange(len(self._angles)), self._beam_at(np.arctan2(slices.sin, slices.cos))).mean()
        if covered < _LEAST_COVERED:
            raise UserError(
                f"The policy needs beams over {math.degrees(self._spacing * len(self._angles)):.0f}°, of which this "
                f"{math.degrees(min(abs(increment) * count, math.tau)):.0f}° scanner covers {covered:.0%}; check its "
                "mount, or train a policy with its field of view."
            )
        counts = np.bincount(slices.sector, minlength=SECTORS)
        # Row by row, the slices of each sector. Short rows are padded with one past the last slice.
        self._table = np.full((SECTORS, counts.max()), len(slices.beam))
        self._table[np.arange(counts.max()) < counts[:, None]] = np.argsort(slices.sector, kind="stable")
        self._layout, self._slices, self.field = (first, increment, count), slices, counts > 0

    def read(self, scan: Scan) -> Sweep | None:
        """None for a faulty scan.

        As REP 117 has it, +inf is no return, -inf is too close to measure, and NaN or a reading under
        `range_min`, such as 0, is a failure. A reading of `range_max` or more is no return.
        """
        readings, least = np.asarray(scan.ranges, float).ravel(), max(scan.range_min, _NEAREST_M)
        usable = (readings == -np.inf) | (readings >= least)
        sound = math.isfinite(scan.angle_min + scan.range_min) and 0 < abs(scan.angle_increment) < math.pi
        if not (sound and scan.range_max > least and np.count_nonzero(usable) > max(_LEAST_USABLE * len(readings), 1)):
            return None
        if self._layout != (layout := (scan.angle_min, scan.angle_increment, len(readings))):
            self._lay_out(*layout)
        slices, far = self._slices, min(scan.range_max, 1e3)
        readings = np.where(usable, readings, np.inf)[slices.beam]
        too_close, distance = readings < 0.0, np.minimum(np.maximum(readings, least), far)
        x, y = self.x + distance * slices.cos, self.y + distance * slices.sin
        usable = usable[slices.beam] & (too_close | ~self._within_body(x, y))
        returned = usable & (distance < far)
        order = np.append(np.where(usable, np.maximum(readings.clip(max=far), 0.0), np.inf), np.inf)
        nearest = self._table[np.arange(SECTORS), order[self._table].argmin(axis=1)]
        known, nearest = order[nearest] < np.inf, np.minimum(nearest, len(x) - 1)
        kind = np.where(too_close[nearest], TOO_CLOSE, np.where(returned[nearest], HIT, EMPTY)) * known
        sweep = Sweep(x[nearest], y[nearest], distance[nearest], kind, (x[returned], y[returned]))
        if not known.all():
            self._fill(sweep, far)
        return sweep

    def _within_body(self, x: Array, y: Array) -> Array:
        body = self._body
        if body.radius:
            return x * x + y * y < max(body.radius - _OWN_BODY_M, 0.0) ** 2
        return (np.abs(x) < body.half_length - _OWN_BODY_M) & (np.abs(y) < body.half_width - _OWN_BODY_M)

    def _fill(self, sweep: Sweep, far: float) -> None:
        """Give sectors with no reading a place: that of their neighbours, if those can speak for them."""
        (known,), (unknown,) = sweep.kind.nonzero(), (sweep.kind == UNSEEN).nonzero()
        sweep.distance[unknown] = far
        if len(known):
            following = np.searchsorted(known, unknown)
            before, after = known[following - 1], known[following % len(known)]
            beside = np.minimum(sweep.distance[before], sweep.distance[after])
            inner = np.maximum(sweep.distance[before - 3], sweep.distance[(after + 3) % SECTORS])
            fading = (beside > _FADING * far) | ((beside > _RECEDING * far) & (inner < 0.85 * beside))
            fading &= (sweep.kind[before] == HIT) & (sweep.kind[after] == HIT)
            bridged = self.field[unknown] & (((after - before - 1) % SECTORS <= _NARROW) | fading)
            sweep.distance[unknown[bridged]], sweep.kind[unknown[bridged]] = beside[bridged], EMPTY
        distance = sweep.distance[unknown]
        sweep.x[unknown], sweep.y[unknown] = self.x + distance * COS[unknown], self.y + distance * SIN[unknown]

    def beams(self, sweep: Sweep, pose: tuple[float, float, float]) -> Array:
        """(beams,) float32 metres that the policy's lidar would read from `pose`, or its full range."""
        from_x, from_y, heading = compose(pose, (*self._lidar.mount[:2], 0.0))
        x, y = sweep.points[0] - from_x, sweep.points[1] - from_y
        ranges = np.full(len(self._angles) + 1, self._lidar.max_range)  # The last takes what is outside the field.
        np.minimum.at(ranges, self._beam_at(np.arctan2(y, x) - heading), np.sqrt(x * x + y * y))
        return ranges[:-1].astype(np.float32)
