"""A task's batched simulator, and IR-SIM on a scene like it."""

import importlib.util
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import yaml

from trundle.bench.timing import Work, race, standings, thread_counts
from trundle.core.settings import Layer, merge
from trundle.runs.config import RunConfig
from trundle.tasks.envs import make_batch
from trundle.tasks.simulator import Simulator
from trundle.tasks.task import GymConfig, get_task

WORLDS, FEW_WORLDS = 2048, 64
"""In a batch: few where the simulator asks for small batches, as one that renders does."""
_SETTINGS = {"follow": {"sensors": "lidar"}}
"""Those under which the task does the work of IR-SIM's scene."""
_WARMUP_STEPS = 300
"""Until then, few episodes of a large batch end, and the timing would leave resets out."""


def _box(x: float, y: float, length: float, width: float) -> dict[str, Any]:
    return {"shape": {"name": "rectangle", "length": length, "width": width}, "state": [x, y, 0]}


def _lidar(beams: int, field: float, reach: float) -> list[dict[str, Any]]:
    return [{"name": "lidar2d", "number": beams, "angle_range": field, "range_min": 0, "range_max": reach}]


def irsim_scene(task: str) -> dict[str, Any] | None:
    """A `paper-a` world with its 21-beam lidar, or the `classic` map with its 128 beams."""
    drive = {"kinematics": {"name": "diff"}}
    world = {"height": 20, "step_time": 0.1, "collision_mode": "unobstructed"}
    if task == "follow":
        follower = _box(25, 15, 0.35, 0.5) | {"sensors": _lidar(21, 1.745, 5)}
        leader = _box(23, 14, 0.52, 0.38) | {"goal": [3, 16, 0], "behavior": {"name": "dash"}, "vel_max": [0.5, 1]}
        spots = np.random.default_rng(0).uniform((2.6, 0.5), (27.6, 19.5), (100, 2))
        rocks = [_box(x, y, 1, 1) for x, y in spots.tolist() if np.hypot(x - 25, y - 15) > 4.5][:35]
        walls = [_box(15, y, 0.8, 9.2) for y in (4.6, 15.4)]
        return {"world": world | {"width": 30}, "robot": [drive | follower, drive | leader], "obstacle": walls + rocks}
    if task == "navigate":
        robot = {"shape": {"name": "circle", "radius": 0.2}, "state": [10, 1, 1.57], "sensors": _lidar(128, 2.234, 2.5)}
        circles = [
            {"shape": {"name": "circle", "radius": radius}, "state": [x, y, 0]}
            for x, y, radius in ((10, 12.5, 4), (4, 5, 3), (16, 5, 3))
        ]
        obstacles = [*circles, _box(1.25, 12.5, 2.5, 5)]
        return {"world": world | {"width": 20}, "robot": [drive | robot], "obstacle": obstacles}
    return None


def irsim_steps(scene: dict[str, Any]) -> Work:
    """With no plot and no resets. The robot dithers about its start, so it stays in the scene."""
    import irsim

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "scene.yaml")).write_text(yaml.safe_dump(scene))
        env = irsim.make(str(path), display=False, disable_all_plot=True, log_level="CRITICAL")
    random = np.random.default_rng(0)

    def step() -> int:
        env.step(random.uniform(-0.5, 0.5, (2, 1)))
        env.get_lidar_scan()
        return 1

    return step


def _batch(run: RunConfig, env: Layer) -> tuple[gymnasium.vector.VectorEnv[Any, Any, Any], Layer]:
    """What `gymnasium.make_vec` gives, and its settings."""
    if isinstance(run.env, GymConfig):
        return gymnasium.make_vec(run.task, 8, **run.env.kwargs), run.env.kwargs
    settings = {"preset": run.preset, **merge(_SETTINGS.get(run.task, {}), env)}
    most = get_task(run.task).simulator_class(run.env).max_batch
    return make_batch(min(most, FEW_WORLDS) if most < Simulator.max_batch else WORLDS, run.task, **settings), settings


def time_simulator(run: RunConfig, env: Layer, seconds: float, peers: bool) -> dict[str, Any]:
    """With fresh uniform actions for every step, and resets. `env` holds the settings that the user gave."""
    batch, settings = _batch(run, env)
    with closing(batch):
        batch.reset(seed=0)
        space: Any = batch.action_space
        random, low = np.random.default_rng(0), np.nan_to_num(space.low, neginf=-1)
        span = np.nan_to_num(space.high, posinf=1) - low

        def step() -> int:
            batch.step(low + span * random.random(low.shape, np.float32))
            return batch.num_envs

        for _ in range(_WARMUP_STEPS if batch.num_envs == WORLDS else 0):
            step()
        contenders: dict[tuple[str, int], Work] = {("trundle", count): step for count in thread_counts()}
        if peers and (scene := irsim_scene(run.task)) and importlib.util.find_spec("irsim"):
            contenders["IR-SIM", 1] = irsim_steps(scene)
        return {"worlds": batch.num_envs, "settings": settings, **standings(race(contenders, seconds), "steps/s")}
