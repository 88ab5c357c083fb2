import base64
import io
import json
import socket
import threading
import time

import numpy as np
import pytest
from PIL import Image

from trundle.backends.unity import wire as unity_wire
from trundle.backends.unity.client import UnityClient
from trundle.core.errors import UserError

HOST = "127.0.0.1"


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def telemetry(grey=0, **fields):
    png = io.BytesIO()
    Image.new("L", (64, 48), grey).save(png, "PNG")
    return json.dumps({"msg_type": "telemetry", "image": base64.b64encode(png.getvalue()).decode(), **fields})


@pytest.fixture
def scripted():
    """A client, and a function that sends it lines exactly as given."""
    with socket.create_server((HOST, 0)) as listener:
        peers = []

        def greet():
            peers.append(listener.accept()[0])
            peers[0].sendall(b'{"msg_type":"car_loaded"}\n')

        threading.Thread(target=greet).start()
        with UnityClient(HOST, listener.getsockname()[1]) as client, peers[0]:
            yield client, lambda *lines: peers[0].sendall("".join(lines).encode())


def test_commands_are_flat_strings_with_no_newline():
    assert unity_wire.encode("control", steering=-0.25, throttle=1e-9) == (
        b'{"msg_type":"control","steering":"-0.250000","throttle":"0.000000"}'
    )


def test_decimal_commas_are_mended_outside_strings_only():
    message = unity_wire.decode(b'{"speed":1,5,"hit":"a \\"1,2\\"","cte":-1,7E-06,"n":3,"x":"INFINITY"}\r')
    assert message == {"speed": 1.5, "hit": 'a "1,2"', "cte": -1.7e-6, "n": 3, "x": "INFINITY"}
    assert np.isnan([unity_wire.number(message, key) for key in ("x", "hit", "absent")]).all()


def test_the_newest_frame_comes_with_the_hit_of_a_skipped_one(scripted):
    client, send = scripted
    noise = ["{}", "[1]", "{cut", '{"msg_type":"DQ"}', '{"msg_type":[]}']
    last = telemetry(30, hit="none", speed=2.0) + "\n"
    send("\n".join([telemetry(10, hit="cone"), *noise, telemetry(20, hit="none"), last[:50]]))
    send(last[50:])
    eventually(lambda: (client._newest or {}).get("speed"))
    frame = client.next_frame()
    assert (frame.image.shape, frame.image[0, 0, 2], frame.hit, frame.speed) == ((120, 160, 3), 30, "cone", 2)
    assert np.isnan(frame.cte)
    send('{"msg_type":"telemetry","image":"broken"}\n')
    threading.Timer(0.05, send, [last]).start()
    assert client.next_frame().hit is None


def test_a_lap_is_two_crossings_of_one_line(scripted):
    client, send = scripted
    for index, laps in [(0, 0), (1, 0), (0, 1)]:
        send(
            f'{{"msg_type":"collision_with_starting_line","starting_line_index":{index}}}\n',
            telemetry(),
            "\n",
        )
        assert client.next_frame().laps == laps


def test_the_stand_in_drops_what_unity_drops(server):
    control = '{"msg_type":"control","steering":%s,"throttle":"0"%s}'
    bad = [control % ('"0"', ',"brake":"0"') + "\n", control % ("0", ',"brake":"0"'), control % ('"0"', "")]
    with socket.create_connection((HOST, server.port)) as peer:
        peer.sendall(b'{"msg_type":"load_scene","scene_')
        time.sleep(0.05)
        peer.sendall(('name":"generated_track"}' + "".join(bad)).encode())
        eventually(lambda: len(server.dropped) == 3)
    assert [message["msg_type"] for message in server.executed] == ["load_scene"]


def test_an_open_scene_is_joined_unless_another_is_asked_for(server):
    for asked, loaded, running in [
        (None, "generated_track", "generated_track"),
        ("Generated-Road", "generated_road", "generated_road"),
        (None, None, "generated_road"),
    ]:
        with UnityClient(HOST, server.port, asked) as client:
            assert (client.next_frame().cte, client.scene, server.scene) == (-2, loaded, running)
    assert server.dropped == []


def test_stale_frames_do_not_outlive_a_reset(server, car):
    with UnityClient(HOST, server.port) as client:
        car.fields = {"hit": "tree", "cte": 7.5}
        eventually(lambda: client.next_frame().hit)
        frame = client.reset()
    assert (frame.hit, frame.cte) == (None, -2)


def test_the_car_brakes_when_commands_stop(server):
    with UnityClient(HOST, server.port) as client:
        client.control(np.nan, 7.0)
        eventually(lambda: len(server.executed) == 5)
        assert [(m["steering"], m["throttle"], m["brake"]) for m in server.executed[3:]] == [
            ("0.000000", "1.000000", "0.000000"),
            ("0.000000", "0.000000", "1.000000"),
        ]


def test_an_unknown_scene_lists_the_choices(server):
    with pytest.raises(UserError, match="did you mean 'generated_track'"):
        UnityClient(HOST, server.port, "generated_trak")


def test_nothing_listening():
    with socket.socket() as held:
        held.bind((HOST, 0))
        with pytest.raises(UserError, match="No simulator answers"):
            UnityClient(HOST, held.getsockname()[1])


def test_a_server_that_never_greets(server):
    server.silent = True
    with pytest.raises(UserError, match=r"no greeting in 0\.2 s"):
        UnityClient(HOST, server.port, timeout_s=0.2)


@pytest.mark.parametrize(("fate", "message"), [("silent", "sent no picture"), ("dead", "closed the connection")])
def test_a_server_that_stops_mid_lap(server, fate, message):
    with UnityClient(HOST, server.port) as client, pytest.raises(UserError, match=message):
        client.next_frame()
        if fate == "silent":
            server.silent, client.timeout_s = True, 0.2
        else:
            server.stopping.set()
        for _ in range(1000):
            client.control(0, 0.5)
            client.next_frame()
