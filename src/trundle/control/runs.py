"""How far a body could drive in each direction. A network is slow to learn from ranges which gaps it fits."""

import numpy as np

from trundle.core.lanes import across, lanes, lower, pick
from trundle.core.portable import Array, portable

f32 = np.float32


def directions(angles: Array) -> Array:
    """(2, n) float32 cosines and sines."""
    return np.array([np.cos(angles), np.sin(angles)], f32)


@portable
def free_runs(points: Array, count: int, ways: Array, radius: float, far: float) -> Array:
    """(n,) metres, at most `far`, until a disc that sets off in each of the `ways` meets one of the points.

    `points` is (2, count or more) float32 x and y from the disc's centre, and `ways` are n `directions`.
    """
    xs, ys, cosines, sines, squared = points[0], points[1], ways[0], ways[1], f32(radius * radius)
    runs = np.empty(len(cosines), f32)
    runs.fill(far)
    for point in across(count):
        x, y = xs[point], ys[point]
        for way in lanes(len(runs)):
            along, aside = x * cosines[way] + y * sines[way], y * cosines[way] - x * sines[way]
            depth = squared - aside * aside
            run = pick((depth > f32(0)) & (along > f32(0)), along - np.sqrt(np.abs(depth)), f32(far))
            runs[way] = lower(runs[way], run)
    return runs
