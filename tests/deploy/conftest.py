"""A robot for the pilots to drive, which shares no code with trundle's simulators."""

import math
from collections import deque

import numpy as np
import pytest
import shapely

from trundle.deploy.navigate import Odometry, Scan

TICK = 0.01
ROBOTS = {
    "turtlebot4": {"size": (0.342,), "ramp": (0.9, 3.2), "field": math.tau, "mount": -0.04, "least": 0.15},
    "barn": {"size": (0.508, 0.43), "ramp": (4, 12), "field": 1.5 * math.pi, "mount": 0.055, "least": 0.1},
    "follow-field": {"size": (0.35, 0.5), "ramp": (0.5, 34.9), "field": math.tau, "mount": 0, "least": 0.15},
}


class Rig:
    """`age` delays its readings, which are stamped truly; `lag` delays its commands, which nothing tells the pilot."""

    def __init__(self, robot, obstacles=(), age=0.0, lag=0.0, beams=360, **changes):
        self.__dict__.update(ROBOTS[robot] | changes)
        self.angles = (np.arange(beams) / beams - 0.5) * self.field
        self.place(*obstacles)
        self.pose, self.rates, self.now, self.closest = np.zeros(3), np.zeros(2), 0.0, math.inf
        self._past = deque([np.zeros(5)] * (round(age / TICK) + 1), round(age / TICK) + 1)
        self._commands, self.age = deque([(0, 0)] * round(lag / TICK)), age

    def place(self, *obstacles):
        self.obstacles = shapely.union_all(obstacles)
        rings = [shapely.get_coordinates(ring) @ (1, 1j) for ring in shapely.get_rings(shapely.get_parts(obstacles))]
        self._starts = np.concatenate([np.zeros(0), *(ring[:-1] for ring in rings)])
        self._sides = np.concatenate([np.zeros(0), *map(np.diff, rings)])

    def sense(self):
        """Like an RPLIDAR, it gives +inf for anything too near or too far."""
        x, y, heading, *rates = self._past[0]
        rays = np.exp(1j * (heading + self.angles))[:, None]
        starts = self._starts - (x + 1j * y + self.mount * np.exp(1j * heading))
        with np.errstate(all="ignore"):
            cross = (rays.conj() * self._sides).imag
            along, share = (starts.conj() * self._sides).imag / cross, (starts.conj() * rays).imag / cross
        ranges = np.where((along > 0) & (share >= 0) & (share <= 1), along, np.inf).min(axis=1, initial=np.inf)
        ranges[(ranges < self.least) | (ranges > 12)] = np.inf
        scan = Scan(self.now - self.age, self.angles[0], self.angles[1] - self.angles[0], self.least, 12, ranges)
        return scan, Odometry(self.now - self.age, x, y, heading, *rates)

    def obey(self, command, seconds):
        for _ in range(round(seconds / TICK)):
            self._commands.append(command)
            self.rates += np.clip(self._commands.popleft() - self.rates, *np.outer((-TICK, TICK), self.ramp))
            self.pose += TICK * np.array(
                [*self.rates[0] * np.cos(self.pose[2] - (0, np.pi / 2) * np.ones(2)), self.rates[1]]
            )
            self.now += TICK
            self._past.append(np.concatenate([self.pose, self.rates]))
            self.closest = min(self.closest, self.gap())

    def gap(self):
        if len(self.size) == 1:
            return shapely.distance(shapely.Point(self.pose[:2]), self.obstacles) - self.size[0] / 2
        corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * self.size @ (0.5, 0.5j) * np.exp(1j * self.pose[2])
        return shapely.distance(
            shapely.Polygon(np.column_stack([corners.real, corners.imag]) + self.pose[:2]), self.obstacles
        )

    def run(self, pilot, aim, seconds, until=None, spoil=lambda scan, odometry: (scan, odometry)):
        """`aim` is the goal, or a function of the odometry that gives it. Returns the statuses."""
        statuses, end = [], self.now + seconds
        while self.now < end and (not statuses or statuses[-1] != until):
            scan, odometry = spoil(*self.sense())
            command = pilot.step(scan, odometry, aim(odometry) if callable(aim) else aim, self.now)
            assert pilot.status == "driving" or command == (0, 0)
            self.obey(command, pilot.period)
            statuses.append(pilot.status)
        return statuses


@pytest.fixture
def rig():
    return Rig
