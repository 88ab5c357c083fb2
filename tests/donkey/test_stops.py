"""The part stops when it is blind or off its track, and leaves other parts' stops alone."""

import itertools
import logging
import math

import numpy as np
import pytest

from trundle.backends.unity.stand_in import LaneCar
from trundle.deploy.donkey import DonkeyPilot
from trundle.deploy.replay import replay_tub
from trundle.formats.pictures import FRAME_SHAPE, read_picture
from trundle.tasks.lane.config import TASK

SECOND = 20
POLICIES = ["pretrained:lane", "pretrained:lane-hard", "baseline:learned"]


@pytest.fixture(scope="module")
def road():
    return LaneCar("generated_track").step(0.0, 0.0, 1.0)["image"].copy()


def live(picture, noise=2.0):
    """A camera that stares at one scene."""
    rng = np.random.default_rng(0)
    while True:
        yield (picture + rng.normal(0, noise, FRAME_SHAPE)).clip(0, 255).astype(np.uint8)


def throttles(pilot, *phases):
    """Each phase is a camera and a number of frames."""
    frames = itertools.chain.from_iterable(itertools.islice(*phase) for phase in phases)
    return np.array([pilot.step(frame, index / SECOND)[1] for index, frame in enumerate(frames)])


def covered():
    rows, columns = np.mgrid[-1:1:120j, -1:1:160j]
    return live(np.exp(-(rows**2 + columns**2))[..., None] * (70, 15, 10))


FAULTS = {
    "frozen": (itertools.repeat, "frozen picture"),
    "frozen, in fresh arrays": (lambda road: live(road, noise=0), "frozen picture"),
    "three stale buffers": (lambda road: itertools.cycle(itertools.islice(live(road, 3), 3)), "frozen picture"),
    "frozen between gaps": (lambda road: itertools.cycle([road, road, road, road, None]), "no picture"),
    "black": (lambda road: live(0, noise=0), "blank picture"),
    "white": (lambda road: live(255, noise=0), "blank picture"),
    "covered": (lambda road: covered(), "blank picture"),
    "dim noise": (lambda road: live(12, noise=10), "noisy picture"),
    "bright noise": (lambda road: live(235, noise=20), "noisy picture"),
    "static": (lambda road: live(128, noise=90), "noisy picture"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("policy", "lost_s"), [(POLICIES[0], math.inf), (POLICIES[1], 1.0), (POLICIES[2], 1.0)])
def test_a_faulty_camera_stops_the_car_within_a_second(road, policy, lost_s, fault):
    camera, reason = FAULTS[fault]
    pilot = DonkeyPilot(policy, lost_s)
    sent = throttles(pilot, (live(road), 3), (camera(road), SECOND + 10))
    assert sent[:3].all() and not sent[3 + SECOND - 1 :].any()
    assert pilot.stopped == reason
    assert pilot.step(next(live(road, 4)), len(sent) / SECOND)[1] > 0


def test_repeats_in_one_reused_array_are_normal(road):
    def camera():
        buffer = road.copy()
        for frame in live(road):
            buffer[:] = frame
            yield from [buffer] * 3

    sent = throttles(DonkeyPilot(), (camera(), 2 * SECOND))
    assert sent.min() > 0 and sent.max() <= 0.5


def test_a_floor_with_pale_joints_is_no_track(road):
    rows, columns = np.mgrid[:120, :160]
    joints = ((columns - 80) / (rows + 1) + 0.02) % 0.9 < 0.05
    floor = np.where(joints[..., None], (200, 178, 140), (150, 130, 95))
    pilot = DonkeyPilot()
    sent = throttles(pilot, (live(floor), 5), (live(road), 1), (live(floor), SECOND))
    assert (sent[:5].any(), sent[5] > 0, sent[-1], pilot.stopped) == (False, True, 0, "line lost")


def test_a_policy_stops_on_a_kind_of_track_that_it_does_not_know_and_says_so(road, caplog):
    simulator = TASK.simulate(TASK.configure(None, {"markings": "edges", "looks": "plain"}), 1, split="validation")
    simulator.start()
    pilot, edges = DonkeyPilot(), simulator.obs["image"][0]
    sent = throttles(pilot, (live(road), 3), (live(edges), SECOND))
    assert (sent[0] > 0, sent[-1], pilot.stopped) == (True, 0, "unknown track")
    assert "try pretrained:lane-edges" in caplog.text
    assert throttles(DonkeyPilot("pretrained:lane-edges"), (live(edges), SECOND), (live(road), SECOND)).all()


@pytest.mark.parametrize("policy", ["pretrained:lane", "pretrained:lane-edges"])
def test_real_floors_are_no_track(shared_data, policy):
    pilot, paths = DonkeyPilot(policy), list((shared_data / "drives" / "no_track").glob("*.jpg"))
    pictures = [read_picture(path)[:, ::way] for path in paths for way in (1, -1)]
    assert paths and not throttles(pilot, *((live(picture), 3) for picture in pictures)).any()


def test_a_real_track_is_driven(shared_data):
    throttle = replay_tub("pretrained:lane", shared_data / "drives" / "mat_yellow_dashes").policy[:, 1]
    assert (throttle > 0).mean() >= 0.9 and throttle.max() <= 0.5


def test_the_defaults_lap_a_noiseless_simulator_after_being_held():
    car, pilot = LaneCar("generated_track"), DonkeyPilot()
    frame = car.step(0.0, 0.0, 1.0)
    for step in range(2 * SECOND):
        assert pilot.step(frame["image"], step / SECOND, throttle=0)[1] == 0
    nodes = set()
    for step in range(2 * SECOND, 38 * SECOND):  # 27 m at the task's least speed.
        frame = car.step(*pilot.step(frame["image"], step / SECOND), 0.0)
        nodes.add(frame["activeNode"])
        assert abs(frame["cte"]) < 5 and not pilot.stopped
    assert len(nodes) == frame["totalNodes"]


@pytest.mark.parametrize("pilot_first", [True, False])
def test_another_part_s_stop_holds_and_ends_in_either_order(road, pilot_first):
    """As in donkeycar's loop, the parts share a channel, and the detector hands it back if it sees no sign."""
    pilot, channel, wheels = DonkeyPilot(), None, []
    orders = [0.0, 0.0, None, None, -0.5, -0.5, *[0] * SECOND, None, None]
    for index, (order, frame) in enumerate(zip(orders, live(road), strict=False)):
        for is_pilot in (pilot_first, not pilot_first):
            if is_pilot:
                channel = pilot.step(frame, index / SECOND, channel)[1]
            elif order is not None:
                channel = order
        wheels.append(channel)
    assert all(sent == order for sent, order in zip(wheels, orders, strict=True) if order is not None)
    assert wheels[3] > 0 and wheels[-1] > 0


def test_each_stop_is_logged_once_with_its_reason(road, caplog):
    with caplog.at_level(logging.WARNING):
        throttles(DonkeyPilot(), (itertools.repeat(None), 3), (live(road), 2), (itertools.repeat(road), SECOND))
    assert [message.split(": ")[1] for message in caplog.messages] == ["no picture.", "frozen picture."]
