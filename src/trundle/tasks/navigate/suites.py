"""Fixed episodes: the BARN benchmark's worlds, MovingAI scenario files, and recorded crowds."""

import math
import warnings
from pathlib import Path

import numpy as np

from trundle.core.errors import UserError
from trundle.core.settings import Layer, merge
from trundle.formats.barn import is_barn, read_barn
from trundle.formats.maps import read_map
from trundle.formats.movingai import read_scenarios
from trundle.tasks.navigate import barn, recorded
from trundle.tasks.navigate.config import TASK, DifferentialConfig, NavigateConfig
from trundle.tasks.navigate.courses import Course
from trundle.tasks.task import Suite
from trundle.worlds.obstacles import Obstacles

_NOTHING_OWN: Layer = {"obstacles": Obstacles().model_dump(), "start": None, "goal": None}
_NOBODY: Layer = {"people": 0, "crowd": {"density": 0}}
_TABLES = (".txt", ".csv", ".tsv")


def read_suite(path: Path, config: NavigateConfig) -> Suite:
    if not path.exists():
        raise UserError(f"The suite {path} does not exist; check the path.")
    if path.suffix.lower() == ".scen":
        return _scenarios(path, config)
    tables = [file for file in (sorted(path.iterdir()) if path.is_dir() else [path]) if file.suffix.lower() in _TABLES]
    if is_barn(path) or (path.is_dir() and not tables):
        return _barn(path, config)
    if not tables:
        raise UserError(
            f"The suite {path} is of no known kind; give BARN's worlds, a MovingAI .scen file, or a recorded crowd "
            "as .txt or .csv."
        )
    return Suite(*recorded.read_crowds(tables), {**_NOTHING_OWN, **_NOBODY, "map": None, "world": "empty"})


def _barn(path: Path, config: NavigateConfig) -> Suite:
    worlds = read_barn(path)
    return Suite(
        [f"world {world.index}" for world in worlds],
        [Course(world.start, world.goal, world.path_length, world.cylinders) for world in worlds],
        {**_NOTHING_OWN, **_barn_rules(config)},
    )


def _barn_rules(config: NavigateConfig) -> Layer:
    """The benchmark's body, goal and clock. A policy keeps its own limits where they are within the rules."""
    if not isinstance(config, DifferentialConfig):  # As a baseline's is, unless it is given a preset.
        preset = TASK.configure("barn")
        return merge(preset.model_dump(), _barn_rules(preset))
    if config.robot.footprint != barn.BODY:
        warnings.warn("BARN runs the Jackal's 0.508 x 0.430 m body in place of this robot's.", stacklevel=2)
    if config.lidar.field > barn.FIELD + 1e-3:
        warnings.warn("This lidar sees more than BARN's 270 degrees, so the score is not comparable.", stacklevel=2)
    robot = {name: min(getattr(config.robot, name), most) for name, most in barn.LIMITS.items()}
    return {
        "map": None,
        "world": "barn",
        **_NOBODY,
        "robot": {"footprint": barn.BODY, **robot},
        "goal_radius": barn.GOAL_RADIUS,
        "max_steps": math.floor(barn.TIME_LIMIT_S / config.dt + 1e-9),
        "patience": 0.0,
    }


def _scenarios(path: Path, config: NavigateConfig) -> Suite:
    problems = read_scenarios(path)
    map_path = problems.map_path or config.map
    if map_path is None:
        raise UserError(f"The map of {path} is not beside it; copy it there, or name it with --env.map.")
    grid = read_map(map_path, config.obey_free_thresh, config.cell_m, config.pixel_m)
    # A file that states another size than the map's means the map to be stretched to it.
    scale = np.array(grid.cells.shape[::-1]) / problems.size * grid.resolution
    starts, goals = (grid.to_world((cells + 0.5) * scale).tolist() for cells in (problems.starts, problems.goals))
    return Suite(
        [f"problem {number}" for number in range(1, len(starts) + 1)],
        [Course(tuple(start), tuple(goal)) for start, goal in zip(starts, goals, strict=True)],
        {**_NOTHING_OWN, "map": str(map_path), "clutter": 0, "patience": config.patience or 3.0},
    )
