"""What the perception network reads from a picture."""

import numpy as np

from trundle.core.layout import Layout, Part

ROWS = np.arange(30, 120, 8)
"""The rows of the picture at which the network finds the line."""
ROW = 110
"""The one whose column the `line` reward and the baselines use."""
SKY = 8
"""Rows at the top of the picture that the network does not look at."""
CELL = 8
"""Pixels along a side of a cell of the map from which the line and the cone are read."""
CELLS = (120 - SKY) // CELL, 160 // CELL

MARKINGS = ("line", "edges", "walls")
"""How a track shows its lane: by a centre line, by edge lines alone, or by low walls."""

LOOKAHEAD_M, ASIDE_M, CONE_RANGE_M = (0.0, 0.5, 1.0, 1.5, 2.1), (0.4, 0.8), 2.2
BOUND = 10.0


def _feature(name: str, text: str, leftward: bool = True) -> Part:
    return Part(name, 1, text, [0] * leftward, bounds=(-BOUND, BOUND))


FEATURES = Layout(
    _feature("offset", "m of the car's centre left of the line"),
    *(_feature(f"direction_{m}", f"rad of the line, {m} m along it, left of the car's heading") for m in LOOKAHEAD_M),
    *(_feature(f"aside_{m}", f"m of the line, {m} m along it, left of the car's axis") for m in ASIDE_M),
    _feature("cone", "1 if a cone is in sight. The rest describe the nearest, and are otherwise 0", leftward=False),
    _feature("cone_nearness", f"m by which it is closer than {CONE_RANGE_M} m", leftward=False),
    _feature("cone_left", "m left of the car's axis"),
    _feature("cone_offset", "m left of the line"),
)
"""The input `geometry` of a lane policy, and that output of the network."""
GEOMETRY = tuple(FEATURES.starts)
OFFSET, DIRECTION, ASIDE = (FEATURES.starts[name] for name in ("offset", "direction_0.0", "aside_0.4"))
CONE, CONE_NEARNESS, CONE_LEFT, CONE_OFFSET = (FEATURES.starts[name] for name in GEOMETRY if name.startswith("cone"))
