"""The lane task's perception network: the lane, how it is marked, and the nearest cone, from one picture."""

import copy
import logging
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from trundle.core.errors import UserError
from trundle.core.files import replacing
from trundle.learn.export import OPSET, tidy_model
from trundle.sensors.camera.features import CELL, CELLS, CONE, GEOMETRY, MARKINGS, ROWS, SKY
from trundle.sensors.camera.perception import Detections

BIN = 2
"""Pixels to a bin of the line's column."""

_SCALES = (0.2, 0.4, 0.4, 0.6, 0.8, 1.0, 0.25, 0.35)
"""The rough spread of each entry of the road's geometry."""
_WINDOW, _STRIDE = 6, 4  # px
_VERSION = "2"
_HALF = "_half"


class Readings(NamedTuple):
    lines: Tensor
    """(n, rows, bins + 1) logits of the column of the lane's centre; the last says that it is out of view."""
    road: Tensor
    """(n, CONE) the entries of `GEOMETRY` before the cone's."""
    cone_cells: Tensor
    """(n, cells + 1) logits of where the nearest cone stands; the last says there is none."""
    cones: Tensor
    """(n, cells, 3) the cone's entries of `GEOMETRY`, were it in that cell."""
    stripes: Tensor
    """(n, 3, *CELLS) logits of the left edge, the centre line and the right edge. They only speed up training."""
    marking: Tensor
    """(n, len(MARKINGS) + 1) logits; the last says there is no track."""
    horizon: Tensor
    """(n,) its row."""


def _waves() -> Tensor:
    """(22, 3, 6, 6) filters: a patch's three mean colours, then its coarsest cosines in brightness and in hue."""
    places = (np.arange(_WINDOW) + 0.5) / _WINDOW * np.pi
    window = np.sin(places) ** 0.5
    cosines = [window * np.cos(order * places) for order in range(4)]
    cosines[2] -= window * cosines[2].sum() / window.sum()  # So that an even patch gives nothing.

    def waves(colour: tuple[float, ...], most: int) -> list[np.ndarray]:
        orders = [(down, across) for down in range(most + 1) for across in range(most + 1 - down)][1:]
        return [np.einsum("c,r,k->crk", colour, cosines[down], cosines[across]) / 10 for down, across in orders]

    means = [np.einsum("c,r,k->crk", colour, window, window) / window.sum() ** 2 for colour in np.eye(3)]
    filters = means + waves((1 / 3, 1 / 3, 1 / 3), 3) + waves((1, -1, 0), 2) + waves((0.5, 0.5, -1), 2)
    return torch.tensor(np.array(filters), dtype=torch.float32).contiguous(memory_format=torch.channels_last)


class _Layer(nn.Module):
    """Convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
        nn.init.normal_(self.conv.weight, std=1 / (size * inputs**0.5))
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(self.norm(self.conv(maps)), inplace=True)


class PerceptionNetwork(nn.Module):
    scales: Tensor
    waves: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_Layer(32, 32, 2, 2), _Layer(32, 32))  # 14 x 20
        self.coarse = nn.Sequential(_Layer(32, 64, stride=2), _Layer(64, 64))  # 7 x 10
        self.whole = nn.Sequential(_Layer(64, 64, stride=2), _Layer(64, 48))  # 4 x 5
        self.summary = nn.Sequential(_Layer(48 * 20, 160, 1), _Layer(160, 128, 1), nn.Flatten())
        self.advice = nn.Conv2d(128, 64, 1)
        self.context = _Layer(64, 32, 1)
        self.place = nn.Parameter(torch.zeros(1, 32, *CELLS))
        self.local = nn.Sequential(_Layer(32, 32, 1), nn.Conv2d(32, CELL // BIN + 7, 1))
        self.overall = nn.Conv2d(128, CONE + len(ROWS) + len(MARKINGS) + 3, 1)
        self.register_buffer("scales", torch.tensor(_SCALES), persistent=False)
        self.register_buffer("waves", _waves(), persistent=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _patches(self, images: Tensor) -> Tensor:
        """Fixed features, in which faint tape is like bold paint, dark like light, and a dim room like a lit one."""
        images = images[:, SKY - (_WINDOW - _STRIDE) :]
        pixels = torch.cat([images[:, :, :1], images, images[:, :, -1:]], dim=2).float().permute(0, 3, 1, 2)
        patches = functional.conv2d(pixels, self.waves, stride=_STRIDE).permute(0, 2, 3, 1)
        means, waves = patches[..., :3], patches[..., 3:]
        brightness = means[:, 8::2].mean(dim=(1, 2, 3), keepdim=True) + 20
        contrast = (torch.linalg.vector_norm(waves, dim=3, keepdim=True) / brightness + 0.02).sqrt()
        waves = waves * (2 / (brightness * contrast))
        parts = 0.5 * means / brightness - 0.4, waves, waves[..., :9].abs(), contrast - 0.3
        return torch.cat(parts, dim=3).permute(0, 3, 1, 2)

    def read(self, images: Tensor, mapped: int | None = None) -> Readings:
        """From (n, 120, 160, 3) uint8 RGB. Lines, cones and stripes are read in the first `mapped` alone, or in all."""
        fine = self.fine(self._patches(images))
        coarse = self.coarse(fine)
        summary = self.summary(self.whole(coarse).flatten(1)[:, :, None, None])[:, :, None, None]
        sizes = [CONE, len(ROWS), 1, len(MARKINGS) + 1, 1]
        road, no_line, no_cone, marking, horizon = self.overall(summary).flatten(1).split(sizes, dim=1)
        if mapped is not None:
            fine, coarse, summary, no_line, no_cone = (
                part[:mapped] for part in (fine, coarse, summary, no_line, no_cone)
            )
        context = self.context(coarse + self.advice(summary))
        local = self.local(fine + functional.interpolate(context, scale_factor=2.0) + self.place).permute(0, 2, 3, 1)
        bins, cone_cells, cones, stripes = local.split([CELL // BIN, 1, 3, 3], dim=3)
        return Readings(
            lines=torch.cat([bins[:, -len(ROWS) :].flatten(2), no_line[..., None]], dim=2),
            road=road * self.scales,
            cone_cells=torch.cat([cone_cells.flatten(1), no_cone], dim=1),
            cones=cones.flatten(1, 2) * 0.3,
            stripes=stripes.permute(0, 3, 1, 2) - 2.5,
            marking=marking,
            horizon=horizon[:, 0] * 15 + 40,
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """The fields of `Detections`."""
        lines, road, cone_cells, cones, _, marking, _ = self.read(image)
        chances = lines[..., :-1].softmax(dim=2)
        centres = (torch.arange(chances.shape[2], device=image.device) * BIN + (BIN - 1) / 2).float()
        # The mean about the peak alone: between two candidates lies no line.
        peak = chances.argmax(dim=2, keepdim=True).float() * BIN
        chances = chances * ((centres - peak).abs() < 10).float()
        columns = (chances * centres).sum(dim=2) / chances.sum(dim=2)
        seen = (cone_cells.softmax(dim=1)[:, -1:] < 0.5).float()
        cone = (cone_cells[:, :-1].softmax(dim=1)[..., None] * cones).sum(dim=1)
        in_view, marking = 1 - lines.softmax(dim=2)[..., -1], marking.softmax(dim=1)[:, :-1]
        geometry = torch.cat([road, seen, seen * cone], dim=1)
        return columns, torch.minimum(in_view, marking[:, :1]), geometry, in_view, marking

    def folded(self) -> "PerceptionNetwork":
        """A copy with each batch norm folded into its convolution, as a file holds it."""
        network = copy.deepcopy(self).cpu().eval()
        for layer in network.modules():
            if isinstance(layer, _Layer) and isinstance(layer.norm, nn.BatchNorm2d):
                layer.conv, layer.norm = nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()
        return network


def export(network: PerceptionNetwork, path: Path, **notes: str) -> None:
    """Write the network as ONNX, with weights stored as float16 to halve the file."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # The exporter warns of its own internals.
        program = torch.onnx.export(
            network.folded(),
            (torch.zeros(2, 120, 160, 3, dtype=torch.uint8),),
            input_names=["image"],
            output_names=Detections._fields,
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=OPSET,
            verbose=False,
        )
    model = tidy_model(program)
    graph = model.graph
    del graph.value_info[:]
    for weights in graph.initializer:
        values, name = onnx.numpy_helper.to_array(weights), weights.name
        if values.dtype == np.float32 and values.size > 3000:
            weights.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), name + _HALF))
            graph.node.insert(0, onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.helper.set_model_props(model, {"version": _VERSION, "geometry": " ".join(GEOMETRY), **notes})
    with replacing(path) as temporary:
        onnx.save(model, temporary)


def load(path: Path) -> PerceptionNetwork:
    """The folded network in a file that `export` wrote."""
    stored, network = onnx.load(path, load_external_data=False).graph.initializer, PerceptionNetwork().folded()
    weights = {part.name.removesuffix(_HALF): torch.tensor(onnx.numpy_helper.to_array(part)) for part in stored}
    if not weights.keys() >= network.state_dict().keys():
        raise UserError(f"The perception network {path} is of an older kind, which cannot learn more; leave it out.")
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
    return network
