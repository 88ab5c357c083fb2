"""Scans of walking people, cast here and so independent of trundle's own rays. Points are complex numbers."""

import math

import numpy as np
import pytest

from trundle.deploy.messages import Scan


class Scene:
    """People are legs if `radius` is 0, and otherwise discs. `posts` are (centre, radius), and `walls` (end, end)."""

    def __init__(self, radius=0.0, beams=720, field=360, reach=10.0, noise=0.01, dropout=0.02, seed=0):
        self.radius, self.reach, self.noise, self.dropout = radius, reach, noise, dropout
        self.angles = ((np.arange(beams) + 0.5) / beams - 0.5) * math.radians(field)
        self.rng, self.walls, self.posts, self._last = np.random.default_rng(seed), [], [], None

    def room(self, half_x, half_y):
        corners = [complex(half_x * x, half_y * y) for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1))]
        self.walls += zip(corners, np.roll(corners, 1), strict=True)
        return self

    def chair(self, centre):
        self.posts += [(centre + 0.3 * 1j**corner * np.exp(1j * centre.real), 0.02) for corner in range(4)]

    def _discs(self, people):
        if np.any(self.radius):
            return list(zip(people, np.broadcast_to(self.radius, len(people)), strict=True))
        if self._last is None or len(people) != len(self._last):
            self._last, self._facing = people, np.ones(len(people), complex)
            self._phase, self._swing = self.rng.uniform(0, math.tau, len(people)), np.zeros(len(people))
        moved, self._last = people - self._last, people
        self._facing = np.where(abs(moved) > 1e-3, moved / (abs(moved) + 1e-12), self._facing)
        self._phase += math.tau * abs(moved) / 1.3  # A stride is 1.3 m.
        self._swing += 0.3 * (0.27 * (abs(moved) > 1e-3) - self._swing)
        leg = self._facing * (self._swing * np.sin(self._phase) + 0.1j)
        return [(centre, 0.065) for centre in (*(people + leg), *(people - leg))]

    def scan(self, time, pose, people=(), extra=()):
        origin, rays = complex(*pose[:2]), np.exp(-1j * (self.angles + pose[2]))
        ranges = np.full(len(rays), np.inf)
        with np.errstate(all="ignore"):
            if discs := [*self.posts, *extra, *self._discs(np.array(people, complex))]:
                centres, radii = (np.array(column)[:, None] for column in zip(*discs, strict=True))
                local = (centres - origin) * rays
                hits = local.real - np.sqrt(radii**2 - local.imag**2)
                ranges = np.where(hits > 0, hits, np.inf).min(axis=0)
            for a, b in self.walls:
                a, b = (a - origin) * rays, (b - origin) * rays
                hit = (a.real * b.imag - b.real * a.imag) / (b.imag - a.imag)
                ranges = np.where((a.imag * b.imag <= 0) & (hit > 0) & (hit < ranges), hit, ranges)
        ranges = np.where(ranges < self.reach, ranges + self.rng.normal(0, self.noise, len(rays)), np.inf)
        ranges[self.rng.random(len(rays)) < self.dropout] = np.nan
        return Scan(time, self.angles[0], self.angles[1] - self.angles[0], 0.05, self.reach, ranges)

    def crowd(self, count, half, steps, dt, robot):
        """(steps, count) people who cross a square, clear of each other, the posts and the (steps,) `robot`."""

        def anywhere():
            return self.rng.uniform(-half, half, count) + 1j * self.rng.uniform(-half, half, count)

        at, goal, pace = anywhere(), anywhere(), self.rng.uniform(0.5, 1.6, count)
        velocity, places, posts = np.zeros(count, complex), [], [centre for centre, _ in self.posts]
        for step in range(-round(2 / dt), steps):
            goal = np.where(abs(goal - at) < 0.6, anywhere(), goal)
            apart = at[:, None] - np.r_[at, robot[max(step, 0)], posts]
            push = (apart / (abs(apart) + 1e-9) * np.maximum(1.2 - abs(apart), 0) * 3).sum(axis=1)
            change = pace * (goal - at) / abs(goal - at) + push * (1 + 0.4j) - velocity
            velocity = velocity + change * np.minimum(2 * dt, 2.5 * dt / (abs(change) + 1e-9))
            at = at + dt * velocity
            apart = at[:, None] - np.r_[at, robot[max(step, 0)]]
            at = at + (apart / (abs(apart) + 1e-9) * np.maximum(0.62 - abs(apart), 0) / 2).sum(axis=1)
            places.append(at)
        return np.array(places[-steps:])


@pytest.fixture
def scene():
    return Scene
