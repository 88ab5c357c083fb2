"""The dynamic window approach (Fox, Burgard and Thrun, 1997), on the points of one scan."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core.jit import device
from trundle.core.portable import Array

_SPEEDS, _TURNS, _POSES = 6, 15, 10

f32 = np.float32


class Window(NamedTuple):
    """What the robot can do and what the controller cares for. Give every field as a float."""

    min_speed: float
    max_speed: float
    max_turn: float
    speed_change: float
    turn_change: float
    """The most that speed (m/s) and turn rate (rad/s) can change in one control step."""
    half_length: float
    half_width: float
    radius: float
    """The body, in metres: a box grown by `radius`. Add any safety margin to the radius."""
    horizon: float = 1.5
    """Seconds that each arc is followed for."""
    comfort: float = 0.3
    """Clearance in metres beyond which more is worth nothing."""
    clearance_weight: float = 0.5
    heading_weight: float = 0.3
    """Both against progress, which is 1 for driving at the target at full speed."""


@device
def _gap(points: Array, x: float, y: float, heading: float, window: Window) -> float:
    """Distance from the body at a pose to the nearest of (2, n) float32 points."""
    cos, sin, length, width = (
        f32(math.cos(heading)),
        f32(math.sin(heading)),
        f32(window.half_length),
        f32(window.half_width),
    )
    nearest = f32(1e18).view(np.int32)  # Squares order as their bits do, and only those vectorise.
    for point in range(points.shape[1]):
        dx, dy = points[0, point] - f32(x), points[1, point] - f32(y)
        along, across = abs(cos * dx + sin * dy) - length, abs(cos * dy - sin * dx) - width
        along, across = along if along > 0 else f32(0), across if across > 0 else f32(0)
        nearest = np.int32(min(nearest, f32(along * along + across * across).view(np.int32)))
    return math.sqrt(np.int32(nearest).view(np.float32)) - window.radius


@device
def _score(
    points: Array, target_x: float, target_y: float, speed: float, turn: float, floor: float, window: Window
) -> float:
    """The worth of one arc. Arcs that come closer than `floor` rank below all others, the soonest last."""
    dt = window.horizon / _POSES
    x = y = heading = 0.0
    start = distance = math.hypot(target_x, target_y)
    tightest = window.comfort
    for pose in range(_POSES):
        x += speed * dt * math.cos(heading + 0.5 * turn * dt)
        y += speed * dt * math.sin(heading + 0.5 * turn * dt)
        heading += turn * dt
        gap = _gap(points, x, y, heading, window)
        if gap < floor:
            return -100.0 + pose + gap - abs(speed)
        tightest = min(tightest, gap)
        distance = math.hypot(target_x - x, target_y - y)
        if distance < abs(speed) * dt:
            break
    bearing = math.atan2(target_y - y, target_x - x) - heading
    astray = 0.0 if distance < abs(speed) * dt else abs((bearing + math.pi) % math.tau - math.pi) / math.pi
    progress = (start - distance) / min(window.max_speed * window.horizon, start + 1e-9)
    return progress + window.clearance_weight * tightest / window.comfort - window.heading_weight * astray


@device
def steer(
    points: Array, target_x: float, target_y: float, speed: float, turn: float, window: Window
) -> tuple[float, float]:
    """The (speed, turn rate) within reach of the present ones that best nears a target without touching.

    `points` are (n, 2) float64 obstacle points; they and the target are in the robot's frame, in metres.
    """
    reach = max(window.max_speed, -window.min_speed) * window.horizon + window.comfort
    reach += math.hypot(window.half_length, window.half_width) + window.radius
    near, count = np.full((2, len(points) + 32), 1e6, np.float32), 0
    for point in range(len(points)):
        if points[point, 0] ** 2 + points[point, 1] ** 2 < reach * reach:
            near[0, count], near[1, count], count = points[point, 0], points[point, 1], count + 1
    near = near[:, : (count + 31) // 32 * 32].copy()  # Whole vectors.
    # A robot already inside its margin may still move, so long as it gets no closer.
    floor = min(_gap(near, 0.0, 0.0, 0.0, window) - 1e-6, 0.0)
    slowest = min(max(speed - window.speed_change, window.min_speed), window.max_speed)
    fastest = max(min(speed + window.speed_change, window.max_speed), slowest)
    right = min(max(turn - window.turn_change, -window.max_turn), window.max_turn)
    left = max(min(turn + window.turn_change, window.max_turn), right)
    best, best_speed, best_turn = -1e9, slowest, 0.0
    for i in range(_SPEEDS):
        for j in range(_TURNS):
            speed = slowest + (fastest - slowest) * i / (_SPEEDS - 1)
            turn = right + (left - right) * j / (_TURNS - 1)
            score = _score(near, target_x, target_y, speed, turn, floor, window)
            if speed == 0.0:  # Standing still is always safe, and would win wherever the way is narrow.
                score -= window.clearance_weight
            if score > best:
                best, best_speed, best_turn = score, speed, turn
    return best_speed, best_turn
