"""Follow-Bench's kinds of scene, by its rules (Ye et al., arXiv 2509.10796). The worlds are our own."""

from trundle.core.errors import unknown
from trundle.core.settings import Layer
from trundle.tasks.task import Suite

NAME = "follow-bench"
_SEEDS = 100
_OPEN = ("circle", "random", "along", "across")
PARTS: dict[str, list[tuple[str, int]]] = {
    "paths": [("paths", 0)],
    **{f"crowd-{count}": [(scene, count) for scene in _OPEN] for count in (5, 10, 20, 30)},
    "corridor": [("corridor", 20)],
    "crossing": [("crossing", 18)],
    "doorway": [("doorway", 10)],
    "clutter": [("clutter", 30)],
}
"""Each part's scenes, with their bystanders."""
RULES: Layer = {
    "map": None,
    "patience": 4.0,  # The least that any of its scenes allows.
    "people": 0,
    "people_speed": (0.7, 1.5),
    "crowd": {"model": "orca", "ignore": 0.0, "radius": 0.3, "density": 0.0},
    "person": {"speed": (0.6, 1.5), "stops": 2.0, "turn_back": 0.3, "ignore": 1.0, "told": 1.0, "noise": 0.0},
    "robot": {"delay": 0.0, "gain": 1.0, "odometry_noise": 0.0},
    "lidar": {"beams": 200, "height": 1.0},
}


def read_suite(name: str) -> Suite:
    """`follow-bench`, or one part of it, such as `follow-bench/crowd-20`."""
    offered = {NAME: [scene for part in PARTS.values() for scene in part]}
    offered |= {f"{NAME}/{part}": scenes for part, scenes in PARTS.items()}
    if name.lower() not in offered:
        raise unknown("suite", name, offered)
    episodes = offered[name.lower()] * _SEEDS
    return Suite([f"{scene}, {count} bystanders" for scene, count in episodes], episodes, RULES)
