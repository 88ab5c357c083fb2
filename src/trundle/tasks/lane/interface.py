"""What a lane policy takes and gives, in the built-in simulator and in Unity alike."""

from typing import Any

import numpy as np
from gymnasium import spaces

from trundle.core.portable import Array
from trundle.formats.pictures import FRAME_SHAPE
from trundle.tasks.lane.controls import HISTORY, STEP_S
from trundle.tasks.lane.percepts import GEOMETRY

GEOMETRY_BOUND = 10.0

METADATA = {
    "step_s": STEP_S,
    "image": "(120, 160, 3) uint8 RGB",
    "commands": f"the last {HISTORY} steering and throttle pairs, newest first; zeros at rest",
    "action_low": [-1.0, 0.0],
    "action_high": [1.0, 1.0],
    "action_units": ["full lock to the right", "full throttle"],
}


def observation_space(pixels: bool) -> spaces.Dict:
    """Past commands, beside the picture or else the perception network's reading of it."""
    commands = spaces.Box(-1.0, 1.0, (2 * HISTORY,), np.float32)
    if pixels:
        return spaces.Dict(commands=commands, image=spaces.Box(0, 255, FRAME_SHAPE, np.uint8))
    geometry = spaces.Box(-GEOMETRY_BOUND, GEOMETRY_BOUND, (len(GEOMETRY),), np.float32)
    return spaces.Dict(commands=commands, geometry=geometry)


def empty_batch(space: Any, worlds: int) -> dict[str, Array]:
    return {name: np.zeros((worlds, *part.shape), part.dtype) for name, part in space.items()}
