"""Many upright boxes, held as (4, boxes) float32 rows of centre x, centre y, half-width and half-height."""

import numpy as np

from trundle.core.geometry import FAR
from trundle.core.jit import device, inline
from trundle.core.portable import Array

f32 = np.float32


@device
def gap(boxes: Array, box: np.uint64, x: float, y: float) -> np.float32:
    """From a point to a box, along the axis on which that is further; 0 from inside."""
    across, up = abs(boxes[0, box] - f32(x)) - boxes[2, box], abs(boxes[1, box] - f32(y)) - boxes[3, box]
    return max(across, up, f32(0))


@inline
def clearance(boxes: Array, count: int, x: float, y: float) -> float:
    """No more than the distance from a point to the nearest of the first `count` boxes."""
    least = f32(FAR).view(np.int32)  # Gaps order as their bits do, and only those vectorise.
    for box in range(count):
        least = min(least, f32(gap(boxes, np.uint64(box), x, y)).view(np.int32))
    return np.float64(np.int32(least).view(np.float32))
