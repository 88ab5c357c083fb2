"""Gymnasium spaces as the named arrays that networks and exported policies take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from trundle.core.errors import UserError
from trundle.core.portable import Array

CRITIC_ONLY = "critic"
"""The key of a Dict observation that critics see and actors do not."""


def named(observation: Any) -> dict[str, Any]:
    """A space, an observation or a batch of them, by input name."""
    if isinstance(observation, Mapping):
        return dict(observation)
    if isinstance(observation, Sequence):
        return {f"observation_{index}": part for index, part in enumerate(observation)}
    return {"observation": observation}


def input_spaces(space: Any) -> dict[str, spaces.Box]:
    """The Boxes of a Box, Dict, Tuple or list of spaces, with `CRITIC_ONLY` last."""
    parts = named(space)
    for name, part in parts.items():
        if not isinstance(part, spaces.Box):
            raise UserError(
                f"The observation '{name}' is {part}; trundle takes Boxes, alone or in one Dict or Tuple, "
                "so wrap the environment in FlattenObservation."
            )
    return dict(sorted(parts.items(), key=lambda item: item[0] == CRITIC_ONLY))


def choices(space: Any) -> int:
    """How many actions a Discrete space has, or 0 for any other space."""
    return int(space.n) if isinstance(space, spaces.Discrete) else 0


def action_bounds(space: Any) -> tuple[Array, Array]:
    """The middle and half-range that map [-1, 1] onto the action space. An unbounded action is not scaled."""
    if not isinstance(space, spaces.Box):
        raise UserError(f"The action space is {space}; give continuous (Box) actions, or Discrete ones to ppo.")
    bounded = np.isfinite(space.low) & np.isfinite(space.high)
    low, high = np.where(bounded, space.low, -1.0), np.where(bounded, space.high, 1.0)
    return ((high + low) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)


def is_picture(space: spaces.Box) -> bool:
    """(height, width, channels) uint8."""
    return space.dtype == np.uint8 and len(space.shape) == 3


def stack(observations: Sequence[Any]) -> dict[str, Array]:
    """Single observations, such as those in `info["final_obs"]`, as one named batch."""
    rows = [named(observation) for observation in observations]
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
