"""Train the lane task's perception network on rendered pictures."""

import itertools
import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trundle.perception.network import BIN, CELL, CELLS, SKY, PerceptionNetwork
from trundle.perception.samples import Samples, make_samples
from trundle.sensors.camera.config import Camera
from trundle.sensors.camera.features import CONE

BATCH = 64
FRESH = BATCH // 2
"""New pictures in a batch. The rest come a second time, which halves the rendering."""
_ECHO_AFTER = 50  # Updates.


def losses(network: PerceptionNetwork, samples: Samples, device: torch.device) -> dict[str, Tensor]:
    images, columns, geometry, feet, wild, lost = (torch.as_tensor(part, device=device) for part in samples)
    lines, road, cone_cells, cones = network.read(images)
    trust = torch.where(wild, 0.15, 1.0) * ~lost

    centres = torch.arange(lines.shape[2] - 1, device=device) * BIN + (BIN - 1) / 2
    wanted = _soft_choice(-((centres - columns[..., None]) ** 2) / (2 * 1.5**2))
    nearer = torch.linspace(0.2, 1.8, lines.shape[1], device=device)
    line_loss = -((wanted * lines.log_softmax(dim=2)).sum(dim=2) * nearer).mean()

    road_error = functional.smooth_l1_loss(
        road / network.scales, geometry[:, :CONE] / network.scales, reduction="none", beta=0.05
    )

    rows, across = (torch.arange(count, device=device) * CELL + (CELL - 1) / 2 for count in CELLS)
    squared = (across - feet[:, 0, None, None]) ** 2 + (rows[:, None] + SKY - feet[:, 1, None, None]) ** 2
    wanted = _soft_choice(-squared.flatten(1) / (2 * 3.0**2))
    finding = -(wanted * cone_cells.log_softmax(dim=1)).sum(dim=1)
    cone_error = (cones - geometry[:, None, CONE + 1 :]).abs() @ torch.tensor([1.0, 3.0, 3.0], device=device)
    return {
        "line": line_loss,
        "road": 4 * (road_error.mean(dim=1) * trust).mean(),
        "cone_found": 0.6 * (finding * trust).mean(),
        "cone_placed": 1.2 * ((cone_error * wanted[:, :-1]).sum(dim=1) * trust).mean(),
    }


def _soft_choice(logits: Tensor) -> Tensor:
    """Softmax over the last axis, with one more entry that takes it all where the logits are NaN."""
    absent = logits[..., :1].isnan()
    return torch.cat([logits.nan_to_num().clamp(min=-60).softmax(dim=-1) * ~absent, absent.float()], dim=-1)


def batches(seed: int, mount: Camera) -> Iterator[Samples]:
    """No picture comes more than twice, so there is nothing to overfit."""
    recent: deque[Samples] = deque(maxlen=_ECHO_AFTER)
    for number in itertools.count():
        recent.append(make_samples(FRESH, seed, number, mount))
        older = recent[0] if len(recent) == _ECHO_AFTER else make_samples(FRESH, seed, number + 2**40, mount)
        yield Samples(*map(np.concatenate, zip(recent[-1], older, strict=True)))


def train(frames: int, seed: int, mount: Camera, device: torch.device) -> PerceptionNetwork:
    torch.manual_seed(seed)
    network = PerceptionNetwork().to(device)
    matrices = [value for name, value in network.named_parameters() if name.endswith("matrix")]
    others = [value for name, value in network.named_parameters() if not name.endswith("matrix")]
    groups: list[dict[str, Any]] = [{"params": matrices, "lr": 0.01, "weight_decay": 0.03}, {"params": others}]
    optimiser = torch.optim.AdamW(groups, lr=0.006, weight_decay=0.0, betas=(0.9, 0.99))
    updates = frames // FRESH
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: min((done + 1) / 30, 1 - done / updates))
    recent: dict[str, float] = {}
    for update, samples in enumerate(itertools.islice(batches(seed, mount), updates), 1):
        terms = losses(network, samples, device)
        network.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        optimiser.step()
        schedule.step()
        recent = {name: recent.get(name, 0.0) + term.item() / 100 for name, term in terms.items()}
        if update % 100 == 0:
            report = "  ".join(f"{name} {value:.3f}" for name, value in recent.items())
            print(f"{update * FRESH:>9,} frames  {time.process_time():.0f} CPU s  {report}", file=sys.stderr)
            recent = {}
    return network
