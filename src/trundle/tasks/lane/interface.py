"""What a lane policy takes and gives, in the built-in simulator and in Unity alike."""

from typing import Any

import numpy as np
from gymnasium import spaces

from trundle.core.layout import Layout
from trundle.core.portable import Array
from trundle.formats.pictures import FRAME_SHAPE
from trundle.sensors.camera.features import FEATURES
from trundle.tasks.lane.controls import COMMANDS, HISTORY, STEP_S

METADATA = {
    "step_s": STEP_S,
    "image": "(120, 160, 3) uint8 RGB",
    "commands": f"the last {HISTORY} steering and throttle pairs, newest first; zeros at rest",
    "action_low": [-1.0, 0.0],
    "action_high": [1.0, 1.0],
    "action_units": ["full lock to the right", "full throttle"],
}


def layouts(pixels: bool) -> dict[str, Layout]:
    """Past commands, and the perception network's features unless the policy gets the picture."""
    return {"commands": COMMANDS} | ({} if pixels else {"geometry": FEATURES})


def observation_space(pixels: bool) -> spaces.Dict:
    parts: dict[str, spaces.Space[Any]] = {name: layout.space() for name, layout in layouts(pixels).items()}
    return spaces.Dict(parts | ({"image": spaces.Box(0, 255, FRAME_SHAPE, np.uint8)} if pixels else {}))


def empty_batch(space: Any, worlds: int) -> dict[str, Array]:
    return {name: np.zeros((worlds, *part.shape), part.dtype) for name, part in space.items()}
