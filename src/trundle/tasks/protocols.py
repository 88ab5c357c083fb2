"""What a simulator can offer beyond stepping. It need not inherit these: having a protocol's methods is enough."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from trundle.core.errors import UserError
from trundle.core.layout import Reflection
from trundle.core.portable import Array
from trundle.core.settings import Layer
from trundle.tasks.task import Suite


class CannotDraw(UserError):
    """A report goes on without pictures; a video cannot."""


@runtime_checkable
class Pictures(Protocol):
    """For `watch`, `play`, `render` and the failures in a report."""

    def draw(self, world: int) -> Array:
        """(height, width, 3) uint8 RGB picture of a world."""

    def readout(self, world: int) -> str:
        """A few live figures to show under the picture, such as speeds."""


@runtime_checkable
class Scoring(Protocol):
    """What an evaluation says beyond outcomes and rewards."""

    def explain(self, world: int) -> str:
        """For an episode that has failed, a word or two on its circumstances, for the report to count."""

    def measures(self) -> dict[str, Array]:
        """(num_worlds,) figures of each finished episode, for `summarise`."""

    def summarise(self, measures: Mapping[str, Array], success: Array) -> dict[str, float | None]:
        """The task's own entries in an evaluation, from the `measures` of all its episodes."""


@runtime_checkable
class Symmetry(Protocol):
    """For `ppo.mirror`."""

    def mirror(self) -> dict[str, Reflection] | None:
        """How to reflect the "action" and each named observation, or None if these settings tell left from right."""


@runtime_checkable
class Keyboard(Protocol):
    """For `play`, where the action is not a speed from standstill and a turn to the left."""

    def steer(self, forward: float, left: float) -> Array:
        """The action for arrow keys, each axis -1, 0 or 1."""


@runtime_checkable
class Suites(Protocol):
    """For `--suite`."""

    @classmethod
    def read_suite(cls, path: Path, config: Any) -> Suite:
        """The fixed episodes in a file."""


@runtime_checkable
class ExportMetadata(Protocol):
    def metadata(self) -> dict[str, Any]:
        """Facts for whoever runs the exported policy, such as beam angles and action scales, as JSON."""


@runtime_checkable
class ExportSettings(Protocol):
    def policy_settings(self) -> Layer:
        """Task settings under which the exported policy runs, where they differ from training's."""


@runtime_checkable
class ExportGraph(Protocol):
    def finish_policy(self, model: Any) -> Any:
        """A last change to the exported `onnx.ModelProto`, such as putting a perception network in front."""


@runtime_checkable
class ForeignPolicies(Protocol):
    """For a reproduction, which also runs the policies of the project that it reproduces."""

    def foreign_policy_warning(self) -> str | None:
        """What to tell a user who runs one under these settings."""


def check_complete(simulator: object) -> None:
    """Half of a protocol would otherwise be ignored without a word."""
    for protocol in (Pictures, Scoring):
        methods = [name for name in vars(protocol) if not name.startswith("_")]
        missing = [name for name in methods if not hasattr(simulator, name)]
        if missing and missing != methods:
            raise UserError(
                f"{type(simulator).__name__} has only part of the {protocol.__name__} protocol; "
                f"add {' and '.join(missing)}."
            )


def pictures_of(simulator: object) -> Pictures:
    if not isinstance(simulator, Pictures):
        raise CannotDraw(f"{type(simulator).__name__} draws no pictures; give it the methods draw and readout.")
    return simulator


def mirror_of(simulator: object) -> dict[str, Reflection] | None:
    return simulator.mirror() if isinstance(simulator, Symmetry) else None
