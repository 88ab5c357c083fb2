"""Tell what kind of file a path is, read it, and sum up what was understood."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trundle.core.errors import UserError
from trundle.formats import bags
from trundle.formats.barn import is_barn, read_barn
from trundle.formats.carmen import is_carmen
from trundle.formats.frames import VIDEO_SUFFIXES, read_frames
from trundle.formats.grid import FREE, OCCUPIED, UNKNOWN, GridMap
from trundle.formats.maps import map_files, read_map
from trundle.formats.movingai import Scenarios, read_scenarios
from trundle.formats.paths import find_in
from trundle.formats.pictures import PICTURE_SUFFIXES
from trundle.formats.polyline import length, steps
from trundle.formats.routes import Recording, from_carmen, from_table, read_recording
from trundle.formats.table import parse_table, read_lines
from trundle.formats.tracks import Track, is_track, read_track, track_from_table
from trundle.formats.tubs import is_tub, read_tub

KINDS = ("map", "scenarios", "barn", "route", "track", "tub", "bag", "frames")
_BY_SUFFIX = {
    ".yaml": "map",
    ".yml": "map",
    ".map": "map",
    ".pgm": "map",
    ".scen": "scenarios",
    ".npy": "track",
}


class Inspection(NamedTuple):
    summary: dict[str, Any]
    """Plain values for JSON. `kind` is one of `KINDS`."""
    content: Any
    """What that kind's reader returned."""


def inspect_file(
    path: str | Path,
    kind: str | None = None,
    obey_free_thresh: bool = False,
    topic: str | None = None,
    pixel_m: float | None = None,
) -> Inspection:
    """Read any file that trundle takes. `kind` overrules the guess, as for a bag's route on `topic`."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist; check the path.")
    kind = kind or (_guess(path) if pixel_m is None else "map")
    if kind == "map":
        return _map(read_map(path, obey_free_thresh, pixel_m=pixel_m))
    if pixel_m is not None:
        raise UserError(f"--env.pixel_m is for a map, and {path} is read as a {kind}; leave it out.")
    if kind == "track":
        return _track(read_track(path))
    if kind == "route":
        return _routes(read_recording(path, topic, "--topic"))
    if kind == "text":
        return _text(path)
    return {"scenarios": _scenarios, "barn": _barn, "tub": _tub, "bag": _bag, "frames": _frames}[kind](path)


def source_files(path: str | Path, content: Any = None) -> list[Path]:
    """The files and folders that `path` is read from. `content` is what its reader returned, if it has run."""
    path = Path(path)
    if isinstance(content, GridMap):
        return map_files(path)
    if isinstance(content, Scenarios) and content.map_path:
        return [path, content.map_path]
    is_part = path.is_file() and (is_tub(path) or (path.name == "metadata.yaml" and bags.is_bag(path)))
    return [path.parent if is_part else path]


def _guess(path: Path) -> str:
    for kind, test in (("tub", is_tub), ("bag", bags.is_bag), ("barn", is_barn)):
        if test(path):
            return kind
    if path.is_dir():
        if names := [entry.name for entry in sorted(path.iterdir()) if _is_known(entry)]:
            raise UserError(f"{path} is a folder; give one of its entries, such as {', '.join(names[:6])}.")
        return "frames"
    suffix = path.suffix.lower()
    if suffix in _BY_SUFFIX or (suffix in PICTURE_SUFFIXES and find_in(path.parent, f"{path.stem}.yaml")):
        return _BY_SUFFIX.get(suffix, "map")
    if suffix in PICTURE_SUFFIXES + VIDEO_SUFFIXES:
        return "frames"
    with path.open("rb") as file:
        if b"\0\0" in file.read(1 << 16):  # Text has no such pair, even as UTF-16.
            raise UserError(f"{path} is no kind of file that inspect reads; give one of these: {', '.join(KINDS)}.")
    return "text"


def _is_known(path: Path) -> bool:
    return path.suffix.lower() in _BY_SUFFIX or is_tub(path) or bags.is_bag(path)


def _text(path: Path) -> Inspection:
    lines, source = read_lines(path, "file"), f"file {path}"
    if is_carmen(lines):
        return _routes(from_carmen(lines, source))
    table = parse_table(lines, source)
    return _track(track_from_table(table)) if is_track(table) else _routes(from_table(table))


def _map(grid: GridMap) -> Inspection:
    height, width = grid.cells.shape
    values = {"occupied": OCCUPIED, "free": FREE, "unknown": UNKNOWN}
    counts = {name: int(np.count_nonzero(grid.cells == value)) for name, value in values.items()}
    summary = {
        "kind": "map",
        **counts,
        "partly_occupied": grid.cells.size - sum(counts.values()),
        "resolution": grid.resolution,
        "origin": list(grid.origin),
        "width": width,
        "height": height,
        "size_m": [round(width * grid.resolution, 6), round(height * grid.resolution, 6)],
    }
    return Inspection(summary, grid)


def _scenarios(path: Path) -> Inspection:
    problems = read_scenarios(path)
    summary = {
        "kind": "scenarios",
        "problems": len(problems.lengths),
        "map": problems.map_path and str(problems.map_path),
        "length_cells": [float(problems.lengths.min()), float(problems.lengths.max())],
    }
    return Inspection(summary, problems)


def _barn(path: Path) -> Inspection:
    worlds = read_barn(path)
    counts, lengths = [len(w.cylinders) for w in worlds], [round(w.path_length, 4) for w in worlds]
    summary = {
        "kind": "barn",
        "worlds": len(worlds),
        "cylinders": [min(counts), max(counts)],
        "path_length_m": [min(lengths), max(lengths)],
    }
    return Inspection(summary, worlds)


def _routes(recording: Recording) -> Inspection:
    routes = recording.routes
    times = [route.times[-1] for route in routes if route.times is not None]
    summary = {
        "kind": "route",
        "format": recording.format,
        "axes": recording.axes,
        "routes": len(routes),
        "points": sum(len(route.points) for route in routes),
        "length_m": round(sum(route.length_m for route in routes), 4),
        "duration_s": round(float(sum(times)), 3) if times else None,
        "longest_step_m": round(max(float(steps(route.points).max(initial=0)) for route in routes), 4),
    }
    return Inspection(summary, routes)


def _track(track: Track) -> Inspection:
    widths = None if track.left is None or track.right is None else (track.left + track.right).round(4)
    summary = {
        "kind": "track",
        "points": len(track.points),
        "length_m": round(track.length_m, 4),
        "closed": track.closed,
        "width_m": None if widths is None else [float(widths.min()), float(widths.max())],
    }
    return Inspection(summary, track)


def _tub(path: Path) -> Inspection:
    tub = read_tub(path)
    times = [record.time for record in tub.records if np.isfinite(record.time)]
    summary = {
        "kind": "tub",
        "version": tub.version,
        "records": len(tub.records),
        "skipped": sum(tub.skipped.values()),
        **{cause: tub.skipped.get(cause, 0) for cause in ("deleted", "damaged", "no_picture")},
        "duration_s": round(max(times) - min(times), 3) if times else None,
    }
    return Inspection(summary, tub)


def _frames(path: Path) -> Inspection:
    return Inspection({"kind": "frames", "frames": sum(1 for _ in read_frames(path))}, path)


def _bag(path: Path) -> Inspection:
    bag = bags.read_bag(path)
    topics = {name: topic._asdict() for name, topic in bag.topics.items()}
    body_frame = "base_link"
    for name in bag.topics_of(bags.ODOMETRY):
        odometry = bag.odometry(name)
        body_frame = odometry.body_frame or body_frame
        located = odometry.poses[np.isfinite(odometry.poses).all(axis=1), :2]
        topics[name]["length_m"] = round(length(located), 4)
    for name in bag.topics_of(bags.SCAN):
        scan = next(bag.scans(name))
        mount = bag.mount(scan.frame, body_frame)
        last_angle = scan.angle_min + (len(scan.ranges) - 1) * scan.angle_increment
        topics[name] |= {
            "beams": len(scan.ranges),
            "angles": _rounded(scan.angle_min, last_angle),
            "range_m": _rounded(scan.range_min, scan.range_max),
            "frame": scan.frame,
            "mount": mount and _rounded(*mount[:3]),
            "upside_down": mount and mount.upside_down,
        }
    return Inspection({"kind": "bag", "duration_s": round(bag.duration_s, 3), "topics": topics}, bag)


def _rounded(*values: float) -> list[float | None]:
    return [round(value, 4) if np.isfinite(value) else None for value in values]
