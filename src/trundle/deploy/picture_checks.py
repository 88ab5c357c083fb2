"""Whether a camera's picture is fit to drive by. The pictures are (120, 160, 3) uint8 RGB."""

import zlib
from collections import deque

import numpy as np

from trundle.core.portable import Array

_BLOCK = 8  # px. Averaging over a block divides a sensor's noise by as much.
_LEAST_EDGE = 4.0  # Grey levels between neighbouring blocks. Vignetting on a covered lens stays below it.


def blocks(grey: Array) -> Array:
    """(15, 20) the mean level of each block."""
    return grey.reshape(-1, _BLOCK, grey.shape[1]).mean(axis=1).reshape(len(grey) // _BLOCK, -1, _BLOCK).mean(axis=2)


def flaw(frame: Array) -> str | None:
    """`blank picture` or `noisy picture` if it shows no more edges than its noise would make."""
    grey = frame @ np.full(3, 1 / 3, np.float32)
    levels = blocks(grey)
    edges = np.abs(np.r_[np.diff(levels, axis=0).ravel(), np.diff(levels, axis=1).ravel()])
    noise = np.abs(np.diff(grey, axis=1)).mean()
    # In pure noise, the strongest edges come to about 0.4 of the mean step between pixels.
    if np.quantile(edges, 0.99) > max(_LEAST_EDGE, 0.7 * noise):
        return None
    return "noisy picture" if noise > _LEAST_EDGE else "blank picture"


class RecentPictures:
    """Tells a repeat by its content: a camera may reuse one array, copy a dead one, or cycle through a few."""

    def __init__(self) -> None:
        self._checksums: deque[int] = deque(maxlen=8)

    def is_new(self, frame: Array) -> bool:
        if (checksum := zlib.crc32(frame.tobytes())) in self._checksums:
            return False
        self._checksums.append(checksum)
        return True
