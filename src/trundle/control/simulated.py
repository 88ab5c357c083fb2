"""The guard's eyes in a simulator: a batch's scans become outlines, as a robot's do in its pilot."""

from typing import NamedTuple

import numpy as np

from trundle.control import guard, outline
from trundle.control.outline import OUTLINE, SECTORS, Slices
from trundle.core.jit import borrow, device
from trundle.core.portable import Array, Record


class Scratch(NamedTuple):
    """One thread's working space."""

    views: Array
    nearest: Array
    seen: Array
    points: Array


@device
def make_scratch() -> Scratch:
    return Scratch(np.empty(1, OUTLINE), np.empty(SECTORS), np.empty(SECTORS, np.int8), np.empty((3, guard.POINTS)))


@device
def borrowed(slices: Slices) -> Slices:
    return Slices(borrow(slices.beam), borrow(slices.sector), borrow(slices.cos), borrow(slices.sin))


@device
def update(
    known: Record, ranges: Array, slices: Slices, moved: tuple[float, float, float], limits: Record, scratch: Scratch
) -> None:
    """Renew the outline `known` from a scan, made after the robot has `moved` by x, y and heading."""
    view = scratch.views[0]
    outline.look(view, ranges, slices, limits, scratch.nearest)
    outline.complete(view, known, moved, limits, scratch.seen)
    for sector in range(SECTORS):
        known.x[sector], known.y[sector], known.misses[sector] = view.x[sector], view.y[sector], view.misses[sector]
        known.doubt[sector], known.kind[sector] = view.doubt[sector], view.kind[sector]
