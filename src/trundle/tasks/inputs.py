"""The files that a task's settings name, and the copies that a run keeps of them.

Settings hold a path as it was typed. A record beside them, in the run and in its policy, says what the file held.
"""

import contextlib
import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from trundle.core.errors import UserError
from trundle.core.files import MB, read_text, replacing, write_text
from trundle.core.settings import Layer, Settings
from trundle.formats.maps import map_files

FOLDER, INDEX = "inputs", "copies.json"
MAX_COPY_MB = 1024
"""Of a larger input, a run keeps only the hash."""
MAX_FILES = 1_000_000
_TEXT_SETTINGS = ("track", "perception")
"""They name a file, though they are not declared as paths."""
_BUILT_IN_TRACKS = ("random", "generated_track")

Members = dict[str, Path | bytes]
"""What an input consists of, by the relative names of a copy."""


class Record(BaseModel):
    path: str
    """As the setting has it."""
    name: str
    """Of the copy."""
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    def folder(self, run: Path) -> Path:
        return run / FOLDER / self.sha256[:12]


_RECORDS = TypeAdapter(dict[str, Record])


def _visit(value: Any, change: Callable[[str, Any], Any], name: str = "") -> Any:
    """Nested tables and lists, with `change(dotted name, value)` in place of each value."""
    if isinstance(value, Mapping):
        return {key: _visit(part, change, f"{name}{key}.") for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_visit(part, change, f"{name}{index}.") for index, part in enumerate(value)]
    return change(name[:-1], value)


def input_files(env: Settings) -> dict[str, Path]:
    """Every file or folder that a task's settings name, by the setting's dotted name."""
    found: dict[str, Path] = {}

    def note(name: str, value: Any) -> None:
        is_text = name in _TEXT_SETTINGS and value and str(value).lower() not in _BUILT_IN_TRACKS
        if isinstance(value, Path) or (is_text and Path(value).exists()):
            found[name] = Path(value)

    _visit(env.model_dump(exclude={"kwargs"}), note)  # Another library's files may name more files.
    return found


def files_read(setting: str, path: Path) -> list[Path]:
    """The files behind one input: a map's image too, and all of a bag."""
    if setting in ("map", "keep_out") and path.is_file():
        return map_files(path)
    if path.is_dir():
        entries = list(islice(path.rglob("[!.]*"), MAX_FILES + 1))
        if len(entries) > MAX_FILES:
            raise UserError(f"The folder {path} holds over {MAX_FILES:,} files; check the setting env.{setting}.")
    elif path.name == "metadata.yaml":  # It stands for its bag.
        entries = list(path.parent.glob("[!.]*"))
    else:
        entries = [path, Path(f"{path}-wal")]  # SQLite's log may hold the newest messages of a bag.
    # SQLite leaves an index, and an empty log, beside a bag that it has only read.
    files = (entry for entry in entries if entry.is_file() and not entry.name.endswith("-shm"))
    return sorted(file for file in files if file.stat().st_size)


def _name(path: Path) -> str:
    return path.resolve().name if path.name in ("", "..") else path.name


def _members(setting: str, path: Path) -> Members:
    files = files_read(setting, path)
    if path.is_dir():
        return {f"{_name(path)}/{file.relative_to(path).as_posix()}": file for file in files}
    members: Members = {file.name: file for file in files}
    if setting in ("map", "keep_out") and len(files) == 2:
        members[path.name] = _naming_image(path, files[1].name)
    return members


def _naming_image(path: Path, image: str) -> bytes:
    """A ROS map's YAML that names the image beside it: the original may name one anywhere."""
    text = read_text(path, "map", limit_mb=1).expandtabs()
    keys: Any = yaml.compose(text, yaml.BaseLoader)
    for key, value in reversed(keys.value):
        if str(key.value).lower() == "image" and value.value != image:
            quoted = json.dumps(image, ensure_ascii=False)
            text = text[: value.start_mark.index] + quoted + text[value.end_mark.index :]
    return text.encode()


def _digest(members: Members) -> str:
    digest = hashlib.sha256()
    for member in members.values():
        if isinstance(member, bytes):
            digest.update(hashlib.sha256(member).digest())
            continue
        with member.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def fingerprint(setting: str, path: Path) -> str | None:
    """A hash of what an input holds, or None if it cannot be read."""
    with contextlib.suppress(UserError, OSError):
        return _digest(_members(setting, path)) if path.exists() else None
    return None


@dataclass(frozen=True)
class Inputs:
    """What a run trained on. A run from before copies were kept has no records, and reads its paths."""

    run: Path
    records: dict[str, Record]

    @classmethod
    def parse(cls, run: Path, records: Any, source: Path) -> "Inputs":
        try:
            return cls(run, _RECORDS.validate_python(records))
        except ValidationError:
            raise UserError(f"The list of input files in {source} is damaged; restore the file.") from None

    @classmethod
    def of_run(cls, run: Path) -> "Inputs":
        if not (index := run / FOLDER / INDEX).exists():
            return cls(run, {})
        try:
            records = json.loads(read_text(index, "list of input files", limit_mb=4))
        except (ValueError, RecursionError):
            records = None
        return cls.parse(run, records, index)

    def to_json(self) -> dict[str, Any]:
        return _RECORDS.dump_python(self.records)

    def holds(self, setting: str, path: str | Path) -> bool:
        return setting in self.records and Path(self.records[setting].path) == Path(path)

    def locate(self, setting: str) -> Path:
        """The run's copy, or else the original if it is unchanged."""
        record = self.records[setting]
        original, copy = Path(record.path), record.folder(self.run) / record.name
        unchanged = fingerprint(setting, original) == record.sha256
        if fingerprint(setting, copy) == record.sha256:
            if original.exists() and not unchanged:
                warnings.warn(f"{original} is not as it was in training, so the run's copy is used.", stacklevel=1)
            return copy
        if unchanged:
            return original
        problem = "has changed since training" if original.exists() else "is gone"
        raise UserError(
            f"The file {original} {problem}, and {self.run.absolute()} holds no whole copy of it; give the run's "
            f"folder, or name the file with --env.{setting.partition('.')[0] if setting[-1].isdigit() else setting}."
        )

    def redirect(self, env: Layer, given: Collection[str] = ()) -> dict[str, Any]:
        """A task's settings, with each recorded path replaced by where its contents lie, but for those `given`."""

        def change(name: str, value: Any) -> Any:
            held = isinstance(value, str) and self.holds(name, value) and not {name, name.rpartition(".")[0]} & {*given}
            return str(self.locate(name)) if held else value

        return _visit(env, change)


def keep(run: Path, files: Mapping[str, Path], *earlier: Inputs) -> Inputs:
    """Copy `files` into a run. One that an `earlier` run holds under the same path is taken from there."""
    records = {}
    for setting, path in files.items():
        if holder := next((inputs for inputs in earlier if inputs.holds(setting, path)), None):
            record = records[setting] = holder.records[setting]
            if holder.run != run and record.folder(holder.run).exists():
                shutil.copytree(record.folder(holder.run), record.folder(run), copy_function=_share, dirs_exist_ok=True)
        elif path.exists():
            records[setting] = _copy(run, setting, path)
    inputs = Inputs(run, records)
    if records:
        write_text(run / FOLDER / INDEX, json.dumps(inputs.to_json(), indent=2) + "\n")
    return inputs


def _copy(run: Path, setting: str, path: Path) -> Record:
    members = _members(setting, path)
    record = Record(path=str(path), name=_name(path), sha256=_digest(members))
    if sum(member.stat().st_size for member in members.values() if isinstance(member, Path)) <= MAX_COPY_MB * MB:
        for name, member in members.items():
            with replacing(record.folder(run) / name) as temporary:
                if isinstance(member, bytes):
                    temporary.write_bytes(member)
                else:
                    shutil.copyfile(member, temporary)
    return record


def _share(source: str, target: str) -> None:
    """A sweep's runs have the same inputs, so they share the disk space where the file system lets them."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
