"""Brings what an earlier release stored up to the present format. A robot imports this, so it is plain Python.

A stored run holds every setting. One that is newer than the run gets here the value that the run trained under,
so its default is free to change. `env.guard` alone is left to the preset: an old policy drives behind the guard too.
"""

from collections.abc import Mapping
from typing import Any

FORMAT = "trundle-run/2"
OLDER_FORMATS = ("trundle-run/1",)
_POLITE_CROWD = {"model": "orca", "density": [0.0, 0.0], "band": 8.0, "ignore": [0.0, 0.0], "pairs": 0.0, "whims": 0.03}
_POLITE_CROWD |= {"pause": [0.0, 0.0], "radius": [0.25, 0.25], "acceleration": [100.0, 100.0]}
"""The nearest to version 1's people: whole discs that wandered within 8 m, and turned away from the robot."""


def _without(table: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in table.items() if name not in names}


def from_version_1(task: object, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A task's settings, with no skid, and less `follow`'s drills and those of the vehicle that was not in use."""
    gone: tuple[str, ...] = ("drills",) if task == "follow" else ()
    if task == "navigate":
        classic = settings.get("vehicle") == "classic"
        gone = ("robot", "lidar", "guard") if classic else ("bearing", "reward", "tau", "scaled", "miss")
        if not classic and isinstance(settings.get("robot"), Mapping):
            settings = {**settings, "robot": {"skid": [0.0, 0.0], **settings["robot"]}}
        if not classic and isinstance(settings.get("lidar"), Mapping):
            settings = {**settings, "lidar": {"height": [1.0, 1.0], **settings["lidar"]}}
        settings = {"crowd": _POLITE_CROWD, **settings}
    return _without(_ideal_car(settings) if task == "lane" else settings, *gone)


def _ideal_car(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1's car had no servo, ESC or dropped pictures, and its every track had a centre line."""
    of_car = dict.fromkeys(("servo_s", "steering_play", "throttle_lag_s"), 0.0)
    drawn = dict.fromkeys(("throttle_cut", "steering_gain", "dead_band", "dropped", "misreading"), 0.0)
    terms = "speed", "steering_change", "throttle"
    newer: dict[str, Any] = {"car": of_car, "roughen": of_car | drawn, "camera": {"dropped": 0.0}}
    newer |= {"loops": {"width_share": [1.0, 1.0]}, "weights": dict.fromkeys(terms, 0.0)}
    tables = {name: {**newer[name], **settings[name]} for name in newer if isinstance(settings.get(name), Mapping)}
    return {"markings": ["line"], **settings, **tables}


def without_deleted(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Some of a run's settings, less those that no longer exist."""
    deleted = {"env": "drills", "ppo": "optimiser"}
    return {
        name: _without(table, deleted[name]) if name in deleted and isinstance(table, Mapping) else table
        for name, table in tables.items()
    }


def migrate_config(tables: Mapping[str, Any]) -> dict[str, Any]:
    """All of a run's settings, from version 1."""
    tables = without_deleted(tables) | {"curriculum": {"start": {}}}
    if isinstance(tables.get("ppo"), Mapping):
        tables["ppo"] = {"memory": 0, **tables["ppo"]}
    if isinstance(tables.get("net"), Mapping):
        tables["net"] = {"picture_stride": 1, **tables["net"]}
    if not isinstance(tables.get("env"), Mapping):
        return tables
    task = str(tables.get("task")).lower()
    env = from_version_1(task, tables["env"])
    if task in ("follow", "navigate", "waypoints"):
        env.setdefault("pixel_m", None)
    if task == "follow" or env.get("vehicle") == "differential":
        env.setdefault("extras", {"compass": False, "nearest": False})
    if env.get("vehicle") == "differential":
        env.setdefault("tracker", {"observed": False})
        env.setdefault("randomise", {"density": [0.0, 0.0], "halls": 0, "least_acceleration": None})
        if isinstance(env.get("weights"), Mapping):
            env["weights"] = {"guard": 0.0, "crowding": 0.0, "ramming": 0.0, "detour": 0.0, **env["weights"]}
    return {"drives": [], **tables, "env": env}


def migrate_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1's SOAP optimiser kept its moments along rotated axes. They mean nothing to Adam, which starts anew."""
    optimiser = state.get("learner", {}).get("optimiser", {})
    if optimiser.pop("axes", None) is not None:
        optimiser |= {"mean": 0 * optimiser["mean"], "square": 0 * optimiser["square"], "count": 0}
    return state
