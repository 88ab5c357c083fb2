"""An observation as named parts, which give its size, its bounds, its mirror image and its table in the manual."""

from collections import namedtuple
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trundle.core.portable import Array

if TYPE_CHECKING:
    import gymnasium


class Reflection(NamedTuple):
    """The mirror image of flat `values` is `values[order] * signs + shifts`."""

    order: Array
    signs: Array
    shifts: Array


class Part(NamedTuple):
    name: str
    size: int
    text: str
    leftward: Sequence[int] = ()
    """The entries that change sign in a mirror, about the middle of the bounds."""
    order: Sequence[int] | None = None
    """For each entry, the one that takes its place in a mirror. By default itself."""
    bounds: tuple[float, float] = (-1.0, 1.0)


def vectors(name: str, count: int, text: str, bounds: tuple[float, float] = (-1.0, 1.0)) -> Part:
    """A part of `count` (forward, left) pairs."""
    return Part(name, 2 * count, text, range(1, 2 * count, 2), None, bounds)


def fan(name: str, size: int, text: str, bounds: tuple[float, float] = (-1.0, 1.0)) -> Part:
    """A part with one entry for each of some directions that lie evenly about straight ahead."""
    return Part(name, size, text, (), range(size - 1, -1, -1), bounds)


class Layout:
    """One input of a policy: its parts end to end, or `rows` of them for a history, oldest first."""

    def __init__(self, *parts: Part, rows: int | None = None) -> None:
        self.parts = parts
        ends = np.cumsum([0, *(part.size for part in parts)]).tolist()
        self.starts: dict[str, int] = {part.name: start for part, start in zip(parts, ends, strict=False)}
        self.size: int = ends[-1]
        self.shape = (self.size,) if rows is None else (rows, self.size)

    def offsets(self) -> Any:
        """`starts` as a named tuple, which kernels can read."""
        named: Any = namedtuple
        return named("Offsets", self.starts)(**self.starts)

    def space(self) -> "gymnasium.spaces.Box":
        import gymnasium  # A robot has none.

        bounds = np.repeat([part.bounds for part in self.parts], [part.size for part in self.parts], axis=0)
        low, high = (np.broadcast_to(side, self.shape).astype(np.float32) for side in bounds.T)
        return gymnasium.spaces.Box(low, high)

    def reflection(self) -> Reflection:
        order, signs, shifts = np.arange(self.size), np.ones(self.size), np.zeros(self.size)
        for part, start in zip(self.parts, self.starts.values(), strict=True):
            leftward = start + np.array(part.leftward, int)
            signs[leftward], shifts[leftward] = -1.0, sum(part.bounds)
            if part.order is not None:
                order[start : start + part.size] = start + np.array(part.order, int)
        rows = np.arange(np.prod(self.shape[:-1], dtype=int))[:, None]
        return Reflection((order + self.size * rows).ravel(), np.tile(signs, len(rows)), np.tile(shifts, len(rows)))

    def table(self) -> str:
        """In Markdown."""
        rows = (f"| `{part.name}` | {self.starts[part.name]} | {part.size} | {part.text} |\n" for part in self.parts)
        return "| Part | From | Size | Holds |\n|---|---|---|---|\n" + "".join(rows)


DRIVE = Layout(Part("speed", 1, "Forward"), Part("turn", 1, "To the left", leftward=[0]))
"""The action of anything that drives and turns."""
