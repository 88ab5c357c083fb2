"""Train a driving policy for a small ground robot on a laptop in minutes.

Importing the package registers its tasks and those of other packages, with their ids where Gymnasium is installed.
It loads neither torch nor Numba: each name below is imported when it is first used.
"""

import importlib.util
import pkgutil
from typing import Any

from trundle.core.errors import UserError
from trundle.core.install import incomplete
from trundle.tasks import registry

__version__ = "0.1.0"

BUILT_IN_TASKS = ("follow", "navigate", "waypoints", "lane")

_MODULES = {
    "train": "trundle.runs.api",
    "export": "trundle.runs.api",
    "benchmark": "trundle.bench.suite",
    "sweep": "trundle.runs.sweep.api",
    "score": "trundle.evaluate.api",
    "compare": "trundle.evaluate.api",
    "watch": "trundle.evaluate.video.api",
    "play": "trundle.evaluate.video.api",
    "load_policy": "trundle.deploy.policy",
    "reward_term": "trundle.tasks.terms",
    "encoder": "trundle.learn.models.encoders",
    "make_sb3_env": "trundle.tasks.sb3",
}
__all__ = ["UserError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'trundle' has no attribute '{name}'")
    try:
        return pkgutil.resolve_name(f"{_MODULES[name]}:{name}")
    except ImportError as error:
        raise incomplete(error) from error


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]


for _name in BUILT_IN_TASKS:
    registry.register(_name, f"trundle.tasks.{_name}.config:TASK")
registry.register("donkey", "trundle.backends.unity.config:TASK")
registry.register_installed()

if importlib.util.find_spec("gymnasium"):
    import gymnasium

    for _name in registry.names():
        if _name == "donkey":  # One car in Unity, with that simulator's telemetry in `info`.
            gymnasium.register(registry.gym_id(_name), "trundle.backends.unity.env:UnityEnv")
        else:
            gymnasium.register(
                registry.gym_id(_name),
                entry_point="trundle.tasks.envs:TaskEnv",
                vector_entry_point="trundle.tasks.envs:make_batch",
                kwargs={"task": _name},
            )
