"""ROS occupancy maps: a YAML file and its image, or a picture alone, read by the rules of Nav2's map server."""

import math
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from trundle.core.errors import UserError, unknown
from trundle.core.files import check_file, read_text
from trundle.formats.grid import FREE, MAX_CELLS, OCCUPIED, UNKNOWN, GridMap
from trundle.formats.movingai import read_grid
from trundle.formats.paths import base_name, find_in
from trundle.formats.pictures import PICTURE_LIMIT_MB, PICTURE_SUFFIXES, read_pixels

SAVED_UNKNOWN = 205  # The grey that every ROS map saver writes for an unknown cell.
MIN_RESOLUTION, MAX_RESOLUTION = 1e-4, 1e3  # Metres a pixel.
_MAX_BRACKETS = 100
_MODES = ("trinary", "scale", "raw")
_USUAL = {
    "image": "map.pgm",
    "resolution": "0.05",
    "origin": "[0.0, 0.0, 0.0]",
    "negate": "0",
    "occupied_thresh": "0.65",
    "free_thresh": "0.196",
}
_BOOLEANS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}


def read_map(
    path: str | Path, obey_free_thresh: bool = False, cell_m: float = 1.0, pixel_m: float | None = None
) -> GridMap:
    """Read a ROS map's YAML file, a MovingAI `.map` of `cell_m` metres a cell, or a picture of `pixel_m` a pixel.

    Grey 205 is unknown even where `free_thresh` would make it free, unless `obey_free_thresh` is set.
    """
    path = Path(path)
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return _read_picture(path, pixel_m)
    if pixel_m is not None:
        raise UserError(f"--env.pixel_m is the scale of a bare picture, and the map {path} is none; set it to none.")
    if path.suffix.lower() == ".map":
        return read_grid(path, cell_m)
    keys = _read_keys(path)
    resolution = _number(path, "resolution", keys["resolution"], MIN_RESOLUTION, MAX_RESOLUTION)
    origin = _origin(path, keys["origin"])
    image = _find_image(path, keys["image"])
    return GridMap(_cells(path, image, keys, obey_free_thresh), resolution, origin, image)


def map_files(path: str | Path) -> list[Path]:
    """The files that a map is read from: the one given, and the image that it names if it is a YAML file."""
    path = Path(path)
    if path.suffix.lower() in (".map", *PICTURE_SUFFIXES):
        return [path]
    return [path, _find_image(path, _read_keys(path)["image"])]


def _read_picture(path: Path, pixel_m: float | None) -> GridMap:
    """As through a YAML file with the usual thresholds, and the origin at the bottom-left corner."""
    check_file(path, "map", PICTURE_LIMIT_MB)
    if pixel_m is None:
        beside = find_in(path.parent, f"{path.stem}.yaml")
        raise UserError(
            f"The map {path} is only a picture, which has no scale; set --env.pixel_m to the metres that one "
            f"pixel covers, or give {beside or 'a YAML file that names it'}."
        )
    if not MIN_RESOLUTION <= pixel_m <= MAX_RESOLUTION:
        raise UserError(f"--env.pixel_m cannot be {pixel_m:g}; give {MIN_RESOLUTION:g} to {MAX_RESOLUTION:g} metres.")
    return GridMap(_cells(path, path, _USUAL, obey_free_thresh=False), pixel_m, (0.0, 0.0, 0.0), path)


def _read_keys(path: Path) -> dict[str, Any]:
    text = read_text(path, "map", limit_mb=1).expandtabs()
    if text.count("[") + text.count("{") > _MAX_BRACKETS:  # The parser is slow to give up on deep nesting.
        raise UserError(f"The map {path} has over the limit of {_MAX_BRACKETS} brackets; give a ROS map's YAML.")
    try:
        # The base loader leaves every value a string: YAML 1.1 has no `5e-2` and no `-nan`.
        loaded = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise UserError(f"The map {path} is not valid YAML{where}; write one `key: value` a line.") from None
    keys = {key.lower(): value for key, value in loaded.items()} if isinstance(loaded, dict) else {}
    for key, example in _USUAL.items():
        if not keys.get(key):
            raise UserError(f"The map {path} has no `{key}`; add a line such as `{key}: {example}`.")
    for key in (*_USUAL, "mode"):
        if key != "origin" and not isinstance(keys.get(key, ""), str):
            raise UserError(f"`{key}` in the map {path} is a list or table; give it one value.")
    return keys


def _number(path: Path, key: str, text: str, low: float, high: float) -> float:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise UserError(f"`{key}` in the map {path} is '{text[:40]}'; give a number from {low:g} to {high:g}.")
    return value


def _origin(path: Path, written: Any) -> tuple[float, float, float]:
    if not (isinstance(written, list) and len(written) == 3 and all(isinstance(v, str) for v in written)):
        raise UserError(f"`origin` in the map {path} is not three numbers; write it as `[x, y, yaw]`.")
    if written[2].lower().lstrip("-.") == "nan":  # The ROS 1 saver writes this for no rotation.
        written = [*written[:2], "0"]
    x, y, yaw = (_number(path, "origin", text, -1e9, 1e9) for text in written)
    return x, y, yaw


def _find_image(path: Path, written: str) -> Path:
    named = path.parent / written.replace("\\", "/")
    if os.path.isfile(named):  # noqa: PTH113 (pathlib raises on another user's home folder)
        return named
    if beside := find_in(path.parent, base_name(written)):
        return beside
    images = sorted(entry.name for entry in path.parent.iterdir() if entry.suffix.lower() in PICTURE_SUFFIXES)
    fix = f"set `image` to one of {', '.join(images[:8])}" if images else "put it beside the YAML file"
    raise UserError(f"The map {path} names the image {written[:200]}, which does not exist; {fix}.")


def _cells(path: Path, image: Path, keys: dict[str, Any], obey_free_thresh: bool) -> np.ndarray:
    mode = keys.get("mode", "").lower() or "trinary"
    if mode not in _MODES:
        raise unknown(f"`mode` in the map {path}:", mode, _MODES)
    negate = _BOOLEANS.get(keys["negate"].lower())
    if negate is None:
        negate = _number(path, "negate", keys["negate"], -255, 255) != 0
    occupied = _number(path, "occupied_thresh", keys["occupied_thresh"], 0, 1)
    free = _number(path, "free_thresh", keys["free_thresh"], 0, 1)
    if free > occupied and mode != "raw":
        raise UserError(f"`free_thresh` in the map {path} is above `occupied_thresh`; swap them.")

    pixels = read_pixels(image, "map image", MAX_CELLS)[::-1]
    # Nav2 has GraphicsMagick turn colours to grey, which weighs them by Rec. 601, as Pillow does.
    grey = np.asarray(Image.fromarray(pixels).convert("L")) if pixels.shape[2] >= 3 else pixels[..., 0]
    table = _classify(np.arange(256), mode, bool(negate), free, occupied)
    if mode == "trinary" and table[SAVED_UNKNOWN] == FREE and not obey_free_thresh:
        table[SAVED_UNKNOWN] = UNKNOWN
        if count := np.count_nonzero(grey == SAVED_UNKNOWN):
            warnings.warn(
                f"The map {path} has free_thresh {free:g}, which would make its {count:,} cells of grey 205 "
                "free; they are kept unknown, unless you set obey_free_thresh.",
                stacklevel=3,
            )
    cells = table[grey]
    if pixels.shape[2] in (2, 4) and mode != "raw":
        cells[pixels[..., -1] < 255] = UNKNOWN
    return cells


def _classify(grey: np.ndarray, mode: str, negate: bool, free: float, occupied: float) -> np.ndarray:
    if mode == "raw":
        return np.where(grey <= OCCUPIED, grey, UNKNOWN).astype(np.int8)
    chance = (grey if negate else 255 - grey) / 255
    between = np.round(100 * (chance - free) / max(occupied - free, 1e-9)) if mode == "scale" else UNKNOWN
    return np.select([chance >= occupied, chance <= free], [OCCUPIED, FREE], between).astype(np.int8)
