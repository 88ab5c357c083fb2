import gymnasium
import numpy as np
import pytest

from trundle.backends.unity.client import Telemetry
from trundle.backends.unity.referee import Referee
from trundle.core.errors import UserError

FULL, HALF = np.array([0, 1], np.float32), np.zeros(2, np.float32)


@pytest.fixture
def make(server):
    made = []

    def make(**settings):
        settings = {"detector": "hough", "observation": "pixels", "settle_s": 0.3} | settings
        made.append(gymnasium.make("trundle/Donkey-v0", host="127.0.0.1", port=server.port, **settings))
        return made[-1]

    yield make
    for env in made:
        env.close()


def run(env, action):
    steps = [env.step(action)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(action))
    return steps


@pytest.mark.parametrize(("reward", "paid"), [("line", 2 + 1.5), ("donkey", (1 - 2 / 8) * 1.5)])
def test_a_lap_is_paid_from_the_picture_or_the_path(make, server, reward, paid):
    env = make(reward=reward)
    assert env.reset()[0] in env.observation_space
    obs, last, terminated, truncated, info = run(env, FULL)[-1]
    assert (last, terminated, truncated, info["is_success"]) == (paid, False, True, True)
    assert obs in env.observation_space and obs["commands"][:2].tolist() == [0, 1]
    assert server.dropped == []


@pytest.mark.parametrize(
    ("reward", "fields", "outcome", "paid"),
    [
        ("line", {"hit": "cone"}, "collision", -100),
        ("line", {"cte": 3.5}, "off_course", -100),
        ("donkey", {"cte": -8.5}, "off_course", -1),
    ],
)
def test_failures(make, car, reward, fields, outcome, paid):
    env = make(reward=reward)
    env.reset()
    car.fields = fields
    _, last, terminated, truncated, info = run(env, HALF)[-1]
    assert (last, terminated, truncated, info["outcome"]) == (paid, True, False, outcome)


def test_without_extended_telemetry_the_picture_ends_the_episode(make, car):
    car.fields, car.picture = {"cte": None}, np.zeros((120, 160, 3), np.uint8)
    env = make()
    env.reset()
    steps = run(env, HALF)
    assert (len(steps), steps[-1][4]["outcome"]) == (60, "off_course")
    with pytest.raises(UserError, match="extended telemetry"):
        make(reward="donkey").reset()


def test_spikes_pass_but_a_lasting_one_and_a_standstill_do_not():
    def verdicts(speed, cte):
        referee = Referee(None)
        return [referee.judge(Telemetry(None, speed, cte, None, 0, 0.0)) for _ in range(60)]

    assert verdicts(1.0, 40.0).index("off_course") == 10
    assert verdicts(0.0, 0.0).index("stalled") == 59
    assert not any(verdicts(1.0, 7.9))


def test_two_environments_take_turns_with_one_car(make, server):
    training, validation = make(scene="generated_track"), make(scene="generated_track", max_steps=2)
    training.reset()
    validation.reset()
    assert run(validation, HALF)[-1][4]["outcome"] == "timeout"
    assert training.step(HALF)[1:4] == (0, False, True)
    training.reset()
    assert not any(training.step(HALF)[2:4])
    assert [message["msg_type"] for message in server.executed].count("load_scene") == 1


def test_a_misspelt_setting(make):
    with pytest.raises(UserError, match="did you mean 'scene'"):
        make(scen="warehouse")
