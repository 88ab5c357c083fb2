"""The stand-in and the part, under the Donkey Car project's own code. `tests/donkey/clients` installs that."""

import importlib
import json
import math
import socket
import sys
import types
from pathlib import Path

import numpy as np
import pytest

from trundle.backends.unity.stand_in import LaneCar, StandIn
from trundle.deploy.donkey import DonkeyPilot

VECTORS = [f"{name}_{axis}" for name in ("pos", "vel", "accel", "gyro") for axis in "xyz"]
WHEELS = [f"{axle}_{side}_odom" for axle in ("front", "rear") for side in ("left", "right")]
FIELDS = {*VECTORS, *WHEELS, "image", "steering_angle", "throttle", "speed", "pitch", "yaw", "roll", "cte", "hit"}
FIELDS |= {"activeNode", "totalNodes", "time"}


@pytest.fixture(scope="module")
def telemetry():
    with StandIn() as server, socket.create_connection(("127.0.0.1", server.port), 30) as wire:
        wire.sendall(b'{"msg_type":"load_scene","scene_name":"generated_track"}')
        messages = map(json.loads, wire.makefile())
        return next(message for message in messages if message.get("msg_type") == "telemetry")


def test_telemetry_has_every_field_of_unity_s(telemetry):
    assert telemetry.keys() == FIELDS | {"msg_type"}


def test_gym_donkeycar_s_handler_reads_the_telemetry(telemetry, monkeypatch):
    package = pytest.importorskip("gym_donkeycar", reason="it needs gym-donkeycar")
    if package.__version__ != "1.0.13":
        pytest.skip("a later one is tested whole")
    envs = types.ModuleType("gym_donkeycar.envs")  # The real one imports the old gym.
    envs.__path__ = [str(Path(package.__file__).with_name("envs"))]
    monkeypatch.setitem(sys.modules, envs.__name__, envs)
    handler = importlib.import_module("gym_donkeycar.envs.donkey_sim").DonkeyUnitySimHandler(
        0, 0.05, 5.0, (120, 160, 3)
    )
    handler.on_recv_message(telemetry)
    picture, _, over, info = handler.observe()
    assert (picture.shape, over, info["pos"][0]) == ((120, 160, 3), False, pytest.approx(0.25, abs=0.01))


def test_the_rates_in_the_telemetry_add_up_to_its_states():
    car = LaneCar("generated_track")
    frames = [car.step(0.3, 0.5, 0.0) for _ in range(20)]
    total = {name: sum(frame[name] for frame in frames) / 20 for name in ("accel_z", "gyro_y", "vel_z")}
    assert total["accel_z"] == pytest.approx(frames[-1]["speed"])
    assert math.degrees(total["gyro_y"]) == pytest.approx(frames[-1]["yaw"], abs=0.5) and total["gyro_y"] > 0.1
    assert total["vel_z"] == pytest.approx(frames[-1]["rear_left_odom"] * 2 * math.pi * 0.04)


def test_gym_donkeycar_s_client_drives_the_stand_in():
    pytest.importorskip("gym_donkeycar.core.sim_client", reason="it needs gym-donkeycar from its repository")
    from gym_donkeycar.envs.donkey_sim import DonkeyUnitySimContoller

    settings = {"level": "generated_track", "max_cte": 8.0, "cam_resolution": (120, 160, 3), "log_level": 30}
    with StandIn() as server:
        client, pilot = DonkeyUnitySimContoller({"host": "127.0.0.1", "port": server.port, **settings}), DonkeyPilot()
        try:
            client.wait_until_loaded()
            client.reset()
            for _ in range(60):
                picture, _, over, info = client.observe()
                client.take_action(pilot.run(picture))
        finally:
            client.quit()
    assert not over and info["speed"] > 0.5 and info["pos"][2] > 1 and not server.dropped


def test_the_part_drives_and_stops_in_donkeycar_s_vehicle_loop():
    vehicle = pytest.importorskip("donkeycar.vehicle", reason="it needs donkeycar").Vehicle()

    class Car:
        """Camera and actuators. The camera goes dark after three seconds."""

        def __init__(self):
            self.car, self.frames, self.throttles = LaneCar("generated_track"), [], []

        def run(self, steering, throttle):
            self.throttles.append(throttle)
            self.frames.append(self.car.step(steering or 0.0, throttle or 0.0, 0.0))
            return self.frames[-1]["image"] * np.uint8(len(self.frames) <= 60), True

    car, channels = Car(), ["pilot/angle", "pilot/throttle"]
    vehicle.add(car, inputs=channels, outputs=["cam/image_array", "run_pilot"])
    vehicle.add(DonkeyPilot(), inputs=["cam/image_array", channels[1]], outputs=channels, run_condition="run_pilot")
    vehicle.start(rate_hz=20, max_loop_count=80)
    assert min(car.throttles[1:60]) > 0 == car.throttles[-1]
    assert abs(car.frames[59]["cte"] + 2) < 0.8  # From the right lane to within 0.1 m of the line.
