"""`trundle.watch` and `trundle play`: one episode, to look at."""

import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from trundle.core.errors import UserError
from trundle.core.files import check_output
from trundle.core.portable import Array
from trundle.evaluate.trial import Trial, check_given, configure, prepare
from trundle.evaluate.video.movie import check_movie_path, write_movie
from trundle.evaluate.video.screen import Screen
from trundle.evaluate.video.window import Window
from trundle.tasks.config_files import read_task_settings
from trundle.tasks.protocols import Keyboard
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import get_task

GIF_SECONDS, GIF_SIDE, GIF_FPS, MP4_FPS = 20, 720, 20, 50
_HOLD_S = 1.5  # The last frame stays, so that the outcome can be read.


def watch(
    policy: str | Path,
    out: str | Path | None = None,
    episode: int = 0,
    speed: float | None = None,
    width: int | None = None,
    **options: Any,
) -> str:
    """Show one episode in a window, or write it to `out`, a GIF or an MP4. Returns its outcome.

    `speed` is a multiple of real time: 1 by default, or for a GIF whatever keeps it within 20 s.
    `width` is in pixels. `options` are those of `trundle.score`, and name the same episodes.
    """
    _check(episode, speed, width)
    if out is not None:
        check_movie_path(Path(out))
    trial = prepare(policy, **options)
    if out is not None:
        check_output(out, *trial.files())
    with closing(trial.simulator(1)) as simulator:
        if out is not None:
            _record(trial, simulator, Path(out), episode, speed, width)
        else:
            with closing(Window(f"trundle: {policy}", ", or write a file with --out FILE.gif")) as window:
                window.run(simulator, trial.driver, episode, speed or 1.0, width)
        return simulator.outcome_name(0)


def play(
    task: str,
    episode: int = 0,
    speed: float | None = None,
    width: int | None = None,
    *,
    suite: Path | None = None,
    seed: int = 0,
    **settings: Any,
) -> str:
    """Drive a task's test worlds with the arrow keys. Returns the last episode's outcome."""
    _check(episode, speed, width)
    found, given = get_task(task), read_task_settings(settings.pop("config", None), **settings)
    config, episodes = configure(found, given.get("preset"), {}, suite, given["env"])
    check_given(config, settings.get("env", {}))
    with (
        closing(Window(f"trundle: {found.name}", "")) as window,
        closing(found.simulate(config, 1, seed, "test", episodes)) as simulator,
    ):
        simulator.start()
        steer = simulator.steer if isinstance(simulator, Keyboard) else _speed_and_turn
        if steer(0, 0).shape != simulator.action_space.shape:
            raise UserError(f"The arrow keys cannot give {found.name}'s actions; use `trundle watch` instead.")

        def by_keys(simulator: Simulator[Any]) -> Array:
            return steer(*window.arrows())[np.newaxis]

        window.run(simulator, lambda _: by_keys, episode, speed or 1.0, width, wait_for_arrow=True)
        return simulator.outcome_name(0)


def _speed_and_turn(forward: float, left: float) -> Array:
    return np.array([forward or -1.0, left], np.float32)


def _check(episode: int, speed: float | None, width: int | None) -> None:
    for flag, value, least, most in (
        ("episode", episode, 0, 10**12),
        ("speed", speed, 0.01, 1000),
        ("width", width, 320, 4096),
    ):
        if value is not None and not least <= value <= most:
            raise UserError(f"--{flag} cannot be {value}; give a number from {least} to {most:,}.")


def _steps(trial: Trial, simulator: Simulator[Any], episode: int) -> Iterator[int]:
    """Drive an episode, and pause before each step with the number taken so far."""
    simulator.start(first_episode=episode)
    driver = trial.driver(simulator)
    while simulator.outcome[0] == RUNNING:
        yield int(simulator.length[0])
        simulator.step(driver(simulator))


def _record(
    trial: Trial, simulator: Simulator[Any], out: Path, episode: int, speed: float | None, width: int | None
) -> None:
    is_gif = out.suffix.lower() == ".gif"
    if speed is None:
        seconds = sum(simulator.step_s for _ in _steps(trial, simulator, episode)) if is_gif else 0.0
        speed = max(1, math.ceil(seconds / GIF_SECONDS))
    stride = math.ceil(speed / simulator.step_s / (GIF_FPS if is_gif else MP4_FPS) - 1e-9)
    fps, note = speed / simulator.step_s / stride, "" if speed == 1 else f"{speed:g}× speed"

    def frames() -> Iterator[Array]:
        for step in _steps(trial, simulator, episode):
            if step == 0:
                screen = Screen(simulator, width, GIF_SIDE) if is_gif else Screen(simulator, width)
            if step % stride == 0:
                yield screen.frame(note)
        yield from [screen.frame()] * math.ceil(_HOLD_S * fps)

    write_movie(out, frames(), fps)
