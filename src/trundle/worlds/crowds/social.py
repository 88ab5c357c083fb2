"""The social force between walkers, as Moussaïd and others measured it (Proc. R. Soc. B 276, 2009)."""

import math

from trundle.core.geometry import angle_of, norm
from trundle.core.jit import device

STRENGTH = 4.5
RELAXATION_S = 0.54
_ANTICIPATION_S, _RANGE, _TURN_WIDTH, _BRAKE_WIDTH = 2.0, 0.35, 2.0, 3.0  # The paper's λ, γ, n and n'.
_NEGLIGIBLE = 5.0  # e to minus this, of the strength, is 0.03 m/s².


@device
def push(x: float, y: float, vx: float, vy: float) -> tuple[float, float]:
    """The m/s² with which a walker brakes for, and steps aside from, another.

    That one is at (x, y) from the walker, who moves at (vx, vy) relative to them.
    """
    distance = norm(x, y) + 1e-9
    tx, ty = _ANTICIPATION_S * vx + x / distance, _ANTICIPATION_S * vy + y / distance
    length = norm(tx, ty) + 1e-9
    reach, tx, ty = _RANGE * length, tx / length, ty / length
    if distance > _NEGLIGIBLE * reach:
        return 0.0, 0.0
    angle = angle_of(tx * x + ty * y, tx * y - ty * x)
    spread = (reach * angle) ** 2
    if distance / reach + _TURN_WIDTH**2 * spread > _NEGLIGIBLE:
        return 0.0, 0.0
    brake = STRENGTH * math.exp(-distance / reach - _BRAKE_WIDTH**2 * spread)
    aside = math.copysign(STRENGTH * math.exp(-distance / reach - _TURN_WIDTH**2 * spread), angle)
    return aside * ty - brake * tx, -aside * tx - brake * ty
