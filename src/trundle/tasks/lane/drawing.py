"""Pictures for people: the track from above, and the camera's view with the line marked."""

import math

import cv2
import numpy as np

from trundle.core import canvas
from trundle.core.portable import Array
from trundle.sensors.camera.features import ROW
from trundle.tasks.lane.config import Car
from trundle.tasks.lane.state import CarState

_GREEN: canvas.Colour = (0, 255, 0)
_ASPHALT: canvas.Colour = (176, 180, 186)
_YELLOW: canvas.Colour = (250, 206, 40)
_ZOOM = 3
_MAP_PX = 480
_MAP_M = 24.0  # A larger track is shown in part, about the car.


def mark_line(picture: Array, column: float | None, row: int = ROW, zoom: int = 1) -> Array:
    """A copy of an RGB picture, enlarged `zoom` times, with a green circle where the line was found."""
    marked = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)
    if column is not None and abs(column) < 10_000:  # Hough lines can cross the row anywhere at all.
        centre = int((column + 0.5) * zoom), int((row + 0.5) * zoom)
        cv2.circle(marked, centre, 4 * zoom, _GREEN, zoom, cv2.LINE_AA)
    return marked


def draw_world(road: Array, cones: Array, trail: Array, car: CarState, body: Car, picture: Array) -> Array:
    line, margin = road[:, :2].astype(float), float(road[:, 2:].max()) + 0.4
    low, high = line.min(axis=0) - margin, line.max(axis=0) + margin
    side = float((high - low).max())
    middle, half = ((low + high) / 2, side / 2) if side <= _MAP_M else (np.array([car.x, car.y]), _MAP_M / 2)
    above = canvas.Canvas(middle - half, middle + half, _MAP_PX)

    ahead = np.gradient(line, axis=0)
    left = ahead[:, ::-1] * (-1, 1) / np.maximum(np.linalg.norm(ahead, axis=1, keepdims=True), 1e-9)
    edges = line + left * road[:, 2:3], line - left * road[:, 3:]
    for first in range(0, len(road) - 1, 4):  # In pieces, since one polygon would have a hole at a crossing.
        piece = slice(first, first + 6)
        if math.dist(line[first], middle) < 2 * half + margin:
            above.polygon(np.vstack([edges[0][piece], edges[1][piece][::-1]]), _ASPHALT)
    above.line(line, _YELLOW, 2)
    above.line(np.vstack([trail[~np.isnan(trail[:, 0])], (car.x, car.y)]), canvas.ROBOT)
    for x, y, radius in cones:
        above.circle((x, y), max(radius, 2.5 / above.scale), canvas.DANGER)
    above.robot(car.x, car.y, car.heading, (body.length, body.width))

    view = mark_line(picture, car.column, zoom=_ZOOM)
    panel = np.full((above.image.shape[0], view.shape[1], 3), canvas.GROUND, np.uint8)
    top = (len(panel) - len(view)) // 2
    panel[top : top + len(view)] = view
    return np.hstack([above.image, panel])
