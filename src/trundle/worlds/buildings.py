"""Generated floor plans: rooms and doors, halls with shelves, furniture, and a SLAM map's ragged walls."""

import cv2
import numpy as np

from trundle.core.portable import Array

RESOLUTION = 0.05
_SIDE_M = 22.0
_ACROSS = 4

Room = tuple[float, float, float, float]
"""Least x, least y, greatest x, greatest y, in metres."""


def make_buildings(random: np.random.Generator, halls: int = 0) -> Array:
    """Sixteen buildings side by side, as (rows, columns) bools that are true where blocked. `halls` are empty."""
    plans = [_building(random) for _ in range(_ACROSS**2)]
    for plan in plans[:halls]:
        plan[1:-1, 1:-1] = False
    return np.block([plans[row * _ACROSS : (row + 1) * _ACROSS] for row in range(_ACROSS)])


def _cells(*metres: float) -> tuple[int, ...]:
    return tuple(round(value / RESOLUTION) for value in metres)


def _fill(plan: Array, room: Room, value: int = 1) -> None:
    cv2.rectangle(plan, _cells(*room[:2]), _cells(*room[2:]), value, cv2.FILLED)


def _building(random: np.random.Generator) -> Array:
    plan = np.ones(_cells(_SIDE_M, _SIDE_M), np.uint8)
    outer = (1.0, 1.0, _SIDE_M - 1.0, _SIDE_M - 1.0)
    _fill(plan, outer, 0)
    doors: list[Room] = []
    for room in _divide(random, plan, outer, random.uniform(4.0, 12.0), doors):
        _furnish(random, plan, room)
    for door in doors:
        _fill(plan, door, 0)
    angle = random.uniform(-45.0, 45.0) * (random.random() < 0.6)
    turn = cv2.getRotationMatrix2D((len(plan) / 2, len(plan) / 2), angle, 1.0)
    blocked = cv2.warpAffine(plan, turn, plan.shape, flags=cv2.INTER_NEAREST, borderValue=1)
    fringe = cv2.dilate(blocked, np.ones((3, 3), np.uint8)) > 0
    draws = random.random(plan.shape, np.float32)
    ragged = fringe & (draws < random.choice([0.0, 0.1, 0.4]))
    specks = draws < random.choice([0.0, 1e-4, 8e-4])
    return np.pad(((blocked > 0) | ragged | specks)[1:-1, 1:-1], 1, constant_values=True)


def _divide(random: np.random.Generator, plan: Array, room: Room, largest: float, doors: list[Room]) -> list[Room]:
    """Split a room by walls until no side is over `largest` metres, and note where the doors go."""
    sides = room[2] - room[0], room[3] - room[1]
    axis = int(sides[1] > sides[0])
    if sides[axis] <= largest or min(sides) < 2.0:
        return [room]

    def box(low: float, high: float, start: float, stop: float) -> Room:
        return (start, low, stop, high) if axis else (low, start, high, stop)

    low, high, start, stop = room[axis], room[axis + 2], room[1 - axis], room[3 - axis]
    # A wall close to the side makes a corridor.
    cut = low + (random.uniform(0.9, 2.0) if random.random() < 0.25 else random.uniform(0.35, 0.65) * sides[axis])
    thickness = random.uniform(0.0, 0.25)
    _fill(plan, box(cut, cut + thickness, start, stop))
    for _ in range(1 + int((stop - start) / 5.0)):
        width = random.uniform(0.65, 1.3)
        side = random.uniform(start + 0.2, stop - width - 0.2)
        doors.append(box(cut - 0.1, cut + thickness + 0.1, side, side + width))
    halves = box(low, cut, start, stop), box(cut + thickness, high, start, stop)
    return [part for half in halves for part in _divide(random, plan, half, largest, doors)]


def _furnish(random: np.random.Generator, plan: Array, room: Room) -> None:
    left, bottom, right, top = room
    if min(right - left, top - bottom) < 2.0:
        return
    if min(right - left, top - bottom) > 5.0 and random.random() < 0.4:
        depth, aisle = random.uniform(0.4, 1.2), random.uniform(0.7, 2.0)
        for y in np.arange(bottom + aisle, top - aisle - depth, depth + aisle):
            _fill(plan, (left + random.uniform(0.8, 2.0), y, right - random.uniform(0.8, 2.0), y + depth))
        return
    for _ in range(random.poisson((right - left) * (top - bottom) * random.uniform(0.03, 0.3))):
        centre = _cells(random.uniform(left, right), random.uniform(bottom, top))
        size = _cells(random.uniform(0.3, 1.8), random.uniform(0.3, 0.9))
        corners = cv2.boxPoints((centre, size, random.choice([0.0, 90.0, random.uniform(0.0, 180.0)])))
        kind = random.random()
        if kind < 0.5:
            cv2.fillConvexPoly(plan, corners.round().astype(np.int32), 1)
        elif kind < 0.7:
            cv2.circle(plan, centre, size[1] // 2, 1, cv2.FILLED)
        else:  # A table or a chair: the lidar sees its legs.
            for x, y in corners:
                cv2.circle(plan, (round(x), round(y)), int(kind > 0.85), 1, cv2.FILLED)
