"""The social force between walkers, as Moussaïd and others measured it (Proc. R. Soc. B 276, 2009)."""

from typing import Any

import numpy as np

from trundle.core.lanes import angles_of, pick
from trundle.core.portable import portable

STRENGTH = 4.5
RELAXATION_S = 0.54
_ANTICIPATION_S, _RANGE, _TURN_WIDTH, _BRAKE_WIDTH = 2.0, 0.35, 2.0, 3.0  # The paper's λ, γ, n and n'.
_NEGLIGIBLE = 5.0  # e to minus this, of the strength, is 0.03 m/s².


@portable
def _decay(x: Any) -> Any:
    """e to the `-x`, within 1e-5."""
    x = np.minimum(x, 32.0) * (1 / 32)
    power = 1.0 - x * (1.0 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24))))
    for _ in range(5):
        power = power * power
    return power


@portable
def push(x: Any, y: Any, vx: Any, vy: Any) -> tuple[Any, Any]:
    """The m/s² with which a walker brakes for, and steps aside from, the other in each lane.

    That one is at (x, y) from the walker, who moves at (vx, vy) relative to them.
    """
    distance = np.sqrt(x * x + y * y) + 1e-9
    tx, ty = _ANTICIPATION_S * vx + x / distance, _ANTICIPATION_S * vy + y / distance
    length = np.sqrt(tx * tx + ty * ty) + 1e-9
    reach, angle = _RANGE * length, angles_of(tx * x + ty * y, tx * y - ty * x)
    far, spread = distance / reach, reach * angle * reach * angle
    strength = pick(far + _TURN_WIDTH**2 * spread > _NEGLIGIBLE, 0.0, STRENGTH / length)
    brake = strength * _decay(far + _BRAKE_WIDTH**2 * spread)
    aside = pick(angle < 0.0, -strength, strength) * _decay(far + _TURN_WIDTH**2 * spread)
    return aside * ty - brake * tx, -aside * tx - brake * ty
