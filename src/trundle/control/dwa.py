"""The dynamic window approach (Fox, Burgard and Thrun, 1997), on the points of one scan."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core.jit import device
from trundle.core.portable import Array

_SPEEDS, _TURNS, _POSES = 6, 15, 10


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
    """Distance from the body at a pose to the nearest point."""
    cos, sin = math.cos(heading), math.sin(heading)
    nearest = 1e18
    for point in range(len(points)):
        dx, dy = points[point, 0] - x, points[point, 1] - y
        along = max(abs(cos * dx + sin * dy) - window.half_length, 0.0)
        across = max(abs(cos * dy - sin * dx) - window.half_width, 0.0)
        nearest = min(nearest, along * along + across * across)
    return math.sqrt(nearest) - window.radius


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
    near, count = np.empty((len(points), 2)), 0
    for point in range(len(points)):
        near[count, 0], near[count, 1] = points[point, 0], points[point, 1]
        count += points[point, 0] ** 2 + points[point, 1] ** 2 < reach * reach
    near = near[:count]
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
