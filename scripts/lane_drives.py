"""Measure `--drives`: `python scripts/lane_drives.py RUN [TUB...]`, after `trundle train lane --preset edges`.

Training in the simulator does not depend on the drives, so one run serves them all. A tub is learned from its first
80% and scored on the rest. Without tubs, one is recorded in the simulator, on a look that nothing was trained on.
"""

import argparse
import json
import logging
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lane_pilot import laps
from PIL import Image
from torch import nn

from trundle.core.portable import Array
from trundle.deploy.donkey import DonkeyPilot
from trundle.deploy.policy import load_policy
from trundle.deploy.replay import replay_tub
from trundle.formats.tubs import read_tub
from trundle.runs.drives import Adaptation
from trundle.runs.exporting import write_policy
from trundle.runs.folder import ADAPTED, RunFolder
from trundle.sensors.camera.features import FEATURES
from trundle.sensors.camera.truth import true_features
from trundle.tasks.inputs import Inputs
from trundle.tasks.lane.config import TASK
from trundle.tasks.lane.simulator import LaneSimulator

Frame = tuple[Array, float, float]
"""A picture, steering and throttle."""
THROTTLE = 0.5


def write_tub(folder: Path, frames: Iterable[Frame]) -> Path:
    """In version 1, whose records need no index."""
    folder.mkdir()
    for index, (image, steering, throttle) in enumerate(frames):
        Image.fromarray(image).save(folder / f"{index}_cam.bmp")
        record = {"cam/image_array": f"{index}_cam.bmp", "user/angle": steering, "user/throttle": throttle}
        (folder / f"record_{index}.json").write_text(json.dumps(record))
    return folder


def adapted(run: RunFolder, tub: Path, seed: int) -> Path:
    config, began = run.read_config().model_copy(update={"drives": (str(tub),), "seed": seed}), time.process_time()
    adaptation = Adaptation.prepare(config)
    adaptation.write(run.best_weights(), tub / ADAPTED)
    write_policy(config, Inputs(tub, {}), run.best_weights(), tub / "policy.onnx")
    print(f"  adapted in {time.process_time() - began:.0f} CPU s: {adaptation.car}", flush=True)
    return tub / "policy.onnx"


def on_a_tub(run: RunFolder, path: Path, scratch: Path, seed: int) -> None:
    frames = [(image, record.steering, record.throttle) for record, image in read_tub(path).frames()]
    split = len(frames) * 4 // 5
    first, last = write_tub(scratch / "first", frames[:split]), write_tub(scratch / "last", frames[split:])
    print(path.name)
    for name, policy in (("before", run.policy), ("after", adapted(run, first, seed))):
        summary = replay_tub(policy, last).summary()
        print(
            f"  {name}:", {key: summary[key] for key in ("agreement", "with_throttle", "steering_change")}, flush=True
        )


class StrangeTrack(LaneSimulator):
    """A mottled path with no paint at all, on a floor of much the same colour, in a furnished room."""

    def _make(self, slots: Array, keys: Array) -> None:
        super()._make(slots, np.full_like(keys, 7))
        look = {"line_width": 0, "edge_width": 0, "start_period": 0, "patch_scale": 250, "tile": 0}
        look |= {
            "road": (0.55, 0.2, 0.5),
            "stain": (0.15, 0.3, 0.6),
            "verge": (0.3, 0.35, 0.3),
            "patch": (0.7, 0.7, 0.3),
        }  # type: ignore[dict-item]
        for name, value in look.items():
            self._pool_appearances[name] = value


def strange_track(worlds: int, split: Any, **start: Any) -> StrangeTrack:
    settings = {"track": "generated_track", "looks": "indoor", "car": {"delay_s": 0.1}, "start": start}
    return StrangeTrack(TASK.configure(None, settings), worlds, split=split)


def careful_driver(frames: int) -> Iterable[Frame]:
    """Pure pursuit with an unsteady hand. It never strays, so its drive shows no recovery."""
    simulator, rng, geometry = (
        strange_track(1, "validation", offset=0.0),
        np.random.default_rng(0),
        np.zeros(FEATURES.size),
    )
    simulator.start()
    for _ in range(frames):
        if simulator.outcome[0]:
            simulator.start()
        course, lens = simulator.courses[0], simulator.appearances[0]["lens"]
        true_features(simulator.roads[course["road"]], course, lens, np.asarray(simulator.state)[0], geometry)
        steering = float(np.clip(-2.0 * geometry[FEATURES.starts["aside_0.8"]] + rng.normal(0, 0.08), -1, 1))
        yield simulator.obs["image"][0].copy(), steering, THROTTLE
        simulator.step(np.array([[steering, 2 * THROTTLE - 1]]))


class Clone:
    """Behaviour cloning: three convolutions and two dense layers on 80 x 60 pictures, for 12 epochs."""

    def __init__(self, frames: list[Frame], seed: int) -> None:
        torch.manual_seed(seed)
        convolutions = [nn.Conv2d(3, 16, 5, 2), nn.Conv2d(16, 32, 5, 2), nn.Conv2d(32, 48, 3, 2)]
        layers = [part for layer in convolutions for part in (layer, nn.ReLU())]
        self._network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(48 * 5 * 8, 64), nn.ReLU(), nn.Linear(64, 1))
        images = self._small(np.array([frame[0] for frame in frames]))
        steering = torch.tensor([frame[1] for frame in frames])
        optimiser = torch.optim.Adam(self._network.parameters(), 1e-3)
        for rows in (rows for _ in range(12) for rows in torch.randperm(len(images)).split(64)):
            optimiser.zero_grad()
            nn.functional.mse_loss(self._network(images[rows])[:, 0], steering[rows]).backward()
            optimiser.step()

    @staticmethod
    def _small(images: Array) -> torch.Tensor:
        return nn.functional.avg_pool2d(torch.from_numpy(images).permute(0, 3, 1, 2) / 128 - 1, 2)

    @torch.no_grad()
    def step(self, image: Array, now: float) -> tuple[float, float]:
        return float(self._network(self._small(image[None]))), THROTTLE


def in_the_simulator(run: RunFolder, scratch: Path, seed: int, episodes: int) -> None:
    frames = list(careful_driver(2000))
    before, after = load_policy(run.policy), load_policy(adapted(run, write_tub(scratch / "tub", frames), seed))
    clone = Clone(frames, seed)
    pilots = {"before": lambda: DonkeyPilot(before), "after": lambda: DonkeyPilot(after), "clone": lambda: clone}
    for name, make_pilot in pilots.items():
        score = laps(strange_track(episodes, "test", offset=(0.3, 0.4), askew_deg=(15, 30)), make_pilot, episodes)
        print(f"  {name}:", {outcome: count for outcome, count in score.outcomes.items() if count}, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=RunFolder)
    parser.add_argument("tubs", type=Path, nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=20)
    args = parser.parse_args()
    logging.getLogger("trundle.deploy.donkey").setLevel(logging.ERROR)
    for given in args.tubs or [None]:
        with tempfile.TemporaryDirectory() as folder:
            if given:
                on_a_tub(args.run, given, Path(folder), args.seed)
            else:
                in_the_simulator(args.run, Path(folder), args.seed, args.episodes)
