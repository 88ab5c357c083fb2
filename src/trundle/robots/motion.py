"""A differential-drive body."""

import math

from trundle.core.geometry import clip, cos_sin
from trundle.core.jit import device
from trundle.core.records import Record


class Body(Record):
    """In the world's frame: metres, radians (not wrapped), the heading's cosine and sine, m/s and rad/s."""

    x: float
    y: float
    heading: float
    cos: float
    sin: float
    speed: float
    turn_rate: float


@device
def place(body: Body, x: float, y: float, heading: float) -> None:
    """Stand the body at rest."""
    body.x, body.y, body.heading = x, y, heading
    body.cos, body.sin = math.cos(heading), math.sin(heading)
    body.speed = body.turn_rate = 0.0


@device
def drive(body: Body, speed: float, turn_rate: float, acceleration: float, turn_change: float, dt: float) -> None:
    """Move both rates toward their commands within the limits (m/s², rad/s²), then turn, then advance."""
    body.speed += clip(speed - body.speed, -acceleration * dt, acceleration * dt)
    body.turn_rate += clip(turn_rate - body.turn_rate, -turn_change * dt, turn_change * dt)
    turn = body.turn_rate * dt
    body.heading += turn
    if abs(turn) < 0.03:  # A short series is exact to rounding here.
        square = turn * turn
        cos = 1.0 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720)))
        sin = turn * (1.0 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
        body.cos, body.sin = body.cos * cos - body.sin * sin, body.sin * cos + body.cos * sin
    else:
        body.cos, body.sin = cos_sin(body.heading)
    body.x += body.speed * body.cos * dt
    body.y += body.speed * body.sin * dt
