"""Reading with a size limit, and writing that never leaves half a file or replaces an input."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trundle.core.errors import UserError

MB = 1 << 20
_OWN_FILES = {
    ("run", "config.toml", "metrics.csv"): (
        *("policy.onnx", "report.html", "result.json"),
        *("checkpoints", "inputs", "scores", "tensorboard"),
    ),
    ("sweep", "runs.csv", "summary.csv"): ("sweep.html",),
}
"""A kind of folder and the files that it is known by, and what else belongs to it."""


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


def check_output(out: str | Path, *inputs: str | Path | None) -> None:
    """Refuse an output that would replace an input, a file in an input folder, or a run's or a sweep's own file."""
    for place in _places(Path(out)):
        for (kind, *marks), others in _OWN_FILES.items():
            if place.name.lower() in (*marks, *others) and all((place.parent / mark).exists() for mark in marks):
                raise UserError(f"{out} belongs to the {kind} in {place.parent}; write to another name.")
    check_not_input(Path(out), *inputs)


def check_not_input(out: Path, *inputs: str | Path | None) -> None:
    """Files are compared by identity, so no link, `..` or letter case hides one. Absent inputs are passed over."""
    if not out.exists():
        return
    taken = set(map(_identity, _places(out))) - {None}
    for source in map(Path, filter(None, inputs)):
        if _identity(source) in taken or any(_identity(entry) in taken for entry in source.rglob("*")):
            part = "a part of " * source.is_dir()
            raise UserError(f"Writing {out} would overwrite {part}the input {source}; write to another name.")


def _places(path: Path) -> set[Path]:
    """A path, what it links to, and the folders that hold either."""
    return {place for name in (path.parent.resolve() / path.name, path.resolve()) for place in (name, *name.parents)}


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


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
