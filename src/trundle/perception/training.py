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

from trundle.perception.network import BIN, PerceptionNetwork, Readings
from trundle.perception.samples import UNCLEAR, Samples, make_samples
from trundle.sensors.camera.config import Camera
from trundle.sensors.camera.features import CELL, CELLS, CONE, MARKINGS, SKY

BATCH = 64
SHOWINGS = 4
"""Of each picture, half of them in a mirror. Rendering one costs about as much as learning from it."""
FRESH = BATCH // SHOWINGS
_RENDERED_TOGETHER = 1024


def losses(readings: Readings, samples: Samples, scales: Tensor) -> dict[str, Tensor]:
    device = scales.device
    columns, geometry, feet, cells, marking, horizon, wild, lost = (
        torch.as_tensor(part, device=device) for part in samples[1:]
    )
    lines, road, cone_cells, cones = readings[:4]
    painted, clear = marking == MARKINGS.index("line"), marking != UNCLEAR

    centres = torch.arange(lines.shape[2] - 1, device=device) * BIN + (BIN - 1) / 2
    spread = torch.where(painted, 1.5, 4.0)[:, None, None]
    wanted = _soft_choice(-((centres - columns[..., None]) ** 2) / (2 * spread**2))
    nearer = torch.linspace(0.2, 1.8, lines.shape[1], device=device)
    line_loss = -((wanted * lines.log_softmax(dim=2)).sum(dim=2) * nearer).mean(dim=1)

    road_error = functional.smooth_l1_loss(road / scales, geometry[:, :CONE] / scales, reduction="none", beta=0.05)
    stripe_loss = functional.binary_cross_entropy_with_logits(readings.stripes, cells.float(), reduction="none")
    marking_loss = functional.cross_entropy(readings.marking, marking.clamp(min=0), reduction="none")

    rows, across = (torch.arange(count, device=device) * CELL + (CELL - 1) / 2 for count in CELLS)
    squared = (across - feet[:, 0, None, None]) ** 2 + (rows[:, None] + SKY - feet[:, 1, None, None]) ** 2
    wanted = _soft_choice(-squared.flatten(1) / (2 * 3.0**2))
    finding = -(wanted * cone_cells.log_softmax(dim=1)).sum(dim=1)
    cone_error = (cones - geometry[:, None, CONE + 1 :]).abs() @ torch.tensor([1.0, 3.0, 3.0], device=device)
    return {
        "line": (line_loss * torch.where(painted, 1.0, 0.4) * clear).mean(),
        "road": 6 * (road_error.mean(dim=1) * torch.where(wild, 0.6, 1.0) * ~lost).mean(),
        "stripes": 8 * (stripe_loss.mean(dim=(1, 2, 3)) * clear).mean(),
        "marking": 1.2 * (marking_loss * clear).mean(),
        "horizon": 0.02 * ((readings.horizon - horizon).abs() * ~lost).mean(),
        "cone_found": 0.8 * (finding * torch.where(wild, 0.4, 1.0) * ~lost).mean(),
        "cone_placed": 2 * ((cone_error * wanted[:, :-1]).sum(dim=1) * torch.where(wild, 0.15, 1.0) * ~lost).mean(),
    }


def _soft_choice(logits: Tensor) -> Tensor:
    """Softmax over the last axis, with one more entry that takes it all where the logits are NaN."""
    absent = logits[..., :1].isnan()
    return torch.cat([logits.nan_to_num().clamp(min=-30).softmax(dim=-1) * ~absent, absent.float()], dim=-1)


def batches(seed: int, mount: Camera, frames: int, size: int = BATCH) -> Iterator[Samples]:
    """An endless series, in which each picture comes `SHOWINGS` times, some way apart."""
    count, rng = min(_RENDERED_TOGETHER, frames), np.random.default_rng(seed)
    recent: deque[Samples] = deque(maxlen=2 * SHOWINGS)
    for number in itertools.count():
        recent.appendleft(make_samples(count, seed, number, mount))
        for showing, samples in enumerate(list(recent)[::2]):
            for rows in rng.permutation(count)[: count // size * size].reshape(-1, size):
                yield samples.take(rows).mirrored() if showing % 2 else samples.take(rows)


def train(frames: int, seed: int, mount: Camera, device: torch.device) -> PerceptionNetwork:
    torch.manual_seed(seed)
    network = PerceptionNetwork().to(device)
    normed = [value for name, value in network.named_parameters() if name.endswith("conv.weight")]
    others = [value for name, value in network.named_parameters() if not name.endswith("conv.weight")]
    groups: list[dict[str, Any]] = [{"params": normed, "lr": 0.006, "weight_decay": 0.05}, {"params": others}]
    optimiser = torch.optim.AdamW(groups, lr=0.004, weight_decay=0.0, betas=(0.9, 0.99), fused=True)
    updates = frames // FRESH
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda done: min((done + 1) / 30, 1, 1.25 * (1 - done / updates))
    )
    recent: dict[str, float] = {}
    for update, samples in enumerate(itertools.islice(batches(seed, mount, frames), updates), 1):
        terms = losses(network.read(torch.as_tensor(samples.images, device=device)), samples, network.scales)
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
