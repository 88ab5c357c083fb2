"""Tracked people as a policy's inputs: who is nearest, and which ways of driving would meet them.

A network is slow to learn from positions and velocities who is on a collision course, so that is worked out for it.
"""

import math

import numpy as np

from trundle.control.outline import EMPTY, SECTORS, Outline
from trundle.core.geometry import clip, norm, to_frame
from trundle.core.lanes import across, lanes, local, lower, spread
from trundle.core.layout import Part
from trundle.core.portable import Array, Numbers, portable
from trundle.core.records import Record, array
from trundle.robots.commands import Motion
from trundle.robots.spec import RobotSpec
from trundle.sensors.people.tracks import SLOTS, STIRRING, Tracks

f32 = np.float32
NEAREST, PERSON_M = 12, 0.3
SAME_M = 0.41
"""A track or a return this near to a person is theirs."""
_GROUP = 3  # Corners of the outline, of which the nearest stands for all.
_STEPS, _STEP_S = 6, 0.35
_FADED_M = 4.0

Frame = tuple[float, float, float, float]
"""A robot's x and y, and its heading's cosine and sine."""


class Nearby(Record):
    count: int
    x: Numbers = array(NEAREST)
    y: Numbers = array(NEAREST)
    vx: Numbers = array(NEAREST)
    vy: Numbers = array(NEAREST)
    apart: Numbers = array(NEAREST)
    """`count` people in the robot's frame, the nearest first: metres, m/s over the ground, and their distance."""


def part(headings: int, speeds: int) -> Part:
    """For `try_ways`, with headings that lie evenly about straight ahead."""
    order = [(headings - 1 - way // speeds) * speeds + way % speeds for way in range(headings * speeds)]
    text = "how near, and how soon, driving so for 2 s or up to a wall comes to people who keep their pace"
    return Part("dangers", len(order), f"For {headings} headings by {speeds} speeds: {text}", order=order)


@portable
def gather(
    nearby: Nearby, kept: int, tracks: Tracks, frame: Frame, delay: float, known: tuple[float, float, float]
) -> None:
    """After the first `kept` people, list the nearest as they will be `delay` seconds after the tracks' time.

    `known` is the x, y and radius of a circle in the tracks' frame, whose people are listed already.
    """
    xs, ys, vxs, vys, apart, count = nearby.x, nearby.y, nearby.vx, nearby.vy, nearby.apart, kept
    from_x, from_y, cos, sin = frame
    for slot in range(SLOTS):
        if not tracks.id[slot] or tracks.sure[slot] < STIRRING:
            continue
        x, y, vx, vy = tracks.x[slot], tracks.y[slot], tracks.vx[slot], tracks.vy[slot]
        if norm(x - known[0], y - known[1]) < known[2]:
            continue
        x, y = to_frame(x + delay * vx - from_x, y + delay * vy - from_y, cos, sin)
        distance, at = norm(x, y) + 1e-6, count
        while at > kept and apart[at - 1] > distance:
            if at < NEAREST:
                xs[at], ys[at], vxs[at], vys[at] = xs[at - 1], ys[at - 1], vxs[at - 1], vys[at - 1]
                apart[at] = apart[at - 1]
            at -= 1
        if at < NEAREST:
            xs[at], ys[at], apart[at] = x, y, distance
            vxs[at], vys[at] = to_frame(vx, vy, cos, sin)
            count = min(count + 1, NEAREST)
    nearby.count = count


@portable
def show(nearby: Nearby, first: int, stop: int, out: Numbers, at: int) -> None:
    """Write from `at` on the direction and the velocity of each of these people, both fading with their distance."""
    for person in range(first, stop):
        weight = max(1.0 - nearby.apart[person] / _FADED_M, 0.0) if person < nearby.count else 0.0
        share = weight / nearby.apart[person] if weight else 0.0
        out[at], out[at + 1] = share * nearby.x[person], share * nearby.y[person]
        out[at + 2], out[at + 3] = weight * nearby.vx[person], weight * nearby.vy[person]
        at += 4


@portable
def is_walker(nearby: Nearby, x: float, y: float, delay: float) -> bool:
    """Whether a return is from one of the people, who stood `delay` seconds back when it was measured."""
    farthest = norm(x, y) + SAME_M + 2.0 * delay
    for person in range(nearby.count):
        if person and nearby.apart[person] > farthest:
            break
        dx, dy = x - nearby.x[person] + delay * nearby.vx[person], y - nearby.y[person] + delay * nearby.vy[person]
        if dx * dx + dy * dy < SAME_M**2:
            return True
    return False


@portable
def find_walls(nearby: Nearby, outline: Outline, ahead: Motion, delay: float) -> tuple[Array, int]:
    """(2, n or more) float32 x and y of what stands still, and n; as from where the robot is after going `ahead`."""
    points, count = np.empty((2, SECTORS // _GROUP), f32), 0
    xs, ys, kinds, cos, sin = outline.x, outline.y, outline.kind, math.cos(ahead[2]), math.sin(ahead[2])
    for first in range(0, SECTORS, _GROUP):
        least, nearest = 1e9, first
        for corner in range(first, first + _GROUP):
            squared = xs[corner] * xs[corner] + ys[corner] * ys[corner]
            least, nearest = (squared, corner) if squared < least else (least, nearest)
        x, y = to_frame(xs[nearest] - ahead[0], ys[nearest] - ahead[1], cos, sin)
        if kinds[nearest] != EMPTY and not is_walker(nearby, x, y, delay):
            points[0, count], points[1, count], count = x, y, count + 1
    return points, count


@portable
def _roll_out(
    robot: RobotSpec, rates: tuple[float, float], headings: Numbers, speeds: Numbers, stretches: Array
) -> None:
    """Write x, y, vx, vy and the time at the start of each stretch, by heading, then speed, then step."""
    gain, turn_gain = robot.acceleration * _STEP_S, robot.turn_acceleration * _STEP_S
    at, turned = 0, local((2, _STEPS), np.float64)
    for aim in headings:
        heading, rate = 0.0, rates[1]
        for step in range(_STEPS):
            wanted = clip(2.0 * (aim - heading - 0.5 * rate * _STEP_S), -robot.max_turn, robot.max_turn)
            change = clip(wanted - rate, -turn_gain, turn_gain)
            turn, rate = (rate + 0.5 * change) * _STEP_S, rate + change
            half, heading = 0.5 * heading + 0.25 * turn, heading + turn
            tangent = half * (15.0 - half * half) / (15.0 - 6.0 * half * half)  # Far quicker than a sine and a cosine.
            scale = 2.0 / (1.0 + tangent * tangent)
            turned[0, step], turned[1, step] = scale - 1.0, scale * tangent
        for pace in speeds:
            wanted, speed, x, y = clip(pace, -robot.reverse_speed, robot.max_speed), rates[0], 0.0, 0.0
            for step in range(_STEPS):
                change = wanted - speed
                change = -gain if change < -gain else gain if change > gain else change
                vx, vy = (speed + 0.5 * change) * turned[0, step], (speed + 0.5 * change) * turned[1, step]
                stretches[0, at], stretches[1, at], stretches[2, at], stretches[3, at] = x, y, vx, vy
                stretches[4, at] = step * _STEP_S
                x, y, speed, at = x + vx * _STEP_S, y + vy * _STEP_S, speed + change, at + 1


@portable
def _pass_by(stretches: Array, things: Array, count: int, least: Array) -> None:
    """For each stretch, the least squared distance to any of `count` things, less their allowance.

    `things` is (5, count or more): x, y, vx, vy and the allowance.
    """
    xs, ys, vxs, vys, allowances = things[0], things[1], things[2], things[3], things[4]
    for at in lanes(len(least)):
        x, y, vx, vy, time = stretches[0, at], stretches[1, at], stretches[2, at], stretches[3, at], stretches[4, at]
        nearest = spread(1e9)
        for thing in across(count):
            ux, uy = vxs[thing] - vx, vys[thing] - vy
            dx, dy = xs[thing] + time * vxs[thing] - x, ys[thing] + time * vys[thing] - y
            when = np.minimum(np.maximum(-(dx * ux + dy * uy) / (ux * ux + uy * uy + 1e-9), 0.1), _STEP_S)
            dx, dy = dx + when * ux, dy + when * uy
            nearest = lower(nearest, dx * dx + dy * dy - allowances[thing])
        least[at] = nearest


@portable
def _stop_at_walls(stretches: Array, walls: Array, count: int, radius: float, things: Array, ways: int) -> None:
    near, least = 0, stretches[5]
    for wall in range(count):
        x, y = walls[0, wall], walls[1, wall]
        things[0, near], things[1, near], things[2, near], things[3, near] = x, y, 0.0, 0.0
        things[4, near] = min(radius * radius, 0.9 * (x * x + y * y))  # It can still drive off from one that is close.
        near += x * x + y * y < _FADED_M**2
    if near:
        _pass_by(stretches, things, near, least)
        for first in range(0, ways * _STEPS, _STEPS):
            for stopped in range(first, first + _STEPS):
                if least[stopped] < 0.0:
                    for at in range(stopped, first + _STEPS):
                        stretches[0, at], stretches[1, at] = stretches[0, stopped], stretches[1, stopped]
                        stretches[2, at] = stretches[3, at] = 0.0
                    break


@portable
def try_ways(
    nearby: Nearby,
    walls: tuple[Array, int],
    robot: RobotSpec,
    rates: tuple[float, float],
    headings: Numbers,
    speeds: Numbers,
    out: Numbers,
    at: int,
) -> None:
    """Write from `at` on the danger, 0 to 1, of turning to each of the `headings` at each of the `speeds`.

    The robot starts at these `rates`, m/s and rad/s, and keeps to its own limits, so one network serves many robots.
    """
    ways, side = len(headings) * len(speeds), robot.half_width + robot.radius
    stretches, things = local((6, ways * _STEPS), f32), local((5, SECTORS // _GROUP), f32)
    if not nearby.count:
        for way in range(ways):
            out[at + way] = 0.0
        return
    least = stretches[5]
    _roll_out(robot, rates, headings, speeds, stretches)
    _stop_at_walls(stretches, walls[0], walls[1], side + 0.03, things, ways)
    for person in range(nearby.count):
        things[0, person], things[1, person], things[4, person] = nearby.x[person], nearby.y[person], 0.0
        things[2, person], things[3, person] = nearby.vx[person], nearby.vy[person]
    _pass_by(stretches, things, nearby.count, least)
    body = 0.5 * (norm(robot.half_length, robot.half_width) + robot.radius + side) + PERSON_M
    for each in lanes(len(least)):
        danger = np.minimum(0.6 - 1.2 * (np.sqrt(least[each]) - body), 1.0)
        least[each] = danger * (1.0 - 0.12 / _STEP_S * stretches[4, each])
    for way in range(ways):
        most = 0.0
        for stretch in range(way * _STEPS, (way + 1) * _STEPS):
            most = least[stretch] if least[stretch] > most else most
        out[at + way] = most
