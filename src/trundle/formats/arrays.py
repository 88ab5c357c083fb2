"""NumPy files, with their size checked before they are unpacked, and never a pickle."""

import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from trundle.core.errors import UserError
from trundle.core.files import MB, check_file

LIMIT_MB = 128
_DAMAGE = (ValueError, EOFError, TokenError, SyntaxError, zipfile.BadZipFile, zlib.error, RuntimeError)


def _read(stream: IO[bytes]) -> np.ndarray:
    npy = np.lib.format
    header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = header(stream)
    if dtype.kind not in "iuf" or math.prod(shape) * dtype.itemsize > LIMIT_MB * MB:
        raise ValueError("not numbers, or too many")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _damaged(path: Path, kind: str) -> UserError:
    return UserError(
        f"The {kind} {path} is not a whole NumPy file of plain numbers under {LIMIT_MB} MB; save it again."
    )


def read_npy(path: Path, kind: str) -> np.ndarray:
    check_file(path, kind, LIMIT_MB)
    try:
        with path.open("rb") as stream:
            return _read(stream).astype(np.float64)
    except _DAMAGE:
        raise _damaged(path, kind) from None


def read_npz(path: Path, kind: str, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    """The named arrays, all of which must be there."""
    check_file(path, kind, LIMIT_MB)
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for name in names:
                with archive.open(f"{name}.npy") as stream:
                    arrays[name] = _read(stream).astype(np.float64)
    except KeyError:
        raise UserError(f"The {kind} {path} has no array `{name}`; it needs {', '.join(names)}.") from None
    except _DAMAGE:
        raise _damaged(path, kind) from None
    return arrays
