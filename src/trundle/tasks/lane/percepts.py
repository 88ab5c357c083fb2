"""What the perception network reads from a picture, and what a policy is given beside it."""

import numpy as np

LOOKAHEAD_M = (0.0, 0.5, 1.0, 1.5, 2.1)
"""Distances along the line at which its direction is read."""

ASIDE_M = (0.4, 0.8)
"""Distances along the line at which its sideways place is read."""

CONE_RANGE_M = 2.2

GEOMETRY = (
    "offset",  # m of the car's centre left of the line
    *(f"direction_{along}" for along in LOOKAHEAD_M),  # rad of the line, left of the car's heading
    *(f"aside_{along}" for along in ASIDE_M),  # m of the line left of the car's axis
    "cone",  # 1 if one is in sight. The rest describe the nearest and are 0 otherwise.
    "cone_nearness",  # m by which it is closer than `CONE_RANGE_M`
    "cone_left",  # m left of the car's axis
    "cone_offset",  # m left of the line
)
CONE = GEOMETRY.index("cone")

ROWS = np.arange(30, 120, 8)
"""The rows of the picture at which the network finds the line."""
