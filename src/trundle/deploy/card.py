"""The policy card: what an ONNX policy needs of whoever runs it. It is JSON, in the file's metadata."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trundle.robots.spec import RobotSpec
from trundle.sensors.spec import LidarSpec
from trundle.tasks.follow.person.senses import Following
from trundle.tasks.follow.senses import Tracking, paper_scanner, paper_vehicle
from trundle.tasks.lane.controls import CarFit
from trundle.tasks.migrations import from_version_1
from trundle.tasks.navigate.senses import Guidance

FORMAT = "trundle-policy/2"
_FIRST_FORMAT = "trundle-policy/1"
_SECTIONS = {"robot": RobotSpec, "lidar": LidarSpec, "guidance": Guidance, "tracking": Tracking, "following": Following}
_SECTIONS |= {"car": CarFit}


@dataclass(frozen=True)
class Card:
    """Pilots read nothing else of a policy, and of this neither `settings` nor `metadata`."""

    task: str | None = None
    """None for a file that another project exported."""
    preset: str | None = None
    period: float | None = None
    """Mean seconds between steps in training."""
    inputs: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each input that is no picture, the sizes of its named parts, in order."""
    memory: Mapping[str, int] = field(default_factory=dict)
    """For each input that is a history, how many steps it holds."""
    robot: RobotSpec | None = None
    lidar: LidarSpec | None = None
    """Both hold the ranges of delay and noise in training, and are None if no lidar pilot can run the policy."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """The settings of the `sensors.extras` that are on."""
    guidance: Guidance | None = None
    tracking: Tracking | None = None
    following: Following | None = None
    """For `navigate`; for `follow`; and for `follow` behind a person."""
    markings: Sequence[str] = ()
    """The kinds of track that a camera policy knows. Without any, it knows a centre line."""
    car: CarFit | None = None
    """For a camera policy that has learned from drives."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The task's config, from which `eval` makes its worlds."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Facts for other programs, such as beam angles and action scales."""
    state: int = 0
    """For a recurrent policy, the size of its input `memory`: zeros at first, and then its last `next_memory`."""

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **dataclasses.asdict(self)}


def card_for(task: str, preset: str | None, simulator: Any, **known: Any) -> Card:
    """The card of a policy for this simulator, from its `layouts` and `specs` where it has them."""
    layouts = getattr(simulator, "layouts", {})
    inputs = {name: {part.name: part.size for part in layout.parts} for name, layout in layouts.items()}
    memory = {name: layout.shape[0] for name, layout in layouts.items() if len(layout.shape) > 1}
    return Card(task, preset, simulator.step_s, inputs, memory, **getattr(simulator, "specs", {}), **known)


def can_read(stored: Mapping[str, Any]) -> bool:
    return stored.get("format", FORMAT) in (FORMAT, _FIRST_FORMAT)


def read_card(stored: Mapping[str, Any]) -> Card:
    """From JSON of any version that `can_read`."""
    values = {key: value for key, value in stored.items() if key != "format"}
    if stored.get("format") == _FIRST_FORMAT:
        return _from_version_1(**values)
    sections = {name: kind(**_tuples(values[name])) for name, kind in _SECTIONS.items() if values.get(name)}
    return Card(**values | sections)


def _tuples(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def _from_version_1(task: str, preset: str, settings: dict[str, Any], metadata: dict[str, Any]) -> Card:
    """Version 1 held the settings and the metadata alone."""
    card = Card(task, preset, settings=from_version_1(task, settings), metadata=metadata)
    if task == "navigate" and settings["vehicle"] == "differential":
        robot, lidar = RobotSpec.of(**_tuples(settings["robot"])), LidarSpec(**_tuples(settings["lidar"]))
        guidance = Guidance(settings["goal_radius"], settings["lookahead"])
        return dataclasses.replace(card, period=settings["dt"], robot=robot, lidar=lidar, guidance=guidance)
    if task == "follow":
        card = dataclasses.replace(card, period=settings["frame_s"] * math.fsum(settings["frames"]) / 2)
        if (settings["sensors"], settings["foresight"]) == ("full", "none"):
            robot, lidar = paper_vehicle(settings), paper_scanner(settings)
            return dataclasses.replace(card, robot=robot, lidar=lidar, tracking=Tracking.of(settings))
    return card
