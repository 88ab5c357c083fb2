"""A crowd's step. A few times a second, each in their turn, people choose a velocity; in between they only move."""

import math

import numpy as np

from trundle.core import rng
from trundle.core.geometry import clip, norm
from trundle.core.jit import device, inline, lowest_bit
from trundle.core.lanes import lanes, local, numbers, pick, spread, total
from trundle.core.portable import Array
from trundle.core.vectors import bits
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


X, Y, VX, VY, RADII, SHARE = range(6)
"""The rows of a table of neighbours: their places, the velocities relative to them, both radii, and the share of the
avoiding that falls to whoever is choosing."""
_ABSENT = 1e6


@inline
def note_place(person: Person, index: int, state: CrowdState, places: Array) -> None:
    """`places` is (2, people) float32 x and y from the robot."""
    places[X, index] = person.x - state.robot[0] if person.present else _ABSENT
    places[Y, index] = person.y - state.robot[1]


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
def _find_nearest(places: Array, count: int, index: int, squares: Array, chosen: Array) -> int:
    """List the neighbours of one of `count` people in `chosen`, and return how many."""
    near = 0
    for at in lanes(count):
        x, y = places[X, at] - places[X, index], places[Y, at] - places[Y, index]
        square, others = x * x + y * y, numbers(at)
        found = bits((square < NEIGHBOUR_M**2) & (others < count) & ~(others == index))
        while found:
            lane, found = lowest_bit(found), found & (found - 1)
            squares[near], chosen[near], near = square[lane], others[lane], near + 1
    kept = 0
    for candidate in range(near if near > NEIGHBOURS else 0):
        nearer = spread(0)
        for at in lanes(near):
            nearer += (squares[at] < squares[candidate]) & (numbers(at) < near)
        chosen[kept] = chosen[candidate]
        kept += total(nearer) < NEIGHBOURS
    return min(near, NEIGHBOURS)


@inline
def _gather(people: Array, index: int, chosen: Array, state: CrowdState, rules: Rules, near: Array) -> int:
    """Fill the table `near` with the `chosen` people and perhaps the robot, and return how many it holds."""
    person, count = people[index], len(chosen)
    for row in range(count):
        other = people[chosen[row]]
        near[X, row], near[Y, row] = other.x - person.x, other.y - person.y
        near[VX, row], near[VY, row] = person.vx - other.vx, person.vy - other.vy
        squeeze = _SQUEEZE if max(person.stalled, other.stalled) > 0.5 else 1.0
        near[RADII, row] = (person.radius + other.radius + _SPACE) * squeeze
        paired = (state.model != ORCA) & ((other.partner == index) | (person.partner == chosen[row]))
        near[SHARE, row] = 0.0 if paired else 1.0 if other.pause > 0.0 else 0.5  # Partners only keep from touching.
    x, y = state.robot[0] - person.x, state.robot[1] - person.y
    near[X, count], near[Y, count] = x, y
    near[VX, count], near[VY, count] = person.vx - state.robot[2], person.vy - state.robot[3]
    near[RADII, count], near[SHARE, count] = person.radius + rules.robot_radius + _ROBOT_SPACE, 1.0
    return count + (person.sees & (x * x + y * y < NEIGHBOUR_M**2))


@inline
def _choose(person: Person, wish: tuple[float, float], model: int, around: Around, near: Array, count: int) -> None:
    """Set the velocity nearest to `wish` that keeps off the nearest wall, and off `count` neighbours."""
    planes, top, walls, (vx, vy) = local((NEIGHBOURS + 2, 3), np.float64), _HURRY * person.pace, 0, wish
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
            x, y, closing_x, closing_y, radius = (
                near[X, row],
                near[Y, row],
                near[VX, row],
                near[VY, row],
                near[RADII, row],
            )
            nx, ny, change = orca.escape(x, y, closing_x, closing_y, radius, _HORIZON_S, DECISION_S)
            planes[walls + row, 0], planes[walls + row, 1] = nx, ny
            planes[walls + row, 2] = nx * person.vx + ny * person.vy + near[SHARE, row] * change
    else:
        ax, ay = (vx - person.vx) / social.RELAXATION_S, (vy - person.vy) / social.RELAXATION_S
        for at in lanes(count):
            push_x, push_y = social.push(near[X, at], near[Y, at], near[VX, at], near[VY, at])
            felt = (near[SHARE, at] > 0.0) & (numbers(at) < count)
            ax, ay = ax + total(pick(felt, push_x, 0.0)), ay + total(pick(felt, push_y, 0.0))
        touching = 0
        for row in range(count):
            x, y, closing_x, closing_y = near[X, row], near[Y, row], near[VX, row], near[VY, row]
            distance = norm(x, y) + 1e-9
            # The force knows nothing of bodies, so a plane keeps them from closing their gap too quickly.
            x, y, spare = x / distance, y / distance, distance - near[RADII, row]
            planes[walls + touching, 0], planes[walls + touching, 1] = -x, -y
            change = (closing_x * x + closing_y * y - spare / _WALL_HORIZON_S) * max(near[SHARE, row], 0.5)
            planes[walls + touching, 2] = change - x * person.vx - y * person.vy
            touching += spare < 1.0
        vx, vy, count = person.vx + ax * DECISION_S, person.vy + ay * DECISION_S, touching
    person.chosen_vx, person.chosen_vy = orca.choose(planes, walls + count, walls, (vx, vy), top)


@device
def decide(
    people: Array, index: int, hurry: float, state: CrowdState, rules: Rules, around: Around, places: Array
) -> None:
    """Choose someone's velocity, after `plan` has said how they `hurry`."""
    person, vx, vy, near = people[index], 0.0, 0.0, local((6, NEIGHBOURS + 2), np.float32)
    squares, chosen = local(state.slots, np.float32), local(state.slots, np.uint32)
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
        count = _find_nearest(places, state.slots, index, squares, chosen)
        _choose(person, (vx, vy), state.model, around, near, _gather(people, index, chosen[:count], state, rules, near))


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
