"""A bag's files and their raw messages, however the recorder split, compressed or left them."""

import io
import re
import shutil
import sqlite3
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import yaml

from trundle.core.errors import UserError
from trundle.core.files import MB, read_text
from trundle.formats import mcap
from trundle.formats.mcap import Entry
from trundle.formats.paths import base_name, natural_order

UNPACKED_LIMIT_MB = 32_768
_STORAGE = re.compile(r"([^.].*)\.(db3|mcap)(\.zstd)?", re.I)
_PART_NUMBER = re.compile(r"^\d+_(?=.*_\d{4}_\d\d_\d\d-)|_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d$|_\d+$")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # No ROS 2 message begins so.

Wanted = Callable[[str, str], bool]
"""Of a topic's name and type, whether its messages' data is needed."""


def _storage_files(folder: Path) -> list[Path]:
    """In the order of recording. Where a file is there both plain and compressed, compressing was cut short."""
    files = {file for file in folder.iterdir() if _STORAGE.fullmatch(file.name)}
    return sorted((file for file in files if file.with_suffix("") not in files), key=natural_order)


def is_bag(path: str | Path) -> bool:
    path = Path(path)
    if path.is_dir():
        return (path / "metadata.yaml").is_file() or bool(_storage_files(path))
    if path.name == "metadata.yaml":
        return bool(_storage_files(path.parent))
    return path.suffix.lower() == ".bag" or bool(_STORAGE.fullmatch(path.name))


def _listed(folder: Path) -> list[str]:
    """The files that a bag's metadata names. It is written last, so it may be missing or cut."""
    with suppress(UserError, yaml.YAMLError, RecursionError, LookupError, TypeError):
        metadata = yaml.load(read_text(folder / "metadata.yaml", "bag metadata", limit_mb=4), yaml.BaseLoader)
        return [base_name(name) for name in metadata["rosbag2_bagfile_information"]["relative_file_paths"]]
    return []


def _parts(folder: Path) -> list[Path]:
    def stem(name: str) -> str:
        return found[1] if (found := _STORAGE.fullmatch(name)) else name

    files, listed = _storage_files(folder), [stem(name) for name in _listed(folder)]
    if not files:
        raise UserError(f"The bag {folder} has no .db3 or .mcap file beside its metadata; copy the whole folder.")
    if named := [file for file in files if stem(file.name) in listed]:
        if missing := sorted(set(listed) - {stem(file.name) for file in files}):
            warnings.warn(f"The bag {folder} lacks its file {missing[0][:80]}, so it has a gap.", stacklevel=2)
        series = {_PART_NUMBER.sub("", name) for name in listed}
        return [file for file in files if file in named or _PART_NUMBER.sub("", stem(file.name)) in series]
    if len({_PART_NUMBER.sub("", stem(file.name)) for file in files}) > 1:
        names = ", ".join(file.name for file in files[:6])
        raise UserError(f"The folder {folder} holds several recordings; give one of them, such as {names}.")
    return files


class Storage:
    """The user's files are only ever read."""

    def __init__(self, path: Path) -> None:
        self.path, self.ros1 = path, path.suffix.lower() == ".bag" and path.is_file()
        self.damage: dict[Path, str] = {}
        """Why the reading of a file ended early."""
        self._files = _parts(path) if path.is_dir() else [path]
        self._copies: dict[Path, Path] = {}

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        """Every topic and message in the order of writing, up to any damage in each file."""
        for file in self._files:
            try:
                for topic, kind, logged, data in self._read(file, wanted):
                    if not self.ros1 and data[:4] == _ZSTD_MAGIC and wanted(topic, kind):
                        data = mcap.read_up_to(mcap.unpacking(io.BytesIO(data), "zstd"), 64 * MB)
                    yield topic, kind, logged, data
            except (UserError, ImportError, FileNotFoundError, PermissionError):
                raise
            except Exception as error:  # Each storage library and decompressor raises errors of its own.
                self.damage[file] = " ".join(str(error).split())[:160].rstrip(".") or "it stops short"

    def _read(self, file: Path, wanted: Wanted) -> Iterator[Entry]:
        if self.ros1:
            yield from _ros1(file, wanted)
        elif file.name.lower().endswith((".mcap", ".mcap.zstd")):
            with file.open("rb") as stream:
                yield from mcap.entries(mcap.unpacking(stream, "zstd") if file.suffix.lower() == ".zstd" else stream)
        else:
            yield from self._sqlite(file, wanted)

    def _sqlite(self, file: Path, wanted: Wanted) -> Iterator[Entry]:
        logs = [log for end in ("-wal", "-journal") if (log := Path(f"{file}{end}")).is_file() and log.stat().st_size]
        # A log beside the file holds its newest messages, and SQLite has to write in order to take them in.
        copied = logs or file.suffix.lower() == ".zstd"
        address = self._copy(file, logs).as_uri() if copied else f"{file.absolute().as_uri()}?immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("PRAGMA writable_schema = ON")  # Opens a file that is shorter than it says.
            topics = {key: (name, kind) for key, name, kind in database.execute("SELECT id, name, type FROM topics")}
            yield from ((topic, kind, None, b"") for topic, kind in topics.values())
            ids = ", ".join(str(int(key)) for key, topic in topics.items() if wanted(*topic))
            query = f"SELECT topic_id, timestamp, CASE WHEN topic_id IN ({ids}) THEN data END FROM messages ORDER BY id"
            for key, logged, data in database.execute(query):
                yield *topics[key], logged, data or b""

    def _copy(self, file: Path, logs: list[Path]) -> Path:
        if file not in self._copies:
            folder = tempfile.mkdtemp(prefix="trundle-bag-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            copy = Path(folder, file.name)
            try:
                for log in logs:
                    shutil.copyfile(log, copy.with_name(log.name))
                with file.open("rb") as source, copy.open("wb") as target:
                    stream = mcap.unpacking(source, "zstd") if file.suffix.lower() == ".zstd" else source
                    while block := mcap.read_up_to(stream, MB):
                        if target.tell() >= UNPACKED_LIMIT_MB * MB:
                            raise UserError(f"The bag {file} is over the limit of {UNPACKED_LIMIT_MB:,} MB; split it.")
                        target.write(block)
            except OSError as error:  # A full disk is no damage to the bag.
                raise UserError(f"The bag {file} cannot be unpacked into {folder} ({error}); make room.") from None
            self._copies[file] = copy
        return self._copies[file]


def _ros1(file: Path, wanted: Wanted) -> Iterator[Entry]:
    from rosbags import rosbag1

    with rosbag1.Reader(file) as reader:
        chosen = [connection for connection in reader.connections if wanted(connection.topic, connection.msgtype)]
        for connection in reader.connections:
            yield connection.topic, connection.msgtype, None, b""
            if connection not in chosen:
                yield from ((connection.topic, connection.msgtype, e.time, b"") for e in reader.indexes[connection.id])
        for connection, logged, data in reader.messages(chosen) if chosen else ():
            yield connection.topic, connection.msgtype, logged, data
