"""Type names for users' annotations."""

import os
from typing import Any, TypeAlias

import gymnasium
import torch

from trundle.sim.portable import Array

Obs: TypeAlias = Array | dict[Any, Array] | tuple[Array, ...] | list[Array]
Act: TypeAlias = Array
ObsBatch: TypeAlias = torch.Tensor | dict[Any, torch.Tensor] | tuple[torch.Tensor, ...] | list[torch.Tensor]
ActBatch: TypeAlias = torch.Tensor
ListLike: TypeAlias = list[Any] | Array
PathLike: TypeAlias = str | os.PathLike[str]
DeviceLike: TypeAlias = str | torch.device
GymEnv: TypeAlias = gymnasium.Env
