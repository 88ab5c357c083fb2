"""Takes a run through its curriculum. A stage that changes the task gets a new simulator, so no task need help."""

import warnings
from collections import Counter
from contextlib import closing
from typing import Any

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.core.settings import nest
from trundle.learn.config import LearnerConfig
from trundle.learn.learner import Learner
from trundle.learn.spaces import input_spaces
from trundle.runs.config import RunConfig
from trundle.runs.metrics import Row, TalliedEnv
from trundle.tasks.protocols import mirror_of
from trundle.tasks.simulator import Simulator
from trundle.tasks.task import get_task


def _interface(simulator: Simulator[Any]) -> tuple[Any, ...]:
    """What the network is built for."""
    shapes = {name: space.shape for name, space in input_spaces(simulator.observation_space).items()}
    return shapes, simulator.action_space


class Stages:
    """Puts `env`, which has the run's own settings and has not been reset, into the first stage or a saved one."""

    def __init__(self, config: RunConfig, env: TalliedEnv, saved: dict[str, Any] | None) -> None:
        self._config, self._curriculum, self._ramp, self._env = config, config.curriculum, config.ramp(), env
        self._task, self._settings, self._interface = get_task(config.task), config.env, _interface(env.simulator)
        self.stage: int = saved["stage"] if saved else 0
        self._first_episode: int = saved["first_episode"] if saved else 0
        self._successes: Counter[int] = Counter(saved["successes"] if saved else ())
        """In each run of `curriculum.episodes`. They are counted by their starts: the first to end are not typical."""
        self._renew_simulator()
        env.on_success = self._count

    @property
    def learner_config(self) -> LearnerConfig:
        return self._ramp.settings(self.stage)[1]

    def _count(self, episodes: Array) -> None:
        if self._curriculum.success and self.stage < self._curriculum.stages:
            fresh = episodes[episodes >= self._first_episode] - self._first_episode
            self._successes.update((fresh // self._curriculum.episodes).tolist())

    def _due(self, steps: int) -> int:
        curriculum = self._curriculum
        by_steps = min(
            int(curriculum.stages * steps / (curriculum.until * self._config.learner.steps)), curriculum.stages
        )
        if curriculum.success is None:
            return by_steps
        if by_steps == curriculum.stages > self.stage:
            warnings.warn(
                f"The curriculum's time is up in stage {self.stage} of {curriculum.stages}, short of "
                f"{curriculum.success:.0%} success, so it goes straight to the last values.",
                stacklevel=1,
            )
            return by_steps
        return self.stage + (max(self._successes.values(), default=0) / curriculum.episodes >= curriculum.success)

    def advance(self, learner: Learner) -> None:
        """Call between the learner's iterations."""
        if (due := self._due(learner.steps)) <= self.stage:
            return
        self.stage, self._first_episode = due, self._env.simulator.episodes_begun
        self._successes.clear()
        learner.tune(self.learner_config)
        if self._renew_simulator():
            learner.restart(self._env.reset()[0])

    def _renew_simulator(self) -> bool:
        settings, old = self._ramp.settings(self.stage)[0], self._env.simulator
        if settings == self._settings:
            return False
        new = self._task.simulate(settings, old.num_worlds, old.seed)
        if _interface(new) != self._interface:
            new.close()
            raise UserError(
                f"Setting {self._reshaping()} cannot ramp, as it changes the network's inputs or actions; leave it "
                "out of curriculum.start."
            )
        if not mirror_of(new):
            self._env.metadata["mirror"] = None
        new.count_on_from(old)
        old.close()
        self._env.simulator, self._settings = new, settings
        return True

    def _reshaping(self) -> str:
        """The first setting that changes the interface by itself, or else all of them."""
        values = {name: value for name, value in self._ramp.values(self.stage).items() if name.startswith("env.")}
        for name, value in values.items():
            settings = self._ramp.env_with(nest({name: value})["env"])
            with closing(self._task.simulate(settings, 1, split="test")) as simulator:
                if _interface(simulator) != self._interface:
                    return name
        return " with ".join(values)

    def metrics(self) -> Row:
        return dict(self._ramp.metrics(self.stage))

    def state_dict(self) -> dict[str, Any]:
        return {"stage": self.stage, "first_episode": self._first_episode, "successes": dict(self._successes)}
