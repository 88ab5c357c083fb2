"""Drawing maps, obstacles and people."""

import itertools
import math

import numpy as np

from trundle.core import canvas
from trundle.core.canvas import Canvas
from trundle.core.portable import Array
from trundle.worlds import shapes
from trundle.worlds.occupancy import Grid


def draw_grid(picture: Canvas, grid: Grid) -> None:
    """Look up the cell under each pixel, so that a large map costs no more than a small one."""
    if not grid.room.size:
        return
    x, y = picture.pixel_centres()
    x, y = x - grid.x, y - grid.y
    rows = np.clip((grid.cos * y - grid.sin * x) / grid.resolution, 0, grid.room.shape[0] - 1).astype(int)
    columns = np.clip((grid.cos * x + grid.sin * y) / grid.resolution, 0, grid.room.shape[1] - 1).astype(int)
    # A wall thinner than a pixel would break up.
    thickness = math.ceil(0.5 / (picture.scale * grid.resolution))
    picture.image[grid.room[rows, columns] < thickness] = canvas.OBSTACLE


def draw_parts(picture: Canvas, parts: Array, colour: canvas.Colour) -> None:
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


def draw_people(picture: Canvas, people: Array, seen: Array) -> None:
    """A crowd's `Person` records, and the circles that a lidar sees of them. Those who ignore the robot are filled."""
    for index in np.flatnonzero(people["present"]):
        person = people[index]
        centre, velocity = np.array([person["x"], person["y"]]), np.array([person["vx"], person["vy"]])
        picture.line([centre, centre + 0.5 * velocity], canvas.OTHER, 2)
        picture.circle(centre, person["radius"], canvas.GROUND if person["sees"] else canvas.OTHER)
        picture.circle(centre, person["radius"], canvas.OTHER, fill=False)
        for part in seen[2 * index : 2 * index + 2]:
            if part[shapes.RADIUS] < person["radius"] and math.dist(part[:2], centre) < 1.0:
                picture.circle(part[:2], part[shapes.RADIUS], canvas.INK)
