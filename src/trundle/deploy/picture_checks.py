"""Whether a camera's picture is fit to drive by. The pictures are (120, 160, 3) uint8 RGB."""

import zlib
from collections import deque

import numpy as np

from trundle.core.portable import Array
from trundle.sensors.camera.features import ROWS

_BLOCK = 8  # px. Averaging over a block divides a sensor's noise by as much.
_LEAST_EDGE = 4.0  # Grey levels between neighbouring blocks. Vignetting on a covered lens stays below it.
_LEAST_YELLOW = 0.18  # Of the row's brightness. Grout, wood grain and reflected lamps seldom reach it.
_HORIZON = 46  # The default camera's row.
_ASIDE = 3  # Half-size pixels from the line's middle to bare road, some way ahead.


def flaw(frame: Array) -> str | None:
    """`blank picture` or `noisy picture` if it shows no more edges than its noise would make."""
    grey = frame @ np.full(3, 1 / 3, np.float32)
    blocks = grey.reshape(-1, _BLOCK, grey.shape[1] // _BLOCK, _BLOCK).mean(axis=(1, 3))
    edges = np.abs(np.r_[np.diff(blocks, axis=0).ravel(), np.diff(blocks, axis=1).ravel()])
    noise = np.abs(np.diff(grey, axis=1)).mean()
    # In pure noise, the strongest edges come to about 0.4 of the mean step between pixels.
    if np.quantile(edges, 0.99) > max(_LEAST_EDGE, 0.7 * noise):
        return None
    return "noisy picture" if noise > _LEAST_EDGE else "blank picture"


def shows_line(frame: Array, presence: Array) -> bool:
    """Whether the network is sure of a line, and one of its rows has a stripe that is yellower than both sides.

    `presence` is one picture's `Detections.presence`. The network alone takes the joints of some floors for a line.
    """
    if (presence[ROWS >= _HORIZON] > 0.98).sum() < 3:  # Bare floors often get an even chance in one row.
        return False
    rows = (ROWS[presence > 0.9, None] + np.arange(-4, 4)).clip(max=len(frame) - 1)
    bands = frame[rows].reshape(len(rows), 4, 2, -1, 2, 3).mean(axis=(2, 4), dtype=np.float32)
    yellow = (bands[..., 0] + bands[..., 1]) / 2 - bands[..., 2]
    stripe = yellow[..., _ASIDE:-_ASIDE] - np.maximum(yellow[..., 2 * _ASIDE :], yellow[..., : -2 * _ASIDE])
    contrast = stripe.max(axis=2) / (np.median(bands.mean(axis=3), axis=2) + 20)
    return bool(contrast.mean(axis=1).max() > _LEAST_YELLOW)


class RecentPictures:
    """Tells a repeat by its content: a camera may reuse one array, copy a dead one, or cycle through a few."""

    def __init__(self) -> None:
        self._checksums: deque[int] = deque(maxlen=8)

    def is_new(self, frame: Array) -> bool:
        if (checksum := zlib.crc32(frame.tobytes())) in self._checksums:
            return False
        self._checksums.append(checksum)
        return True
