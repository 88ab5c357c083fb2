"""For a task that says itself where some people start and go. They avoid each other and walls as the rest do."""

import math

from trundle.core.geometry import clip, norm
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.worlds.crowds.state import Person

_LOOKAHEAD, _ARRIVED, _ACCELERATION = 0.8, 0.15, 3.0


@device
def place(person: Person, x: float, y: float, heading: float, radius: float, pace: float, sees: bool) -> None:
    """Stand a steered person at their start."""
    person.x, person.y, person.goal_x, person.goal_y = x, y, x, y
    person.cos, person.sin, person.radius, person.pace = math.cos(heading), math.sin(heading), radius, pace
    person.acceleration = _ACCELERATION
    person.vx = person.vy = person.chosen_vx = person.chosen_vy = 0.0
    person.pause = person.due = person.room = person.phase = person.at = person.nearest = person.stalled = 0.0
    person.present, person.steered, person.sees, person.partner, person.left = True, True, sees, -1, 1


@device
def head_for(person: Person, x: float, y: float) -> bool:
    """Walk straight to a place and stop there. Returns whether they have arrived."""
    person.goal_x, person.goal_y, person.left = x, y, 1
    return norm(x - person.x, y - person.y) < _ARRIVED


@device
def follow(person: Person, route: Array) -> bool:
    """Call before each step to walk along (n, 2) points, and stop at the last. Returns whether they have arrived."""
    # `at` is the place of the goal, which is pushed on until it is far enough ahead. So a route may double back.
    for index in range(int(person.at), len(route) - 1):
        x, y = route[index, 0], route[index, 1]
        dx, dy = route[index + 1, 0] - x, route[index + 1, 1] - y
        share, length = person.at - index, norm(dx, dy) + 1e-9
        while share < 1.0 and norm(x + share * dx - person.x, y + share * dy - person.y) < _LOOKAHEAD:
            share = clip(share + 0.05 / length, 0.0, 1.0)
        person.at = index + share
        if share < 1.0:
            person.goal_x, person.goal_y, person.left = x + share * dx, y + share * dy, 2
            return False
    return head_for(person, route[-1, 0], route[-1, 1])
