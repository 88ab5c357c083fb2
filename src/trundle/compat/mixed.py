"""Mixed observations: one array, tensor or space, or a dict, tuple or list of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trundle.learn.spaces import named


def parts(mixed: Any, like: Any = None) -> list[Any]:
    """In order: that of `like`, if it is given."""
    like = mixed if like is None else like
    if isinstance(like, Mapping):
        return [mixed[key] for key in like]
    return list(mixed) if isinstance(like, Sequence) else [mixed]


def rebuild(like: Any, new: Iterable[Any]) -> Any:
    """`new` in place of the parts of `like`."""
    if isinstance(like, Mapping):
        return dict(zip(like, new, strict=True))
    if isinstance(like, Sequence):
        return list(new) if isinstance(like, list) else tuple(new)
    return next(iter(new))


def input_names(like: Any) -> list[str]:
    """Of an exported policy, as the original names them."""
    if isinstance(like, Sequence):
        return [f"observation{index}" for index in range(len(like))]
    return [str(name) for name in named(like)]
