"""Steps one world. Gazebo's own Python runs this file, so it imports nothing of trundle's.

Its arguments are the world's file and the tyres' friction.

Each line on stdin is JSON: a [left, right] in rad/s for each physics step, ending on a step at which a scan is due.
A step's row may go on with the x and y of every leg, which is put there, or out of sight if they are over 1e8.
Each is answered by one line: the robot's `pose`, `velocity`, `wheel_angles` and `wheel_rates`, the `ranges`, and
whether it has `touched` a wall.
"""

import contextlib
import ctypes
import json
import os
import queue
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

NO_BINDINGS = 3
"""The exit status of a Python that has no Gazebo."""
_SCAN_WAIT_S = 120.0
_NEW_USERS, _NEW_NETWORK = 0x10000000, 0x40000000


def isolate() -> None:
    """Leave the network, where the system allows: Gazebo calls for peers by multicast. Needs a single thread."""
    import fcntl
    import socket
    import struct

    if sys.platform != "linux":
        return
    unshare = ctypes.CDLL(None).unshare
    if unshare(_NEW_NETWORK) == 0 or unshare(_NEW_USERS | _NEW_NETWORK) == 0:
        with socket.socket() as handle:
            fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP


class Session:
    def __init__(self, path: str, friction: str) -> None:
        import gz.math  # Their types must be registered before gz.sim's.
        import gz.sim
        import gz.transport
        import sdformat  # noqa: F401
        from gz.msgs.contacts_pb2 import Contacts
        from gz.msgs.laserscan_pb2 import LaserScan

        self._sim, self._scans, self._touched = gz.sim, queue.SimpleQueue[Any](), False
        self._node = gz.transport.Node()
        self._node.subscribe(LaserScan, "/scan", self._scans.put)
        self._node.subscribe(Contacts, "/touch", self._on_contacts)
        self._rates: Iterator[list[float]] = iter(())
        self._joints: list[Any] = []
        self._legs: dict[int, tuple[float, float]] = {}
        self._pose = gz.math.Pose3d
        self._fixture = gz.sim.TestFixture(path)
        self._fixture.on_pre_update(self._before_step)
        self._fixture.finalize()
        self.set_friction(float(friction))

    def set_friction(self, friction: float) -> None:
        """The wheel-slip system takes every tyre's to be 1, whatever the world says, until it is told otherwise."""
        from gz.msgs.double_pb2 import Double
        from gz.msgs.empty_pb2 import Empty
        from gz.msgs.parameter_declarations_pb2 import ParameterDeclarations
        from gz.msgs.parameter_error_pb2 import ParameterError
        from gz.msgs.parameter_pb2 import Parameter

        for declared in self._request("list_parameters", Empty(), ParameterDeclarations).parameter_declarations:
            if "friction_coefficient" in declared.name:
                parameter = Parameter(name=declared.name)
                parameter.value.Pack(Double(data=friction))
                if self._request("set_parameter", parameter, ParameterError).data:
                    raise RuntimeError(f"Gazebo refused to set {declared.name}.")

    def _request(self, service: str, message: Any, reply_type: type) -> Any:
        answered, reply = self._node.request(f"/world/trundle/{service}", message, type(message), reply_type, 10_000)
        if not answered:
            raise RuntimeError(f"Gazebo did not answer {service}.")
        return reply

    def _on_contacts(self, message: Any) -> None:
        self._touched |= len(message.contact) > 0

    def _find_robot(self, entities: Any) -> None:
        sim = self._sim
        model = sim.Model(sim.World(sim.world_entity(entities)).model_by_name(entities, "robot"))
        self._body = sim.Link(model.link_by_name(entities, "body"))
        self._body.enable_velocity_checks(entities, True)
        names = ("left_0", "right_0", "left_1", "right_1")[: model.joint_count(entities)]
        self._joints = [sim.Joint(model.joint_by_name(entities, name)) for name in names]
        self._world = sim.World(sim.world_entity(entities))
        for joint in self._joints[:2]:
            joint.enable_position_check(entities, True)
            joint.enable_velocity_check(entities, True)

    def _before_step(self, info: Any, entities: Any) -> None:
        if not self._joints:
            self._find_robot(entities)
        self._entities, self._time, rates = entities, info.sim_time.total_seconds(), next(self._rates)
        for index, joint in enumerate(self._joints):  # A joint's command lasts for one step.
            joint.set_velocity(entities, [rates[index % 2]])
        for leg, (x, y) in enumerate(zip(rates[2::2], rates[3::2], strict=True)):
            if self._legs.get(leg, (1e9, 1e9)) != (x, y):
                self._legs[leg], place = (x, y), (x, y, 0.0) if x < 1e8 else (0.0, 0.0, -10.0)
                model = self._sim.Model(self._world.model_by_name(entities, f"leg_{leg}"))
                model.set_world_pose_cmd(entities, self._pose(*place, 0.0, 0.0, 0.0))

    def step(self, rates: list[list[float]]) -> dict[str, Any]:
        self._rates = iter(rates)
        self._fixture.server().run(True, len(rates), False)
        while True:  # Scans come from another thread.
            scan = self._scans.get(timeout=_SCAN_WAIT_S)
            if scan.header.stamp.sec + 1e-9 * scan.header.stamp.nsec > self._time - 1e-4:
                break
        entities, axle = self._entities, self._joints[:2]
        pose, linear = self._body.world_pose(entities), self._body.world_linear_velocity(entities)
        return {
            "pose": [pose.x(), pose.y(), pose.yaw()],
            "velocity": [linear.x(), linear.y(), self._body.world_angular_velocity(entities).z()],
            "wheel_angles": [joint.position(entities)[0] for joint in axle],
            "wheel_rates": [joint.velocity(entities)[0] for joint in axle],
            "ranges": list(scan.ranges),
            "touched": self._touched,
        }


def serve(open_session: Callable[..., Any]) -> None:
    """Answer each line of stdin with a step of the session that the program's arguments open."""
    try:
        isolate()
        replies = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # Gazebo prints to stdout.
        session = open_session(*sys.argv[1:])
        with contextlib.suppress(BrokenPipeError):
            for line in sys.stdin:
                print(json.dumps(session.step(json.loads(line))), file=replies, flush=True)
    except BaseException as error:
        traceback.print_exc()
        os._exit(NO_BINDINGS if isinstance(error, ImportError) else 1)
    os._exit(0)  # Gazebo's threads can abort a normal exit.


if __name__ == "__main__":
    serve(Session)
