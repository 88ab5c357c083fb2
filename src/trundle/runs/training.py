"""The training loop: learn, log, validate, save."""

import copy
import pkgutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.garbage import uncollected
from trundle.evaluate.episodes import run_episodes
from trundle.learn.learner import Learner
from trundle.learn.spaces import input_spaces, is_picture
from trundle.runs.config import RunConfig
from trundle.runs.folder import RunFolder
from trundle.runs.metrics import Metrics, Row, TalliedEnv
from trundle.runs.pretrained import WARM_UP, Pretrained, is_pretrained
from trundle.runs.stages import Stages
from trundle.tasks.fit import robot_differences, warn_of_differences
from trundle.tasks.task import Driver, get_task

_LEARNERS = {"ppo": "trundle.learn.ppo.learner:PPO", "sac": "trundle.learn.sac.learner:SAC"}
ROWS = 100
"""Rows of metrics in a run, at most, besides those for validation."""
SAVE_EVERY_S = 60.0


@dataclass(frozen=True)
class Progress:
    steps: int
    total: int
    steps_per_s: float
    """0 until it is known."""
    validation: Row
    """The latest validation metrics, if there are any yet."""
    saved: bool
    """Whether a checkpoint has just been written."""
    device: str
    """Where the networks learn."""
    threads: int


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended the run, after a checkpoint was saved."""

    def __init__(self, folder: RunFolder, signal_number: int) -> None:
        super().__init__(f"The run in {folder.path} was stopped; resume=True goes on from its checkpoint.")
        self.folder, self.signal_number = folder, signal_number


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect the first Ctrl-C or SIGTERM, so that the loop can stop between updates. A second acts at once."""
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield caught
        return

    def note(number: int, frame: Any) -> None:
        if number in caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    # Windows has no SIGTERM that another process can send, but it has Ctrl-Break.
    numbers = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGBREAK", signal.SIGTERM))
    before = {number: signal.signal(number, note) for number in set(numbers)}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def learner_class(config: RunConfig) -> type[Learner]:
    return pkgutil.resolve_name("trundle.learn.ppo.recurrent:RecurrentPPO" if config.memory else _LEARNERS[config.algo])


def _check_pace(config: RunConfig, training_step_s: float) -> None:
    """A memory tells speeds from the change in a step, so its steps must always be as long."""
    with closing(get_task(config.task).simulate(config.env, 1, split="test")) as simulator:
        if simulator.step_s != training_step_s:
            raise UserError(
                f"Training takes steps of {training_step_s:g} s and the policy would run at {simulator.step_s:g} s, "
                "which would mislead ppo.memory; add --env.stride 1."
            )


def choose_device(config: RunConfig, observation_space: Any) -> str:
    if config.device == "auto":
        # The simulators run on the CPU, and a small MLP is done there before its batch would reach a GPU.
        pictures = any(map(is_picture, input_spaces(observation_space).values()))
        large = pictures or max(config.learner.hidden) >= 1024
        return "cuda" if large and torch.cuda.is_available() else "cpu"
    if config.device != "cpu" and (torch.device(config.device).index or 0) >= torch.cuda.device_count():
        raise UserError(f"torch finds no device {config.device} here; use --device cpu.")
    return config.device


class Training:
    """Building one checks the whole set-up and writes nothing."""

    @uncollected()
    def __init__(self, config: RunConfig, folder: RunFolder, checkpoint: dict[str, Any] | None) -> None:
        self.config, self.folder = config, folder
        task = get_task(config.task)
        self.env = TalliedEnv(task.simulate(config.env, config.learner.worlds, config.seed))
        device = choose_device(config, self.env.single_observation_space)
        if config.memory:
            _check_pace(config, self.env.simulator.step_s)
        saved_stage = checkpoint.get("curriculum") if checkpoint else None
        self._stages = Stages(config, self.env, saved_stage) if config.curriculum.start else None
        self.learner = learner_class(config)(self.env, config.learner, config.net, config.seed, device)
        if self._stages:
            self.learner.tune(self._stages.learner_config)
        worlds = min(config.validation.episodes, self.env.simulator.max_batch)
        self._validator = task.simulate(config.env, worlds, split="validation") if worlds else None
        self.best: dict[str, Any] = {"rank": None, "step": 0, "weights": None}
        self.rows: list[Row] = []
        self._spent = [0.0, 0.0]  # Wall and CPU seconds before the last resume.
        if checkpoint:
            self._restore(checkpoint)
        elif config.init:
            self._start_from(config.init)

    def _start_from(self, init: str) -> None:
        if is_pretrained(init):
            shipped = Pretrained(init)
            weights, settings = shipped.weights(self.learner.model.state_dict()), shipped.policy.settings
        else:
            source = RunFolder(init)
            weights, settings = source.best_weights(), source.read_config().env.model_dump(mode="json")
        differences = robot_differences(settings, self.config.env)
        try:
            self.learner.load_weights(weights)
        except UserError as error:
            if not differences:
                raise
            raise UserError(f"{str(error)[:-1]} ({differences}).") from None
        warn_of_differences(init, differences)

    def _iterate(self) -> Row:
        learner = self.learner
        if not (is_pretrained(self.config.init) and learner.steps < WARM_UP * self.config.learner.steps):
            return learner.iterate()
        held = {f"actor.{name}": part.detach().clone() for name, part in learner.model.actor.named_parameters()}
        figures = learner.iterate()
        learner.load_weights(learner.model.state_dict() | held)
        return figures

    def run(self, on_progress: Callable[[Progress], None]) -> None:
        metrics = Metrics(self.folder.metrics, self.folder.events, self.rows)
        with _deferred_signals() as signals:
            try:
                self._loop(metrics, signals, on_progress)
            except ConnectionError:  # A simulator outside the process has gone, and its steps were costly.
                self.folder.save_checkpoint(self.learner.steps, self._state())
                raise

    def _loop(self, metrics: Metrics, signals: list[int], on_progress: Callable[[Progress], None]) -> None:
        learner, total = self.learner, self.config.learner.steps
        saved_at = time.perf_counter()
        origin = np.array([saved_at, time.process_time()]) - self._spent
        warm: tuple[int, float] | None = None  # From after the first iteration, which loads or compiles kernels.
        while learner.steps < total:
            before = learner.steps
            if self._stages:
                self._stages.advance(learner)
            figures = self._iterate() | (self._stages.metrics() if self._stages else {})
            now = min(learner.steps, total)
            validate = now * self.config.validation.times // total > before * self.config.validation.times // total
            if validate:
                figures |= self._validate()
            self._spent = (np.array([time.perf_counter(), time.process_time()]) - origin).tolist()
            if validate or now * ROWS // total > before * ROWS // total:
                clocks = {"time/wall_s": self._spent[0], "time/cpu_s": self._spent[1]}
                metrics.add({"step": learner.steps, **self._drain(), **figures, **clocks})
            stop = signals[:1]
            if save := validate or bool(stop) or time.perf_counter() - saved_at > SAVE_EVERY_S:
                self.folder.save_checkpoint(learner.steps, self._state())
                saved_at = time.perf_counter()
            latest = next((row for row in reversed(self.rows) if "validation/success" in row), {})
            rate = (learner.steps - warm[0]) / (time.perf_counter() - warm[1]) if warm else 0.0
            warm = warm or (learner.steps, time.perf_counter())
            on_progress(Progress(now, total, rate, latest, save, str(learner.device), threads.available()))
            if stop:
                raise Interrupted(self.folder, stop[0])

    @property
    def _strides(self) -> bool:
        """Whether training takes longer steps than validation, so that only rewards for each step compare."""
        return self._validator is not None and self._validator.step_s != self.env.simulator.step_s

    def _drain(self) -> Row:
        row = self.env.drain()
        if row and self._strides:
            row["episode/step_reward"] = row["episode/reward"] / row["episode/steps"]
        return row

    def _driver(self, _: object) -> Driver:
        act = self.learner.driver()
        return lambda simulator: act(simulator.obs)

    def _validate(self) -> Row:
        if self._validator is None:
            return {}
        score = run_episodes(self.config.task, self._validator, self._driver, self.config.validation.episodes)
        steps = float(np.mean([episode.steps for episode in score.episodes]))
        rank = [score.success_rate, score.mean_reward / (steps if self._validator.rank_per_step else 1)]
        if self.best["rank"] is None or rank >= self.best["rank"]:
            weights = copy.deepcopy(self.learner.model.state_dict())
            self.best = {"rank": rank, "step": self.learner.steps, "weights": weights}
        own = {f"validation/{name}": value for name, value in score.figures.items() if value is not None}
        if self._strides:
            own["validation/step_reward"] = score.mean_reward / steps
        usual = get_task(self.config.task).configure(self.config.preset).weights.model_dump()
        own["validation/mean_reward"] = score.reward_under(self._validator.config.weights.model_dump() | usual)
        return {"validation/success": score.success_rate, "validation/reward": score.mean_reward, **own}

    def _state(self) -> dict[str, Any]:
        return {
            "learner": self.learner.state_dict(),
            "simulator": self.env.simulator.snapshot(),
            "tally": self.env.sums,
            "curriculum": self._stages and self._stages.state_dict(),
            "best": self.best,
            "rows": self.rows,
            "spent": self._spent,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.learner.load_state_dict(state["learner"])
        if not self.env.simulator.restore({name: part.numpy() for name, part in state["simulator"].items()}):
            self.learner.restart(self.env.reset()[0])
        self.env.sums = state["tally"].numpy()
        self.best, self.rows, self._spent = state["best"], state["rows"], state["spent"]

    def close(self) -> None:
        self.env.close()
        if self._validator is not None:
            self._validator.close()
