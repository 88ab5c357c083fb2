"""The perception network at work. It needs NumPy and ONNX Runtime alone."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.files import check_file
from trundle.core.portable import Array
from trundle.sensors.camera.features import BOUND, GEOMETRY, ROW, ROWS

SHIPPED = Path(__file__).with_name("perception.onnx")

_AT_ROW = ROWS.tolist().index(ROW)
_CHUNK = 8  # Pictures to a call: more would fall out of the CPU's cache.


class Detections(NamedTuple):
    columns: Array
    """(n, len(ROWS)) px, where the line crosses each of `ROWS`."""
    presence: Array
    """(n, len(ROWS)) the chance that it crosses there at all."""
    geometry: Array
    """(n, len(GEOMETRY)), within the bounds of `FEATURES`."""

    def line(self) -> Array:
        """(n,) the whole column at row 110, NaN where there is no line."""
        return np.where(self.presence[:, _AT_ROW] > 0.5, np.round(self.columns[:, _AT_ROW]), np.nan)

    def column(self) -> int | None:
        """`line` for the first picture, None where there is no line."""
        column = self.line()[0]
        return None if np.isnan(column) else int(column)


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

    def read(self, images: Array) -> Detections:
        """From (n, 120, 160, 3) uint8 RGB."""
        sizes = len(ROWS), len(ROWS), len(GEOMETRY)
        found = Detections(*(np.empty((len(images), size), np.float32) for size in sizes))
        threads.split(self._read, len(images), images, found, grain=2)
        found.geometry.clip(-BOUND, BOUND, out=found.geometry)
        return found

    def _read(self, first: int, stop: int, images: Array, found: Detections) -> None:
        for start in range(first, stop, _CHUNK):
            chunk = slice(start, min(start + _CHUNK, stop))
            results = self._session.run(Detections._fields, {"image": images[chunk]})
            for part, result in zip(found, results, strict=True):
                part[chunk] = result

    def prepend_to(self, policy: Any) -> Any:
        """The `onnx.ModelProto` of a policy, with its input `geometry` now computed from the input `image`.

        The network's `presence` is a last output, so that a car can watch the line without running it twice.
        """
        from onnx import compose, load  # A robot has no onnx.

        network = load(self.path, load_external_data=False).graph
        front = compose.add_prefix_graph(network, "perception/", rename_inputs=False)
        outputs = ["perception/presence", *(output.name for output in policy.graph.output)]
        graph = compose.merge_graphs(front, policy.graph, [("perception/geometry", "geometry")], outputs=outputs)
        graph.output.sort(key=lambda output: output.name == "perception/presence")
        policy.graph.CopyFrom(graph)
        return policy
