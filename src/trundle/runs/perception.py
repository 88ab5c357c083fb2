"""`python -m trundle.runs.perception`: train the lane task's perception network on rendered pictures."""

import argparse
from pathlib import Path

import torch

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.settings import build
from trundle.perception.network import export
from trundle.perception.training import BATCH, train
from trundle.runs.config import read_config
from trundle.tasks.lane.config import LaneConfig


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m trundle.runs.perception", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("perception.onnx"), help="the file to write")
    parser.add_argument("--frames", type=int, default=64_000, help="how many pictures to learn from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", type=str.lower, choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--config", type=Path, help="a TOML file whose [env.camera] describes your camera")
    args = parser.parse_args(argv)
    try:
        settings = read_config(args.config).get("env", {})
        mount = build(LaneConfig, settings, prefix="env.").camera
    except UserError as error:
        parser.error(str(error))
    if args.seed < 0 or args.frames < BATCH:
        parser.error(f"give a --seed of 0 or more, and --frames of {BATCH} or more.")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device here; use --device cpu.")
    if args.out.exists():
        parser.error(f"{args.out} exists; remove it or choose another --out.")
    torch.set_num_threads(threads.available())
    network = train(args.frames, args.seed, mount, torch.device(args.device))
    command = f"{parser.prog} --frames {args.frames} --seed {args.seed}"
    export(network, args.out, command=command + (f" --config {args.config.name}" if args.config else ""))


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # It holds for the whole process, so no caller of `main` gets it.
    main()
