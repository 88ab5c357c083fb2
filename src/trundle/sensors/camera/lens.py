"""Where a camera sits on a car, and how it maps the ground to its 160 x 120 picture."""

import math

from trundle.core import records
from trundle.core.geometry import to_frame
from trundle.core.jit import device
from trundle.worlds.tracks.road import Pose

WIDTH, HEIGHT = 160, 120

F32 = records.array((), "f4")
"""The type of a field that the renderer's SIMD loops read."""

View = tuple[float, float, float, float]
"""A place on the ground, and the cosine and sine of a heading."""


class Lens(records.Record):
    forward: float = F32  # m ahead of the car's centre
    height: float = F32  # m above the ground
    pitch: float = F32  # rad, positive down
    roll: float = F32  # rad
    yaw: float = F32  # rad, positive left
    focal: float = F32  # px
    barrel: float = F32  # a pixel r focal lengths from the centre sees along r (1 + barrel r²)


@device
def camera_view(lens: Lens, car: Pose) -> View:
    x, y = car.x + lens.forward * math.cos(car.heading), car.y + lens.forward * math.sin(car.heading)
    return x, y, math.cos(car.heading + lens.yaw), math.sin(car.heading + lens.yaw)


@device
def relative(view: View, x: float, y: float) -> tuple[float, float]:
    """How far a point lies ahead of a view and to its left, in metres."""
    return to_frame(x - view[0], y - view[1], view[2], view[3])


@device
def project(lens: Lens, ahead: float, left: float, up: float) -> tuple[float, float, float]:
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
