"""A stand-in for the Unity Donkey simulator: its wire protocol, quirks included, over the `lane` task.

`python -m trundle.evaluate.stand_in --port 9091` serves it on the loopback address.
"""

import argparse
import base64
import contextlib
import io
import json
import select
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from PIL import Image

from trundle.backends.unity.client import UNITS_PER_M
from trundle.tasks.lane.controls import STEP_S
from trundle.tasks.task import get_task

SCENES = {"generated_track": "generated_track", "generated_road": "random"}
_SEGMENT_M = 0.25
_ORIGIN_HEIGHT_M, _WHEEL_M = 0.07, 2 * np.pi * 0.04  # The second is a wheel's circumference.
_WHEELS = "front_left", "front_right", "rear_left", "rear_right"
_CONFIGS = "car_config", "cam_config", "cam_config_b", "lidar_config", "racer_info"  # Taken, to no effect.
_KEEP_ALIVE_S = 3.0
_STALE_FRAMES = 3


class LaneCar:
    """One world of the `lane` task that never ends. As in Unity, the car starts in the right lane."""

    def __init__(self, scene: str) -> None:
        task = get_task("lane")
        start = {"along": 0.0, "offset": 0.25, "askew_deg": 0.0}
        config = task.configure(None, {"track": SCENES[scene], "looks": "plain", "start": start})
        self._world = task.simulate(config, 1, split="test")
        self._world.start()
        while self._world.state[0].offset > 0:
            self._world.start()
        self._episode = int(self._world.episode[0])
        self.reset()

    def reset(self) -> None:
        self._world.start(first_episode=self._episode)
        self._rolled_m = 0.0

    def step(self, steering: float, throttle: float, brake: float) -> dict[str, Any]:
        """Telemetry fields after 0.05 s, with `image` as an array."""
        self._world.outcome[0] = 0
        speed, heading = float(self._world.state.speed[0]), float(self._world.state.heading[0])
        self._world.state.speed *= 1.0 - 0.5 * brake
        self._world.step(np.array([[steering, 2.0 * throttle * (1.0 - brake) - 1.0]]))
        car = self._world.state[0]
        nodes = round(car.lap / _SEGMENT_M)
        self._rolled_m += car.speed * STEP_S
        # Unity's axes are x right, y up and z forward, and its yaw grows to the right.
        vectors = {
            "pos": (-car.y, _ORIGIN_HEIGHT_M, car.x),
            "vel": (0.0, 0.0, car.speed),
            "accel": (0.0, 0.0, (car.speed - speed) / STEP_S),
            "gyro": (0.0, (heading - car.heading) / STEP_S, 0.0),
        }
        return {
            **{f"{name}_{axis}": value for name in vectors for axis, value in zip("xyz", vectors[name], strict=True)},
            **{f"{wheel}_odom": self._rolled_m / _WHEEL_M for wheel in _WHEELS},
            "image": self._world.obs["image"][0],
            "speed": car.speed,
            "roll": 0.0,
            "pitch": 0.0,
            "yaw": -np.degrees(car.heading) % 360,
            "cte": car.cte * UNITS_PER_M,
            "activeNode": int(car.progress / car.lap * nodes) % nodes,
            "totalNodes": nodes,
            "hit": "cone" if car.hit else "none",
        }


class StandIn(socketserver.ThreadingTCPServer):
    """Serves from a thread inside `with`. Port 0 takes a free one, which `port` then tells.

    With `lockstep`, which Unity lacks, a moving car waits for each command, whatever the load.
    """

    allow_reuse_address = True

    def __init__(
        self,
        port: int = 0,
        make_car: Callable[[str], LaneCar] = LaneCar,
        decimal_comma: bool = False,
        lockstep: bool = False,
    ) -> None:
        make_car("generated_track").step(0.0, 0.0, 1.0)  # Compile before anyone waits for a frame.
        super().__init__(("127.0.0.1", port), _Connection)
        self.port: int = self.server_address[1]
        self.make_car, self.decimal_comma, self.lockstep = make_car, decimal_comma, lockstep
        self.scene: str | None = None
        self.visit = 0
        """Counts changes of scene, each of which removes every car."""
        self.executed: list[dict[str, str]] = []
        self.dropped: list[bytes] = []
        """What Unity would have ignored without a word."""
        self.silent = False
        """Set it to have the server hang."""
        self.stopping = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stopping.set()
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    server: StandIn

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._car: LaneCar | None = None
        self._pending = b""
        self._heard = self._due = time.monotonic()
        with contextlib.suppress(OSError):
            if self.server.scene is None:
                self._send(msg_type="scene_selection_ready", loaded="1")
            else:
                self._spawn(self.server.scene)
            while not self.server.stopping.is_set() and self._listen():
                self._tick()

    def _listen(self) -> bool:
        wait = min(max(self._due - time.monotonic(), 0.0), STEP_S)
        if not select.select([self.request], [], [], wait)[0]:
            return True
        if not (data := self.request.recv(1 << 16)):
            return False
        self._heard = time.monotonic()
        # Unity cuts its input at every `{`, and takes a piece only if it ends with `}`.
        pieces = [b"{" + piece for piece in (self._pending + data).split(b"{")[1:]]
        self._pending = pieces.pop()[: 1 << 16] if pieces and b"}" not in pieces[-1] else b""
        for piece in pieces:
            try:
                message = json.loads(piece)
                if not piece.endswith(b"}") or not all(isinstance(value, str) for value in message.values()):
                    raise ValueError
                self._execute(message)
                self.server.executed.append(message)
            except (ValueError, KeyError):
                self.server.dropped.append(piece)
        return True

    def _execute(self, message: dict[str, str]) -> None:
        kind, server = message["msg_type"], self.server
        if kind == "get_protocol_version":
            self._send(msg_type="protocol_version", version="2")
        elif kind == "get_scene_names" and server.scene is None:
            self._send(msg_type="scene_names", scene_names=list(SCENES))
        elif kind == "load_scene" and server.scene is None and message["scene_name"] in SCENES:
            server.scene = message["scene_name"]
            self._spawn(server.scene)
        elif kind == "exit_scene" and self._car:
            server.scene, server.visit, self._car = None, server.visit + 1, None
        elif kind == "control" and self._car:
            wanted = [float(message[name]) for name in ("steering", "throttle", "brake")]
            self._controls = np.clip(wanted, (-1, -1, 0), 1).tolist()
            if server.lockstep:
                self._due = time.monotonic()
        elif kind == "reset_car" and self._car:
            self._car.reset()
            self._controls, self._stale = [0.0, 0.0, 1.0], _STALE_FRAMES
        elif kind not in _CONFIGS:
            raise ValueError

    def _spawn(self, scene: str) -> None:
        self._car, self._visit = self.server.make_car(scene), self.server.visit
        self._controls, self._stale, self._time = [0.0, 0.0, 1.0], 0, 0.0
        self._telemetry: dict[str, Any] = {}
        self._due = time.monotonic()
        self._send(msg_type="car_loaded")

    def _tick(self) -> None:
        now = time.monotonic()
        if now - self._heard > _KEEP_ALIVE_S:
            self._heard = now
            self._send()
        if now < self._due:
            return
        self._due = max(self._due + STEP_S, now)
        if not self._car or self._visit != self.server.visit:
            return
        steering, throttle, brake = self._controls
        if self.server.lockstep and not brake:
            self._due = float("inf")
        self._time += STEP_S
        node = self._telemetry.get("activeNode", 0)
        if self._stale and self._telemetry:
            self._stale -= 1
        else:
            self._telemetry = self._car.step(steering, throttle, brake)
            jpeg = io.BytesIO()
            Image.fromarray(self._telemetry["image"]).save(jpeg, "JPEG")
            self._telemetry["image"] = base64.b64encode(jpeg.getvalue()).decode()
            if node - self._telemetry.get("activeNode", node) > self._telemetry.get("totalNodes", np.inf) / 2:
                self._send(msg_type="collision_with_starting_line", starting_line_index=0, timeStamp=self._time)
        self._send(msg_type="telemetry", steering_angle=steering, throttle=throttle, time=self._time, **self._telemetry)

    def _send(self, **fields: Any) -> None:
        def text(value: Any) -> str:
            if not isinstance(value, float):
                return json.dumps(value)
            if not np.isfinite(value):
                return '"NaN"'
            return f"{value:.7G}".replace(".", "," if self.server.decimal_comma else ".")

        line = ("{" + ",".join(f'"{key}":{text(value)}' for key, value in fields.items()) + "}\n").encode()
        if not self.server.silent:
            self.request.sendall(line[: len(line) // 2])  # Objects straddle packets.
            self.request.sendall(line[len(line) // 2 :])


def main() -> None:
    parser = argparse.ArgumentParser(description="A stand-in for the Unity Donkey simulator, on 127.0.0.1.")
    parser.add_argument("--port", type=int, default=9091, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--decimal-comma", action="store_true", help="write numbers as a German host does")
    args = parser.parse_args()
    try:
        server = StandIn(args.port, decimal_comma=args.decimal_comma)
    except (OSError, OverflowError) as error:
        parser.error(f"cannot listen on port {args.port} ({error}); choose another")
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Listening on 127.0.0.1:{server.port}", flush=True)
        server.stopping.wait()
