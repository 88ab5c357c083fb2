"""`replay`'s verdict and `train --drives`, on tubs that are recorded in the simulator."""

import json

import numpy as np
import pytest
from PIL import Image

import trundle
from trundle.deploy.policy import load_policy
from trundle.deploy.replay import replay_tub
from trundle.deploy.verdict import agreement
from trundle.perception import adaptation
from trundle.perception.drives import fit_car, read_drives
from trundle.sensors.camera.features import FEATURES
from trundle.sensors.camera.perception import Perception
from trundle.tasks.lane.config import TASK

TRIM, FRAMES = 0.2, 450


@pytest.fixture(scope="module")
def drive():
    """Pictures and steering of pure pursuit, in a car that pulls to the right."""
    settings = {"observation": "geometry", "geometry_noise": 0, "track": "generated_track", "clutter": 1}
    simulator = TASK.simulate(TASK.configure(None, settings, {"car": {"steering_trim": TRIM}}), 1, split="validation")
    simulator.start()
    pictures, steering = [], []
    for _ in range(FRAMES):
        pictures.append(simulator.pictures(np.array([0]))[0])
        steering.append(float(np.clip(-2 * simulator.obs["geometry"][0, FEATURES.starts["aside_0.8"]] - TRIM, -1, 1)))
        simulator.step([[steering[-1], -0.1]])
    assert not simulator.outcome[0]
    return np.array(pictures), np.array(steering)


@pytest.fixture
def write(tmp_path):
    def write(pictures, steering, throttle=0.45):
        (tub := tmp_path / "tub").mkdir()
        for index, (picture, angle) in enumerate(zip(pictures, steering, strict=True)):
            Image.fromarray(picture).save(tub / f"{index}_cam.bmp")
            record = {"cam/image_array": f"{index}_cam.bmp", "user/angle": angle, "user/throttle": throttle}
            (tub / f"record_{index}.json").write_text(json.dumps(record))
        return tub

    return write


def test_agreement_sees_through_a_driver_s_taps():
    wanted = np.repeat([0.1, 0.5, 0.9, 0.3], 200)
    taps = (np.arange(800) % 10 < 10 * wanted - 0.5).astype(float)
    assert np.corrcoef(wanted, taps)[0, 1] < 0.65 and agreement(wanted, taps) > 0.99
    assert agreement(-wanted, np.r_[np.nan, taps[1:]]) < -0.99
    assert agreement(np.ones(800), taps) is None and agreement(wanted[:5], taps[:5]) is None


def test_a_good_drive_is_ready_and_its_worst_frames_are_shown(cli, write, drive, tmp_path):
    pictures, steering = drive[0][:150].copy(), drive[1][:150]
    pictures[100] = 0
    summary = json.loads(
        cli("replay", "pretrained:lane", write(pictures, steering), "--json", "--out", tmp_path / "o.png").out
    )
    assert (summary["verdict"], summary["problems"], summary["track"]) == ("ready", [], "line")
    assert summary["worst_frames"][0] == 100 and 0.9 < summary["lane_found"] < 1 == summary["with_throttle"]
    assert summary["driver_change"] == pytest.approx(np.abs(np.diff(steering)).mean(), abs=1e-4)


def stared(pictures):
    return (pictures[:1] + np.random.default_rng(0).normal(0, 4, pictures.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda pictures, steering: (pictures[..., ::-1], steering), "Red and blue"),
        (lambda pictures, steering: (pictures[:, ::-1, ::-1], steering), "upside down"),
        (lambda pictures, steering: (pictures, -steering), "against the driver"),
        (lambda pictures, steering: (pictures[:3], steering[:3]), "too few frames"),
        (lambda pictures, steering: (pictures, 0 * steering), "no steering"),
        (lambda pictures, steering: (stared(pictures), steering), "standing car"),
    ],
)
def test_the_verdict_names_what_is_wrong(write, drive, spoil, words):
    summary = replay_tub("pretrained:lane", write(*spoil(drive[0][:120], drive[1][:120]))).summary()
    assert summary["verdict"] == "not ready" and words in summary["problems"][0]


@pytest.mark.parametrize("sign", [1, -1])
def test_sign_trim_and_throttle_come_from_the_tub(write, drive, sign):
    car = fit_car(read_drives([write(drive[0], sign * drive[1])]), Perception())
    assert (car.steering_sign, car.throttle) == (sign, (0.45, 0.45))
    assert car.steering_trim == pytest.approx(-sign * TRIM, abs=0.08)  # What the policies are trained to bear.


@pytest.mark.parametrize(
    ("spoil", "arguments", "words"),
    [
        (lambda pictures, steering: (pictures[:30], steering[:30]), ["lane"], "too few frames, 30 of the 400"),
        (lambda pictures, steering: (pictures, [None] * FRAMES), ["lane"], "no steering"),
        (lambda pictures, steering: (pictures[[0] * FRAMES], steering), ["lane"], "standing car"),
        (lambda pictures, steering: (pictures, steering, -0.3), ["lane"], "reversing"),
        (lambda pictures, steering: (pictures[:1], steering[:1]), ["navigate"], "Only lane"),
        (lambda pictures, steering: (pictures[:1], steering[:1]), ["--config", "lane-pixels"], "pixels"),
    ],
)
def test_a_tub_that_teaches_nothing_is_refused_before_training(cli, write, drive, tmp_path, spoil, arguments, words):
    result = cli("train", *arguments, "--out", tmp_path / "run", "--drives", write(*spoil(*drive)))
    assert (result.code, words in result.err, (tmp_path / "run").exists()) == (2, True, False)


def test_a_run_with_drives_exports_the_adapted_network_and_the_car(write, drive, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "UPDATES", 4)
    small = {"steps": 512, "ppo": {"worlds": 16}, "validation": {"episodes": 0}, "report": {"episodes": 0}}
    run = trundle.train("lane", drives=write(drive[0], -drive[1]), out=tmp_path / "run", env={"pool": 16}, **small)
    policy, pictures = load_policy(run.policy), drive[0][::100]
    assert (policy.preset, policy.card.car.steering_sign, policy.settings["perception"]) == ("edges", -1, None)
    marking = policy.step({"image": pictures, "commands": np.zeros((5, 40))}, None, "perception/marking")[2]
    assert marking == pytest.approx(Perception(run.path / "adapted-perception.onnx").read(pictures).marking, abs=1e-6)
    assert not np.allclose(marking, Perception().read(pictures).marking, rtol=1e-3, atol=0)


def test_adapting_teaches_a_fixed_policy_the_driver_s_steering(write, drive, monkeypatch):
    import torch

    from trundle.perception import network
    from trundle.sensors.camera.config import Camera

    def act(geometry, commands):
        return torch.stack([-geometry[:, FEATURES.starts["aside_0.8"]], 0 * commands[:, 0]], dim=1)

    def error():
        with torch.no_grad():
            steering = act(learner(torch.from_numpy(drives.images[::10]))[2], torch.zeros(FRAMES // 10, 1))[:, 0]
        return np.abs(steering.numpy() - drive[1][::10] - TRIM).mean()

    monkeypatch.setattr(adaptation, "UPDATES", 40)
    drives, learner = read_drives([write(*drive)]), network.load(Perception().path)
    before = error()  # The policy steers half as hard as the driver.
    adaptation.adapt(learner, act, drives, fit_car(drives, Perception()), Camera(), ["line"], seed=0)
    assert error() < 0.75 * before
