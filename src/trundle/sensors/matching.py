"""How a scanner has moved, by laying each scan on the last: point-to-line ICP, held near what was expected.

Points of the plane are complex numbers.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from trundle.core.portable import Array

Pose = tuple[float, float, float]

_PIECE_M = 0.12  # Returns are averaged in pieces this long, or longer if that makes too many.
_MOST = 120
_NOISE_M = 0.03
_PERSON_M = 0.9  # A shorter run of returns may be someone who has not yet been seen to walk.
_FITS_M = 0.07


class Shape(NamedTuple):
    """A scan thinned to pieces, in the scanner's frame. Each field is (pieces,)."""

    points: Array
    normals: Array
    """Of unit length, across the surface."""
    alone: Array
    """Whether a piece is a whole thing, such as a post, which fixes the position along its surface too."""
    large: Array
    table: Array
    """(3, pieces) float32 x, y and minus half their squares, to find the nearest by one product."""


def outline(directions: Array, ranges: Array, spacing: float, reach: float, people: Array) -> Shape | None:
    """Of a scan's returns, less those near `people`. None if they are too few to go by."""
    (beams,) = (ranges < reach).nonzero()
    if len(beams) < 6:
        return None
    distance = ranges[beams]
    points = distance * directions[beams]
    breaks = np.ones(len(beams), bool)
    breaks[1:] = np.abs(points[1:] - points[:-1]) > 0.15 + 4.0 * spacing * distance[1:]
    run, along = np.cumsum(breaks) - 1, np.cumsum(spacing * distance)
    along -= along[breaks][run]
    piece, opens = (along / max(_PIECE_M, spacing * distance.sum() / _MOST)).astype(int), breaks.copy()
    opens[1:] |= piece[1:] != piece[:-1]
    (starts,), (firsts,) = opens.nonzero(), breaks.nonzero()
    counts = np.add.reduceat(np.ones(len(beams)), starts)
    length = np.abs(points[np.concatenate([firsts[1:], [0]]) - 1] - points[firsts])[run[starts]]
    points, run = np.add.reduceat(points, starts) / counts, run[starts]
    sides = np.where(run[1:] == run[:-1], points[1:] - points[:-1], 0.0)
    tangents = np.concatenate([sides, [0.0]]) + np.concatenate([[0.0], sides])
    alone = length < 0.2
    tangents = np.where(tangents == 0.0, 1j * points, tangents)
    keep = (np.abs(points) > 0.4) & (~alone | (counts > 1))
    if len(people):
        keep &= np.abs(points[:, None] - people).min(axis=1) > 0.55
    if np.count_nonzero(keep) < 4:
        return None
    points, tangents = points[keep], tangents[keep]
    table = np.array([points.real, points.imag, -0.5 * np.abs(points) ** 2], np.float32)
    return Shape(points, 1j * tangents / np.abs(tangents), alone[keep], length[keep] > _PERSON_M, table)


def _nearest(old: Shape, points: Array) -> Array:
    """The piece of `old` that is nearest to each point."""
    return (points.view(float).reshape(-1, 2).astype(np.float32) @ old.table[:2] + old.table[2]).argmax(axis=1)


def best_turn(old: Shape, new: Shape, guess: Pose, most: float) -> float:
    """The guess's turn, or one within `most` radians that fits clearly better."""
    turns, some = guess[2] + np.linspace(-most, most, 13), new.points[:: len(new.points) // 40 + 1]
    points = (complex(*guess[:2]) + np.exp(1j * turns)[:, None] * some).ravel()
    off = np.abs(points - old.points[_nearest(old, points)]).reshape(len(turns), -1)
    scores = np.exp(-((off / 0.2) ** 2)).sum(axis=1)
    return float(turns[scores.argmax()]) if scores.max() > 1.2 * scores[6] + 3.0 else guess[2]


def match(old: Shape, new: Shape, guess: Pose, doubt: tuple[float, float], rounds: int) -> Pose | None:
    """The new scan's pose in the old one's frame, or None if too little of them agrees.

    `guess` is off by about `doubt`, in metres and radians.
    """
    prior = np.array([doubt[0], doubt[0], doubt[1]]) ** -2.0
    pose, trust = np.array(guess), np.where(new.large, 1.0, 0.3) / _NOISE_M**2
    loose = doubt[0] + doubt[1] * np.abs(new.points)
    for left in range(rounds - 1, -1, -1):
        turned = new.points * cmath.exp(1j * pose[2])
        points = turned + complex(pose[0], pose[1])
        pairs = _nearest(old, points)
        off, normals, alone = points - old.points[pairs], old.normals[pairs], old.alone[pairs] & new.alone
        local = off * normals.conj()  # Across the surface, and along it.
        error = np.hypot(local.real, np.where(alone, local.imag, np.maximum(np.abs(local.imag) - 0.15, 0.0)))
        weights = trust / (1.0 + (error / (_FITS_M + 2.0 * loose * left / rounds)) ** 2) ** 2
        axes = np.concatenate([normals, 1j * normals[alone]])
        arms, weights = np.concatenate([turned, turned[alone]]), np.concatenate([weights, weights[alone]])
        rows = np.array([axes.real, axes.imag, (axes * arms.conj()).imag])
        weighted, residuals = rows * weights, np.concatenate([local.real, local.imag[alone]])
        information = weighted @ rows.T
        # Noise in the normals seems to fix the position along a bare corridor, so that much is taken off.
        (xx, xy, _), (_, yy, _), _ = information.tolist()
        strong = complex(xx - yy, 2.0 * xy)
        if abs(strong) > 0.94 * (xx + yy):
            weak = np.array([-math.sin(cmath.phase(strong) / 2), math.cos(cmath.phase(strong) / 2)])
            weighted[:2] -= np.outer(weak, weak @ weighted[:2]) * (np.abs(weak @ rows[:2]) < 0.5)
            information = weighted @ rows.T
        pose -= np.linalg.solve(information + np.diag(prior), weighted @ residuals + prior * (pose - guess))
    fits = error < _FITS_M
    if np.count_nonzero(fits) < 0.3 * len(fits):
        return None
    if np.count_nonzero(fits & new.large) < 6 and np.count_nonzero(np.abs(np.diff(points[fits])) > _PERSON_M) < 2:
        return None
    return float(pose[0]), float(pose[1]), math.remainder(pose[2], math.tau)
