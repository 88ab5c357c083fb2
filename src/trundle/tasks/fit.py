"""How the robot and sensors that a policy is given differ from those that it trained with."""

import json
import warnings

from trundle.core.settings import Layer, flatten, is_within
from trundle.tasks.task import TaskConfig


def robot_differences(trained: Layer, config: TaskConfig) -> str:
    """A list such as "env.dt is 0.1, not 0.25", or "" if they agree. Settings newer than the policy are left out."""
    before, after = flatten(trained), flatten(config.model_dump(mode="json"))
    return "; ".join(
        f"env.{name} is {json.dumps(value)}, not {json.dumps(before[name])}"
        for name, value in after.items()
        if before.get(name, value) != value and any(is_within(name, group) for group in config.robot_settings)
    )


def warn_of_differences(policy: object, differences: str) -> None:
    if differences:
        warnings.warn(
            f"The robot or its sensors are not those that {policy} trained with: {differences}.", stacklevel=1
        )
