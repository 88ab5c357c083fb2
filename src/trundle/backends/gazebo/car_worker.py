"""Steps one car. As with `worker`, Gazebo's own Python runs this file, with the world's file as its argument.

Each line on stdin is JSON: for each physics step, the two front wheels' angles and the four wheels' rates, in the
order of `JOINTS`. The answer is one line with the car's `pose`, its `velocity`, and the `picture` as base64 RGB.
"""

import base64
import queue
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

JOINTS = ("steer_left", "steer_right", "front_left", "front_right", "rear_left", "rear_right")
_PICTURE_WAIT_S = 120.0


class Session:
    def __init__(self, path: str) -> None:
        import gz.math  # Their types must be registered before gz.sim's.
        import gz.sim
        import gz.transport
        import sdformat  # noqa: F401
        from gz.msgs.image_pb2 import Image

        self._sim, self._pictures = gz.sim, queue.SimpleQueue[Any]()
        self._node = gz.transport.Node()
        self._node.subscribe(Image, "/camera", self._pictures.put)
        self._commands: Iterator[list[float]] = iter(())
        self._joints: list[Any] = []
        self._fixture = gz.sim.TestFixture(path)
        self._fixture.on_pre_update(self._before_step)
        self._fixture.finalize()

    def _before_step(self, info: Any, entities: Any) -> None:
        sim = self._sim
        if not self._joints:
            model = sim.Model(sim.World(sim.world_entity(entities)).model_by_name(entities, "car"))
            self._body = sim.Link(model.link_by_name(entities, "body"))
            self._body.enable_velocity_checks(entities, True)
            self._joints = [sim.Joint(model.joint_by_name(entities, name)) for name in JOINTS]
            for joint in self._joints[:2]:
                joint.enable_position_check(entities, True)
        self._entities, self._time, command = entities, info.sim_time.total_seconds(), next(self._commands)
        for index, (joint, value) in enumerate(zip(self._joints, command, strict=True)):
            if index < 2:  # The rate that gets halfway to the angle in this step.
                value = (value - (joint.position(entities) or [0.0])[0]) / (2 * info.dt.total_seconds())
            joint.set_velocity(entities, [value])

    def step(self, commands: list[list[float]]) -> dict[str, Any]:
        self._commands = iter(commands)
        self._fixture.server().run(True, len(commands), False)
        while True:  # Pictures come from another thread.
            picture = self._pictures.get(timeout=_PICTURE_WAIT_S)
            if picture.header.stamp.sec + 1e-9 * picture.header.stamp.nsec > self._time - 1e-4:
                break
        pose, velocity = self._body.world_pose(self._entities), self._body.world_linear_velocity(self._entities)
        return {
            "pose": [pose.x(), pose.y(), pose.yaw()],
            "velocity": [velocity.x(), velocity.y()],
            "picture": base64.b64encode(picture.data).decode(),
        }


if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).with_name("worker.py")))["serve"](Session)
