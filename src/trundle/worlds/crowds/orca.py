"""Optimal reciprocal collision avoidance (van den Berg, Guy, Lin and Manocha, 2011).

Each neighbour allows a half-plane of velocities v: a row (nx, ny, c) of `planes`, for n · v >= c with n a unit vector.
"""

import math

from trundle.core.geometry import clip, norm
from trundle.core.jit import device
from trundle.core.portable import Array

_HALVINGS = 7


@device
def escape(
    x: float, y: float, vx: float, vy: float, radius: float, horizon: float, dt: float
) -> tuple[float, float, float]:
    """The least change of velocity that avoids a neighbour for `horizon` seconds, or parts from one within `dt`.

    The neighbour is at (x, y) from the agent, which moves at (vx, vy) relative to it; `radius` is the sum of both.
    Returns the outward normal of the velocity obstacle, and the m/s along it: negative if there are some to spare.
    """
    squared = x * x + y * y
    apart = squared > radius * radius
    rate = 1.0 / (horizon if apart else dt)
    wx, wy = vx - rate * x, vy - rate * y  # From the centre of the disc that cuts the cone off.
    toward = wx * x + wy * y
    if not apart or (toward < 0.0 and toward * toward > radius * radius * (wx * wx + wy * wy)):
        length = norm(wx, wy)
        return (wx / length, wy / length, radius * rate - length) if length > 1e-9 else (1.0, 0.0, radius * rate)
    leg = math.copysign(math.sqrt(squared - radius * radius), x * wy - y * wx)
    nx, ny = (-y * leg - x * radius) / squared, (x * leg - y * radius) / squared
    return nx, ny, -(nx * vx + ny * vy)


@device
def _nearest(
    planes: Array, count: int, hard: int, slack: float, wish: tuple[float, float], top: float
) -> tuple[bool, float, float]:
    """The velocity nearest to `wish`, if there is one, when all but the first `hard` planes give way by `slack`."""
    scale = min(top / (norm(wish[0], wish[1]) + 1e-12), 1.0)
    vx, vy = scale * wish[0], scale * wish[1]
    for row in range(count):
        nx, ny, c = planes[row, 0], planes[row, 1], planes[row, 2] - slack * (row >= hard)
        if nx * vx + ny * vy >= c:
            continue
        if c > top:
            return False, vx, vy
        # The best is now on this plane's edge, c n + t (-ny, nx), between the limits that the earlier ones set.
        high = math.sqrt(max(top * top - c * c, 0.0))
        low = -high
        for earlier in range(row):
            mx, my = planes[earlier, 0], planes[earlier, 1]
            slope, short = my * nx - mx * ny, planes[earlier, 2] - slack * (earlier >= hard) - c * (mx * nx + my * ny)
            if slope > 1e-9:
                low = max(low, short / slope)
            elif slope < -1e-9:
                high = min(high, short / slope)
            elif short > 0.0:
                return False, vx, vy
        if low > high:
            return False, vx, vy
        t = clip(wish[1] * nx - wish[0] * ny, low, high)
        vx, vy = c * nx - t * ny, c * ny + t * nx
    return True, vx, vy


@device
def choose(planes: Array, count: int, hard: int, wish: tuple[float, float], top: float) -> tuple[float, float]:
    """The allowed velocity, of at most `top` m/s, that is nearest to `wish`.

    If none is, the one that breaks the planes least. The first `hard` are never broken, and must allow standing.
    """
    found, vx, vy = _nearest(planes, count, hard, 0.0, wish, top)
    if found:
        return vx, vy
    too_little = enough = vx = vy = 0.0
    for row in range(hard, count):
        enough = max(enough, planes[row, 2])
    for _ in range(_HALVINGS):
        slack = 0.5 * (too_little + enough)
        found, new_x, new_y = _nearest(planes, count, hard, slack, wish, top)
        if found:
            enough, vx, vy = slack, new_x, new_y
        else:
            too_little = slack
    return vx, vy
