"""IR-SIM, on a scene like that of one of trundle's simulators."""

import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from trundle.bench.timing import Work
from trundle.tasks.navigate.differential import DifferentialSimulator
from trundle.tasks.simulator import Simulator
from trundle.worlds import occupancy

Scene = dict[str, Any]
_DRIVE = {"kinematics": {"name": "diff"}}
_WORLD = {"step_time": 0.1, "collision_mode": "unobstructed"}


def _box(x: float, y: float, length: float, width: float) -> dict[str, Any]:
    return {"shape": {"name": "rectangle", "length": length, "width": width}, "state": [x, y, 0]}


def _lidar(beams: int, field: float, reach: float) -> list[dict[str, Any]]:
    return [{"name": "lidar2d", "number": beams, "angle_range": field, "range_min": 0, "range_max": reach}]


def _disc(x: float, y: float, radius: float) -> dict[str, Any]:
    return {"shape": {"name": "circle", "radius": radius}, "state": [x, y, 0]}


def _paper_world() -> Scene:
    follower = _box(25, 15, 0.35, 0.5) | {"sensors": _lidar(21, 1.745, 5)}
    leader = _box(23, 14, 0.52, 0.38) | {"goal": [3, 16, 0], "behavior": {"name": "dash"}, "vel_max": [0.5, 1]}
    spots = np.random.default_rng(0).uniform((2.6, 0.5), (27.6, 19.5), (100, 2))
    rocks = [_box(x, y, 1, 1) for x, y in spots.tolist() if np.hypot(x - 25, y - 15) > 4.5][:35]
    walls = [_box(15, y, 0.8, 9.2) for y in (4.6, 15.4)]
    world = _WORLD | {"width": 30, "height": 20}
    return {"world": world, "robot": [_DRIVE | follower, _DRIVE | leader], "obstacle": walls + rocks}


def _classic_world() -> Scene:
    robot = _disc(10, 1, 0.2) | {"state": [10, 1, 1.57], "sensors": _lidar(128, 2.234, 2.5)}
    obstacles = [_disc(10, 12.5, 4), _disc(4, 5, 3), _disc(16, 5, 3), _box(1.25, 12.5, 2.5, 5)]
    return {"world": _WORLD | {"width": 20, "height": 20}, "robot": [_DRIVE | robot], "obstacle": obstacles}


def _first_world(simulator: DifferentialSimulator) -> Scene:
    """Its map, and its first robot and people where they stand now. The people walk by IR-SIM's RVO."""
    grid, lidar, robot = simulator.scene.grid, simulator.lidar, simulator.state[0]

    def place(x: float, y: float) -> list[float]:
        return [cells * grid.resolution for cells in occupancy.to_cells(grid, float(x), float(y))]

    x, y = place(robot.x, robot.y)
    own = _disc(x, y, float(simulator.robot.reach)) | {"sensors": _lidar(lidar.beams, lidar.field, lidar.max_range)}
    people = []
    for person in simulator.batch.people[0][simulator.batch.people[0]["present"]]:
        x, y = place(person["x"], person["y"])
        walk = {"goal": [*place(person["goal_x"], person["goal_y"]), 0], "behavior": {"name": "rvo", "loop": True}}
        people.append(_disc(x, y, float(person["radius"])) | {"kinematics": {"name": "omni"}} | walk)
    height, width = (side * grid.resolution for side in grid.room.shape)
    world = _WORLD | {"width": width, "height": height, "obstacle_map": grid.room[::-1] > 0}
    return {"world": world, "robot": [_DRIVE | own], "obstacle": people or None}


def scene_like(task: str, preset: str, simulator: Simulator[Any]) -> Scene | None:
    """None where IR-SIM would do other work. The simulator has begun its episodes."""
    if isinstance(simulator, DifferentialSimulator):
        return _first_world(simulator) if simulator.scene.grid.room.size else None
    if task == "follow" and preset.startswith("paper") and not simulator.config.map:
        return _paper_world()
    return _classic_world() if task == "navigate" and simulator.config.place == "classic" else None


def irsim_steps(scene: Scene) -> Work:
    """With no plot and no resets. The robot dithers about its start, so it stays in the scene."""
    import irsim

    with tempfile.TemporaryDirectory() as folder:
        if (free := scene["world"].get("obstacle_map")) is not None:
            cv2.imwrite(picture := str(Path(folder, "map.png")), 255 * free.astype(np.uint8))
            scene = scene | {"world": scene["world"] | {"obstacle_map": picture}}
        (path := Path(folder, "scene.yaml")).write_text(yaml.safe_dump(scene))
        env = irsim.make(str(path), display=False, disable_all_plot=True, log_level="CRITICAL")
    random = np.random.default_rng(0)

    def step() -> int:
        env.step(random.uniform(-0.5, 0.5, (2, 1)))
        env.get_lidar_scan()
        return 1

    return step
