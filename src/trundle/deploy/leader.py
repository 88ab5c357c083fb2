"""Which of the tracked people is the one to follow, and when that is no longer sure.

Places and velocities are complex numbers, in the frame of the tracks.
"""

import cmath
import math
from typing import NamedTuple

from trundle.deploy.follow import Sighting
from trundle.deploy.odometer import Pose
from trundle.sensors.people.tracks import PERSON, SLOTS, Tracks

__all__ = ["Leader"]

_FRONT_M, _FRONT_RAD, _NEAR_M = 3.0, 0.6, 0.7
_SURE, _DOUBT = 0.9, 0.3  # The chances that someone is the leader at which the robot follows them, and stops.
_BREAK_S, _LEAP_M = 0.05, 0.35  # A track that is unseen for longer, or leaps farther, may have changed hands.
_SMOOTH_S = 0.3
_SETTLE_S = 0.4  # A new track's velocity takes this long to tell.
_SAME_TRACK = 1.5  # How much it counts that the tracker has kept an id through a short gap.
_TAG_S = 1.0
_CROWD_S = 15.0
# Newcomers to a square metre: in any place, more for each stranger lately seen, and things that only look like people.
_ANYONE, _EACH_STRANGER, _FURNITURE = 4e-4, 2e-3, 0.03


class _Seen(NamedTuple):
    time: float
    place: complex
    velocity: complex
    radius: float
    walks: bool


class Leader:
    """Keeps hold of one person. Call `update` with each scan's tracks, and stop the robot while `must_stop`."""

    status: str
    """"following"; "hidden", while the robot may go to look; or else "no leader", "unsure" or "lost"."""
    reason: str
    id: int
    """Of the leader's track, or 0."""

    def __init__(self, patience: float = 10.0) -> None:
        """A leader who is hidden for `patience` seconds is lost."""
        self.patience = patience
        self._time, self._pose = -math.inf, (0.0, 0.0, 0.0)
        self._present: dict[int, _Seen] = {}
        self._met: dict[int, float] = {}
        self.release()

    @property
    def must_stop(self) -> bool:
        return self.status not in ("following", "hidden")

    @property
    def place(self) -> tuple[float, float] | None:
        """Where the leader was last known to be."""
        return self._last and (self._last.place.real, self._last.place.imag)

    def release(self, status: str = "no leader", reason: str = "") -> None:
        self.status, self.reason, self.id = status, reason, 0
        self._last: _Seen | None = None
        self._last_id = 0
        self._gone: dict[int, _Seen] = {}  # Strangers who are out of sight.
        self._come: dict[int, _Seen] = {}  # Whoever came into sight while the leader was not.
        self._odds: dict[int, float] = {}
        self._passed = 0.0  # The odds that the leader was among those who came and went again.
        self._tag: tuple[float, complex] | None = None
        self._from_tag: dict[int, float] = {}

    def lock(self, at: tuple[float, float] | None = None) -> bool:
        """Take the person in front of the robot, or at a place, as of the last `update`. `reason` says why not."""
        costs = []
        for number, seen in self._present.items():
            if at:
                cost = 2.0 * abs(seen.place - complex(*at))
                fits = cost < 2.0 * _NEAR_M
            else:
                local = self._from_robot(seen.place)
                cost, fits = 0.5 * local.real + 1.5 * abs(local.imag), abs(local) < _FRONT_M
                fits &= abs(cmath.phase(local)) < _FRONT_RAD
            if fits:
                costs.append((cost + (0.0 if seen.walks else 0.35), number))
        costs.sort()
        if not costs:
            self.release(reason="nobody is at that place" if at else f"nobody stands within {_FRONT_M:g} m in front")
        elif len(costs) > 1 and costs[1][0] < costs[0][0] + 0.25:
            self.release("unsure", "two people are equally well placed; stand alone, straight ahead")
        else:
            self.release()
            self._take(costs[0][1], "")
        return self.id != 0

    def hint(self, time: float, x: float, y: float) -> None:
        """Where a tag or a camera put the leader at `time`. It outweighs all else, and needs no `lock`."""
        if not math.isfinite(time + x + y):
            return
        self._tag, offs = (time, complex(x, y)), self._from_tag
        self._from_tag = {}
        for number, seen in self._present.items():
            off = abs(seen.place + (time - seen.time) * seen.velocity - self._tag[1]) + (0.0 if seen.walks else 0.3)
            self._from_tag[number] = 0.7 * offs.get(number, off) + 0.3 * off
        ranked = [*sorted((off, number) for number, off in self._from_tag.items()), (math.inf, 0), (math.inf, 0)]
        if ranked[0][0] < _NEAR_M and ranked[1][0] > ranked[0][0] + 0.25:
            self._take(ranked[0][1], self.reason if ranked[0][1] == self.id else "by the tag")
        elif self._from_tag.get(self.id, math.inf) > _NEAR_M + 0.3:
            self.id, self._last_id, self._come = 0, 0, {}
            self._last = _Seen(time, self._tag[1], 0j, 0.0, True)

    def update(self, tracks: Tracks, time: float, pose: Pose) -> Sighting | None:
        """The leader as seen from the robot, whose x, y and heading at the tracks' `time` are `pose`."""
        if time < self._time:
            self._present, self._met = {}, {}
            self.release(*(("lost", "the clock ran back") if self._last else ()))
        if time != self._time:
            self._time, self._pose = time, pose
            self._note(tracks)
            if self._last and not self.id:
                self._search(self._last)
        if self.id in self._present:
            self._last = self._blend(self._present[self.id])
            return self._sighting(self._last.time, self._last.place)
        if self._tag and time - self._tag[0] <= _TAG_S:
            self.status, self.reason = "following", "by the tag"
            return self._sighting(*self._tag)
        return None

    def _from_robot(self, place: complex) -> complex:
        return (place - complex(*self._pose[:2])) * cmath.exp(-1j * self._pose[2])

    def _sighting(self, time: float, place: complex) -> Sighting:
        local = self._from_robot(place)
        return Sighting(time, local.real, local.imag)

    def _take(self, number: int, reason: str) -> None:
        self.status, self.reason, self.id, self._come = "following", reason, number, {}
        self._last = self._blend(self._present[number])
        self._last_id, self._odds, self._passed = number, {}, 0.0
        self._met.pop(number, None)
        self._gone.pop(number, None)

    def _blend(self, seen: _Seen) -> _Seen:
        """With the radius averaged over the last seconds."""
        if not (self._last and self._last.radius):
            return seen
        share = min(max(seen.time - self._last.time, 0.0), 0.1) / 2.0
        return seen._replace(radius=self._last.radius + share * (seen.radius - self._last.radius))

    def _note(self, tracks: Tracks) -> None:
        """Who has gone out of sight, and who has come into it."""
        now, before, self._present = self._time, self._present, {}
        unbroken = set()
        for slot in range(SLOTS):
            if not (number := tracks.id[slot]):
                continue
            old, unseen = before.get(number), tracks.unseen[slot]
            if unseen:
                if old and unseen <= _BREAK_S:
                    self._present[number] = old
                    unbroken.add(number)
                continue
            place, velocity = complex(tracks.x[slot], tracks.y[slot]), complex(tracks.vx[slot], tracks.vy[slot])
            seen = self._present[number] = _Seen(now, place, velocity, tracks.radius[slot], tracks.sure[slot] >= PERSON)
            if old and abs(place - old.place - (now - old.time) * old.velocity) < _LEAP_M + 2.0 * (now - old.time) * (
                not old.walks
            ):
                unbroken.add(number)
                if old.walks:  # A velocity is at its worst just as someone goes out of sight.
                    share = min((now - old.time) / _SMOOTH_S, 1.0)
                    self._present[number] = seen._replace(velocity=old.velocity + share * (velocity - old.velocity))
            if seen.walks and number != self.id and number not in self._come:
                self._met[number] = now
        for number, old in before.items():
            if number in unbroken:
                continue
            if number == self.id:
                self.id = 0
            elif self._come.pop(number, None) is None and old.walks:
                self._gone[number] = old
        for number in self._present.keys() - unbroken:
            if self.id:
                self._account_for(number, self._present[number])
            elif self._last:
                self._come[number] = self._present[number]
                self._met.pop(number, None)
        self._gone = {number: seen for number, seen in self._gone.items() if now - seen.time < self.patience}
        self._met = {number: time for number, time in self._met.items() if now - time < _CROWD_S}

    def _fits(self, number: int, first: _Seen) -> dict[int, float]:
        """The likelihood of a track's coming into sight, for each stranger who was out of it."""
        return {
            other: _likelihood(gone, first, other == number)
            for other, gone in self._gone.items()
            if gone.time < first.time
        }

    def _account_for(self, number: int, first: _Seen) -> None:
        """A stranger who has come back can no longer be taken for the leader."""
        fits = self._fits(number, first)
        if fits and fits[best := max(fits, key=fits.__getitem__)] > _FURNITURE:
            del self._gone[best]

    def _search(self, last: _Seen) -> None:
        """Weigh each who has come into sight as the leader, against their being anyone else."""
        self._passed += sum(chance for number, chance in self._odds.items() if number not in self._come)
        self._odds = odds = dict[int, float]()
        missing = self._time - last.time
        for number, first in list(self._come.items()):
            seen = self._present[number]
            if self._time - first.time <= _SETTLE_S or not first.walks:
                first = self._come[number] = first._replace(velocity=seen.velocity, walks=seen.walks)
            first = first._replace(radius=seen.radius)
            others = sum(self._fits(number, first).values())
            others += _ANYONE + _EACH_STRANGER * len(self._met) + (0.0 if first.walks else _FURNITURE)
            odds[number] = _likelihood(last, first, number == self._last_id) / others
            if odds[number] < 0.05 and first.walks and self._time - first.time > _SETTLE_S:
                self._account_for(number, first)
                del self._come[number], odds[number]
        best = max(odds, key=odds.__getitem__, default=0)
        total = 1.0 + self._passed + sum(odds.values())
        told = sum(
            odds[number]
            for number in odds
            if self._come[number].walks and self._time - self._come[number].time >= _SETTLE_S
        )
        if best and odds[best] / total >= _SURE:
            self._take(best, f"found again after {missing:.1f} s" if missing > 1.0 else "")
        elif missing > self.patience:
            self.release("lost", f"not seen for {self.patience:g} s")
        elif told / total >= _DOUBT:
            self.status, self.reason = "unsure", "someone in sight may or may not be the leader"
        else:
            self.status, self.reason = "hidden", ""


def _likelihood(last: _Seen, first: _Seen, same_track: bool) -> float:
    """For each square metre, that one who was `last` seen so should `first` be seen again so."""
    gap = max(first.time - last.time, 0.0)
    spread, went = 0.15 + 0.35 * gap, first.place - last.place
    onward = math.exp(-0.5 * (abs(went - gap * last.velocity) / spread) ** 2) / (math.tau * spread**2)
    # Or they have turned or stopped, and may be anywhere that they could walk to.
    reach = 0.4 + gap * max(1.2 * abs(last.velocity), 1.0)
    anywhere = 1.0 / (math.pi * reach**2) / (1.0 + min(abs(went) / reach, 10.0) ** 16)
    if first.walks:
        change = abs(first.velocity - last.velocity) / (0.35 + 0.3 * gap)
        onward *= 0.1 + 3.0 * math.exp(-0.5 * change**2)
        if abs(went) > 0.5 and abs(first.velocity) > 0.3:  # They would be walking away from where they were.
            anywhere *= 1.1 + 0.9 * math.cos(cmath.phase(first.velocity / went))
    elif gap > 1.0:
        anywhere = 0.0
    turned = min(0.1 + 0.15 * gap, 0.6)
    size = 0.1 + math.exp(-0.5 * ((first.radius - last.radius) / 0.04) ** 2) if last.radius else 1.0
    return (_SAME_TRACK if same_track and gap < 1.0 else 1.0) * size * ((1.0 - turned) * onward + turned * anywhere)
