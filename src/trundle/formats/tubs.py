"""Donkey Car tubs, v1 and v2, read as far as they are whole."""

import json
import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trundle.core.errors import UserError
from trundle.core.files import check_file
from trundle.formats.paths import base_name, find_in, natural_order
from trundle.formats.pictures import read_picture

MAX_RECORDS = 1_000_000
LIMIT_MB = 64
_V1_RECORD = re.compile(r"record_([0-9]+)\.json")
_NUMBERED_PICTURE = re.compile(r"([0-9]+)_cam")
_DELETED_LIST = re.compile(rb'"deleted_indexes"\s*:\s*(\[[^][]*\])')


@dataclass(frozen=True, slots=True)
class Record:
    index: int
    picture: Path
    steering: float
    """The driver's, from -1 to 1, positive to the right; NaN if it was not recorded."""
    throttle: float
    time: float
    """Seconds on the recording's own clock; NaN if the tub has no times."""


@dataclass(frozen=True)
class Tub:
    path: Path
    version: int
    records: list[Record]
    skipped: dict[str, int]
    """How many records were left out, by cause: `deleted`, `damaged` or `no_picture`."""

    def frames(self) -> Iterator[tuple[Record, np.ndarray]]:
        """Each record with its (120, 160, 3) RGB frame. Pictures that cannot be decoded are counted."""
        broken = 0
        for record in self.records:
            try:
                frame = read_picture(record.picture)
            except UserError:
                broken += 1
                continue
            yield record, frame
        if broken == len(self.records):
            raise UserError(f"The tub {self.path} has no record with a readable picture; record it again.")
        if broken:
            warnings.warn(f"Skipped {broken} damaged pictures in the tub {self.path}.", stacklevel=2)


def _folder(path: Path) -> Path:
    return path.parent if path.name.lower() in ("manifest.json", "meta.json") and path.is_file() else path


def is_tub(path: str | Path) -> bool:
    folder = _folder(Path(path))
    return folder.is_dir() and any(
        entry.name == "manifest.json" or entry.suffix == ".catalog" or _V1_RECORD.fullmatch(entry.name)
        for entry in folder.iterdir()
    )


def read_tub(path: str | Path) -> Tub:
    """Read a tub's records, and warn of those that are damaged or have no picture."""
    folder = _folder(Path(path))
    if not is_tub(folder):
        raise UserError(f"{folder} is no tub; give a folder with a manifest.json or with record_N.json files.")
    version = 2 if find_in(folder, "manifest.json") or any(folder.glob("*.catalog")) else 1
    pictures = images if (images := find_in(folder, "images")) and images.is_dir() else folder
    # A car that loses power leaves its last pictures empty.
    present = {entry.name for entry in os.scandir(pictures) if entry.is_file() and entry.stat().st_size}
    records, skipped = [], Counter[str]()
    for count, (index, deleted, fields) in enumerate(_v2(folder) if version == 2 else _v1(folder)):
        if count >= MAX_RECORDS:
            raise UserError(f"The tub {folder} has over the limit of {MAX_RECORDS:,} records; split it.")
        if deleted:
            skipped["deleted"] += 1
        elif not isinstance(fields, dict):
            skipped["damaged"] += 1
        elif (name := base_name(str(fields.get("cam/image_array", "")))) not in present:
            skipped["no_picture"] += 1
        else:
            steering = _number(fields.get("user/angle", fields.get("user/steering")))
            throttle = _number(fields.get("user/throttle"))
            time = _number(fields.get("_timestamp_ms", fields.get("milliseconds"))) / 1000
            records.append(Record(index, pictures / name, steering, throttle, time))
    if skipped["damaged"] or skipped["no_picture"]:
        warnings.warn(
            f"Skipped {skipped['damaged']} damaged records and {skipped['no_picture']} with no picture "
            f"in the tub {folder}.",
            stacklevel=2,
        )
    return Tub(folder, version, records, dict(skipped))


def _number(value: Any) -> float:
    try:
        return float(value) if math.isfinite(float(value)) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _parse(text: str | bytes) -> Any:
    """A JSON value, or None for one that a power cut has left unfinished."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _index(value: Any) -> int | None:
    return int(number) if (number := _number(value)).is_integer() else None


def _deleted(listed: Any, file: Path, empty: str) -> set[int]:
    """The indexes in a list of deleted records. Drivers delete their crashes, so without it nothing is read."""
    indexes = [_index(entry) for entry in listed] if isinstance(listed, list) else [None]
    if None in indexes:
        raise UserError(
            f"The list of deleted records in {file} is damaged or lost, so they cannot be told from the rest; "
            f"restore the file or, if none was deleted, make it the one line {empty}."
        )
    return {index for index in indexes if index is not None}


def _v1(folder: Path) -> Iterator[tuple[int, bool, Any]]:
    exclude = find_in(folder, "exclude.json")
    excluded = _deleted(_parse(_contents(exclude)), exclude, "[]") if exclude else set()
    for file in sorted(folder.glob("record_*.json"), key=natural_order):
        if named := _V1_RECORD.fullmatch(file.name):
            yield int(named[1]), int(named[1]) in excluded, _parse(_contents(file))


def _contents(file: Path) -> bytes:
    check_file(file, "tub file", LIMIT_MB)
    return file.read_bytes()


def _manifest(folder: Path) -> tuple[list[str], set[int], int]:
    """The catalogs' names, the deleted indexes, and how many records were written."""
    file = find_in(folder, "manifest.json")
    text = _contents(file) if file else b""
    contents = _parse(text.strip().rpartition(b"\n")[2])
    if not (isinstance(contents, dict) and isinstance(contents.get("paths"), list)):
        found = [catalog.name for catalog in sorted(folder.glob("[!.]*.catalog"), key=natural_order)]
        if not found:
            raise UserError(f"{file} lists no catalogs, and none is beside it; give a Donkey Car tub.")
        lists = _DELETED_LIST.findall(text)  # The damage may have spared it.
        whole = len(lists) == 1 == text.count(b'"deleted_indexes"')
        contents = {"paths": found, "deleted_indexes": _parse(lists[0]) if whole else None}
    deleted = _deleted(contents.get("deleted_indexes", []), file or folder / "manifest.json", '{"deleted_indexes": []}')
    names = list(dict.fromkeys(base_name(str(listed)) for listed in contents["paths"]))
    return names, deleted, _index(contents.get("current_index")) or 0


def _v2(folder: Path) -> Iterator[tuple[int, bool, Any]]:
    names, deleted, written = _manifest(folder)
    position, found_lines, last_deleted = 0, 0, max(deleted, default=-1)
    adrift = False  # Whether lines may have been lost since `position` was last known.
    for name in names:
        if (catalog := find_in(folder, name)) is None:
            warnings.warn(f"The tub {folder} lacks its catalog {name}, so it has a gap.", stacklevel=3)
            adrift = True
            continue
        for line in filter(bytes.strip, _contents(catalog).splitlines()):
            fields = _parse(line)
            if not isinstance(fields, dict):
                adrift = True
            elif (index := _own_index(fields)) is not None:
                position, adrift = index, False
            elif adrift and position <= last_deleted:
                fields = None  # It might be a deleted one.
            yield position, position in deleted, fields
            position, found_lines = position + 1, found_lines + 1
    # The manifest counts what was written, and so shows the lines that never reached the disk.
    for _ in range(min(written, MAX_RECORDS) - found_lines):
        yield position, False, None


def _own_index(fields: dict[str, Any]) -> int | None:
    """A record states its position, and so does its picture's name. Both stay right when earlier lines are lost."""
    named = _NUMBERED_PICTURE.match(base_name(str(fields.get("cam/image_array", ""))))
    return _index(fields.get("_index", named and named[1]))
