"""Train a driving policy for a small ground robot on a laptop in minutes.

Importing the package registers its Gymnasium ids, where Gymnasium is installed. It loads neither torch nor Numba:
each name below is imported when it is first used.
"""

import importlib.util
import pkgutil
from typing import Any

from trundle.core.errors import UserError
from trundle.core.install import incomplete

__version__ = "0.1.0"

_HOMES = {
    "train": "trundle.runs.api",
    "export": "trundle.runs.api",
    "benchmark": "trundle.bench.suite",
    "sweep": "trundle.runs.sweep.api",
    "score": "trundle.evaluate.api",
    "watch": "trundle.evaluate.video.api",
    "play": "trundle.evaluate.video.api",
    "load_policy": "trundle.deploy.policy",
    "reward_term": "trundle.tasks.terms",
    "encoder": "trundle.learn.models.encoders",
    "make_sb3_env": "trundle.tasks.sb3",
}
__all__ = ["UserError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trundle' has no attribute '{name}'")
    try:
        return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")
    except ImportError as error:
        raise incomplete(error) from error


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]


if importlib.util.find_spec("gymnasium"):
    import gymnasium

    for _task in ("follow", "navigate", "waypoints", "lane"):
        gymnasium.register(
            f"trundle/{_task.title()}-v0",
            entry_point="trundle.tasks.envs:TaskEnv",
            vector_entry_point="trundle.tasks.envs:make_batch",
            kwargs={"task": _task},
        )
    gymnasium.register("trundle/Donkey-v0", entry_point="trundle.backends.unity.env:UnityEnv")
