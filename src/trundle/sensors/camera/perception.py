"""The perception network at work. It needs NumPy and ONNX Runtime alone."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.files import check_file
from trundle.core.portable import Array
from trundle.sensors.camera.features import BOUND, CONE, GEOMETRY, MARKINGS, ROW, ROWS

SHIPPED = Path(__file__).with_name("perception.onnx")

SURE = 0.8
"""The chance above which a lane counts as found."""

_AT_ROW = ROWS.tolist().index(ROW)
_CHUNK = 8  # Pictures to a call: more would fall out of the CPU's cache.


def cone_mask(cones: bool) -> Array:
    """Factors for `geometry`. A policy that has met no cone would only be upset by something that looks like one."""
    return np.where(np.arange(len(GEOMETRY)) < CONE, 1, cones).astype(np.float32)


class Detections(NamedTuple):
    columns: Array
    """(n, len(ROWS)) px, where the lane's centre crosses each of `ROWS`, however the lane is marked."""
    presence: Array
    """(n, len(ROWS)) the chance that it crosses there, and that a line is painted on it."""
    geometry: Array
    """(n, len(GEOMETRY)), within the bounds of `FEATURES`."""
    in_view: Array
    """(n, len(ROWS)) the chance that it crosses there, painted or not."""
    marking: Array
    """(n, len(MARKINGS)) the chance of each. What is left of 1 is the chance that there is no track."""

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
        self.notes: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        if self.notes.get("geometry") != " ".join(GEOMETRY):
            raise problem
        self._outputs = [output.name for output in self._session.get_outputs()]

    def read(self, images: Array) -> Detections:
        """From (n, 120, 160, 3) uint8 RGB."""
        sizes = len(ROWS), len(ROWS), len(GEOMETRY), len(ROWS), len(MARKINGS)
        found = Detections(*(np.zeros((len(images), size), np.float32) for size in sizes))
        threads.split(self._read, len(images), images, found, grain=2)
        found.geometry.clip(-BOUND, BOUND, out=found.geometry)
        if "marking" not in self._outputs:  # A network of version 1 knows centre lines alone.
            found.in_view[:], found.marking[:, 0] = found.presence, found.presence.max(axis=1)
        return found

    def _read(self, first: int, stop: int, images: Array, found: Detections) -> None:
        for start in range(first, stop, _CHUNK):
            chunk = slice(start, min(start + _CHUNK, stop))
            for name, result in zip(self._outputs, self._session.run(None, {"image": images[chunk]}), strict=True):
                getattr(found, name)[chunk] = result

    def prepend_to(self, policy: Any, cones: bool = True) -> Any:
        """The `onnx.ModelProto` of a policy, with its input `geometry` now computed from the input `image`.

        The network's `presence` and `marking` are last outputs, so that a car can watch the lane at no cost.
        Without `cones`, the policy is told of none.
        """
        from onnx import compose, helper, load, numpy_helper  # A robot has no onnx.

        network = load(self.path, load_external_data=False).graph
        front = compose.add_prefix_graph(network, "perception/", rename_inputs=False)
        mask = numpy_helper.from_array(cone_mask(cones), "perception/mask")
        front.initializer.append(mask)
        front.node.append(helper.make_node("Mul", ["perception/geometry", mask.name], ["perception/told"]))
        next(output for output in front.output if output.name == "perception/geometry").name = "perception/told"
        watched = [f"perception/{name}" for name in ("presence", "marking") if name in self._outputs]
        outputs = [*watched, *(output.name for output in policy.graph.output)]
        graph = compose.merge_graphs(front, policy.graph, [("perception/told", "geometry")], outputs=outputs)
        graph.output.sort(key=lambda output: output.name in watched)
        policy.graph.CopyFrom(graph)
        return policy
