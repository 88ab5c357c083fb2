"""The original's two environments. They speak of (x, z) with z down the page, where the tasks have y = -z."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import gymnasium
import numpy as np
import shapely
from matplotlib.axes import Axes

from trundle.compat import plots
from trundle.compat.aliases import PathLike
from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.learn.spaces import action_bounds
from trundle.tasks.envs import TaskEnv
from trundle.tasks.protocols import pictures_of
from trundle.worlds.obstacles import CLASSIC, CLASSIC_BOUNDS, CLASSIC_GOAL, CLASSIC_START

_STATES = {"success": "sucess", "collision": "fail"}  # The original's spelling, which scripts compare with.


def _mirrored(obstacles: Any) -> list[shapely.Geometry]:
    return [shapely.transform(obstacle, lambda points: points * (1, -1)) for obstacle in obstacles]


class MAP:
    """The classic map. Change it, or pass an environment `map=` anything with the same four attributes."""

    size: ClassVar[Any] = [list(CLASSIC_BOUNDS[:2]), list(CLASSIC_BOUNDS[2:])]
    """[[least x, least z], [greatest x, greatest z]]."""
    start_pos: ClassVar[Any] = [CLASSIC_START[0], -CLASSIC_START[1]]
    end_pos: ClassVar[Any] = [CLASSIC_GOAL[0], -CLASSIC_GOAL[1]]
    obstacles: ClassVar[Any] = _mirrored(CLASSIC.geometry())

    @classmethod
    def show(cls) -> None:
        """Open a window with the obstacles, the start and the goal, and wait until it is closed."""
        plots.show_map(cls)

    @classmethod
    def plot(cls, ax: Axes, title: str = "Map") -> None:
        """Clear `ax`, and draw the obstacles on it."""
        plots.draw_map(cls, ax, title)


def _read_map(plan: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The task settings for the obstacles and bounds, and those for the start and goal."""
    try:
        (left, top), (right, bottom) = plan.size
        (x, z), (goal_x, goal_z) = plan.start_pos, plan.end_pos
        # Without any obstacle the tasks would take the classic ones.
        obstacles = _mirrored(plan.obstacles) or [shapely.Polygon()]
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(
            f"The map cannot be read ({error}); like compat.MAP, it needs size, start_pos, end_pos and a list of "
            "Shapely obstacles."
        ) from None
    return {"obstacles": obstacles, "bounds": (left, -bottom, right, -top)}, {
        "start": (x, -z),
        "goal": (goal_x, -goal_z),
    }


class _Planning(gymnasium.Env[Any, Any]):
    def __init__(self, env: TaskEnv, plan: Any, max_episode_steps: int, old_gym_style: bool) -> None:
        self._env, self._old_style, self._running = env, old_gym_style, False
        self._log: list[Mapping[str, Any]] = []
        self.map, self.obstacles, self.max_episode_steps = plan, plan.obstacles, max_episode_steps
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def _record(self) -> Mapping[str, Any]:
        """What `plot` shows of this moment: values by the title of their chart."""
        raise NotImplementedError

    def _begin(self, seed: int | None) -> Any:
        super().reset(seed=seed)
        obs, info = self._env.reset(seed=seed)
        self._running, self._log = True, [self._record()]
        return obs if self._old_style else (obs, info)

    def _advance(self, action: Any) -> Any:
        self._check_running("step")
        obs, reward, done, truncated, info = self._env.step(action)
        self._running = not (done or truncated)
        self._log.append(self._record())
        info |= {"terminal": not self._running, "done": done, "truncated": truncated, "time_step": len(self._log) - 1}
        info |= {"reward": reward, "state": _STATES.get(info.get("outcome", ""), "none")}
        return (obs, reward, done, info) if self._old_style else (obs, reward, done, truncated, info)

    def _check_running(self, method: str) -> None:
        if not self._running:  # Not `assert`: scripts loop on this error, and must under `python -O` too.
            raise AssertionError(f"No episode is running; call reset before {method}.")

    def render(self, mode: str = "human", figsize: plots.Inches = (8, 8), dpi: float | None = None) -> Any:
        """Show the world in a Matplotlib window. `mode="rgb_array"` returns the picture instead."""
        self._check_running("render")
        picture = pictures_of(self._env.simulator).draw(0)
        return picture if mode == "rgb_array" else plots.show(picture, figsize, dpi)

    def plot(self, file: PathLike, figsize: plots.Inches = (10, 10), dpi: float = 100) -> None:
        """Save charts of the latest episode."""
        if not self._log:
            raise UserError("There is no episode to plot; call reset first.")
        plots.save(file, pictures_of(self._env.simulator).draw(0), self._log, figsize, dpi)

    def close(self) -> None:
        self._running = False
        plots.close()


class DynamicPathPlanning(_Planning):
    """`navigate` with the classic vehicle, and the original's `bearing` and `reward`. `settings` are the task's."""

    def __init__(
        self,
        max_episode_steps: int = 500,
        dt: float = 0.5,
        normalize_observation: bool = True,
        old_gym_style: bool = True,
        *,
        map: Any = MAP,
        **settings: Any,
    ) -> None:
        world, self._ends = _read_map(map)
        self._settings = {
            **world,
            "max_steps": max_episode_steps,
            "dt": dt,
            "scaled": normalize_observation,
            "bearing": "unsigned",
            "reward": "original",
            **settings,
        }
        self._random, self.dt = TaskEnv("navigate", "classic", **self._settings), dt
        super().__init__(self._random, map, max_episode_steps, old_gym_style)

    @cached_property
    def _fixed(self) -> TaskEnv:
        return TaskEnv("navigate", "classic", **self._ends | self._settings)

    def reset(self, mode: int = 0, *, seed: int | None = None, options: Any = None) -> Any:
        """Mode 0 draws the start and the goal, and mode 1 takes the map's."""
        self._env = self._fixed if mode else self._random
        return self._begin(seed)

    def step(self, act: Array, tau: float | None = None) -> Any:
        """With `tau`, the control is (1 - tau) previous + tau new."""
        if tau is not None and not 0 <= tau <= 1:
            raise UserError(f"tau cannot be {tau}; give a share from 0 to 1, or None.")
        simulator: Any = self._env.simulator
        simulator.rules["tau"] = simulator.config.tau if tau is None else tau
        result = self._advance(act)
        result[-1].update(voyage=float(simulator.state[0].driven), distance=float(simulator.state[0].distance))
        return result

    @property
    def state(self) -> Array:
        """x, z, V and ψ."""
        world = self._env.simulator.state[0]
        return np.array([world.x, -world.y, world.speed, world.heading], np.float32)

    def _record(self) -> Mapping[str, Any]:
        world = self._env.simulator.state[0]
        return {
            "Controls": {"nx": world.control[0], "μ": world.control[1]},
            "Speed (m/s)": {"V": world.speed},
            "Distance (m)": {"driven": world.driven, "to the goal": world.distance},
        }


class StaticPathPlanning(_Planning):
    """`waypoints`, where an action of 1 is 1 m. `settings` are the task's."""

    def __init__(
        self,
        num_pos: int = 6,
        max_search_steps: int = 200,
        old_gym_style: bool = True,
        *,
        map: Any = MAP,
        **settings: Any,
    ) -> None:
        world, ends = _read_map(map)
        own: dict[str, Any] = {"points": num_pos, "max_steps": max_search_steps, "step_bound": 1.0, "axes": "xz"}
        super().__init__(TaskEnv("waypoints", **world | ends | own | settings), map, max_search_steps, old_gym_style)
        self.num_pos = num_pos

    def reset(self, mode: int = 0, *, seed: int | None = None, options: Any = None) -> Any:
        """The start and the goal are the map's in every mode."""
        return self._begin(seed)

    def step(self, act: Array) -> Any:
        result, world = self._advance(act), self._env.simulator.state[0]
        result[-1].update(
            {"碰撞次数": int(world.touches), "不平滑次数": int(world.sharp_turns)}
        )  # The original's keys.
        return result

    def _record(self) -> Mapping[str, Any]:
        world = self._env.simulator.state[0]
        return {
            "Length (m)": {"path": world.length},
            "Faults": {"touches": world.touches, "sharp turns": world.sharp_turns},
        }


class NormalizedActionsWrapper(gymnasium.ActionWrapper[Any, Any, Any]):
    """Takes actions in [-1, 1]. Like old Gym's wrappers, it passes on whatever else is asked of it."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._bounds = env.action_space
        self._middle, self._half_range = action_bounds(self._bounds)
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, self._middle.shape, np.float32)

    def action(self, action: Array) -> Array:
        return np.clip(self._middle + self._half_range * action, self._bounds.low, self._bounds.high)

    def reverse_action(self, action: Array) -> Array:
        return np.clip((action - self._middle) / self._half_range, -1.0, 1.0)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        return self.env.reset(*args, **kwargs)

    def step(self, action: Array, *args: Any, **kwargs: Any) -> Any:
        return self.env.step(self.action(action), *args, **kwargs)

    def render(self, *args: Any, **kwargs: Any) -> Any:
        return self.env.render(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.env.get_wrapper_attr(name)
