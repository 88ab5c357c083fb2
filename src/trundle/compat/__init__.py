"""The names of the SAC-for-Path-Planning project, over trundle's own tasks and SAC."""

from typing import Literal, Optional, Union  # `from rl_typing import *` gives these too.

from trundle.compat.agent import SAC_Agent
from trundle.compat.aliases import (
    Act,
    ActBatch,
    ActSpace,
    DeviceLike,
    GymBox,
    GymDict,
    GymDiscrete,
    GymEnv,
    GymTuple,
    ListLike,
    Obs,
    ObsBatch,
    ObsSpace,
    PathLike,
    TorchLoss,
    TorchOptimizer,
)
from trundle.compat.buffer import BaseBuffer
from trundle.compat.envs import MAP, DynamicPathPlanning, NormalizedActionsWrapper, StaticPathPlanning
from trundle.compat.lidar import LidarModel
from trundle.compat.networks import SAC_Actor, SAC_Critic

__all__ = [
    "MAP",
    "Act",
    "ActBatch",
    "ActSpace",
    "BaseBuffer",
    "DeviceLike",
    "DynamicPathPlanning",
    "GymBox",
    "GymDict",
    "GymDiscrete",
    "GymEnv",
    "GymTuple",
    "LidarModel",
    "ListLike",
    "Literal",
    "NormalizedActionsWrapper",
    "Obs",
    "ObsBatch",
    "ObsSpace",
    "Optional",
    "PathLike",
    "SAC_Actor",
    "SAC_Agent",
    "SAC_Critic",
    "StaticPathPlanning",
    "TorchLoss",
    "TorchOptimizer",
    "Union",
]
