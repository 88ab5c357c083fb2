import sys
from collections import defaultdict

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

import trundle
from trundle.evaluate.video.movie import write_movie
from trundle.evaluate.video.screen import _wrap

ONE_SECOND = "--env.max_steps", 10, "--env.dt", 0.1
SHORT = "baseline:dwa", "--task", "navigate", *ONE_SECOND


@pytest.fixture
def pygame(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    return pytest.importorskip("pygame")


def test_a_gif_plays_in_real_time_and_holds_its_last_frame(cli, tmp_path):
    done = cli("watch", *SHORT, "--width", 321, "--out", tmp_path / "-é 1%d.GIF")
    assert done.code == 0 and "Episode 0: timeout" in done.out
    with Image.open(tmp_path / "-é 1%d.GIF") as gif:
        first, seconds = np.asarray(gif.convert("RGB")), 0.0
        for frame in range(gif.n_frames):
            gif.seek(frame)
            seconds += gif.info["duration"] / 1000
        assert gif.width == 320
        assert (np.asarray(gif.convert("RGB")) != first).any()
    assert seconds == pytest.approx(1 + 1.5, abs=0.4)


def test_an_mp4_holds_the_frames_that_went_in(tmp_path):
    colours = [(250, 0, 0), (0, 250, 0), (0, 0, 250)]
    write_movie(tmp_path / "a.mp4", (np.full((32, 48, 3), colour, np.uint8) for colour in colours), 5)
    facts, *frames = imageio_ffmpeg.read_frames(tmp_path / "a.mp4")
    assert (facts["size"], facts["fps"]) == ((48, 32), 5)
    np.testing.assert_allclose([list(frame[:3]) for frame in frames], colours, atol=6)


def test_a_narrow_readout_keeps_figures_with_their_units():
    for readout in ("leader 0.32 m/s   gap 5.2 m", "leader 0.32 m/s, gap 5.2 m"):
        assert _wrap(readout, 25)[1].split() == ["gap", "5.2", "m"]


def test_a_video_that_fails_leaves_the_old_file(tmp_path):
    def frames():
        yield np.zeros((8, 8, 3), np.uint8)
        raise trundle.UserError("stopped")

    (out := tmp_path / "a.mp4").write_text("old")
    with pytest.raises(trundle.UserError, match="stopped"):
        write_movie(out, frames(), 5)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(out, "old")]


def test_a_window_shows_an_episode_to_its_end(pygame):
    assert trundle.watch("baseline:dwa", task="navigate", speed=100, width=320, env={"max_steps": 3}) == "timeout"


@pytest.mark.parametrize(("key", "sign"), [("K_LEFT", 1), ("K_RIGHT", -1)])
def test_the_arrow_keys_drive(key, sign, pygame, cli, monkeypatch):
    from trundle.tasks.simulator import Simulator

    held, step, driven = {pygame.K_UP, getattr(pygame, key)}, Simulator.step, []

    def noting(simulator, actions):
        driven.append(np.array_equal(actions, [simulator.steer(1, sign)]))
        return step(simulator, actions)

    monkeypatch.setattr(pygame.key, "get_pressed", lambda: defaultdict(bool, dict.fromkeys(held, True)))
    monkeypatch.setattr(Simulator, "step", noting)
    assert cli("play", "navigate", "--speed", 100, "--width", 320, *ONE_SECOND).code == 0
    assert driven == [True] * 10


def test_the_other_keys(pygame, monkeypatch):
    keys, captions = iter([pygame.K_n, pygame.K_SPACE, pygame.K_r, pygame.K_ESCAPE]), []
    monkeypatch.setattr(pygame.event, "poll", lambda: pygame.event.Event(pygame.KEYDOWN, key=next(keys)))
    monkeypatch.setattr(pygame.display, "set_caption", captions.append)
    assert trundle.watch("baseline:pursuit", episode=4, width=320) == "running"
    assert [caption.split()[-1] for caption in captions] == ["4", "5", "5"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("watch baseline:pursuit --out a.avi", ".gif or .mp4"),
        ("watch baseline:pursuit --episode -1", "--episode cannot be -1"),
        ("watch baseline:pursuit --speed nan", "--speed cannot be nan"),
        ("watch baseline:pursuit --width 5", "--width cannot be 5"),
        ("watch absent.onnx", "does not exist"),
        ("play folow", "did you mean 'follow'"),
        ("play waypoints", "use `trundle watch`"),
    ],
)
def test_bad_input(arguments, words, cli, pygame):
    done = cli(*arguments.split())
    assert done.code == 2 and words in done.err


def test_no_pygame_is_a_message(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    done = cli("watch", *SHORT)
    assert done.code == 2 and "pip install pygame-ce" in done.err and "--out" in done.err
