"""A TCP client for the Unity Donkey simulator. No call waits longer than its timeout."""

import contextlib
import math
import select
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from trundle.backends.unity.wire import MAX_MESSAGE_BYTES, Message, decode, encode, number, picture
from trundle.core.errors import UserError, unknown

DEFAULT_SCENE = "generated_track"
UNITS_PER_M = 8.0
DEAD_MAN_S = 0.5  # The simulator holds a command for ever, even while a learner pauses to update.
_PAUSE_S = 0.1  # Older builds parse each read as one object, so set-up messages are spaced out.
_HANDSHAKE = ("scene_selection_ready", "scene_names", "car_loaded")


class SimulatorLostError(UserError, ConnectionError):
    """The simulator has died or gone silent."""


@dataclass(frozen=True)
class Telemetry:
    """The newest frame, with the events of those skipped before it. A number that was not sent is NaN."""

    image: np.ndarray
    """(120, 160, 3) uint8 RGB."""
    speed: float
    """Forward, in m/s."""
    cte: float
    """Unity units to the right of the scene's path, which is not the yellow line."""
    hit: str | None
    """What the car has run into since the last frame that was read."""
    laps: int
    """Since the last reset."""
    time: float
    """Seconds on the simulator's clock."""


class _Laps:
    """Counts laps by progress along the path's nodes, or else by crossings of a starting line."""

    def __init__(self) -> None:
        self._node, self._progress = math.nan, 0.0
        self._crossings = Counter[float]()

    def cross(self, message: Message) -> None:
        self._crossings[np.nan_to_num(number(message, "starting_line_index"))] += 1

    def move(self, message: Message) -> None:
        node, nodes = number(message, "activeNode"), number(message, "totalNodes")
        if nodes > 0 and node >= 0:
            if self._node >= 0:
                self._progress += ((node - self._node) / nodes + 0.5) % 1 - 0.5
            self._node = node

    @property
    def count(self) -> int:
        if self._node >= 0:
            return max(0, int(self._progress + 1e-9))
        return max(self._crossings.values(), default=1) - 1


class UnityClient:
    """One car. With no `scene`, it joins the scene that is open, or else loads `generated_track`.

    A thread reads the socket all the time, so that a slow caller gets the newest frame and no backlog.
    """

    def __init__(self, host: str, port: int, scene: str | None = None, timeout_s: float = 6.0) -> None:
        if not 0 < port < 65536:
            raise UserError(f"The port cannot be {port}; give a number from 1 to 65535 (Unity uses 9091).")
        if not 0 < timeout_s <= 3600:
            raise UserError(f"The timeout cannot be {timeout_s}; give up to 3600 seconds, above zero.")
        self.address, self.timeout_s = f"{host}:{port}", timeout_s
        self.scene: str | None = None
        """The scene that this client loaded. The simulator does not say which one was already open."""
        try:
            self._socket = socket.create_connection((host, port), timeout_s)
        except (OSError, UnicodeError) as error:
            raise UserError(
                f"No simulator answers at {self.address} ({getattr(error, 'strerror', None) or error}); "
                "start the Donkey simulator, or check the host and port."
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._changed = threading.Condition()  # Guards every field below, and sending.
        self._replies: dict[str, Message] = {}
        self._newest: Message | None = None
        self._hit: str | None = None
        self._laps = _Laps()
        self._brake_at = math.inf
        self._failure: str | None = None
        self._reader = threading.Thread(target=self._read, name="trundle-unity", daemon=True)
        self._reader.start()
        try:
            self._enter(scene)
        except BaseException:
            self.close()
            raise

    def control(self, steering: float, throttle: float, brake: float = 0.0) -> None:
        """Steering is positive to the right. The car brakes if no command follows within half a second."""
        steering, throttle = np.nan_to_num([steering, throttle]).clip(-1.0, 1.0).tolist()
        with self._changed:
            self._brake_at = math.inf if brake else time.monotonic() + DEAD_MAN_S
            self._send("control", steering=steering, throttle=throttle, brake=brake)

    def brake(self) -> None:
        self.control(0.0, 0.0, 1.0)

    def next_frame(self) -> Telemetry:
        """The newest frame that has not been returned yet."""
        deadline = time.monotonic() + self.timeout_s
        while True:
            self._await(lambda: self._newest is not None, "sent no picture", deadline)
            with self._changed:
                message, self._newest = self._newest or {}, None
            if (image := picture(message)) is not None:
                break
        with self._changed:
            hit, self._hit, laps = self._hit, None, self._laps.count
        speed = number(message, "vel_z" if "vel_z" in message else "speed")
        return Telemetry(image, speed, number(message, "cte"), hit, laps, number(message, "time"))

    def reset(self, settle_s: float = 1.0) -> Telemetry:
        """Put the car back at the start, and return its first fresh frame."""
        self.brake()
        time.sleep(_PAUSE_S)
        self._send("reset_car")
        # There is no reply and no frame number: frames from before the reset can only be waited out.
        time.sleep(settle_s)
        with self._changed:
            self._newest, self._hit, self._laps = None, None, _Laps()
        return self.next_frame()

    def close(self) -> None:
        with contextlib.suppress(UserError):
            self.brake()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _enter(self, scene: str | None) -> None:
        self._await(lambda: bool(self._replies), "sent no greeting")
        if "car_loaded" in self._replies:
            if scene is None:
                return self.brake()
            self._send("exit_scene")
            time.sleep(_PAUSE_S)
        names = self._scene_names()
        wanted = (scene or DEFAULT_SCENE).strip().lower().replace("-", "_")
        # The server ignores an unknown name, so it is caught here.
        self.scene = next((name for name in names if name.lower().replace("-", "_") == wanted), None)
        if self.scene is None:
            raise unknown("scene", scene or DEFAULT_SCENE, names)
        with self._changed:
            self._replies.clear()
        self._send("load_scene", scene_name=self.scene)
        self._await(lambda: "car_loaded" in self._replies, f"has not loaded {self.scene}")
        with self._changed:
            self._newest = self._hit = None
        return self.brake()

    def _scene_names(self) -> list[str]:
        """Ask until the menu is up: it greets only those who connect to it."""
        deadline = time.monotonic() + self.timeout_s
        with self._changed:
            while "scene_names" not in self._replies and time.monotonic() < deadline:
                self._send("get_scene_names")
                self._changed.wait_for(lambda: "scene_names" in self._replies or self._failure, 0.5)
        self._await(lambda: "scene_names" in self._replies, "has not listed its scenes", deadline)
        names = self._replies["scene_names"].get("scene_names")
        return [str(name) for name in names] if isinstance(names, list) else []

    def _await(self, ready: Callable[[], bool], complaint: str, deadline: float | None = None) -> None:
        remaining = self.timeout_s if deadline is None else deadline - time.monotonic()
        with self._changed:
            if not self._changed.wait_for(lambda: ready() or self._failure, remaining):
                self._failure = f"{complaint} in {self.timeout_s:g} s"
            if not ready():
                raise self._error()

    def _error(self) -> UserError:
        return SimulatorLostError(
            f"The simulator at {self.address} {self._failure}; check that it is running, and start again."
        )

    def _send(self, kind: str, **fields: str | float) -> None:
        with self._changed:
            try:
                self._socket.sendall(encode(kind, **fields))
            except OSError:
                self._failure = self._failure or "closed the connection"
                raise self._error() from None

    def _read(self) -> None:
        pending, failure = bytearray(), "closed the connection"
        with contextlib.suppress(OSError, UserError):
            while True:
                with self._changed:
                    if time.monotonic() > self._brake_at:
                        self.brake()
                if not select.select([self._socket], [], [], _PAUSE_S)[0]:
                    continue
                if not (data := self._socket.recv(1 << 18)):
                    break
                pending += data
                if b"\n" in data:
                    *lines, pending = pending.split(b"\n")
                    self._receive([decode(bytes(line)) for line in lines])
                if len(pending) > MAX_MESSAGE_BYTES:
                    failure = f"sent a message of over {MAX_MESSAGE_BYTES >> 20} MB"
                    break
        with self._changed:
            self._failure = self._failure or failure
            self._changed.notify_all()

    def _receive(self, messages: list[Message]) -> None:
        with self._changed:
            for message in messages:
                kind = message.get("msg_type")
                if kind == "telemetry":
                    self._newest = message
                    self._laps.move(message)
                    if message.get("hit") not in ("none", None, ""):  # It is sent only once.
                        self._hit = str(message["hit"])
                elif kind == "collision_with_starting_line":
                    self._laps.cross(message)
                elif kind in _HANDSHAKE:
                    self._replies[kind] = message
            self._changed.notify_all()
