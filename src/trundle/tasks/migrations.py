"""A task's settings as version 1 of the run and policy formats stored them."""

from collections.abc import Mapping
from typing import Any


def from_version_1(task: object, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Less `follow`'s drills, and the settings of whichever of `navigate`'s vehicles was not in use."""
    gone: tuple[str, ...] = ("drills",) if task == "follow" else ()
    if task == "navigate":
        classic = settings.get("vehicle") == "classic"
        gone = ("robot", "lidar", "guard") if classic else ("bearing", "reward", "tau", "scaled", "miss")
    return {name: value for name, value in settings.items() if name not in gone}
