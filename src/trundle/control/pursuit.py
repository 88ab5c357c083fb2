"""Pure pursuit (Coulter, 1992): drive the arc that passes through a point ahead."""

import math

from trundle.core.portable import portable


@portable
def pursue(ahead: float, left: float, speed: float, max_turn: float) -> tuple[float, float]:
    """The (speed, turn rate) toward a point in the robot's frame, slower where the arc is too tight.

    A point that is more beside the robot than before it is turned to on the spot.
    """
    if abs(left) > 2.0 * ahead:
        return 0.0, math.copysign(max_turn, left)
    curvature = 2.0 * left / (ahead * ahead + left * left + 1e-12)
    speed = min(speed, max_turn / (abs(curvature) + 1e-12))
    return speed, speed * curvature
