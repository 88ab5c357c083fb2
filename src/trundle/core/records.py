"""Typed rows of structured arrays: one class gives both the dtype and the names that mypy checks."""

import typing
from typing import Any

import numpy as np

_KINDS = {float: "f8", int: "i8", bool: "?"}


class Record:
    """Subclass it with annotated fields. Kernels get rows of a `zeros` array, whose fields are attributes.

    A field is a `float`, an `int`, a `bool` or another record, or else takes its type from `= array(...)`.
    """


def array(shape: int | tuple[int, ...], kind: str = "f8") -> Any:
    return np.dtype((kind, shape))


def dtype(record: type[Record]) -> np.dtype[Any]:
    hints = typing.get_type_hints(record).items()
    fields = [
        (name, getattr(record, name) if hasattr(record, name) else _KINDS.get(hint) or dtype(hint))
        for name, hint in hints
    ]
    return np.dtype(fields, align=True)


def zeros(record: type[Record], count: int) -> Any:
    """(count,) records."""
    return np.zeros(count, dtype(record)).view(np.recarray)


def one(record: type[Record], **values: Any) -> Any:
    """An array of one record, for a kernel to read as `rules[0]`. Values that it has no field for are left out."""
    return np.array([tuple(values[name] for name in dtype(record).names or ())], dtype(record)).view(np.recarray)
