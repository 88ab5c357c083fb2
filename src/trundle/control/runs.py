"""How far a body could drive in each direction. A network is slow to learn from ranges which gaps it fits."""

import numpy as np

from trundle.core.lanes import across, lanes, lower, pick, spread
from trundle.core.portable import Array, portable

f32 = np.float32


def directions(angles: Array) -> Array:
    """(2, n) float32 cosines and sines."""
    return np.array([np.cos(angles), np.sin(angles)], f32)


@portable
def free_runs(points: Array, count: int, ways: Array, radius: float, far: float, runs: Array) -> None:
    """Write (n,) metres, at most `far`, until a disc that sets off in each of the `ways` meets one of the points.

    `points` is (2, count or more) float32 x and y from the disc's centre, and `ways` are n `directions`.
    """
    xs, ys = points[0], points[1]
    for way in lanes(ways.shape[1]):
        cos, sin, least = ways[0, way], ways[1, way], spread(far)
        for point in across(count):
            along, aside = xs[point] * cos + ys[point] * sin, ys[point] * cos - xs[point] * sin
            depth = radius * radius - aside * aside
            least = lower(least, pick((depth > 0) & (along > 0), along - np.sqrt(abs(depth)), far))
        runs[way] = least
