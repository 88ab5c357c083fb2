"""A simulator as a Gymnasium environment, for `gymnasium.make` and `gymnasium.make_vec`."""

import copy
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from trundle.core import threads
from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.core.settings import refuse_unused
from trundle.tasks.protocols import Pictures, mirror_of, pictures_of
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Split, get_task

_LARGE_BYTES = 1 << 20


def take(obs: Any, index: Any = slice(None)) -> Any:
    """A copy of some worlds' observations."""
    if isinstance(obs, dict):
        return {key: take(part, index) for key, part in obs.items()}
    if isinstance(obs, tuple):
        return tuple(take(part, index) for part in obs)
    if (part := obs[index]).nbytes < _LARGE_BYTES:
        return np.array(part)
    threads.split(_copy, len(part), part, own := np.empty_like(part), grain=16)
    return own


def _rows(batch: Any) -> Any:
    """Each world's observation in turn."""
    if isinstance(batch, dict):
        return [dict(zip(batch, parts, strict=True)) for parts in zip(*map(_rows, batch.values()), strict=True)]
    return zip(*map(_rows, batch), strict=True) if isinstance(batch, tuple) else batch


def _copy(first: int, stop: int, source: Array, target: Array) -> None:
    target[first:stop] = source[first:stop]


def _simulate(task: str, num_worlds: int, preset: str | None, split: Split, settings: Any) -> Simulator[Any]:
    found = get_task(task)
    unseeded = int(np.random.default_rng().integers(2**62))
    config = found.configure(preset, settings)
    refuse_unused(settings, config.unused())
    return found.simulate(config, num_worlds, unseeded, split)


def _metadata(simulator: Simulator[Any]) -> dict[str, Any]:
    modes = ["rgb_array"] if isinstance(simulator, Pictures) else []
    return {"render_modes": modes, "render_fps": max(round(1 / simulator.step_s), 1)}


class TaskEnv(gymnasium.Env[Any, Any]):
    """One world. When an episode ends, `info` has its `outcome` and `is_success`."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]

    def __init__(
        self,
        task: str,
        preset: str | None = None,
        render_mode: str | None = None,
        split: Split = "train",
        **settings: Any,
    ) -> None:
        self.simulator = _simulate(task, 1, preset, split, settings)
        self.metadata = _metadata(self.simulator)  # type: ignore[misc]
        self.observation_space = self.simulator.observation_space
        self.action_space = _own_copy(self.simulator.action_space)
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.simulator.reseed(seed)
        self.simulator.start()
        return take(self.simulator.obs, 0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        simulator = self.simulator
        reward = float(simulator.step(np.asarray(action)[None])[0])
        if simulator.outcome[0] == RUNNING:
            return take(simulator.obs, 0), reward, False, False, {}
        outcome, truncated = simulator.outcome_name(0), bool(simulator.truncated(np.zeros(1, int))[0])
        info = {"outcome": outcome, "is_success": outcome == "success"}
        return take(simulator.obs, 0), reward, not truncated, truncated, info

    def render(self) -> Any:
        return pictures_of(self.simulator).draw(0) if self.render_mode else None


def _own_copy(space: gymnasium.Space[Any]) -> gymnasium.Space[Any]:
    """Seeding one environment's action space must not seed another's."""
    return copy.deepcopy(space)


class BatchEnv(VectorEnv[Any, Any, Any]):
    """A simulator as a vector environment, in any of Gymnasium's three autoreset modes."""

    def __init__(
        self,
        simulator: Simulator[Any],
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        self.simulator, self.num_envs, self.render_mode = simulator, simulator.num_worlds, render_mode
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = _metadata(simulator) | {"autoreset_mode": self._mode}
        # A user's own reward term may tell left from right.
        self.metadata["mirror"] = None if simulator.config.terms else mirror_of(simulator)
        self.single_observation_space = simulator.observation_space
        self.single_action_space = _own_copy(simulator.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._names = np.array([None, *simulator.outcomes], object)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            if not isinstance(seed, int | np.integer):
                raise UserError("The batch takes one seed, from which each world gets its own; pass an int.")
            super().reset(seed=int(seed))
            self.simulator.reseed(int(seed))
        mask = (options or {}).get("reset_mask")
        self.simulator.start(None if mask is None else np.flatnonzero(mask))
        return take(self.simulator.obs), {}

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        simulator = self.simulator
        waiting = simulator.outcome.nonzero()[0] if self._mode is AutoresetMode.NEXT_STEP else ()
        reward = simulator.step(actions)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        info: dict[str, Any] = {}
        if len(ended := simulator.ended):
            truncated[ended] = simulator.truncated(ended)
            terminated[ended] = ~truncated[ended]
            info = self._ending_info(ended, terminated | truncated)
            if self._mode is AutoresetMode.SAME_STEP:
                waiting = ended
        if len(waiting):
            simulator.start(np.asarray(waiting))
        return take(simulator.obs), reward, terminated, truncated, info

    def _ending_info(self, ended: Array, mask: Array) -> dict[str, Any]:
        names, codes = np.empty(self.num_envs, object), self.simulator.outcome * mask
        names[ended], success = self._names[codes[ended]], codes == 1 + self.simulator.outcomes.index("success")
        info = {
            "outcome": names,
            "_outcome": mask,
            "is_success": success,
            "_is_success": mask.copy(),
        }
        if self._mode is not AutoresetMode.SAME_STEP:
            return info
        final = np.empty(self.num_envs, object)
        for world, obs in zip(ended, _rows(take(self.simulator.obs, ended)), strict=True):
            final[world] = obs
        return {"final_obs": final, "_final_obs": mask.copy(), "final_info": info, "_final_info": mask.copy()}

    def render(self) -> Any:
        return tuple(map(pictures_of(self.simulator).draw, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self.simulator.close()


def make_batch(
    num_envs: int,
    task: str,
    preset: str | None = None,
    render_mode: str | None = None,
    split: Split = "train",
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **settings: Any,
) -> BatchEnv:
    """What `gymnasium.make_vec` calls."""
    return BatchEnv(_simulate(task, num_envs, preset, split, settings), autoreset_mode, render_mode)
