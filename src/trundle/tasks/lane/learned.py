"""The perception network at work. It needs NumPy and ONNX Runtime alone."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.files import check_file
from trundle.core.portable import Array
from trundle.tasks.lane.percepts import GEOMETRY, ROWS
from trundle.tasks.lane.rewards import ROW

SHIPPED = Path(__file__).with_name("perception.onnx")

_AT_ROW = ROWS.tolist().index(ROW)
_ROAD = ROWS >= 46  # Below the default camera's horizon.
_CHUNK = 8  # Pictures to a call: more would fall out of the CPU's cache.


class Percepts(NamedTuple):
    columns: Array
    """(n, len(ROWS)) px, where the line crosses each of `ROWS`."""
    presence: Array
    """(n, len(ROWS)) the chance that it crosses there at all."""
    geometry: Array
    """(n, len(GEOMETRY))."""

    def line(self) -> Array:
        """(n,) the whole column at row 110, NaN where there is no line."""
        return np.where(self.presence[:, _AT_ROW] > 0.5, np.round(self.columns[:, _AT_ROW]), np.nan)


def line_in_view(presence: Array) -> Array:
    """(n,) whether the network is sure of the line in three rows. Bare floors often get an even chance in one."""
    return (presence[:, _ROAD] > 0.98).sum(axis=1) >= 3


class Perception:
    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path or SHIPPED)
        check_file(self.path, "perception network", limit_mb=256)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        problem = UserError(
            f"The file {self.path} is no perception network; make one with `python -m trundle.runs.perception`."
        )
        try:
            self._session = onnxruntime.InferenceSession(self.path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception:  # ONNX Runtime's errors have no common base.
            raise problem from None
        if self._session.get_modelmeta().custom_metadata_map.get("geometry") != " ".join(GEOMETRY):
            raise problem

    def read(self, images: Array) -> Percepts:
        """From (n, 120, 160, 3) uint8 RGB."""
        sizes = len(ROWS), len(ROWS), len(GEOMETRY)
        percepts = Percepts(*(np.empty((len(images), size), np.float32) for size in sizes))
        threads.split(self._read, len(images), images, percepts, grain=2)
        return percepts

    def _read(self, first: int, stop: int, images: Array, percepts: Percepts) -> None:
        for start in range(first, stop, _CHUNK):
            chunk = slice(start, min(start + _CHUNK, stop))
            results = self._session.run(Percepts._fields, {"image": images[chunk]})
            for part, result in zip(percepts, results, strict=True):
                part[chunk] = result

    def find_line(self, image: Array) -> int | None:
        """The line's column at row 110 of one picture, or None."""
        column = self.read(image[None]).line()[0]
        return None if np.isnan(column) else int(column)
