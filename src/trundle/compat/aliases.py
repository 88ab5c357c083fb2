"""The names of the original's `rl_typing`, for users' annotations and `isinstance` checks."""

import os
from typing import Any, TypeAlias

import gymnasium
import torch
from gymnasium import spaces

from trundle.core.portable import Array

Obs: TypeAlias = Array | dict[Any, Array] | tuple[Array, ...] | list[Array]
Act: TypeAlias = Array
ObsBatch: TypeAlias = torch.Tensor | dict[Any, torch.Tensor] | tuple[torch.Tensor, ...] | list[torch.Tensor]
ActBatch: TypeAlias = torch.Tensor
ListLike: TypeAlias = list[Any] | Array
PathLike: TypeAlias = str | os.PathLike[str]
DeviceLike: TypeAlias = str | torch.device
TorchLoss: TypeAlias = torch.nn.modules.loss._Loss
TorchOptimizer: TypeAlias = torch.optim.Optimizer
GymEnv: TypeAlias = gymnasium.Env
GymBox: TypeAlias = spaces.Box
GymDiscrete: TypeAlias = spaces.Discrete
GymTuple: TypeAlias = spaces.Tuple
GymDict: TypeAlias = spaces.Dict
ObsSpace: TypeAlias = spaces.Space
ActSpace: TypeAlias = spaces.Box | spaces.Discrete | spaces.MultiDiscrete
