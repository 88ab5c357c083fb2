"""The people tracker on a robot: scans go in, with or without odometry, and people's tracks come out."""

import cmath
import math

import numpy as np

from trundle.core import records
from trundle.core.geometry import compose, norm, relative
from trundle.core.portable import Array
from trundle.deploy.messages import Scan
from trundle.sensors import matching
from trundle.sensors.matching import Pose, Shape
from trundle.sensors.people import state, tracker
from trundle.sensors.people.tracks import SLOTS, Tracks, is_person

__all__ = ["PeopleTracker", "Scan", "is_person"]

_ORIGIN = (0.0, 0.0, 0.0)
_GAP_S = 2.0  # After this long without a scan, nothing that was known holds.
_MATCH_S = 0.07  # A quicker scanner's scans are laid on one this old, since each match adds its own error.
_SLIP = 0.15  # Of odometry, as a share of the motion.
_STRAIGHT = 0.25  # rad/s. Wheels slip in turns, and under this rate they are trusted as they are.
_MATCHED_BEAMS = 600
_FOLLOWS_S, _COASTS_S = 0.12, 0.7  # In which the expected motion follows what is found, and fades when nothing is.
_SPEED, _TURN_RATE = 6.0, 12.0  # Odometry that moves faster has leapt.
_ACCELERATION, _TURN_ACCELERATION = 3.0, 4.0


class PeopleTracker:
    """Finds and follows the people in a 2D lidar's scans."""

    tracks: Tracks
    """As `update` last returned them."""
    pose: Pose
    """The scanner's x, y and yaw at the last scan, in the frame of `tracks`."""
    time: float
    """That scan's stamp."""

    def __init__(self, upside_down: bool = False) -> None:
        self._sense = -1.0 if upside_down else 1.0
        self._state = state.plain()
        tracker.reset(self._state)
        self._layout: tuple[float, float, int] | None = None
        self.pose = _ORIGIN
        self.reset()

    def reset(self) -> None:
        """Forget everyone. Their ids are not given again."""
        last_id = self._state.last_id
        tracker.reset(self._state)
        self._state.last_id, self.tracks, self.time = last_id, records.plain(Tracks), -math.inf
        self._own = _ORIGIN  # The pose by matched scans, in whose frame the tracker works.
        self._rates = _ORIGIN
        self._given: Pose | None = None
        self._key: tuple[float, Pose, Shape] | None = None
        self._matched, self._known = False, 1.0  # The share of late scans in which the motion was known.

    def update(self, scan: Scan, pose: Pose | None = None) -> Tracks:
        """The tracks at the scan's time, in the frame of `pose`: the scanner's x, y and yaw by odometry at that time.

        With no pose, the motion is found from the scans alone. A scan that has been given before, or whose angles,
        limits or stamp make no sense, changes nothing.
        """
        scan = Scan(*(float(value) for value in scan[:5]), ranges := np.asarray(scan.ranges, float).ravel())  # type: ignore[call-arg]
        sound = math.isfinite(scan.time + scan.angle_min + scan.range_min) and scan.range_max > max(scan.range_min, 0.0)
        if not (sound and len(ranges) > 8 and 1e-5 < abs(scan.angle_increment) < 0.2) or scan.time == self.time:
            return self.tracks
        layout = (scan.angle_min, scan.angle_increment, len(ranges))
        if not 0.0 < scan.time - self.time < _GAP_S:
            self.reset()
        dt, reach = scan.time - self.time if self.time > -math.inf else 0.1, min(scan.range_max, 100.0)
        ranges = self._arrange(layout, np.where(ranges >= max(scan.range_min, 0.01), np.minimum(ranges, reach), reach))
        given = (
            (float(pose[0]), float(pose[1]), float(pose[2])) if pose is not None and np.isfinite(pose).all() else None
        )
        last = self._own
        self._locate(scan.time, dt, ranges, reach, given)
        tracker.step(self._state, dt, self._own, self._first, self._spacing, ranges.tolist(), reach)
        self.pose = given or compose(self.pose, relative(self._own, last))
        self.time, self._given, self.tracks = scan.time, given, self._in_given_frame()
        return self.tracks

    def _arrange(self, layout: tuple[float, float, int], ranges: Array) -> Array:
        """The readings on the first scan's beams, anticlockwise. Some drivers change their number with every turn."""
        first, spacing, count = self._sense * layout[0], self._sense * layout[1], layout[2]
        if spacing < 0.0:
            first, spacing, ranges = first + spacing * (count - 1), -spacing, ranges[::-1]
        if self.time == -math.inf:
            self._layout, self._first, self._spacing = layout, first, spacing
            self._angles = first + spacing * np.arange(min(count, round(math.tau / spacing)))
            self._directions = np.exp(1j * self._angles)
        if layout == self._layout:
            return ranges[: len(self._angles)]
        beams = ((self._angles - first + spacing / 2) % math.tau / spacing).astype(int)
        return np.append(ranges, np.inf)[np.minimum(beams, count)]

    def _locate(self, time: float, dt: float, ranges: Array, reach: float, given: Pose | None) -> None:
        """Move on by odometry, or else as before, and mend that by the scan."""
        last, moved = self._own, relative(given, self._given) if given and self._given else None
        if moved and (norm(*moved[:2]) > _SPEED * dt + 0.1 or abs(moved[2]) > _TURN_RATE * dt + 0.1):
            moved = None
        self._own = compose(last, moved or (dt * self._rates[0], dt * self._rates[1], dt * self._rates[2]))
        shape = None
        if not moved or abs(moved[2]) > _STRAIGHT * dt:
            stride = max(len(ranges) // _MATCHED_BEAMS, 1)
            directions, spacing = self._directions[::stride], stride * self._spacing
            shape = matching.outline(directions, ranges[::stride], spacing, reach, self._people(dt))
        found = shape and self._match(time, shape, moved is not None)
        self._own, self._matched = found or self._own, found is not None
        self._known += min(dt / _COASTS_S, 1.0) * (bool(found or moved) - self._known)
        self._state.adrift = self._known < 0.7
        step, lag = (relative(self._own, last), _FOLLOWS_S) if found or moved else (_ORIGIN, _COASTS_S)
        x, y, turn = (old + min(dt / lag, 1.0) * (new / dt - old) for old, new in zip(self._rates, step, strict=True))
        self._rates = x, y, turn
        if not (found and self._key and time - self._key[0] < _MATCH_S):
            self._key = shape and (time, self._own, shape)

    def _match(self, time: float, shape: Shape, by_odometry: bool) -> Pose | None:
        if not self._key:
            return None
        since, origin, old = self._key
        guess, elapsed = relative(self._own, origin), time - since
        if by_odometry:
            run, turn = norm(*guess[:2]), abs(guess[2])
            doubt, rounds = (_SLIP * (run + 0.2 * turn) + 1e-3, _SLIP * (turn + 0.1 * run) + 1e-3), 2
        else:
            blind, square = 0.0 if self._matched else 0.5 * elapsed, 0.5 * elapsed**2
            doubt, rounds = (_ACCELERATION * square + 0.005 + blind, _TURN_ACCELERATION * square + 0.01 + blind), 5
            guess = (*guess[:2], matching.best_turn(old, shape, guess, min(3.0 * elapsed, 0.6)))
        found = matching.match(old, shape, guess, doubt, rounds)
        return found and compose(origin, found)

    def _people(self, dt: float) -> Array:
        """Where they should be by now, as complex numbers in the scanner's frame."""
        own = self._state.tracks
        places = [
            complex(own.x[slot] + dt * own.vx[slot], own.y[slot] + dt * own.vy[slot])
            for slot in range(SLOTS)
            if is_person(own, slot)
        ]
        return (np.array(places, complex) - complex(*self._own[:2])) * cmath.exp(-1j * self._own[2])

    def _in_given_frame(self) -> Tracks:
        own, tracks, turn = self._state.tracks, records.plain(Tracks), cmath.exp(1j * (self.pose[2] - self._own[2]))
        offset = complex(*self.pose[:2]) - turn * complex(*self._own[:2])
        for slot in range(SLOTS):
            if own.id[slot]:
                place, velocity = (
                    offset + turn * complex(own.x[slot], own.y[slot]),
                    turn * complex(own.vx[slot], own.vy[slot]),
                )
                tracks.x[slot], tracks.y[slot] = place.real, place.imag
                tracks.vx[slot], tracks.vy[slot] = velocity.real, velocity.imag
        tracks.id, tracks.radius, tracks.unseen, tracks.sure = own.id[:], own.radius[:], own.unseen[:], own.sure[:]
        return tracks
