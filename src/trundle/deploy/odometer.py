"""What a robot has done and is about to do, from its odometry and the commands that it was sent."""

import math
from collections import deque

from trundle.control.guard import TIMING_S
from trundle.core import records
from trundle.core.geometry import clip, compose, relative, wrap
from trundle.deploy.messages import Odometry
from trundle.robots import commands
from trundle.robots.commands import HISTORY, Motion
from trundle.robots.spec import RobotSpec, speed_errors

Pose = tuple[float, float, float]

_DELAYS = tuple(step * 0.05 for step in range(11))
_DELAY_MEMORY_S = 30.0
_JUMP_M, _JUMP_RAD = 0.5, 0.6  # Beyond what the robot could have moved. Localisation corrects by less.
_SETTLE_S = 1.0
_FARTHEST_M = 1e8
_GAP_S = 1.0  # Speeds this far apart say nothing of the motion between.


class Odometer:
    """Keeps a pose of its own, which follows the odometry's only as far as the measured speeds bear it out."""

    def __init__(self, robot: RobotSpec, delay: float | None) -> None:
        """`delay` is the seconds from a command to the wheels. None has it measured."""
        self._robot, self._top, self._noise = robot, (robot.max_speed, robot.max_turn), speed_errors(robot)
        self._delays = _DELAYS if delay is None else (delay,)
        self._errors, self._steps = [0.0] * len(self._delays), 0.0
        self._sent = records.plain(commands.Sent)
        self._last: Odometry | None = None
        self._poses: deque[tuple[float, Pose]] = deque(maxlen=HISTORY)
        self._speeds, self._trusted_from = (0.0, 0.0), -math.inf
        self._least_delay, self.delay = self._delays[0], self._delays[-1]
        """The longest that fits what the robot has done so far."""

    def send(self, now: float, speed: float, turn_rate: float) -> None:
        commands.send(self._sent, now, speed, turn_rate)

    def update(self, new: Odometry) -> bool:
        """Take in a reading. False if it cannot be true, or the pose has just jumped."""
        pose, speeds, old = new[1:4], new[4:], self._last
        plausible = all(abs(rate) < 3.0 * top + 2.0 for rate, top in zip(speeds, self._top, strict=True))
        if not (plausible and all(abs(value) < _FARTHEST_M for value in pose)):
            return False
        self._last = new
        if old is None:
            if not self._sent.count:
                self.send(-math.inf, *speeds)
            self._poses.append((new.time, (0.0, 0.0, 0.0)))
            self._speeds = speeds
        elif new.time > old.time:
            self._advance(old, new)
        return new.time >= self._trusted_from

    def _advance(self, old: Odometry, new: Odometry) -> None:
        dt, moved = new.time - old.time, relative(new[1:4], old[1:4])
        speed, turn_rate = max(abs(old.speed), abs(new.speed)), max(abs(old.turn_rate), abs(new.turn_rate))
        far = math.hypot(*moved[:2]) > 1.5 * max(speed, self._top[0]) * dt + _JUMP_M
        if jumped := far or abs(moved[2]) > 1.5 * max(turn_rate, self._top[1]) * dt + _JUMP_RAD:
            self._trusted_from = new.time + _SETTLE_S
        if dt > _GAP_S:
            self._speeds = new[4:]
        else:
            if not jumped:
                self._weigh_delays(old, new, moved[2])
            expected = self._forecast(old.time, new.time, self.delay, self._speeds)
            self._speeds = (
                commands.estimate(expected[3], new.speed, self._noise[0]),
                commands.estimate(expected[4], new.turn_rate, self._noise[1]),
            )
            run, turn = 0.5 * (old.speed + new.speed) * dt, 0.5 * (old.turn_rate + new.turn_rate) * dt
            slack = (0.5 * abs(new.speed - old.speed) + 0.15 * speed) * dt
            turn_slack = (0.5 * abs(new.turn_rate - old.turn_rate) + 0.15 * turn_rate) * dt
            x, y = run * math.cos(0.5 * turn), run * math.sin(0.5 * turn)
            moved = (
                clip(moved[0], x - slack, x + slack),
                clip(moved[1], y - slack, y + slack),
                clip(moved[2], turn - turn_slack, turn + turn_slack),
            )
        self._poses.append((new.time, compose(self._poses[-1][1], moved)))

    def _forecast(self, start: float, end: float, delay: float, speeds: tuple[float, float]) -> Motion:
        return commands.forecast(self._sent, self._robot, start - delay, end - delay, *speeds)

    def _weigh_delays(self, old: Odometry, new: Odometry, turned: float) -> None:
        """Score each delay by how well the commands, held back that long, explain the last step."""
        dt, (top_speed, top_turn) = new.time - old.time, self._top
        keep = math.exp(-dt / _DELAY_MEMORY_S)
        for index, delay in enumerate(self._delays):
            _, _, turn, speed, turn_rate, _, _ = self._forecast(old.time, new.time, delay, old[4:])
            error = ((speed - new.speed) / top_speed) ** 2 + ((turn_rate - new.turn_rate) / top_turn) ** 2
            error += (wrap(turn - turned) / (top_turn * max(dt, 0.1))) ** 2
            self._errors[index] = keep * self._errors[index] + error
        self._steps, best = keep * self._steps + 1.0, min(self._errors)
        most = best * (1.0 + 6.0 / max(self._steps, 6.0)) + 0.005
        fitting = [delay for delay, error in zip(self._delays, self._errors, strict=True) if error <= most]
        self._least_delay, self.delay = fitting[0], fitting[-1]

    def pose_at(self, time: float) -> Pose:
        """In its own frame."""
        later, pose = self._poses[-1]
        if time >= later:
            return compose(pose, self._forecast(later, time, self.delay, self._speeds)[:3])
        for earlier, before in reversed(self._poses):
            if earlier <= time:
                share = (time - earlier) / (later - earlier)
                x, y, heading = (a + share * (b - a) for a, b in zip(before, pose, strict=True))
                return x, y, heading
            later, pose = earlier, before
        return compose(pose, (self._speeds[0] * (time - later), 0.0, self._speeds[1] * (time - later)))

    def ahead(self, now: float) -> Motion:
        """From the last reading until a command sent `now` reaches the wheels."""
        return self._forecast(self._poses[-1][0], now + self.delay, self.delay, self._speeds)

    def since(self, pose: Pose, ahead: Motion) -> Motion:
        """The motion `ahead`, counted from an earlier pose."""
        return compose(relative(self._poses[-1][1], pose), ahead[:3]) + ahead[3:]

    def doubt(self) -> tuple[float, float]:
        """The metres and radians by which `ahead` may be out, for want of the exact delay."""
        seconds = self.delay - self._least_delay + TIMING_S
        return seconds * abs(self._speeds[0]), seconds * abs(self._speeds[1])
