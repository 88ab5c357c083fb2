"""`lane` with Gazebo's physics and camera. Tracks, rules, rewards, servo and ESC are the task's own."""

import base64
import logging
import math
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from trundle.backends.gazebo import car_worker
from trundle.backends.gazebo.process import Process
from trundle.backends.gazebo.track import PHYSICS_STEPS, WHEEL_RADIUS, half_track, write_track
from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.deploy.donkey import DonkeyPilot
from trundle.formats.pictures import FRAME_SHAPE
from trundle.tasks.lane.car import actuate
from trundle.tasks.lane.config import LaneConfig
from trundle.tasks.lane.controls import STEP_S, remember, to_command
from trundle.tasks.lane.simulator import LaneSimulator
from trundle.tasks.lane.state import Params
from trundle.tasks.simulator import RUNNING
from trundle.tasks.task import Driver, Split

_LOG = logging.getLogger("trundle.progress")


@kernel
def _wheels(cars: Array, commands: Array, packed: Array, speed: float, half_track: float, out: Array) -> float:
    """Fill `out` as `car_worker` takes it, for four driven wheels that steer about one point, and give their speed."""
    params: Params = packed[0]
    seconds, wheelbase = STEP_S / len(out), params.car.wheelbase
    for step in range(len(out)):
        angle, drive = actuate(cars[0], commands, seconds)
        speed += (params.car.top_speed * drive - speed) * params.car.acceleration / params.car.top_speed * seconds
        tangent = math.tan(angle)
        for side in range(2):
            forward = 1.0 + (2 * side - 1) * half_track * tangent / wheelbase
            out[step, side] = math.atan2(tangent, forward)
            out[step, 2 + side] = speed * math.hypot(tangent, forward) / WHEEL_RADIUS
            out[step, 4 + side] = speed * forward / WHEEL_RADIUS
    return speed


class GazeboLane(LaneSimulator):
    """One world at a time, each in a fresh Gazebo."""

    def __init__(self, config: LaneConfig, seed: int = 0, split: Split = "test") -> None:
        plain = {"observation": "pixels", "looks": "plain"}
        super().__init__(config.model_copy(update=plain), 1, seed, split)
        self._params["moves"] = False
        self._held = ExitStack()
        self._stopped: str | None = None
        self._picture = np.zeros(FRAME_SHAPE, np.uint8)

    def _start(self, worlds: Array, ids: Array, keys: Array) -> None:
        self.close()
        super()._start(worlds, ids, keys)
        car, course, appearance = self.state[0], self.courses[0], self.appearances[0]
        marking = "walls" if appearance["wall_height"] else "line" if appearance["line_width"] else "edges"
        folder = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="trundle-gazebo-")))
        road, cones = self.roads[course["road"], : course["points"]], course["cones"][: course["cone_count"]]
        start, rng = (car.x, car.y, car.heading), np.random.default_rng(keys[0])
        self._gazebo = Process(write_track(folder, self.config, road, cones, marking, start, rng), car_worker)
        self._held.callback(self._gazebo.close)
        self._wheel_speed = 0.0
        self._step_gazebo(np.zeros((2 * PHYSICS_STEPS, len(car_worker.JOINTS))))
        self._observe(worlds)

    def _step_gazebo(self, commands: Array) -> None:
        reply, car = self._gazebo.step(commands.tolist()), self.state[0]
        car.x, car.y, yaw = reply["pose"]
        car.heading += math.remainder(yaw - car.heading, math.tau)
        car.speed = math.hypot(*reply["velocity"])
        self._picture = np.frombuffer(base64.b64decode(reply["picture"]), np.uint8).reshape(FRAME_SHAPE)

    def _advance(self, actions: Array) -> None:
        commands, wheels = self.obs["commands"][0].copy(), np.zeros((PHYSICS_STEPS, len(car_worker.JOINTS)))
        remember(commands, *to_command(actions[0]))
        cars = np.asarray(self.state)
        self._wheel_speed = _wheels(cars, commands, self._params, self._wheel_speed, half_track(self.config), wheels)
        self._step_gazebo(wheels)
        super()._advance(actions)
        if self.outcome[0] != RUNNING:
            seconds = self.state["steps"][0] * STEP_S
            _LOG.info("Episode %d in Gazebo: %s after %.1f s", self.episode[0], self.outcome_name(0), seconds)

    def pictures(self, worlds: Array, out: Array | None = None) -> Array:
        if out is not None:
            out[0] = self._picture
        return self._picture[None]

    def driven_by(self, pilot: DonkeyPilot) -> Driver:
        """For one episode."""

        def drive(_: object) -> Array:
            steering, throttle = pilot.step(self.obs["image"][0], self.state["steps"][0] * STEP_S)
            self._stopped = pilot.stopped
            return np.array([[steering, 2 * throttle - 1]], np.float32)

        return drive

    def explain(self, world: int) -> str:
        return self._stopped or super().explain(world)

    def close(self) -> None:
        self._held.close()
