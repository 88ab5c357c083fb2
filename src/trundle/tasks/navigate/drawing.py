"""A picture of one world."""

import itertools
import math

import numpy as np

from trundle.sim import canvas, shapes
from trundle.sim.canvas import Canvas
from trundle.sim.occupancy import Grid
from trundle.sim.portable import Array
from trundle.tasks.navigate.config import NavigateConfig
from trundle.tasks.navigate.episode import TRAIL_POINTS, Batch, Scene


def draw(
    config: NavigateConfig, scene: Scene, batch: Batch, world: int, mount: tuple[float, ...], outcome: str
) -> Array:
    state, course = batch.state.view(np.recarray)[world], batch.courses[world]
    path = batch.paths[world, : course["points"]]
    low, high = _view(config, np.vstack([course["start"][:2], path]))
    picture = Canvas(low, high, 720)
    if scene.grid.room.size:
        _draw_grid(picture, scene.grid, low[0], high[1])
    _draw_parts(picture, scene.shared, canvas.OBSTACLE)
    _draw_parts(picture, batch.parts[world, config.people : course["parts"]], canvas.OBSTACLE)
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
    _draw_parts(picture, batch.parts[world, : config.people], canvas.OTHER)
    passed = batch.trails[world, : state.steps // (state.limit // TRAIL_POINTS + 1) + 1]
    picture.line(np.vstack([passed, (state.x, state.y)]), canvas.ROBOT, 2)
    colour = canvas.DANGER if outcome == "collision" else canvas.ROBOT
    size = config.robot.footprint if config.vehicle == "differential" else (0.4,)
    if len(size) == 2:
        picture.robot(state.x, state.y, state.heading, size, colour)
    else:
        picture.circle((state.x, state.y), size[0] / 2, colour)
        picture.line([(state.x, state.y), (state.x + size[0] * cos, state.y + size[0] * sin)], canvas.INK, 2)
    return picture.image


def _view(config: NavigateConfig, route: Array) -> tuple[Array, Array]:
    """A square round the whole course, so that the picture stands still through an episode."""
    if config.place not in ("map", "buildings", "barn"):
        route = np.vstack([route, np.reshape(config.bounds, (2, 2))])
    middle, half = (route.min(axis=0) + route.max(axis=0)) / 2, np.ptp(route, axis=0).max() / 2 + 1.5
    return middle - half, middle + half


def _draw_grid(picture: Canvas, grid: Grid, left: float, top: float) -> None:
    """Look up the cell under each pixel, so that a large map costs no more than a small one."""
    height, width = picture.image.shape[:2]
    x = left - grid.x + (np.arange(width) + 0.5) / picture.scale
    y = top - grid.y - (np.arange(height)[:, None] + 0.5) / picture.scale
    rows = np.clip((grid.cos * y - grid.sin * x) / grid.resolution, 0, grid.room.shape[0] - 1).astype(int)
    columns = np.clip((grid.cos * x + grid.sin * y) / grid.resolution, 0, grid.room.shape[1] - 1).astype(int)
    # A wall thinner than a pixel would break up.
    thickness = math.ceil(0.5 / (picture.scale * grid.resolution))
    picture.image[grid.room[rows, columns] < thickness] = canvas.OBSTACLE


def _draw_parts(picture: Canvas, parts: Array, colour: canvas.Colour) -> None:
    for _, rows in itertools.groupby(parts, key=lambda part: part[shapes.OWNER]):
        own = np.array(list(rows))
        if own[0, shapes.RADIUS]:
            picture.circle(own[0, :2], own[0, shapes.RADIUS], colour)
            continue
        rings = np.split(own[:, :4], np.flatnonzero((own[1:, :2] != own[:-1, 2:4]).any(axis=1)) + 1)
        # One outline that goes out to each hole and back: the fill rule then leaves the holes open.
        picture.polygon(
            np.vstack([points for ring in rings for points in (ring[:, :2], ring[0, :2], own[0, :2])]), colour
        )
        for ring in rings:
            picture.line(ring[:, :2], colour, 2, closed=True)
