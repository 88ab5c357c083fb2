"""One ONNX file from the perception network and a policy that was trained on its readings."""

from pathlib import Path

import onnx
from onnx import compose


def put_in_front(perception: Path, policy: onnx.ModelProto) -> onnx.ModelProto:
    """A policy whose input `geometry` is now computed from the input `image`.

    The network's `presence` is a last output, so that a car can watch the line without running it twice.
    """
    front = compose.add_prefix_graph(
        onnx.load(perception, load_external_data=False).graph, "perception/", rename_inputs=False
    )
    graph = compose.merge_graphs(
        front,
        policy.graph,
        io_map=[("perception/geometry", "geometry")],
        outputs=["perception/presence", *(output.name for output in policy.graph.output)],
    )
    graph.output.sort(key=lambda output: output.name == "perception/presence")
    policy.graph.CopyFrom(graph)
    return policy
