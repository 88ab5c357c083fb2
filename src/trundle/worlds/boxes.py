"""Many upright boxes, held as (4, boxes) float32 rows of centre x, centre y, half-width and half-height."""

from typing import Any

import numpy as np

from trundle.core.geometry import FAR
from trundle.core.jit import inline
from trundle.core.lanes import lanes, smallest, spread
from trundle.core.portable import Array


@inline
def gaps(boxes: Array, at: Any, x: float, y: float) -> Any:
    """From a point to the boxes in some lanes, along the axis on which each is further; under 0 from inside."""
    return np.maximum(abs(boxes[0, at] - x) - boxes[2, at], abs(boxes[1, at] - y) - boxes[3, at])


@inline
def clearance(boxes: Array, count: int, x: float, y: float) -> float:
    """No more than the distance from a point to the nearest of the first `count` boxes."""
    least = spread(FAR)
    for at in lanes(count):
        least = np.minimum(least, gaps(boxes, at, x, y))
    return max(np.float64(smallest(least)), 0.0)
