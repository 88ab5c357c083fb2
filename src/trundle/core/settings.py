"""Typed settings: the one source of flags, TOML keys, keyword arguments and the reference page."""

import re
import tomllib
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from trundle.core.errors import UserError, unknown
from trundle.core.files import read_text

Layer = Mapping[str, Any]
"""Some settings as nested tables, to be laid over others."""

MAX_DEPTH = 16
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
_TOO_DEEP = f"Settings are nested more than {MAX_DEPTH} deep; flatten them."
_TOO_LARGE = "A whole number among the settings is past the limit of 2**63; give a smaller one."


class Settings(BaseModel):
    """A frozen group of settings. The docstring under a field is its help text."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Accept what people type: a choice in any letter case, and one number for a list of one."""
        kind = cls.model_fields[str(info.field_name)].annotation
        if typing.get_origin(kind) is Literal and isinstance(value, str | None):  # Flags read "none" as None.
            return str(value).lower() if str(value).lower() in typing.get_args(kind) else value
        if typing.get_origin(kind) is tuple and isinstance(value, int | float):
            return (value,)
        return value


S = TypeVar("S", bound=Settings)


def merge(*layers: Layer, _depth: int = 0) -> dict[str, Any]:
    """Lay tables over each other, later over earlier."""
    if _depth > MAX_DEPTH:
        raise UserError(_TOO_DEEP)
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = merged.get(key)
                value = merge(below if isinstance(below, Mapping) else {}, value, _depth=_depth + 1)
            else:
                _check_size(value, _depth)
            merged[key] = value
    return merged


def _check_size(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise UserError(_TOO_DEEP)
    if isinstance(value, int) and abs(value) > 2**63:
        raise UserError(_TOO_LARGE)
    if isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            _check_size(part, depth + 1)


def flatten(layer: Layer, prefix: str = "") -> dict[str, Any]:
    """`{"env": {"rocks": 70}}` as `{"env.rocks": 70}`."""
    dotted: dict[str, Any] = {}
    for key, value in layer.items():
        dotted |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return dotted


def is_within(name: str, group: str) -> bool:
    """Whether a dotted name is `group`, or a setting in it."""
    return f"{name}.".startswith(f"{group}.")


def refuse_unused(given: Layer, unused: Mapping[str, str], prefix: str = "") -> None:
    """`unused` says, by the dotted name of a setting or a group, why it would have no effect."""
    for name in flatten(given):
        for group, reason in unused.items():
            if is_within(name, group):
                raise UserError(f"Setting {prefix}{name} would have no effect, as {reason}; leave it out.")


def nest(dotted: Layer) -> dict[str, Any]:
    """`{"env.rocks": 70}` as `{"env": {"rocks": 70}}`."""
    layers = []
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        layers.append(value)
    return merge(*layers)


def build(cls: type[S], *layers: Layer, prefix: str = "") -> S:
    """Validate layered settings, or raise a `UserError` that names the first bad one."""
    try:
        return cls.model_validate(merge(*layers))
    except ValidationError as failure:
        error = failure.errors()[0]
    keys = [str(part) for part in error["loc"]]
    name = (prefix + ".".join(keys)).rstrip(".")
    if error["type"] == "extra_forbidden":
        group = prefix + "".join(f"{key}." for key in keys[:-1])
        raise unknown("setting", name, [group + key for key in _group_at(cls, keys[:-1]).model_fields])
    if error["type"] == "value_error":
        reason = str(error["ctx"]["error"]).rstrip(".")
        raise UserError(f"Setting {name} is wrong: {reason}." if keys else f"{reason[0].upper()}{reason[1:]}.")
    if error["type"] == "missing":
        raise UserError(f"Setting {name} is missing; give it a value.")
    reason = error["msg"].replace("Input should", "it should")
    raise UserError(f"Setting {name} cannot be {repr(error['input'])[:60]}: {reason[0].lower()}{reason[1:]}.")


def _inner_group(kind: Any) -> type[Settings] | None:
    if isinstance(kind, type) and issubclass(kind, Settings):
        return kind
    return next(filter(None, map(_inner_group, typing.get_args(kind))), None)


def _group_at(cls: type[Settings], keys: list[str]) -> type[Settings]:
    for key in keys:
        if key in cls.model_fields:
            cls = _inner_group(cls.model_fields[key].annotation) or cls
    return cls


def describe(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """The dotted name, value and help text of every setting."""
    values = settings.model_dump(mode="json")
    for key, field in type(settings).model_fields.items():
        if isinstance(value := getattr(settings, key), Settings):
            yield from describe(value, f"{prefix}{key}.")
            continue
        text = " ".join((field.description or "").split())
        if typing.get_origin(field.annotation) is Literal:
            text += f" One of {', '.join(map(str, typing.get_args(field.annotation)))}."
        yield prefix + key, values[key], text.strip()


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `TOMLDecodeError` for bad syntax, and `UserError` past a limit."""
    if _DEEP_KEY.search(text):  # The parser's time and memory grow with the square of a key's depth.
        raise UserError(_TOO_DEEP)
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise UserError(_TOO_DEEP) from None
    except ValueError:  # Python's own limit on digits.
        raise UserError(_TOO_LARGE) from None
    return merge(tables)


def read_toml(path: Path, kind: str = "config") -> dict[str, Any]:
    text = read_text(path, kind, limit_mb=4)
    try:
        return parse_toml(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"The {kind} {path} is not valid TOML ({error}); mend it.") from None
    except UserError as error:
        raise UserError(f"In {path}: {error}") from None
