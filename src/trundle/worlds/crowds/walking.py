"""A crowd's step. A few times a second, each in their turn, people choose a velocity; in between they only move."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core import rng
from trundle.core.geometry import clip, norm
from trundle.core.jit import device, inline
from trundle.core.portable import Array
from trundle.worlds.crowds import bodies, floor, orca, placing, social
from trundle.worlds.crowds.floor import Around, Roadmap
from trundle.worlds.crowds.state import DECISION_S, ORCA, CrowdState, Person, Rules

NEIGHBOURS, NEIGHBOUR_M = 6, 4.0
"""Someone heeds the nearest so many, within so many metres."""
_HORIZON_S, _WALL_HORIZON_S = 1.5, 0.4
_SPACE, _ROBOT_SPACE = 0.08, 0.15  # Metres that people like to leave between bodies.
_HURRY = 1.2  # Of their pace, the most at which they dodge or catch up.
_QUEUE_M, _DOOR_M = 1.7, 1.0  # People wait this far from a door, while another is within that of it.
_SQUEEZE = 0.65  # Of the room that two need, what will do when one is held up and turns sideways.
LONGEST_MOVE_S = 0.13
"""In a longer one, someone could step over a thin wall."""


class Scratch(NamedTuple):
    """One thread's working space."""

    near: Array
    """(NEIGHBOURS + 1, 6): each neighbour's place, the velocity relative to them, both radii, and the share of the
    avoiding that falls to whoever is choosing."""
    planes: Array
    squares: Array
    indices: Array


@device
def make_scratch(people: int) -> Scratch:
    near, planes = np.empty((NEIGHBOURS + 1, 6)), np.empty((NEIGHBOURS + 2, 3))
    return Scratch(near, planes, np.empty(people + 1), np.empty(people + 1, np.int64))


@inline
def _beside(person: Person, other: Person) -> tuple[float, float]:
    """The velocity that brings someone alongside their partner, or behind them where it is narrow."""
    apart = person.radius + other.radius + 0.15
    x, y = other.x - person.x, other.y - person.y
    if min(person.room, other.room) < person.radius + 0.2:
        x, y = x - 1.3 * apart * other.cos, y - 1.3 * apart * other.sin
    else:
        side = math.copysign(apart, x * other.sin - y * other.cos)
        x, y = x - side * other.sin, y + side * other.cos
    if other.pause > 0.0:
        person.pause = other.pause
    return other.vx + 1.5 * x, other.vy + 1.5 * y


@inline
def _must_queue(people: Array, index: int, way: Array, slots: int) -> bool:
    """Whether they are coming to a gap too narrow for two, which someone nearer is going through."""
    person = people[index]
    for point in range(person.left - 1, min(person.left + 3, len(way))):  # The goal, and the gates before it.
        x, y = way[point, 0] - person.x, way[point, 1] - person.y
        squared, ahead = x * x + y * y, x * (person.goal_x - person.x) + y * (person.goal_y - person.y) > 0.0
        if way[point, 2] < 2.0 * person.radius + 0.1 and ahead and 0.7**2 < squared < _QUEUE_M**2:
            for at in range(slots):
                other = people[at]
                theirs = (way[point, 0] - other.x) ** 2 + (way[point, 1] - other.y) ** 2
                if other.present and other.partner != index and theirs < min(squared - 0.01, _DOOR_M**2):
                    return True
    return False


@inline
def plan(
    people: Array, index: int, way: Array, state: CrowdState, rules: Rules, around: Around, roadmap: Roadmap
) -> float:
    """Move someone's goal on, or give them another destination. Returns the share of their pace to go there at."""
    person = people[index]
    if person.steered or person.partner >= 0 or person.pause > 0.0:
        return 1.0 * person.steered
    distance = norm(person.goal_x - person.x, person.goal_y - person.y)
    queues = person.left > 0 and _must_queue(people, index, way, state.slots)
    if distance < person.nearest - 0.1:
        person.nearest, person.stalled = distance, 0.0
    else:
        person.stalled += DECISION_S * (0.3 if queues else 1.0)
    whim = rng.uniform(state.rng, 0.0, 1.0) / (rules.whims * DECISION_S + 1e-12)
    arrived = person.left == 1 and distance < 0.35
    if arrived or (whim < 0.5 and person.room > person.radius + 0.25):
        person.pause = rng.uniform(state.rng, rules.pause[0], rules.pause[1])
    if arrived or person.left == 0 or 0.5 <= whim < 1.0 or person.stalled >= placing.PATIENCE_S:
        placing.send(person, way, state, rules, around, roadmap)
    elif person.left > 1 and distance < 0.5 + 0.4 * min(person.stalled, 1.0):
        person.left -= 1
        placing.aim(person, way, around)
    return 1.0 if not queues else -0.3 if distance < 1.3 else 0.0  # Leave room for those who come out.


@inline
def _gather(people: Array, index: int, state: CrowdState, rules: Rules, scratch: Scratch) -> int:
    """Fill `scratch.near`, and return its rows."""
    person, (near, _, squares, indices), count = people[index], scratch, 0
    for at in range(state.slots):
        other = people[at]
        squares[count], indices[count] = (other.x - person.x) ** 2 + (other.y - person.y) ** 2, at
        count += (squares[count] < NEIGHBOUR_M**2) & other.present & (at != index)
    while count > NEIGHBOURS:
        farthest, most = 0, 0.0
        for at in range(count):
            farthest, most = (at, squares[at]) if squares[at] > most else (farthest, most)
        count -= 1
        squares[farthest], indices[farthest] = squares[count], indices[count]
    for row in range(count):
        other = people[indices[row]]
        near[row, 0], near[row, 1] = other.x - person.x, other.y - person.y
        near[row, 2], near[row, 3] = person.vx - other.vx, person.vy - other.vy
        near[row, 4], near[row, 5] = person.radius + other.radius + _SPACE, 1.0 if other.pause > 0.0 else 0.5
        if max(person.stalled, other.stalled) > 0.5:
            near[row, 4] *= _SQUEEZE
        if state.model != ORCA and (other.partner == index or person.partner == indices[row]):
            near[row, 5] = 0.0  # Partners only keep from touching.
    x, y = state.robot[0] - person.x, state.robot[1] - person.y
    if person.sees and x * x + y * y < NEIGHBOUR_M**2:
        near[count, 0], near[count, 1] = x, y
        near[count, 2], near[count, 3] = person.vx - state.robot[2], person.vy - state.robot[3]
        near[count, 4], near[count, 5] = person.radius + rules.robot_radius + _ROBOT_SPACE, 1.0
        count += 1
    return count


@inline
def _choose(
    person: Person, wish: tuple[float, float], model: int, around: Around, scratch: Scratch, count: int
) -> None:
    """Set the velocity nearest to `wish` that keeps off the nearest wall, and off `count` neighbours."""
    near, planes, top, walls, (vx, vy) = scratch.near, scratch.planes, _HURRY * person.pace, 0, wish
    if person.room < person.radius + top * _WALL_HORIZON_S:
        person.room, nx, ny = floor.room(around, person.x, person.y)
        length, spare = norm(nx, ny), person.room - person.radius
        if length > 1e-9 and spare < top * _WALL_HORIZON_S:
            nx, ny, least, walls = nx / length, ny / length, -max(spare - 0.05, 0.0) / _WALL_HORIZON_S, 1
            planes[0, 0], planes[0, 1], planes[0, 2] = nx, ny, least
            if nx * vx + ny * vy < least:  # People do not slow down for a pillar: they go round it.
                along = math.copysign(math.sqrt(max(vx * vx + vy * vy - least * least, 0.0)), nx * vy - ny * vx)
                vx, vy = least * nx - along * ny, least * ny + along * nx
    if model == ORCA:
        for row in range(count):
            x, y, closing_x, closing_y, radius = near[row, 0], near[row, 1], near[row, 2], near[row, 3], near[row, 4]
            nx, ny, change = orca.escape(x, y, closing_x, closing_y, radius, _HORIZON_S, DECISION_S)
            planes[walls + row, 0], planes[walls + row, 1] = nx, ny
            planes[walls + row, 2] = nx * person.vx + ny * person.vy + near[row, 5] * change
    else:
        ax, ay = (vx - person.vx) / social.RELAXATION_S, (vy - person.vy) / social.RELAXATION_S
        touching = 0
        for row in range(count):
            x, y, closing_x, closing_y = near[row, 0], near[row, 1], near[row, 2], near[row, 3]
            distance = norm(x, y) + 1e-9
            if near[row, 5]:
                push_x, push_y = social.push(x, y, closing_x, closing_y)
                ax, ay = ax + push_x, ay + push_y
            # The force knows nothing of bodies, so a plane keeps them from closing their gap too quickly.
            x, y, spare = x / distance, y / distance, distance - near[row, 4]
            planes[walls + touching, 0], planes[walls + touching, 1] = -x, -y
            change = (closing_x * x + closing_y * y - spare / _WALL_HORIZON_S) * max(near[row, 5], 0.5)
            planes[walls + touching, 2] = change - x * person.vx - y * person.vy
            touching += spare < 1.0
        vx, vy, count = person.vx + ax * DECISION_S, person.vy + ay * DECISION_S, touching
    person.chosen_vx, person.chosen_vy = orca.choose(planes, walls + count, walls, (vx, vy), top)


@inline
def decide(
    people: Array, index: int, hurry: float, state: CrowdState, rules: Rules, around: Around, scratch: Scratch
) -> None:
    """Choose someone's velocity, after `plan` has said how they `hurry`."""
    person, vx, vy = people[index], 0.0, 0.0
    if person.partner >= 0:
        other = people[person.partner]
        vx, vy = _beside(person, other)
        if norm(other.x - person.x, other.y - person.y) > 2.5:
            person.partner, person.left = -1, 0
    elif hurry:
        x, y = person.goal_x - person.x, person.goal_y - person.y
        distance = norm(x, y) + 1e-9
        speed = min(person.pace, 2.0 * distance) if person.left == 1 else person.pace
        # Whoever is held up bears right. Without that, two who meet head on would both stop for good.
        held = (person.vx * x + person.vy * y) / distance < 0.4 * speed and person.stalled > 0.0 and hurry > 0.0
        lean = 0.0 if person.steered and distance < 1.0 else 1.0 if held else 0.01
        speed *= hurry / (distance * norm(1.0, lean))
        vx, vy = speed * (x + lean * y), speed * (y - lean * x)
    if person.pause > 0.0:
        person.chosen_vx = person.chosen_vy = 0.0
    else:
        _choose(person, (vx, vy), state.model, around, scratch, _gather(people, index, state, rules, scratch))


@inline
def move(person: Person, around: Around, dt: float) -> None:
    dx, dy = person.chosen_vx - person.vx, person.chosen_vy - person.vy
    share = min(person.acceleration * dt / (norm(dx, dy) + 1e-12), 1.0)
    vx, vy = person.vx + share * dx, person.vy + share * dy
    room = person.room - norm(vx, vy) * dt
    if room < person.radius and (vx or vy):
        room, nx, ny = floor.room(around, person.x + vx * dt, person.y + vy * dt)
        if room < person.radius:  # Slide along the wall, or in a corner, stop.
            push = clip(person.radius + 0.005 - room, 0.0, norm(vx, vy) * dt) / (dt * norm(nx, ny) + 1e-12)
            vx, vy = vx + push * nx, vy + push * ny
            room = floor.room(around, person.x + vx * dt, person.y + vy * dt)[0]
        if room < person.radius:
            before = floor.room(around, person.x, person.y)[0]
            if room < before:
                vx, vy, room = 0.0, 0.0, before
    person.x, person.y, person.vx, person.vy, person.room = person.x + vx * dt, person.y + vy * dt, vx, vy, room
    person.pause, person.due = max(person.pause - dt, 0.0), person.due - dt
    bodies.stride(person, dt)
