"""A picture of one world."""

import math

import numpy as np

from trundle.core import canvas
from trundle.core.canvas import Canvas
from trundle.core.portable import Array
from trundle.tasks.navigate.config import DifferentialConfig, NavigateConfig
from trundle.tasks.navigate.courses import CrossingMaker
from trundle.tasks.navigate.episode import TRAIL_POINTS, Batch, Scene
from trundle.worlds.scenery import draw_grid, draw_parts, draw_people


def draw(
    config: NavigateConfig, scene: Scene, batch: Batch, world: int, mount: tuple[float, ...], outcome: str
) -> Array:
    state, course = batch.state.view(np.recarray)[world], batch.courses[world]
    path = batch.paths[world, : course["points"]]
    low, high = _view(config, np.vstack([course["start"][:2], path]))
    picture = Canvas(low, high, 720)
    draw_grid(picture, scene.grid)
    draw_parts(picture, scene.shared, canvas.OBSTACLE)
    seen = 2 * batch.people.shape[1]
    draw_parts(picture, batch.parts[world, seen : course["parts"]], canvas.OBSTACLE)
    picture.circle(state.goal, config.goal_radius, canvas.ZONE)
    picture.circle(state.goal, config.goal_radius / 3, canvas.GOAL)
    picture.line(path, canvas.PLAN, 2)
    cos, sin = math.cos(state.heading), math.sin(state.heading)
    every = slice(None, None, max(1, batch.ranges.shape[1] // 64))
    picture.beams(
        state.x + cos * mount[0] - sin * mount[1],
        state.y + sin * mount[0] + cos * mount[1],
        state.heading + mount[2] + scene.beams[2, every],
        batch.ranges[world, every],
    )
    draw_people(picture, batch.people[world], batch.parts[world, :seen])
    passed = batch.trails[world, : state.steps // (state.limit // TRAIL_POINTS + 1) + 1]
    picture.line(np.vstack([passed, (state.x, state.y)]), canvas.ROBOT, 2)
    colour = canvas.DANGER if outcome == "collision" else canvas.ROBOT
    size = config.robot.footprint if isinstance(config, DifferentialConfig) else (0.4,)
    picture.robot(state.x, state.y, state.heading, size, colour)
    return picture.image


def _view(config: NavigateConfig, route: Array) -> tuple[Array, Array]:
    """A square round the whole course, so that the picture stands still through an episode."""
    if config.place == "crossing":
        route = np.reshape(CrossingMaker.square, (2, 2))
    elif config.place not in ("map", "buildings", "barn") and len(route) < 3:  # With a path, its ends frame it.
        route = np.vstack([route, np.reshape(config.bounds, (2, 2))])
    middle, half = (route.min(axis=0) + route.max(axis=0)) / 2, np.ptp(route, axis=0).max() / 2 + 1.5
    return middle - half, middle + half
