"""Commands on their way to the wheels, and where they will take the robot. Kernels and pilots both run this."""

from trundle.core.geometry import clip, cos_sin
from trundle.core.portable import Numbers, portable
from trundle.core.records import Record, array
from trundle.robots.spec import RobotSpec

HISTORY = 64


class Sent(Record):
    """A ring of the newest commands: when each was sent (s), m/s and rad/s. `count` is of all that ever were."""

    count: int
    time: Numbers = array(HISTORY)
    speed: Numbers = array(HISTORY)
    turn_rate: Numbers = array(HISTORY)


Motion = tuple[float, float, float, float, float, float, float]
"""x, y and heading from where it began; m/s and rad/s; then metres driven and radians turned, either way."""

_SLICE_S = 0.1
_TRUST = 0.3


@portable
def send(sent: Sent, time: float, speed: float, turn_rate: float) -> None:
    slot = sent.count % HISTORY
    sent.time[slot], sent.speed[slot], sent.turn_rate[slot] = time, speed, turn_rate
    sent.count += 1


@portable
def in_force(sent: Sent, time: float) -> tuple[float, float, float]:
    """The speed and turn rate last sent by `time`, or a stop; and when the next command was sent."""
    until = 1e18
    for number in range(sent.count - 1, max(sent.count - HISTORY, 0) - 1, -1):
        slot = number % HISTORY
        if sent.time[slot] <= time:
            return sent.speed[slot], sent.turn_rate[slot], until
        until = sent.time[slot]
    return 0.0, 0.0, until


@portable
def _ramp(rate: float, target: float, limit: float, dt: float) -> tuple[float, float]:
    """A rate after `dt` seconds of closing on its target, and its integral over them."""
    change = clip(target - rate, -limit * dt, limit * dt)
    return rate + change, (rate + change) * dt - 0.5 * change * abs(change) / limit


@portable
def advance(motion: Motion, robot: RobotSpec, speed: float, turn_rate: float, dt: float) -> Motion:
    """Obey a command for a short time."""
    x, y, heading, old_speed, old_turn_rate, driven, turned = motion
    skid = 0.5 * (robot.skid[0] + robot.skid[1])
    speed, run = _ramp(old_speed, speed, robot.acceleration, dt)
    turn_rate, turn = _ramp(old_turn_rate, (1.0 + skid) * turn_rate, robot.turn_acceleration, dt)
    (cos, sin), left = cos_sin(heading + 0.5 * turn), -skid * run * turn / (dt + 1e-12)
    x, y = x + run * cos - left * sin, y + run * sin + left * cos
    return x, y, heading + turn, speed, turn_rate, driven + abs(run), turned + abs(turn)


@portable
def forecast(sent: Sent, robot: RobotSpec, start: float, end: float, speed: float, turn_rate: float) -> Motion:
    """What the commands sent from `start` to `end` make of a robot that has these speeds when the first arrives."""
    motion = (0.0, 0.0, 0.0, speed, turn_rate, 0.0, 0.0)
    while start < end - 1e-6:
        speed, turn_rate, until = in_force(sent, start + 1e-6)
        dt = min(until - start, end - start, _SLICE_S + 1e-6)
        motion = advance(motion, robot, speed, turn_rate, dt)
        start += dt
    return motion


@portable
def estimate(expected: float, measured: float, noise: float) -> float:
    """A speed or turn rate, from what the commands should have given and a measurement good to within `noise`."""
    blend = expected + _TRUST * (measured - expected) if expected else 0.0
    return clip(blend, measured - noise, measured + noise)
