"""MovingAI grid benchmarks: `.map` grids and `.scen` lists of problems."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trundle.core.errors import UserError
from trundle.core.files import read_text
from trundle.formats.grid import FREE, OCCUPIED, UNKNOWN, GridMap, check_size
from trundle.formats.paths import base_name, find_in
from trundle.formats.table import read_table

_TERRAIN = np.full(256, UNKNOWN, np.int8)
_TERRAIN[list(b".GSgs")] = FREE
_TERRAIN[list(b"@OTWotw")] = OCCUPIED


def read_grid(path: Path, cell_m: float = 1.0) -> GridMap:
    """Ground and swamp are free; trees, water and the outside are occupied."""
    text = read_text(path, "map", limit_mb=64)
    start = re.search(r"^[ \t]*map[ \t]*$", text[:4096], re.I | re.M)
    head = text[: start.start()] if start else ""
    sizes = {key.lower(): int(n) for key, n in re.findall(r"\b(height|width)\s+(\d{1,12})", head, re.I)}
    if not (start and sizes.get("width") and sizes.get("height")):
        raise UserError(f"The map {path} is no MovingAI grid; begin it with `height H`, `width W` and `map` lines.")
    width, height = sizes["width"], sizes["height"]
    check_size(path, width, height)
    rows = text[start.end() :].split(maxsplit=height)
    if len(rows) != height:
        found = "more" if len(rows) > height else f"only {len(rows)}"
        raise UserError(f"The map {path} states {height} rows and has {found}; mend `height` or the rows.")
    for index, row in enumerate(rows):
        if len(row) != width:
            raise UserError(f"Row {index + 1} of the map {path} has {len(row)} cells; give it {width}.")
    codes = np.frombuffer("".join(rows).encode("ascii", "replace"), np.uint8)
    cells = _TERRAIN[codes].reshape(height, width)
    if cells.min() == UNKNOWN:
        row_index, column = divmod(int(cells.argmin()), width)
        raise UserError(
            f"Row {row_index + 1} of the map {path} has the unknown terrain {rows[row_index][column]!r}; "
            "use . G S for ground and @ O T W for obstacles."
        )
    return GridMap(cells[::-1].copy(), cell_m, (0.0, 0.0, 0.0))


@dataclass(frozen=True)
class Scenarios:
    map_path: Path | None
    """The grid that the problems are set on, if it is where the file says or beside it."""
    size: tuple[int, int]
    """The grid's width and height in cells, as the file states them."""
    starts: np.ndarray
    """(problems, 2) int: column, and row from the bottom, as in `GridMap.cells`."""
    goals: np.ndarray
    lengths: np.ndarray
    """(problems,) optimal lengths in cells, with 8 moves and no cut corners."""


def read_scenarios(path: str | Path) -> Scenarios:
    path = Path(path)
    table = read_table(path, "scenario file")
    if table.width != 9:
        raise UserError(f"The {table.source} has {table.width} columns; a MovingAI `.scen` file has 9.")
    values = table.columns(*range(2, 9))
    names = {table.text(row, 1) for row in range(len(values))}
    if len(names) > 1 or np.ptp(values[:, :2], axis=0).any():
        raise UserError(f"The {table.source} has problems on several maps; keep those of one.")
    width, height = (int(size) for size in values[0, :2])
    ends = values[:, 2:6].reshape(-1, 2, 2)
    outside = ((ends < 0) | (ends >= (width, height)) | (ends % 1 != 0)).any(axis=(1, 2))
    if outside.any():
        raise UserError(
            f"{table.place(int(outside.argmax()))} has a start or goal that is "
            f"no cell of its {width} x {height} map; mend or remove the line."
        )
    ends = ends.astype(np.int64)
    ends[..., 1] = height - 1 - ends[..., 1]
    return Scenarios(_find_grid(path, names.pop()), (width, height), ends[:, 0], ends[:, 1], values[:, 6])


def _find_grid(path: Path, written: str) -> Path | None:
    # The benchmark's repository keeps `scenarios/dao/x.map.scen` and `maps/dao/x.map` under one root.
    folders = [path.parent, *(root / Path(written).parent for root in path.absolute().parents[:3])]
    found = (find_in(folder, base_name(written)) for folder in folders)
    return next(filter(None, found), None)
