"""The BARN benchmark's worlds: the challenge's folder of Gazebo files, or one `.npz` of them all."""

import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from trundle.core.errors import UserError
from trundle.core.files import read_text
from trundle.formats.arrays import read_npy, read_npz
from trundle.formats.paths import find_in, natural_order
from trundle.formats.polyline import length

START = (-2.25, 3.0, 1.57)
GOAL = (-2.25, 13.0)
_PATH_CORNER = (-4.575, 5.075)  # Where the challenge's scoring puts cell (0, 0) of a stored path.
_PATH_CELL_M = 0.15
_WORLD_NAME = re.compile(r"world_([0-9]+)\.world", re.I)
_IN_REPOSITORY = (".", "BARN", "worlds/BARN", "jackal_helper/worlds/BARN")


@dataclass(frozen=True)
class BarnWorld:
    index: int
    cylinders: np.ndarray
    """(cylinders, 3) x, y and radius in metres, walls included."""
    path: np.ndarray
    """(points, 2) the reference path from start to goal. It serves for scoring only."""
    path_length: float
    start: tuple[float, ...] = START
    goal: tuple[float, ...] = GOAL


def _world_files(folder: Path) -> list[Path]:
    for inner in _IN_REPOSITORY:
        if files := [file for file in (folder / inner).glob("*") if _WORLD_NAME.fullmatch(file.name)]:
            return sorted(files, key=natural_order)
    return []


def is_barn(path: str | Path) -> bool:
    path = Path(path)
    return bool(_world_files(path)) if path.is_dir() else path.suffix.lower() in (".npz", ".world")


def read_barn(path: str | Path) -> list[BarnWorld]:
    """The worlds of an `.npz`, of a folder of `world_N.world` and `path_files`, or of one such file."""
    path = Path(path)
    if not path.is_dir():
        return [_read_world(path)] if path.suffix.lower() == ".world" else _read_archive(path)
    if not (files := _world_files(path)):
        raise UserError(f"The folder {path} has no world_N.world files; give the challenge's BARN folder.")
    return [_read_world(file) for file in files]


def _read_archive(path: Path) -> list[BarnWorld]:
    names = ("world", "x", "y", "radius", "path_length", "path_world", "path_xy", "start", "goal")
    data = read_npz(path, "BARN file", names)
    count, points, worlds = data["world"].size, data["path_world"].size, data["path_length"].size
    shapes = [(count,)] * 4 + [(worlds,), (points,), (points, 2), (3,), (2,)]
    for name, shape in zip(names, shapes, strict=True):
        if data[name].shape != shape or not np.isfinite(data[name]).all():
            raise UserError(f"`{name}` in the BARN file {path} is not {shape} finite numbers; save it again.")
    indexes = np.unique(data["world"])
    if not count or indexes[0] < 0 or indexes[-1] >= worlds:
        raise UserError(f"`world` in the BARN file {path} is not an index into `path_length`; save it again.")

    def by_world(owners: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        order = np.argsort(owners, kind="stable")
        owners, rows = owners[order], rows[order]
        return [rows[np.searchsorted(owners, i) : np.searchsorted(owners, i, "right")] for i in indexes]

    cylinders = by_world(data["world"], np.column_stack([data["x"], data["y"], data["radius"]]))
    paths = by_world(data["path_world"], data["path_xy"])
    start, goal = tuple(data["start"].tolist()), tuple(data["goal"].tolist())
    return [
        BarnWorld(int(index), circles, line, float(data["path_length"][int(index)]), start, goal)
        for index, circles, line in zip(indexes, cylinders, paths, strict=True)
    ]


def _read_world(path: Path) -> BarnWorld:
    cylinders = _read_cylinders(path)
    if not (named := _WORLD_NAME.fullmatch(path.name)):
        raise UserError(f"The BARN world {path} has no number to find its path by; name it world_N.world.")
    index = int(named[1])
    name = f"path_{index}.npy"
    stored = find_in(find_in(path.parent, "path_files") or path.parent, name)
    if stored is None:
        raise UserError(f"The BARN world {path} cannot be scored without path_files/{name}; copy that too.")
    cells = read_npy(stored, "BARN path")
    if cells.ndim != 2 or cells.shape[1] != 2 or not np.isfinite(cells).all():
        raise UserError(f"The BARN path {stored} is not a list of cells; copy it again from the challenge.")
    line = np.vstack([START[:2], _PATH_CORNER + _PATH_CELL_M * cells, GOAL])
    return BarnWorld(index, cylinders, line, length(line))


def _read_cylinders(path: Path) -> np.ndarray:
    text = read_text(path, "BARN world", limit_mb=16)
    cylinders = []
    try:
        # The `state` element repeats every model, so only the world's own children count.
        for model in ElementTree.fromstring(text.strip()).iterfind("world/model"):
            if (radius := model.findtext("link/collision/geometry/cylinder/radius")) is not None:
                x, y = model.findtext("pose", "0 0").split()[:2]
                cylinders.append([float(x), float(y), float(radius)])
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"The BARN world {path} is damaged ({str(error)[:80]}); copy it again.") from None
    if not cylinders or not np.isfinite(cylinders).all():
        raise UserError(f"The world {path} is not made of cylinders; give one of BARN's static worlds.")
    return np.array(cylinders)
