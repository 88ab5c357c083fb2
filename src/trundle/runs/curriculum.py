"""A curriculum: settings that begin at other values, and reach the run's own in even stages."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import Field, field_validator

from trundle.core.errors import UserError, unknown
from trundle.core.settings import Layer, Settings, build, flatten, is_within, nest
from trundle.learn.config import LearnerConfig
from trundle.tasks.task import TaskConfig

S = TypeVar("S", bound=Settings)


class Curriculum(Settings):
    start: dict[str, Any] = Field(default_factory=dict)
    """The first value of each setting that ramps, as in `--curriculum.start.env.people 0`. Its last value is the
    run's own. What you give takes the place of a recipe's, and `{}` turns that off."""
    stages: int = Field(8, ge=1, le=1000)
    """Even steps from the first values to the last."""
    until: float = Field(0.6, gt=0, lt=1)
    """The share of the run's steps after which the last values hold, whatever the success."""
    success: float | None = Field(None, gt=0, le=1)
    """The share of training episodes that must succeed for a stage to end. Unset, stages take equal steps."""
    episodes: int = Field(200, ge=1, le=1_000_000)
    """How many episodes in a row that share is taken over."""

    @field_validator("start")
    @classmethod
    def _as_tables(cls, start: dict[str, Any]) -> dict[str, Any]:
        return nest(flatten(start))  # TOML reads a quoted "env.people" as one key.

    def unused(self) -> dict[str, str]:
        if not self.start:
            return {"curriculum": "curriculum.start names no setting to ramp"}
        return {} if self.success else {"curriculum.episodes": "curriculum.success is not set"}


class Ramp:
    """A run's settings at each stage, from 0 to `curriculum.stages`. Making one checks them all."""

    def __init__(self, curriculum: Curriculum, env: TaskConfig, algo: str, learner: LearnerConfig) -> None:
        self._stages, self._env, self._algo, self._learner = curriculum.stages, env, algo, learner
        self._other = "sac" if algo == "ppo" else "ppo"  # A recipe may serve either learner.
        given = {name: value for name, value in flatten(curriculum.start).items() if not is_within(name, self._other)}
        last = flatten({"env": env.model_dump(mode="json"), algo: learner.model_dump(mode="json")})
        self.last = {name: self._last_value(name, last) for name in given}
        for name, value in given.items():
            if not _is_numeric(value):
                raise _cannot(name, f"its first value, {repr(value)[:60]}, is no number; give it one")
        first_env, first_learner = self._settings(given, 0)
        first = flatten({"env": first_env.model_dump(mode="json"), algo: first_learner.model_dump(mode="json")})
        self.first = {name: first[name] for name in given}
        """As the settings hold them: a range that was given as one number is a pair."""
        for name, value in self.first.items():
            if _length(value) != _length(self.last[name]):
                raise _cannot(name, f"{value} and {self.last[name]} have different lengths; give as many numbers")
        for stage in range(1, self._stages):
            self.settings(stage)

    def _last_value(self, name: str, last: Layer) -> Any:
        group, _, key = name.partition(".")
        if group not in ("env", self._algo):
            raise _cannot(name, f"only the settings under env and {self._algo} can; leave it out")
        if name not in last:
            if inner := next((other for other in last if is_within(other, name)), None):
                raise _cannot(name, f"it is a group; name a setting in it, such as {inner}")
            parent = name.rpartition(".")[0]
            near = [other for other in last if is_within(other, parent)] or last
            raise unknown("setting in curriculum.start", name, near)
        if last[name] is None:
            raise _cannot(name, f"it has no last value; set {name} too")
        if not _is_numeric(last[name]):
            raise _cannot(name, f"its value, {repr(last[name])[:60]}, is no number; leave it out")
        if group == self._algo and key not in self._learner.ramping:
            choices = ", ".join(self._learner.ramping)
            raise _cannot(name, f"the learner reads it only at the start; choose from {choices}")
        return last[name]

    def values(self, stage: int) -> dict[str, Any]:
        """The settings that ramp, by dotted name."""
        return {name: _between(self.first[name], last, stage, self._stages) for name, last in self.last.items()}

    def settings(self, stage: int) -> tuple[TaskConfig, LearnerConfig]:
        return self._settings(self.values(stage), stage)

    def _settings(self, values: Layer, stage: int) -> tuple[TaskConfig, LearnerConfig]:
        tables = nest(values)
        try:
            return self.env_with(tables.get("env", {})), _changed(self._learner, tables.get(self._algo, {}), self._algo)
        except UserError as error:
            raise UserError(f"In stage {stage} of the curriculum: {error}") from None

    def env_with(self, changes: Layer) -> TaskConfig:
        return _changed(self._env, changes, "env")

    def metrics(self, stage: int) -> Iterator[tuple[str, float]]:
        yield "curriculum/stage", stage
        for name, value in self.values(stage).items():
            yield from _columns(f"curriculum/{name}", value)

    def unused(self) -> dict[str, str]:
        """The entries of `curriculum.start` that would change nothing, and why."""
        ends = [self.settings(stage)[0].unused() for stage in (0, self._stages)]
        idle = {f"env.{name}": reason for name, reason in ends[1].items() if name in ends[0]}
        idle |= {name: f"{name} ends at {last} too" for name, last in self.last.items() if last == self.first[name]}
        idle[self._other] = f"the learner is {self._algo}"
        return {f"curriculum.start.{name}": reason for name, reason in idle.items()}


def _cannot(name: str, reason: str) -> UserError:
    return UserError(f"Setting {name} cannot ramp, as {reason}.")


def _changed(settings: S, changes: Layer, group: str) -> S:
    return build(type(settings), settings.model_dump(mode="json"), changes, prefix=f"{group}.") if changes else settings


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_numeric, value))
    return isinstance(value, int | float) and not isinstance(value, bool)


def _length(value: Any) -> Any:
    return list(map(_length, value)) if isinstance(value, list) else None


def _between(first: Any, last: Any, stage: int, stages: int) -> Any:
    if isinstance(last, list):
        return [_between(*pair, stage, stages) for pair in zip(first, last, strict=True)]
    value = last if stage == stages else first + (last - first) * stage / stages
    return round(value) if isinstance(first, int) and isinstance(last, int) else value


def _columns(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, list):
        for index, part in enumerate(value):
            yield from _columns(f"{name}.{index}", part)
    else:
        yield name, value
