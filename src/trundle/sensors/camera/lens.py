"""Where a camera sits on a car, and how it maps the ground to its 160 x 120 picture."""

import math

import numpy as np

from trundle.core.jit import device
from trundle.core.portable import Record

WIDTH, HEIGHT = 160, 120

LENS = np.dtype(
    [
        ("forward", np.float32),  # m ahead of the car's centre
        ("height", np.float32),  # m above the ground
        ("pitch", np.float32),  # rad, positive down
        ("roll", np.float32),  # rad
        ("yaw", np.float32),  # rad, positive left
        ("focal", np.float32),  # px
        ("barrel", np.float32),  # a pixel r focal lengths from the centre sees along r (1 + barrel r²)
    ]
)


@device
def eye(lens: Record, x: float, y: float, heading: float) -> tuple[float, float, float, float]:
    """The camera's place on the ground, and the cosine and sine of its heading, given the car's pose."""
    return (
        x + lens.forward * math.cos(heading),
        y + lens.forward * math.sin(heading),
        math.cos(heading + lens.yaw),
        math.sin(heading + lens.yaw),
    )


@device
def relative(view: tuple[float, float, float, float], x: float, y: float) -> tuple[float, float]:
    """How far a point lies ahead of a view (x, y, cosine, sine) and to its left, in metres."""
    dx, dy = x - view[0], y - view[1]
    return dx * view[2] + dy * view[3], dy * view[2] - dx * view[3]


@device
def project(lens: Record, ahead: float, left: float, up: float) -> tuple[float, float, float]:
    """The column, row and depth (m) of a point. Whole numbers are pixel centres; depth <= 0 is behind."""
    cos, sin = math.cos(lens.pitch), math.sin(lens.pitch)
    depth = ahead * cos + (lens.height - up) * sin
    if depth < 0.02:
        return 0.0, 0.0, 0.0
    u, v = -left / depth, ((lens.height - up) * cos - ahead * sin) / depth
    cos, sin = math.cos(lens.roll), math.sin(lens.roll)
    u, v = u * cos + v * sin, v * cos - u * sin
    scale = 1.0
    if lens.barrel > 0.0:
        bend = lens.barrel * (u * u + v * v)
        scale = (1.0 + bend) ** (-1.0 / 3.0)
        for _ in range(3):  # Newton's method on scale + bend scale³ = 1.
            scale -= (scale + bend * scale**3 - 1.0) / (1.0 + 3.0 * bend * scale**2)
    scale *= lens.focal
    return WIDTH / 2 - 0.5 + u * scale, HEIGHT / 2 - 0.5 + v * scale, depth
