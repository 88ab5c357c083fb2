"""The lane task's perception network: the line, the road ahead and the nearest cone, from one picture."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from trundle.core.files import replacing
from trundle.learn.export import OPSET, tidy_model
from trundle.sensors.camera.features import CONE, GEOMETRY, ROWS

SKY = 24
"""Rows at the top of the picture that the network does not look at."""
CELL = 8
"""Pixels along a side of a cell of the map from which the line and the cone are read."""
CELLS = len(ROWS), 160 // CELL
BIN = 2
"""Pixels to a bin of the line's column."""

_SCALES = (0.2, 0.4, 0.4, 0.6, 0.8, 1.0, 0.25, 0.35)
"""The rough spread of each entry of the road's geometry."""


class Readings(NamedTuple):
    lines: Tensor
    """(n, rows, bins + 1) logits of the line's column; the last says there is none."""
    road: Tensor
    """(n, CONE) the entries of `GEOMETRY` before the cone's."""
    cone_cells: Tensor
    """(n, cells + 1) logits of where the nearest cone stands; the last says there is none."""
    cones: Tensor
    """(n, cells, 3) the cone's entries of `GEOMETRY`, were it in that cell."""


class _Layer(nn.Module):
    """Convolution, batch norm and ReLU. The weights lie channels last, as the pictures do."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.shape, self.stride = (outputs, size, size, inputs), stride
        self.matrix = nn.Parameter(torch.randn(outputs, size * size * inputs) / (size * inputs**0.5))
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        weight = self.matrix.view(self.shape).permute(0, 3, 1, 2)
        maps = functional.conv2d(maps, weight, stride=self.stride, padding=int(self.shape[1] == 3))
        return functional.relu(self.norm(maps), inplace=True)


class PerceptionNetwork(nn.Module):
    scales: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_Layer(3, 32, 4, 4), _Layer(32, 32, stride=2), _Layer(32, 32))  # 12 x 20
        self.coarse = nn.Sequential(_Layer(32, 64, stride=2), _Layer(64, 64))  # 6 x 10
        self.whole = nn.Sequential(_Layer(64, 48, stride=2), nn.Flatten(), nn.Unflatten(1, (-1, 1, 1)))
        self.summary = nn.Sequential(_Layer(48 * 15, 160, 1), _Layer(160, 128, 1), nn.Flatten())
        self.advice = nn.Linear(128, 64)
        self.context = _Layer(64, 32)
        self.place = nn.Parameter(torch.zeros(1, 32, *CELLS))
        self.local = nn.Sequential(_Layer(32, 32), nn.Conv2d(32, CELL // BIN + 4, 1))
        self.overall = nn.Linear(128, CONE + len(ROWS) + 1)
        self.register_buffer("scales", torch.tensor(_SCALES))

    def read(self, images: Tensor) -> Readings:
        """From (n, 120, 160, 3) uint8 RGB."""
        pixels = images[:, SKY:].float()
        brightness = pixels[:, 32::8].mean(dim=(1, 2, 3), keepdim=True)
        fine = self.fine((pixels * (1 / (brightness + 20))).permute(0, 3, 1, 2))
        coarse = self.coarse(fine)
        summary = self.summary(self.whole(coarse))
        context = self.context(coarse + self.advice(summary)[:, :, None, None])
        local = self.local(fine + functional.interpolate(context, scale_factor=2.0) + self.place.to(fine.dtype))
        local, overall = local.permute(0, 2, 3, 1).float(), self.overall(summary).float()
        bins = CELL // BIN
        return Readings(
            lines=torch.cat([local[..., :bins].flatten(2), overall[:, CONE:-1, None]], dim=2),
            road=overall[:, :CONE] * self.scales,
            cone_cells=torch.cat([local[..., bins].flatten(1), overall[:, -1:]], dim=1),
            cones=local[..., bins + 1 :].flatten(1, 2) * 0.3,
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The line's column and the chance that there is one, at each of `ROWS`, and `GEOMETRY`."""
        lines, road, cone_cells, cones = self.read(image)
        chances = lines[..., :-1].softmax(dim=2)
        centres = (torch.arange(chances.shape[2], device=image.device) * BIN + (BIN - 1) / 2).float()
        # The mean about the peak alone: between two candidates lies no line.
        peak = chances.argmax(dim=2, keepdim=True).float() * BIN
        chances = chances * ((centres - peak).abs() < 10).float()
        columns = (chances * centres).sum(dim=2) / chances.sum(dim=2)
        seen = (cone_cells.softmax(dim=1)[:, -1:] < 0.5).float()
        cone = (cone_cells[:, :-1].softmax(dim=1)[..., None] * cones).sum(dim=1)
        return columns, 1 - lines.softmax(dim=2)[..., -1], torch.cat([road, seen, seen * cone], dim=1)


def export(network: PerceptionNetwork, path: Path, command: str) -> None:
    """Write the network as ONNX, with weights stored as float16 to halve the file."""
    program = torch.onnx.export(
        network.cpu().eval(),
        (torch.zeros(2, 120, 160, 3, dtype=torch.uint8),),
        input_names=["image"],
        output_names=["columns", "presence", "geometry"],
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        opset_version=OPSET,
        verbose=False,
    )
    model = tidy_model(program)
    graph = model.graph
    del graph.value_info[:]
    for weights in graph.initializer:
        values, name = onnx.numpy_helper.to_array(weights), weights.name
        if values.dtype == np.float32 and values.size > 1000:
            weights.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}_half"))
            graph.node.insert(0, onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.helper.set_model_props(model, {"version": "1", "command": command, "geometry": " ".join(GEOMETRY)})
    with replacing(path) as temporary:
        onnx.save(model, temporary)
