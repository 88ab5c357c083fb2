"""Tracked people as a policy's inputs: who is nearest, and which ways of driving would meet them.

A network is slow to learn from positions and velocities who is on a collision course, so that is worked out for it.
"""

import math

from trundle.core.geometry import clip, norm, to_frame
from trundle.core.layout import Part
from trundle.core.portable import Numbers, portable
from trundle.core.records import Record, array
from trundle.robots.spec import RobotSpec
from trundle.sensors.people.tracks import SLOTS, Tracks, is_person

NEAREST, PERSON_M = 8, 0.3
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
    cos: Numbers = array(_STEPS)
    sin: Numbers = array(_STEPS)
    """Working space."""


def part(headings: int, speeds: int) -> Part:
    """For `try_ways`, with headings that lie evenly about straight ahead."""
    order = [(headings - 1 - way // speeds) * speeds + way % speeds for way in range(headings * speeds)]
    text = "how near, and how soon, driving so for 2 s comes to people who keep their pace"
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
        if not is_person(tracks, slot):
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
def try_ways(
    nearby: Nearby,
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
    body = 0.5 * (norm(robot.half_length, robot.half_width) + robot.half_width) + robot.radius + PERSON_M
    xs, ys, vxs, vys, cosines, sines = nearby.x, nearby.y, nearby.vx, nearby.vy, nearby.cos, nearby.sin
    gain, turn_gain = robot.acceleration * _STEP_S, robot.turn_acceleration * _STEP_S
    steps = _STEPS if nearby.count else 0
    for way in range(len(headings)):
        heading, rate = 0.0, rates[1]
        for step in range(steps):
            wanted = clip(2.0 * (headings[way] - heading - 0.5 * rate * _STEP_S), -robot.max_turn, robot.max_turn)
            change = clip(wanted - rate, -turn_gain, turn_gain)
            turn, rate = (rate + 0.5 * change) * _STEP_S, rate + change
            cosines[step], sines[step] = math.cos(heading + 0.5 * turn), math.sin(heading + 0.5 * turn)
            heading += turn
        for pace in range(len(speeds)):
            wanted, speed = clip(speeds[pace], -robot.reverse_speed, robot.max_speed), rates[0]
            x = y = danger = 0.0
            for step in range(steps):
                change = clip(wanted - speed, -gain, gain)
                mean, speed, time, least = speed + 0.5 * change, speed + change, step * _STEP_S, 4.0
                vx, vy = mean * cosines[step], mean * sines[step]
                for person in range(nearby.count):
                    ux, uy = vxs[person] - vx, vys[person] - vy
                    dx, dy = xs[person] + time * vxs[person] - x, ys[person] + time * vys[person] - y
                    when = -(dx * ux + dy * uy) / (ux * ux + uy * uy + 1e-9)
                    when = 0.1 if when < 0.1 else _STEP_S if when > _STEP_S else when
                    dx, dy = dx + when * ux, dy + when * uy
                    squared = dx * dx + dy * dy
                    least = squared if squared < least else least
                danger = max(danger, min(0.6 - 1.2 * (math.sqrt(least) - body), 1.0) * (1.0 - 0.12 * step))
                x, y = x + vx * _STEP_S, y + vy * _STEP_S
            out[at + way * len(speeds) + pace] = danger
