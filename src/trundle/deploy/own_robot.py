"""The user's robot, in place of the card's, for a policy that takes the robot among its inputs."""

import dataclasses
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trundle.core.errors import UserError, unknown
from trundle.deploy.card import Card
from trundle.robots.spec import RobotSpec
from trundle.tasks.robots import JACKAL

_NAMED: dict[str, Any] = {"jackal": JACKAL}
NEEDED = ("footprint", "max_speed", "reverse_speed", "max_turn", "acceleration", "turn_acceleration")
_SPANS = ("delay", "gain", "odometry_noise", "pose_noise", "skid")


def with_robot(card: Card, robot: str | Mapping[str, Any], ranges: Mapping[str, Sequence[float]]) -> Card:
    """`robot` is a name, or the keys of `[env.robot]`. Limits above the `ranges` of training are not used in full."""
    assert card.robot and card.lidar
    if isinstance(robot, str):
        if (named := _NAMED.get(robot.lower())) is None:
            raise unknown("robot", robot, _NAMED)
        robot, lidar = named["robot"], dataclasses.replace(card.lidar, mount=named["lidar"]["mount"])
    else:
        lidar = card.lidar
    given = {key: _numbers(key, value) for key, value in dict(robot).items()}
    if missing := [key for key in NEEDED if key not in given]:
        raise UserError(
            f"The robot has no {', '.join(missing)}; give its whole body and limits, in metres and seconds."
        )
    footprint = given["footprint"]
    limits = {key: min(given[key][0], ranges[key][1]) for key in NEEDED[1:]}
    sizes = {"length": footprint[0], "width": footprint[-1], **limits}
    if outside := [key for key, value in sizes.items() if not ranges[key][0] <= value <= ranges[key][1]]:
        trained = ", ".join(f"{key} {ranges[key][0]:g} to {ranges[key][1]:g}" for key in outside)
        warnings.warn(f"This robot is not of those that the policy trained on ({trained}); fine-tune it.", stacklevel=3)
    errors = {key: (given[key][0], given[key][-1]) if key in given else getattr(card.robot, key) for key in _SPANS}
    return dataclasses.replace(card, robot=RobotSpec.of(footprint, **limits, **errors), lidar=lidar)


def _numbers(key: str, value: Any) -> tuple[float, ...]:
    if key not in (*NEEDED, *_SPANS):
        raise unknown("setting of the robot", key, (*NEEDED, *_SPANS))
    try:
        numbers = tuple(np.asarray(value, float).ravel().tolist())
    except (TypeError, ValueError):
        numbers = ()
    may_be_zero, pair = key in (*_SPANS, "reverse_speed"), key in (*_SPANS, "footprint")
    if not 1 <= len(numbers) <= 1 + pair or not all(0 < x < math.inf or (may_be_zero and x == 0) for x in numbers):
        raise UserError(f"The robot's {key} cannot be {value!r}; give a positive number{', or two' * pair}.")
    return numbers
