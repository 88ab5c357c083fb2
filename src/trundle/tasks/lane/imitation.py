"""The perception network's errors, added to the true geometry so that a policy can train with no rendering."""

import math

import numpy as np

from trundle.core.jit import device
from trundle.core.portable import Array, Record
from trundle.core.rng import uniform
from trundle.tasks.lane.percepts import CONE, CONE_RANGE_M, GEOMETRY

ERRORS = [
    ("error_bias", np.float64, (len(GEOMETRY),)),
    ("error_drift", np.float64, (len(GEOMETRY),)),
    ("error_scale", np.float64),
]
"""Fields for a car's record."""

_SPREAD = np.array([0.015, 0.04, 0.025, 0.045, 0.09, 0.17, 0.008, 0.013, 0.0, 0.04, 0.012, 0.018])
"""Standard deviation of each entry of `GEOMETRY`, about as the shipped network errs."""
_MEMORY = 0.6  # Neighbouring frames look alike, and so do their errors.
_MISSED, _IMAGINED = 0.02, 0.003
"""Chances that a near cone is overlooked, and that one is seen where there is none."""


@device
def _wobble(stream: Array) -> float:
    """Mean 0 and variance 1; several times cheaper than a normal draw."""
    return math.sqrt(6.0) * (uniform(stream, 0.0, 1.0) - uniform(stream, 0.0, 1.0))


@device
def draw_errors(car: Record) -> None:
    """Some looks are harder to read than others, and a camera knocked askew errs the same way all lap."""
    car.error_scale = 0.6 + 1.6 * uniform(car.rng, 0.0, 1.0) ** 2
    for entry in range(len(GEOMETRY)):
        car.error_bias[entry] = 0.5 * _wobble(car.rng)


@device
def imitate(car: Record, geometry: Array, noise: float) -> None:
    """Spoil the true `geometry` in place."""
    scale, luck = noise * car.error_scale, uniform(car.rng, 0.0, 1.0)
    far = max(0.0, 1.0 - geometry[CONE + 1] / CONE_RANGE_M)
    if geometry[CONE] > 0.0 and luck < scale * (_MISSED + 0.25 * far**6):
        geometry[CONE] = 0.0
    elif geometry[CONE] == 0.0 and luck < scale * _IMAGINED:
        geometry[CONE], geometry[CONE + 1] = 1.0, CONE_RANGE_M * uniform(car.rng, 0.0, 1.0) ** 3
        geometry[CONE + 2], geometry[CONE + 3] = uniform(car.rng, -0.6, 0.6), uniform(car.rng, -0.3, 0.3)
    for entry in range(len(GEOMETRY)):
        car.error_drift[entry] = _MEMORY * car.error_drift[entry] + 0.7 * _wobble(car.rng)
        error = scale * _SPREAD[entry] * (car.error_bias[entry] + car.error_drift[entry])
        if entry < CONE:
            geometry[entry] += error * (1.0 + 4.0 * abs(car.offset))
        elif entry > CONE:
            geometry[entry] = geometry[CONE] * (geometry[entry] + error * (0.6 + 3.0 * far * far))
