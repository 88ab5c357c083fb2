"""Reading with a size limit, and writing that never leaves half a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trundle.errors import UserError

MB = 1 << 20


def check_file(path: Path, kind: str, limit_mb: int) -> None:
    """Refuse a `kind` of file (such as "map") that is missing or larger than the limit."""
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise UserError(f"The {kind} {path} {problem}; check the path.")
    if path.stat().st_size > limit_mb * MB:
        raise UserError(f"The {kind} {path} is larger than the limit of {limit_mb} MB; use a smaller one.")


def read_text(path: Path, kind: str, limit_mb: int) -> str:
    """The text of a UTF-8 file, without its BOM and with `\\n` line endings."""
    check_file(path, kind, limit_mb)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"The {kind} {path} is not UTF-8 text; save it as UTF-8.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
