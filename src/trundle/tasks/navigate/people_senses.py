"""What a policy sees of tracked people. The simulator compiles this; the pilot runs it as it is."""

import math

from trundle.control import dangers
from trundle.control.dangers import Nearby
from trundle.control.outline import Outline
from trundle.core.layout import Layout, Part, vectors
from trundle.core.portable import Numbers, portable
from trundle.robots.commands import Motion
from trundle.robots.spec import RobotSpec
from trundle.sensors.people.tracks import Tracks

_HEADINGS = (-1.6, -0.9, -0.4, 0.0, 0.4, 0.9, 1.6)
_SPEEDS, _SHOWN = 5, 4
_ANY = (-1e4, 1e4)

LAYOUT = Layout(
    dangers.part(len(_HEADINGS), _SPEEDS),
    vectors("people", 2 * _SHOWN, "The 4 nearest people's directions and velocities, fading with distance", _ANY),
    Part("robot", 3, "Its m/s² over 4, its rad/s² over 12, and its delay over 0.5 s", bounds=_ANY),
)
_AT = LAYOUT.offsets()


@portable
def observe(
    nearby: Nearby,
    robot: RobotSpec,
    tracks: Tracks,
    outline: Outline,
    pose: tuple[float, float, float],
    ahead: Motion,
    delay: float,
    out: Numbers,
) -> None:
    """Write the `LAYOUT`, for the moment `delay` seconds after the tracks' time at which the next command acts.

    By then the robot has gone `ahead` of where it saw the `outline`, and has this `pose` in the tracks' frame.
    """
    frame, top = (pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2])), robot.max_speed
    dangers.gather(nearby, 0, tracks, frame, delay, (0.0, 0.0, 0.0))
    walls, speeds = dangers.find_walls(nearby, outline, ahead, delay), (-top, 0.0, 0.3 * top, 0.6 * top, top)
    dangers.try_ways(nearby, walls, robot, ahead[3:5], _HEADINGS, speeds, out, _AT.dangers)
    dangers.show(nearby, 0, _SHOWN, out, _AT.people)
    out[_AT.robot], out[_AT.robot + 1] = robot.acceleration / 4.0, robot.turn_acceleration / 12.0
    out[_AT.robot + 2] = min(delay / 0.5, 1.0)
