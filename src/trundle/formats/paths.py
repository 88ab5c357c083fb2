"""Finding files by the names that other files, made on other machines, give them."""

import re
import unicodedata
from pathlib import Path, PureWindowsPath


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def base_name(written: str) -> str:
    """The last part of a path with either kind of slash."""
    return PureWindowsPath(written).name


def find_in(folder: Path, name: str) -> Path | None:
    """The entry of `folder` with this name, in any letter case."""
    if not folder.is_dir() or not name or len(name) > 255:
        return None
    if (folder / name).exists():
        return folder / name
    wanted = _folded(name)
    return next((entry for entry in sorted(folder.iterdir()) if _folded(entry.name) == wanted), None)


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts `9.jpg` before `10.jpg`."""
    parts = re.split(r"([0-9]+)", _folded(path.name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
