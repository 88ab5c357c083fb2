"""The guard: it cuts a command down to one from which the body can still stop inside the free space.

A command passes if the robot can obey those already sent, then this one for a period, and then brake to rest, without
coming within a margin of the `outline`. So a stop is always safe: it is the rest of the last command that passed.
"""

import math
from typing import Any

import numpy as np

from trundle.control.limits import Limits
from trundle.control.outline import SECTORS, Outline
from trundle.core.geometry import cos_sin, norm
from trundle.core.lanes import lanes, local, pick, smallest, spread, where
from trundle.core.portable import Array, portable
from trundle.robots.commands import Motion, advance

_TURNING = ((1.0, 1.0), (0.6, 0.6), (0.3, 0.3), (0.0, 1.0), (0.1, 0.1), (0.0, 0.25), (0.25, 0.0))
_RUNNING = ((1.0, 1.0), (0.6, 0.6), (0.3, 0.3), (0.25, 0.0), (0.1, 0.1), (0.0, 1.0), (0.0, 0.25))
"""Shares of the speed and the turn rate, tried in order: the same arc more slowly, then the larger part of it alone."""
_SMALL_ERROR_M = 0.01  # The margin covers this much, so that a robot inside it can still edge away.
_SPACING_M, _MOST_ON_A_SIDE = 0.08, 24
_MOST_DOUBT_M, _SECTOR_RAD = 0.12, math.tau / SECTORS
_DRIFT_SPEED, _GRIP_RAD = 1.0, 0.5  # A Jackal that brakes into a spin in Gazebo drifts 4 cm in 1.1 rad.

TIMING_S = 0.025
"""How well a delay is ever known."""


@portable
def gap(x: float, y: float, half_length: float, half_width: float) -> float:
    """From a point to the edge of a box round the origin; negative inside it."""
    along, across = abs(x) - half_length, abs(y) - half_width
    if along > 0.0 and across > 0.0:
        return math.sqrt(along * along + across * across)
    return along if along > across else across


@portable
def _gaps(x: Any, y: Any, half_length: float, half_width: float) -> Any:
    """`gap` in each lane."""
    along, across = abs(x) - half_length, abs(y) - half_width
    return pick((along > 0.0) & (across > 0.0), np.sqrt(along * along + across * across), np.maximum(along, across))


@portable
def _mark_sides(outline: Outline, squared: float, flags: Array) -> None:
    """Flag each corner that is within the root of `squared` from the robot's centre, or follows one that is."""
    xs, ys, before = np.asarray(outline.x), np.asarray(outline.y), local(SECTORS + 1, np.float32)
    own = before[1:]
    for at in lanes(SECTORS):
        own[at] = xs[at] * xs[at] + ys[at] * ys[at]
    before[0] = before[SECTORS]
    for at in lanes(SECTORS):
        flags[at] = np.minimum(own[at], before[at]) <= squared


@portable
def _gather(outline: Outline, limits: Limits, centre: tuple[float, float], radius: float, points: Array) -> int:
    """Write the outline's points within `radius` of `centre`, and how near the body may come; return their count."""
    xs, ys, floors, count = points[0], points[1], points[2], 0
    outer, spacing = (radius + norm(centre[0], centre[1])) ** 2, max(_SPACING_M, radius / _MOST_ON_A_SIDE)
    corners_x, corners_y, doubts, (from_x, from_y) = outline.x, outline.y, outline.doubt, centre
    half_length, half_width, margin = (
        limits.robot.half_length,
        limits.robot.half_width,
        limits.robot.radius + limits.margin,
    )
    turning = limits.reach + limits.margin
    flags, listed = local(SECTORS, np.bool_), local(SECTORS, np.int64)
    _mark_sides(outline, outer, flags)
    for corner in where(flags, listed):
        x, y, end_x, end_y = corners_x[corner], corners_y[corner], corners_x[corner - 1], corners_y[corner - 1]
        # A long side is the edge of a shadow, behind which anything may stand.
        dx, dy, pieces = end_x - x, end_y - y, 1
        if dx * dx + dy * dy > spacing * spacing:
            pieces = min(int(math.sqrt(dx * dx + dy * dy) / spacing) + 1, _MOST_ON_A_SIDE)
            dx, dy = dx / pieces, dy / pieces
        doubt, more = doubts[corner], (doubts[corner - 1] - doubts[corner]) / pieces
        for _ in range(pieces):
            if (x - from_x) * (x - from_x) + (y - from_y) * (y - from_y) < radius * radius:
                # A point that is already inside the margin may stay there, but come no nearer.
                spare = gap(x, y, half_length, half_width) - 1e-6
                # A thing may reach across its sector, which widens with the distance. The room to turn is left whole.
                unseen = min(_SECTOR_RAD * spare, 0.5 * (norm(x, y) - turning))
                floor = margin + min(max(doubt, unseen), _MOST_DOUBT_M)
                xs[count], ys[count], floors[count] = x, y, spare if spare < floor else floor
                count += 1
            x, y, doubt = x + dx, y + dy, doubt + more
    return count


@portable
def _errors(limits: Limits, motion: Motion, doubt: tuple[float, float]) -> tuple[float, float, float]:
    """How far `motion` may be out: metres ahead or behind, metres to a side, and radians."""
    robot, driven, turned = limits.robot, motion[5], motion[6]
    turn_error = limits.turn_error * turned + doubt[1]
    # Tyres that skid round have no grip to spare, so even on the spot a quick spin drifts.
    speed_turned = min(robot.max_speed * turned, robot.max_turn * driven) + _DRIFT_SPEED * max(turned - _GRIP_RAD, 0.0)
    slide = 0.5 * (robot.skid[1] - robot.skid[0]) * speed_turned
    return limits.run_error * driven + doubt[0], turn_error * driven + slide, turn_error


@portable
def _is_clear(
    limits: Limits,
    motion: Motion,
    doubt: tuple[float, float],
    command: tuple[float, float],
    period: float,
    points: Array,
    count: int,
) -> bool:
    """Whether the body keeps clear of the `points` as it goes on from `motion`, obeys `command`, and brakes."""
    robot, (speed, turn_rate), duration, skid = limits.robot, command, period, 0.0
    half_width, corner = robot.half_width, limits.reach - robot.radius
    for braking in range(2):
        turn = max(abs(turn_rate), abs(motion[4])) * duration
        pieces = min(int(max(turn / 0.15, duration / 0.3)) + 1, 12)
        for piece in range(pieces):
            before, motion = motion, advance(motion, robot, speed, turn_rate, duration / pieces)
            turn = motion[2] - before[2]
            heading = motion[2] if corner else motion[2] - 0.5 * turn  # A disc has no corners to swing.
            cos, sin = cos_sin(heading)
            run = cos * (motion[0] - before[0]) + sin * (motion[1] - before[1])
            # One box holds the body over the whole piece: stretched along its run, and grown for its turn.
            along, aside, askew = _errors(limits, motion, doubt)
            beyond = skid if braking and piece == pieces - 1 else 0.0
            half_length = robot.half_length + 0.5 * (abs(run) + abs(beyond)) + max(along - _SMALL_ERROR_M, 0.0)
            aside += 0.5 * abs(turn * run) - _SMALL_ERROR_M
            grown = max(aside + (askew + 0.5 * abs(turn)) * corner, 0.0)
            circle = corner + half_length - robot.half_length + max(aside, 0.0)  # However it turns, it stays in this.
            x, y = motion[0] + 0.5 * (beyond - run) * cos, motion[1] + 0.5 * (beyond - run) * sin
            ahead, left = cos * x + sin * y, cos * y - sin * x
            spare = spread(1.0)
            for at in lanes(count):
                xs, ys = (
                    cos * points[0, at] + sin * points[1, at] - ahead,
                    cos * points[1, at] - sin * points[0, at] - left,
                )
                apart = np.maximum(_gaps(xs, ys, half_length, half_width) - grown, np.sqrt(xs * xs + ys * ys) - circle)
                spare = np.minimum(spare, apart - points[2, at])
            if smallest(spare) < 0.0:
                return False
        speed = turn_rate = 0.0
        duration = max(abs(motion[3]) / robot.acceleration, abs(motion[4]) / robot.turn_acceleration)
        skid = 0.5 * motion[3] * abs(motion[3]) * (1.0 / limits.braking - 1.0 / robot.acceleration)
    return True


@portable
def horizon(
    limits: Limits, motion: Motion, doubt: tuple[float, float], command: tuple[float, float], period: float
) -> float:
    """Metres from the end of `motion` beyond which nothing can matter to the guard."""
    speed = max(abs(command[0]), abs(motion[3]))
    turn_rate = max(abs(command[1]) * (1.0 + limits.robot.skid[1]), abs(motion[4]))
    run = speed * (period + 0.5 * speed / limits.braking)
    turn = turn_rate * (period + 0.5 * turn_rate / limits.robot.turn_acceleration)
    along, aside, _ = _errors(limits, (0.0, 0.0, 0.0, 0.0, 0.0, motion[5] + run, motion[6] + turn), doubt)
    return run + along + aside + 1.1 * limits.reach + limits.margin + _MOST_DOUBT_M


@portable
def guard(
    limits: Limits,
    outline: Outline,
    motion: Motion,
    doubt: tuple[float, float],
    command: tuple[float, float],
    period: float,
) -> tuple[float, float]:
    """The most of `command`, m/s and rad/s, that is safe to hold for `period` seconds.

    `motion` is what the robot will have done, since the scan, when the command reaches its wheels. `doubt` is the
    metres and radians by which that may be out for want of the exact delay.
    """
    points = local((3, SECTORS * _MOST_ON_A_SIDE), np.float64)
    count = _gather(outline, limits, (motion[0], motion[1]), horizon(limits, motion, doubt, command, period), points)
    if count == 0:
        return command
    turning = 4.0 * abs(command[1]) * limits.robot.max_speed > abs(command[0]) * limits.robot.max_turn
    for speed_share, turn_share in _TURNING if turning else _RUNNING:
        cut = speed_share * command[0], turn_share * command[1]
        if _is_clear(limits, motion, doubt, cut, period, points, count):
            return cut
    return 0.0, 0.0
