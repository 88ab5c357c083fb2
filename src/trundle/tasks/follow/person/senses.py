"""What a person's follower sees. The simulator compiles this; the pilot runs it as it is.

It reads the guard's outline and not the beams, so any scanner gives the same inputs, and a blind back is remembered.
All is shown as it will be when the next command reaches the wheels.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trundle.control import dangers
from trundle.control.dangers import SAME_M, Frame, Nearby
from trundle.control.guard import gap
from trundle.control.outline import EMPTY, SECTORS, Outline
from trundle.control.runs import directions, free_runs
from trundle.core.geometry import clip, compose, norm, to_frame
from trundle.core.lanes import local
from trundle.core.layout import Layout, Part, fan, vectors
from trundle.core.portable import Numbers, portable
from trundle.core.records import array
from trundle.robots.commands import Motion
from trundle.robots.spec import RobotSpec
from trundle.sensors.people.tracks import Tracks
from trundle.tasks.follow import senses as trail
from trundle.tasks.follow.senses import Memory

TOP_SPEED, TOP_TURN = 2.0, math.pi
"""The m/s and rad/s of an action of 1, on every robot."""

_GAPS, _RUNS, _SHOWN = 20, 24, 4
_SPEEDS = (-1.3, -0.5, 0.0, 0.6, 1.2, 1.9)
_HEADINGS = (-1.4, -0.6, 0.0, 0.6, 1.4)
_AHEAD_M = (0.6, 1.2, 2.2)
_ANY = (-1e4, 1e4)

LAYOUT = Layout(
    fan("gaps", _GAPS, "All round: 0.4 / (0.4 + g), for g metres from the body's edge to the nearest thing"),
    fan("runs", _RUNS, "All round: 1 / (1 + r), for r metres that the body could drive that way if people were gone"),
    dangers.part(len(_HEADINGS), len(_SPEEDS)),
    vectors("people", 2 * _SHOWN, "The 4 nearest bystanders' directions and velocities, fading with distance", _ANY),
    vectors("person", 4, "The person's position, direction, velocity and last heading", _ANY),
    Part("range", 3, "Their distance, that less the set distance, and its rate of change", bounds=_ANY),
    vectors("place", 1, "The robot's, in the person's frame", _ANY),
    Part("unseen", 2, "Seconds since they were seen: at most 0.5, and at most 5", bounds=_ANY),
    vectors("trail", 4, "Where they walked, 0.6, 1.2 and 2.2 m on from the robot; and where they were last seen", _ANY),
    vectors("speeds", 1, "Its own m/s and rad/s", _ANY),
    vectors("action", 1, "The last one"),
    Part("robot", 9, "Half length and width, limits of speed and acceleration, delay, and a blind back", bounds=_ANY),
)
_AT = LAYOUT.offsets()

_WAYS = directions((np.arange(_RUNS) + 0.5) * math.tau / _RUNS - math.pi)
_FAR_M = 5.0
_NOISE_M, _WANDER = 0.04, 1.5  # A walker can turn round within a second.
_LONGEST_DELAY_S = 0.25


@dataclass(frozen=True)
class Following:
    """For the policy card."""

    distance: float
    patience: float
    """As in the config."""
    ranges: Mapping[str, Sequence[float]]
    """The `RANGES` that it trained across. Empty if it knows only its own robot and distance."""


RANGES = {
    "length": (0.35, 0.8),
    "width": (0.3, 0.6),
    "max_speed": (1.5, 2.0),
    "reverse_speed": (0.0, 2.0),
    "max_turn": (1.5, 4.0),
    "acceleration": (1.0, 4.0),
    "turn_acceleration": (2.5, 12.0),
    "distance": (1.0, 2.5),
}
NARROWEST_FIELD = 1.5 * math.pi


class View(Nearby):
    """What `observe` takes besides the senses. The one followed is the first of the people."""

    distance: float
    """The metres to keep."""
    delay: float
    blind_back: bool
    action: Numbers = array(2)


def has_blind_back(field: float) -> bool:
    """For a scanner that sees so many radians."""
    return field < 0.5 * (NARROWEST_FIELD + math.tau)


@portable
def to_command(action: Numbers, robot: RobotSpec) -> tuple[float, float]:
    """An action in [-1, 1] as m/s and rad/s."""
    speed = clip(TOP_SPEED * action[0], -robot.reverse_speed, robot.max_speed)
    return speed, clip(TOP_TURN * action[1], -robot.max_turn, robot.max_turn)


@portable
def remember(memory: Memory, time: float, pose: Numbers, seen: bool, sighting: tuple[float, float]) -> None:
    """As for a vehicle, with a filter that is quick enough for a walker."""
    trail.remember(memory, _NOISE_M, time, pose, seen, sighting, _WANDER)


@portable
def _gather(view: View, memory: Memory, tracks: Tracks, frame: Frame, delay: float) -> None:
    x, y = memory.x + delay * memory.vx - frame[0], memory.y + delay * memory.vy - frame[1]
    view.x[0], view.y[0] = to_frame(x, y, frame[2], frame[3])
    view.vx[0], view.vy[0] = to_frame(memory.vx, memory.vy, frame[2], frame[3])
    view.apart[0] = norm(x, y) + 1e-6
    dangers.gather(view, 1, tracks, frame, delay, (memory.x, memory.y, SAME_M if memory.unseen < 0.5 else 0.0))


@portable
def _show_gaps(outline: Outline, robot: RobotSpec, ahead: Motion, out: Numbers) -> None:
    cos, sin, shift = math.cos(ahead[2]), math.sin(ahead[2]), round(ahead[2] * SECTORS / math.tau)
    xs, ys, kinds, corners = outline.x, outline.y, outline.kind, SECTORS // _GAPS
    corner = shift % SECTORS
    for sector in range(_GAPS):
        least, nearest = 1e9, corner
        for _ in range(corners):
            squared = xs[corner] * xs[corner] + ys[corner] * ys[corner]
            least, nearest = (squared, corner) if squared < least else (least, nearest)
            corner = corner + 1 if corner < SECTORS - 1 else 0
        x, y = to_frame(xs[nearest] - ahead[0], ys[nearest] - ahead[1], cos, sin)
        spare = _FAR_M if kinds[nearest] == EMPTY else gap(x, y, robot.half_length, robot.half_width) - robot.radius
        out[_AT.gaps + sector] = 0.4 / (0.4 + clip(spare, 0.0, _FAR_M))


@portable
def nearest_place(memory: Memory, x: float, y: float) -> float:
    """The metres back along the person's trail at which to join it. Where it doubles back, the newer part wins."""
    track, best, least = memory.track, 0.0, norm(memory.x - x, memory.y - y)
    for step in range(min(memory.points, 40)):
        slot, back = (memory.points - 1 - step) % trail.TRACK_POINTS, memory.head + step * trail.TRACK_SPACING
        cost = norm(track[slot, 0] - x, track[slot, 1] - y) + 0.3 * back
        if cost < least:
            best, least = back, cost
    return best


@portable
def _put(vector: tuple[float, float], out: Numbers, at: int) -> None:
    out[at], out[at + 1] = vector


@portable
def _put_place(place: tuple[float, float], frame: Frame, out: Numbers, at: int) -> None:
    x, y = to_frame(place[0] - frame[0], place[1] - frame[1], frame[2], frame[3])
    share = _FAR_M / max(norm(x, y), _FAR_M)
    out[at], out[at + 1] = share * x, share * y


@portable
def _show_person(view: View, memory: Memory, frame: Frame, speed: float, out: Numbers) -> None:
    x, y, distance = view.x[0] / view.apart[0], view.y[0] / view.apart[0], min(view.apart[0], _FAR_M)
    cos, sin = to_frame(memory.cos, memory.sin, frame[2], frame[3])
    _put((distance * x, distance * y), out, _AT.person)
    _put((x, y), out, _AT.person + 2)
    _put((view.vx[0], view.vy[0]), out, _AT.person + 4)
    _put((cos, sin), out, _AT.person + 6)
    _put((distance, clip(distance - view.distance, -1.0, 1.5)), out, _AT.range)
    out[_AT.range + 2] = (view.vx[0] - speed) * x + view.vy[0] * y
    _put(to_frame(-distance * x, -distance * y, cos, sin), out, _AT.place)
    _put((min(memory.unseen, 0.5), min(memory.unseen, 5.0)), out, _AT.unseen)
    back = nearest_place(memory, frame[0], frame[1])
    for index in range(len(_AHEAD_M)):
        _put_place(trail.track_at(memory, back - _AHEAD_M[index]), frame, out, _AT.trail + 2 * index)
    _put_place(trail.track_at(memory, memory.head), frame, out, _AT.trail + 2 * len(_AHEAD_M))


@portable
def observe(
    view: View,
    robot: RobotSpec,
    memory: Memory,
    tracks: Tracks,
    outline: Outline,
    pose: tuple[float, float, float],
    ahead: Motion,
    out: Numbers,
) -> None:
    """After `remember`, write the `LAYOUT`.

    `pose` is the robot's at the scan, in the frame of `memory` and `tracks`. `ahead` is its motion from there until
    the next command reaches the wheels.
    """
    (x, y, heading), delay = compose(pose, ahead[:3]), view.delay
    frame = x, y, math.cos(heading), math.sin(heading)
    _gather(view, memory, tracks, frame, delay)
    _show_gaps(outline, robot, ahead, out)
    walls = dangers.find_walls(view, outline, ahead, delay)
    runs = local(_RUNS, np.float32)
    free_runs(walls[0], walls[1], _WAYS, robot.half_width + robot.radius, _FAR_M, runs)
    for run in range(_RUNS):
        out[_AT.runs + run] = 1.0 / (1.0 + max(float(runs[run]), 0.0))
    dangers.try_ways(view, walls, robot, ahead[3:5], _HEADINGS, _SPEEDS, out, _AT.dangers)
    dangers.show(view, 1, 1 + _SHOWN, out, _AT.people)
    _show_person(view, memory, frame, ahead[3], out)
    _put(ahead[3:5], out, _AT.speeds)
    _put((view.action[0], view.action[1]), out, _AT.action)
    _put((robot.half_length + robot.radius, robot.half_width + robot.radius), out, _AT.robot)
    _put((min(robot.max_speed, TOP_SPEED), min(robot.reverse_speed, TOP_SPEED)), out, _AT.robot + 2)
    _put((min(robot.max_turn, TOP_TURN), robot.acceleration), out, _AT.robot + 4)
    _put((robot.turn_acceleration, min(delay, _LONGEST_DELAY_S)), out, _AT.robot + 6)
    out[_AT.robot + 8] = 1.0 if view.blind_back else 0.0
