"""The Unity car as a batch of one world, so that `train` and `eval` run against it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trundle.backends.unity.config import DonkeyConfig, UnitySettings
from trundle.backends.unity.env import Observation, UnityEnv
from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.core.settings import Layer
from trundle.sensors.camera.features import MARKINGS
from trundle.tasks.lane import interface
from trundle.tasks.lane.controls import STEP_S
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Split, Suite


class UnitySimulator(Simulator[DonkeyConfig]):
    outcomes = ("success", "off_course", "collision", "stalled", "timeout", "interrupted")
    truncations = ("success", "timeout", "interrupted")
    rank_per_step = True  # A slow lap earns more in all than a fast one.
    max_batch = 1
    step_s = STEP_S

    def __init__(
        self, config: DonkeyConfig, num_worlds: int, seed: int = 0, split: Split = "train", suite: Suite | None = None
    ) -> None:
        if num_worlds != 1:
            raise UserError(f"The Unity simulator gives one car, not {num_worlds}; set the learner's worlds to 1.")
        super().__init__(config, num_worlds, seed, split, suite)
        acting = UnitySettings.model_fields.keys() - UnitySettings.unused(config).keys()
        self._env = UnityEnv("rgb_array", **config.model_dump(include=acting))
        self.observation_space, self.layouts = self._env.observation_space, self._env.layouts
        # The `line` reward needs a painted line, and the other is paid on any track.
        self.specs = {"markings": MARKINGS if config.reward == "donkey" else MARKINGS[:1]}
        self.state = np.zeros(1, [("speed", "f4"), ("cte", "f4"), ("column", "f4")]).view(np.recarray)
        self.obs = interface.empty_batch(self.observation_space, 1)

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        self._show(self._env.reset()[0])

    def _advance(self, actions: Array) -> None:
        if self.outcome[0] != RUNNING:
            return
        obs, self.terms["reward"][0], _, _, info = self._env.step(actions[0])
        self._show(obs)
        for name in info.keys() & set(self.state.dtype.names):
            self.state[name][0] = np.nan if info[name] is None else info[name]
        if "outcome" in info:
            self.outcome[0] = 1 + self.outcomes.index(info["outcome"])

    def _show(self, obs: Observation) -> None:
        for name, part in obs.items():
            self.obs[name][0] = part

    def draw(self, world: int) -> Array:
        return self._env.render()

    def readout(self, world: int) -> str:
        return f"speed {self.state['speed'][0]:.1f}   cte {self.state['cte'][0]:.2f}"

    def steer(self, forward: float, left: float) -> Array:
        return np.array([-left, 0.0 if forward > 0 else -1.0], np.float32)

    def metadata(self) -> dict[str, Any]:
        return interface.METADATA

    def policy_settings(self) -> Layer:
        return {"observation": "pixels", "perception": None}

    def finish_policy(self, model: Any) -> Any:
        if self.config.observation == "pixels":
            return model
        return self._env.perception.prepend_to(model)

    def restore(self, snapshot: Mapping[str, Array]) -> bool:
        super().restore(snapshot)
        return False  # The car cannot be put back where it was.

    def close(self) -> None:
        self._env.close()
