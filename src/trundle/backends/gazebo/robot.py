"""A robot in Gazebo, as its computer meets it: commands go in, and scans and odometry come out."""

import math
import tempfile
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from trundle.backends.gazebo import sdf, worker
from trundle.backends.gazebo.config import GazeboSettings, RobotConfig
from trundle.backends.gazebo.process import Process
from trundle.core.geometry import clip, compose, to_frame, wrap
from trundle.core.portable import Array
from trundle.deploy.messages import Odometry, Scan
from trundle.worlds import shapes

_SETTLE_S = 0.2
_NOBODY = np.zeros((0, shapes.COLUMNS))
_LEG_M = 0.07


class Truth(NamedTuple):
    """What only the referee knows. Metres and radians in the world frame; m/s and rad/s in the robot's."""

    x: float
    y: float
    heading: float
    speed: float
    sideways: float
    turn_rate: float
    touched: bool


class GazeboRobot:
    """One robot in a Gazebo of its own. Time starts at 0, and passes only in `step`."""

    scan: Scan
    odometry: Odometry
    """Starts at the true pose, and drifts."""
    truth: Truth

    def __init__(
        self,
        config: RobotConfig,
        settings: GazeboSettings,
        edges: Array,
        start: tuple[float, float, float],
        random: np.random.Generator,
        period: float | None = None,
        legs: Array = _NOBODY,
    ) -> None:
        """`edges` are as in `walls`. `period` is the seconds in a step and between scans, by default `config.dt`.

        `legs` are the circles that a crowd shows a lidar, as in `worlds.shapes`. Each keeps its size.
        """
        self._config, self._settings, self._random = config, settings, random
        self._period_ms = max(round(1000 * (period or config.dt)), 1)
        self._step_ms, self._now_ms = sdf.physics_step_ms(self._period_ms, settings.step_ms), 0
        self._angles = sdf.beam_angles(config, settings)
        spans = np.array([config.robot.delay, config.lidar.noise, config.lidar.dropout])
        delay, self._noise, self._dropout = random.uniform(spans[:, 0], spans[:, 1]).tolist()
        self.delay: float = delay
        """Seconds from a command to the wheels' controller."""
        self._radii = settings.wheel_radius * random.normal(1.0, settings.wheel_error, 2)
        self._gyro_bias = random.normal(0.0, settings.gyro_error)
        self._sent: deque[tuple[float, float, float]] = deque()
        self._target = self._ramped = (0.0, 0.0)
        self._folder = tempfile.TemporaryDirectory(prefix="trundle-gazebo-")
        here, radii = legs[:, shapes.X] < 1e8, legs[:, shapes.RADIUS]
        radii = np.where(here, radii, radii[here].mean() if here.any() else _LEG_M)  # Some have yet to come.
        world = sdf.write_world(
            Path(self._folder.name), config, settings, edges, start, self._period_ms, radii.tolist()
        )
        self._process = Process(world, worker, settings.friction)
        try:
            periods = math.ceil(1000 * _SETTLE_S / self._period_ms)
            self._last = self._run([(0.0, 0.0)] * (periods * self._period_ms // self._step_ms), legs)
        except BaseException:
            self.close()
            raise
        self.odometry = Odometry(0.0, *start, 0.0, 0.0)
        self._read(self._last)

    @property
    def now(self) -> float:
        return self._now_ms / 1000

    @property
    def is_at_rest(self) -> bool:
        """Whether it stands, with nothing but stops on their way to the wheels."""
        commands = (self._target, self._ramped, *(sent[1:] for sent in self._sent))
        return not any(map(any, commands)) and abs(self.truth.speed) < 1e-3

    def step(self, speed: float, turn_rate: float, legs: Array = _NOBODY) -> None:
        """Send a command, in m/s and rad/s, and let one period pass, by the end of which `legs` are in place."""
        robot = self._config.robot
        speed = clip(speed, -robot.reverse_speed, robot.max_speed)
        self._sent.append((self.now + self.delay, speed, clip(turn_rate, -robot.max_turn, robot.max_turn)))
        reply = self._run([self._control() for _ in range(self._period_ms // self._step_ms)], legs)
        self._reckon(reply)
        self._read(reply)

    def _run(self, rates: list[tuple[float, float]], legs: Array) -> dict[str, Any]:
        return self._process.step([(*rates[0], *legs[:, [shapes.X, shapes.Y]].ravel().tolist()), *rates[1:]])

    def _control(self) -> tuple[float, float]:
        """The base's controller, for one physics step: the left and right wheels' rad/s."""
        robot, settings, dt = self._config.robot, self._settings, self._step_ms / 1000
        while self._sent and self._sent[0][0] < self.now + dt / 2:
            self._target = self._sent.popleft()[1:]
        self._now_ms += self._step_ms
        speed, turn_rate = self._ramped
        speed += clip(self._target[0] - speed, -robot.acceleration * dt, robot.acceleration * dt)
        turn_rate += clip(self._target[1] - turn_rate, -robot.turn_acceleration * dt, robot.turn_acceleration * dt)
        self._ramped, apart = (speed, turn_rate), turn_rate * settings.track * settings.track_factor / 2
        return (speed - apart) / settings.wheel_radius, (speed + apart) / settings.wheel_radius

    def _reckon(self, reply: dict[str, Any]) -> None:
        """Travel comes from the wheels. So does the heading, unless they skid: then it comes from a gyro."""
        settings, dt = self._settings, self._period_ms / 1000
        rolled = np.subtract(reply["wheel_angles"], self._last["wheel_angles"]) * self._radii
        rolling = np.multiply(reply["wheel_rates"], self._radii)
        if settings.wheels == 4:
            error = self._random.normal(self._gyro_bias, settings.gyro_error)
            turn, turn_rate = wrap(reply["pose"][2] - self._last["pose"][2]) + error * dt, reply["velocity"][2] + error
        else:
            turn, turn_rate = np.diff([rolled, rolling])[:, 0] / (settings.track * settings.track_factor)
        chord = rolled.mean() * np.sinc(turn / math.tau)
        x, y, heading = compose(self.odometry[1:4], (chord * math.cos(turn / 2), chord * math.sin(turn / 2), turn))
        self.odometry = Odometry(self.now, *map(float, (x, y, wrap(heading), rolling.mean(), turn_rate)))

    def _read(self, reply: dict[str, Any]) -> None:
        (x, y, heading), (east, north, turn_rate), self._last = reply["pose"], reply["velocity"], reply
        speed, sideways = to_frame(east, north, math.cos(heading), math.sin(heading))
        self.truth = Truth(x, y, heading, speed, sideways, turn_rate, reply["touched"])
        ranges = self._random.normal(reply["ranges"], self._noise)
        ranges[self._random.random(len(ranges)) < self._dropout] = np.inf
        first, second = self._angles[:2].tolist()
        self.scan = Scan(
            self.now, first, second - first, self._config.lidar.min_range, self._settings.max_range, ranges
        )

    def close(self) -> None:
        self._process.close()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
