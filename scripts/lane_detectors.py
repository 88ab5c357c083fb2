"""Measure both line detectors: `python scripts/lane_detectors.py [FOLDER with labels.csv]`."""

import csv
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from trundle.core.portable import Array
from trundle.evaluate.trial import prepare
from trundle.formats.pictures import read_picture
from trundle.perception.samples import UNCLEAR, Samples, make_samples
from trundle.sensors.camera.detectors import DETECTORS, make_detector
from trundle.sensors.camera.features import MARKINGS, ROW, ROWS
from trundle.tasks.lane.rewards import line_reward

WITHIN_PX = 8


def find(name: str, images: list[Array]) -> Array:
    return np.array(list(map(make_detector(name), images)), float)


def on_recordings(folder: Path) -> None:
    with (folder / "labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["x_row110"]]
    images = [read_picture(folder / row["source"] / row["file"]) for row in rows]
    true = np.array([row["x_row110"].replace("out", "nan") for row in rows], float)
    sources, out = np.array([row["source"] for row in rows]), np.isnan(true)
    print("labelled", dict(Counter(sources[~out].tolist())), "and", out.sum(), "with the line out of view")
    for name in DETECTORS:
        found = find(name, images)
        hit = np.abs(found - true) <= WITHIN_PX
        print(name, hit.sum(), dict(Counter(sources[hit].tolist())), "no line:", np.isnan(found[out]).sum())


def on_renderings() -> None:
    batches = [make_samples(250, seed=1, batch=number) for number in range(8)]
    samples = Samples(*map(np.concatenate, zip(*batches, strict=True)))
    samples = samples.take(samples.marking != UNCLEAR)
    images, wild = samples.images, samples.wild
    true = np.where(samples.marking == MARKINGS.index("line"), samples.columns[:, list(ROWS).index(ROW)], np.nan)
    for name in DETECTORS:
        found = find(name, list(images))
        hit, there = np.abs(found - true) <= WITHIN_PX, ~np.isnan(true)
        print(
            f"{name}: {hit[there & ~wild].mean():.1%} of {(there & ~wild).sum()} through the default lens, "
            f"{hit[there & wild].mean():.1%} of {(there & wild).sum()} through others, "
            f"no line in {np.isnan(found[~there]).mean():.1%} of {(~there).sum()} without one"
        )


def agreement(looks: str) -> None:
    """How often a detector pays the same `line` reward as the truth, in each tenth frame of 5 s of driving."""
    trial = prepare("pretrained:lane", env={"looks": looks})
    simulator = trial.simulator(100)
    simulator.start()
    driver, images, true = trial.driver(simulator), [], []
    for step in range(1, 101):
        simulator.step(driver(simulator))
        if step % 10 == 0:
            images += list(simulator.obs["image"].copy())
            true += [line_reward(column, 1.0) for column in simulator.state["column"]]
    for name in DETECTORS:
        same = np.array([line_reward(column, 1.0) for column in find(name, images)]) == true
        print(f"{name} on {looks} looks: the same reward in {same.mean():.1%} of {len(same)} frames")


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        on_recordings(Path(folder))
    on_renderings()
    agreement("plain")
    agreement("varied")
