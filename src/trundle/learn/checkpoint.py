"""Checkpoint files: tensors and plain values only, so that loading one never runs code."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trundle.core.errors import UserError
from trundle.core.files import replacing

FORMAT = "trundle-checkpoint/1"


class DamagedCheckpoint(UserError):
    """The file is cut off, changed, or no checkpoint at all."""


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value if value.flags.c_contiguous and value.flags.writeable else value.copy())
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Write nested dicts of tensors, arrays and numbers. Arrays come back as CPU tensors."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        try:
            torch.save(_plain({**state, "format": FORMAT}), file)
        except RuntimeError as error:  # How torch's writer reports a full disk.
            raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch writes checksums but does not check them.
                raise zipfile.BadZipFile
        state = torch.load(path, map_location="cpu", weights_only=True)
        version = state["format"]
    except (PermissionError, MemoryError):  # The file may be whole, and must not be given up.
        raise
    except Exception:  # One changed byte can raise the error of any decompressor, or of the unpickler.
        raise DamagedCheckpoint(f"The checkpoint {path} is missing or damaged; restore it or train anew.") from None
    if version != FORMAT:
        raise UserError(f"The checkpoint {path} has the format {version}; upgrade trundle, which reads {FORMAT}.")
    return state
