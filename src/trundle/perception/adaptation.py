"""Fit the perception network to a user's drives, so that a policy from the simulator steers as they did.

The policy stays as it is, and so does its way back to the lane. The network learns from three things at once:
the driver's steering, through the policy; the same pictures as seen from beside the driver's path, which must read as
that much further off; and rendered pictures with their true answers.
"""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn import functional

from trundle.core.portable import Array
from trundle.perception.drives import Drives
from trundle.perception.network import PerceptionNetwork, Readings
from trundle.perception.samples import NO_TRACK
from trundle.perception.training import batches, losses
from trundle.sensors.camera.config import Camera
from trundle.sensors.camera.features import ASIDE_M, CONE, FEATURES, LOOKAHEAD_M, MARKINGS
from trundle.sensors.camera.lens import HEIGHT, WIDTH
from trundle.tasks.lane.controls import HISTORY, CarFit

UPDATES = 600
_RECORDED, _ERASED, _RENDERED = 23, 1, 8  # Pictures in a batch.
_MOVED = 0.5  # The share of recorded pictures that are seen from elsewhere.
_ASIDE, _ASKEW = 2.2, 0.55  # At most: camera heights, and rad.
_SETTLING = 4  # Steps that the policy gets to answer a picture.
_SMOOTHING = 2.0  # Frames.

Act = Callable[[Tensor, Tensor], Tensor]
"""From batches of `FEATURES` and past commands to actions."""


def seen_from(image: Array, left: float, turn: float, horizon: float, camera: Camera) -> Array:
    """The picture of a camera moved `left` metres and turned `turn` rad to the left, if all that is near is flat."""
    focal, middle = camera.focal_px, (HEIGHT - 1) / 2
    pitch = math.atan((middle - horizon) / focal)
    lens = np.array([[focal, 0, (WIDTH - 1) / 2], [0, focal, middle], [0, 0, 1]])
    lens = lens @ cv2.Rodrigues(np.array([pitch, 0, 0]))[0]  # From level axes: x right, y down, z ahead.
    swing, slide = cv2.Rodrigues(np.array([0, turn, 0]))[0], np.eye(3)
    slide[0, 1] = left / camera.height
    far, near = (
        cv2.warpPerspective(image, lens @ move @ np.linalg.inv(lens), (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)
        for move in (swing, swing @ slide)
    )
    near[: max(round(horizon), 0)] = far[: max(round(horizon), 0)]
    return near


def change_of_reading(left: Array, turn: Array, camera: Camera) -> Array:
    """(n, CONE) what `seen_from` adds to the lane's entries of `FEATURES`."""
    asides = [-left - turn * (along - camera.forward) for along in ASIDE_M]
    return np.stack([left - turn * camera.forward, *[-turn] * len(LOOKAHEAD_M), *asides], axis=1).astype(np.float32)


def _erased(image: Array, horizon: float, rng: np.random.Generator) -> Array:
    """The same room with a bare floor, so that the room alone never passes for a track."""
    bare, top = image.copy(), int(np.clip(horizon + rng.uniform(0, 6), 0, HEIGHT - 8))
    floor = cv2.resize(image[-16:, 60:100], (3, 3), interpolation=cv2.INTER_AREA)
    bare[top:] = cv2.resize(floor, (WIDTH, HEIGHT - top))
    return bare


def _settle(act: Act, road: Tensor, commands: Tensor, steps: int) -> Tensor:
    """The commands after so many steps before one picture with no cone."""
    geometry = functional.pad(road, (0, FEATURES.size - CONE))
    for _ in range(steps):
        steering, throttle = act(geometry, commands).unbind(dim=1)
        newest = torch.stack([steering, (throttle.detach().clamp(-1, 1) + 1) / 2], dim=1)
        commands = torch.cat([newest, commands[:, :-2]], dim=1)
    return commands


def adapt(
    network: PerceptionNetwork,
    act: Act,
    drives: Drives,
    car: CarFit,
    camera: Camera,
    markings: Sequence[str],
    seed: int,
    on_update: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Train a folded `network` in place."""
    rng, usable = np.random.default_rng(seed), np.flatnonzero(drives.driving)
    with torch.no_grad():
        before = [network.read(chunk, mapped=1) for chunk in torch.from_numpy(drives.images).split(64)]
        first_road = torch.cat([readings.road for readings in before])
        # Where it saw no track, what it first read is no guide, and the driver is taken to keep near the middle.
        sure = 1 - torch.cat([readings.marking for readings in before]).softmax(dim=1)[:, NO_TRACK]
        first_road[:, 0] *= sure
        trust = torch.where(torch.arange(CONE) == 0, 1.0, sure[:, None])
        horizon = float(torch.cat([readings.horizon for readings in before]).median())
        cruise = float(_settle(act, torch.zeros(1, CONE), torch.zeros(1, 2 * HISTORY), 2 * HISTORY)[0, 1])
    wanted = gaussian_filter1d(car.steering_sign * (drives.steering - car.steering_trim), _SMOOTHING).clip(-1, 1)
    known = torch.tensor([marking in markings for marking in (*MARKINGS, None)])

    optimiser = torch.optim.Adam(network.parameters(), lr=5e-4, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: min((done + 1) / 30, 1 - done / UPDATES))
    rendered = batches(seed + 1, camera, UPDATES * _RENDERED // 2, _RENDERED)
    for update, samples in zip(range(UPDATES), rendered, strict=False):
        rows = rng.choice(usable, _RECORDED)
        moved = rng.random(_RECORDED) < _MOVED
        how_far = moved * rng.uniform(0.2, 1, _RECORDED)
        left, turn = how_far * rng.uniform(-1, 1, (2, _RECORDED)) * [[_ASIDE * camera.height], [_ASKEW]]
        images = drives.images[rows]
        for row in np.flatnonzero(moved):
            images[row] = seen_from(images[row], left[row], turn[row], horizon, camera)
        bare = [_erased(image, horizon, rng) for image in images[:_ERASED]]
        readings = network.read(torch.from_numpy(np.concatenate([samples.images, images, bare])), _RENDERED)
        terms = losses(Readings(*(part[:_RENDERED] for part in readings)), samples, network.scales)

        road = readings.road[_RENDERED:-_ERASED] - torch.from_numpy(change_of_reading(left, turn, camera))
        # The picture is held for some steps, so the driver's past ends before it, and their answer comes after.
        last = rows + _SETTLING // 2
        past = wanted.take(last[:, None] - _SETTLING - np.arange(HISTORY), mode="clip")
        commands = torch.tensor(np.dstack([past, np.full_like(past, cruise)]), dtype=torch.float32).flatten(1)
        steering = _settle(act, road, commands, _SETTLING)[:, 0]
        answer = torch.tensor(wanted.take(last, mode="clip"), dtype=torch.float32)
        chances = readings.marking[_RENDERED:].log_softmax(dim=1)
        total = (
            0.15 * torch.stack(list(terms.values())).sum()
            + functional.mse_loss(steering, answer) / wanted[usable].var()
            + 0.3 * (trust[rows] * (road - first_road[rows]) / network.scales).abs().mean()
            - 0.2 * (chances[:_RECORDED, known].logsumexp(dim=1).mean() + 0.3 * chances[_RECORDED:, NO_TRACK].mean())
        )
        optimiser.zero_grad()
        total.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        schedule.step()
        on_update(update + 1, UPDATES)
