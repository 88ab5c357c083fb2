"""Recorded crowds, replayed at their own timing. Their people cannot react to a robot."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trundle.core import records
from trundle.core.geometry import norm
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.worlds.crowds import bodies, steering
from trundle.worlds.crowds.batch import Surroundings, Watcher
from trundle.worlds.crowds.state import Person

RADIUS = 0.25
ON_TOP_M = 0.5
"""People appear at the edge of the picture. One who does so this near the robot's body counts once they are clear."""
_VACANT_S = 1.0  # That a row of `people` stays empty between two of them.


class Walks(NamedTuple):
    """People's tracks on one clock."""

    samples: Array
    """(n, 3) seconds, x and y: one person's after another's."""
    first: Array
    """(people + 1,) the row at which each one's begin."""
    slots: Array
    """(people,) a number that nobody else has at the same time."""

    @classmethod
    def of(cls, tracks: Sequence[Array]) -> "Walks":
        """From each person's samples."""
        tracks = sorted(tracks, key=lambda track: track[0, 0])
        taken: list[tuple[float, int]] = []
        slots = []
        for track in tracks:
            slots.append(heapq.heappop(taken)[1] if taken and taken[0][0] < track[0, 0] else len(taken))
            heapq.heappush(taken, (track[-1, 0] + _VACANT_S, slots[-1]))
        return cls(np.vstack(tracks), np.cumsum([0, *map(len, tracks)]), np.array(slots))

    @property
    def most_at_once(self) -> int:
        return int(self.slots.max()) + 1


@device
def _place(track: Array, time: float) -> tuple[float, float]:
    after = 1
    while after < len(track) - 1 and track[after, 0] < time:
        after += 1
    old, new = track[after - 1], track[after]
    share = min((time - old[0]) / (new[0] - old[0] + 1e-12), 1.0)
    return old[1] + share * (new[1] - old[1]), old[2] + share * (new[2] - old[2])


@kernel
def _show(
    worlds: Array, walks: Walks, clocks: Array, dt: float, robots: Array, reach: float, everyone: Array, parts: Array
) -> None:
    for world in worlds:
        people, time = everyone[world], clocks[world, 0]
        here = np.zeros(len(people), np.bool_)
        for walker in range(len(walks.slots)):
            if not walks.samples[walks.first[walker], 0] <= time <= walks.samples[walks.first[walker + 1] - 1, 0]:
                continue
            track, person = walks.samples[walks.first[walker] : walks.first[walker + 1]], people[walks.slots[walker]]
            (x, y), (old_x, old_y) = _place(track, time), _place(track, time - dt)
            if not person.present:
                if norm(x - robots[world, 0], y - robots[world, 1]) < reach + RADIUS + ON_TOP_M:
                    continue
                steering.place(person, x, y, np.arctan2(y - old_y, x - old_x), RADIUS, 0.0, False)
            person.x, person.y, person.vx, person.vy = x, y, (x - old_x) / dt, (y - old_y) / dt
            bodies.stride(person, dt)
            here[walks.slots[walker]] = True
        for slot in range(len(people)):
            people[slot].present = here[slot]
        bodies.outline(people, clocks[world, 1], parts[world])


class Replays:
    """In the place of `batch.Crowds`."""

    def __init__(self, walks: Walks, worlds: int, watcher: Watcher) -> None:
        self._walks, self._watcher, count = walks, watcher, walks.most_at_once
        self.people = records.zeros(Person, worlds * count).reshape(worlds, count)
        self.robots, self.rows = np.zeros((worlds, 2)), 2 * count
        self._clocks = np.zeros((worlds, 2))
        self.times = self._clocks[:, 0]
        """Each world's time on the recording's clock, which the caller writes before `populate`."""

    def populate(self, worlds: Array, keys: Array, courses: Surroundings) -> None:
        self.people.present[worlds] = False
        self._clocks[worlds, 1] = np.interp(keys / 2.0**64, (0, 1), self._watcher.height)
        self._show(worlds, 0.1, courses)

    def step(self, outcomes: Array, dt: float, courses: Surroundings) -> None:
        self.times[outcomes == 0] += dt
        self._show(np.flatnonzero(outcomes == 0), dt, courses)

    def _show(self, worlds: Array, dt: float, courses: Surroundings) -> None:
        people, reach = np.asarray(self.people), self._watcher.radius
        _show(worlds, self._walks, self._clocks, dt, self.robots, reach, people, courses.parts)

    def arrays(self) -> dict[str, Array]:
        return records.fields("people", self.people) | {"crowd.clocks": self._clocks}
