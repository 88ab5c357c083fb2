"""Typed rows of structured arrays: one class gives both the dtype and the names that mypy checks."""

import functools
import typing
from typing import Any

import numpy as np

_KINDS = {float: "f8", int: "i8", bool: "?"}


class Record:
    """Subclass it with annotated fields. Kernels get rows of a `zeros` array, whose fields are attributes.

    A field is a `float`, an `int`, a `bool`, a tuple of one of them, another record or a group of settings, or
    else takes its type from `= array(...)`.
    """


R = typing.TypeVar("R", bound=Record)


def array(shape: int | tuple[int, ...], kind: str = "f8") -> Any:
    return np.dtype((kind, shape))


def dtype(record: type) -> np.dtype[Any]:
    """Of a record, or of the numbers in a group of settings."""
    if issubclass(record, Record):
        hints = typing.get_type_hints(record)
    else:
        hints = {name: field.annotation for name, field in record.model_fields.items()}  # type: ignore[attr-defined]
    kinds = {name: _kind(getattr(record, name, None), hint) for name, hint in hints.items()}
    if issubclass(record, Record) and (untyped := [name for name, kind in kinds.items() if kind is None]):
        raise TypeError(f"{record.__name__}.{untyped[0]} has no dtype; declare it with `array`.")
    return np.dtype([(name, kind) for name, kind in kinds.items() if kind is not None], align=True)


def _kind(default: Any, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(default, np.dtype):
        return default
    if origin is typing.Annotated:
        return _kind(None, arguments[0])
    if origin is tuple and Ellipsis not in arguments:
        return _kind(None, arguments[0]), len(arguments)
    return None if origin else _KINDS.get(hint) or dtype(hint)


def zeros(record: type[Record], count: int) -> Any:
    """(count,) records."""
    return np.zeros(count, dtype(record)).view(np.recarray)


def one(record: type[Record], **values: Any) -> Any:
    """An array of one record, for a kernel to read as `rules[0]`. Values that it has no field for are left out."""
    layout = dtype(record)
    return np.array([_row(layout, values)], layout).view(np.recarray)


def _row(layout: np.dtype[Any], value: Any) -> Any:
    if layout.names is None:
        return value
    return tuple(_row(layout[name], (value if isinstance(value, dict) else vars(value))[name]) for name in layout.names)


def fields(name: str, records: Any) -> dict[str, Any]:
    """Views of every field, nested ones too, under dotted names: a checkpoint holds only plain arrays."""
    if not records.dtype.names:
        return {name: records}
    return {
        key: part for field in records.dtype.names for key, part in fields(f"{name}.{field}", records[field]).items()
    }


def plain(record: type[R]) -> R:
    """One record of zeros for a robot, with lists for arrays, which plain Python indexes several times faster."""
    made = record()
    vars(made).update((name, value.copy() if isinstance(value, list) else value) for name, value in _blank(type(made)))  # type: ignore[arg-type]
    return made


@functools.cache
def _blank(record: Any) -> list[tuple[str, Any]]:
    row = np.zeros((), dtype(record))
    return [(name, row[name].tolist()) for name in row.dtype.names or ()]
