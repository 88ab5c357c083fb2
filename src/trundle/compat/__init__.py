"""The names of the SAC-for-Path-Planning project, over trundle's own tasks and SAC."""

from trundle.compat.agent import SAC_Agent
from trundle.compat.aliases import Act, ActBatch, DeviceLike, GymEnv, ListLike, Obs, ObsBatch, PathLike
from trundle.compat.buffer import BaseBuffer
from trundle.compat.envs import MAP, DynamicPathPlanning, NormalizedActionsWrapper, StaticPathPlanning
from trundle.compat.lidar import LidarModel
from trundle.compat.networks import SAC_Actor, SAC_Critic

__all__ = [
    "MAP",
    "Act",
    "ActBatch",
    "BaseBuffer",
    "DeviceLike",
    "DynamicPathPlanning",
    "GymEnv",
    "LidarModel",
    "ListLike",
    "NormalizedActionsWrapper",
    "Obs",
    "ObsBatch",
    "PathLike",
    "SAC_Actor",
    "SAC_Agent",
    "SAC_Critic",
    "StaticPathPlanning",
]
