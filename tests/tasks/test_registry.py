"""What must hold for every task and preset, just by its being registered."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import trundle
from trundle import UserError
from trundle.tasks.registry import gym_id, names
from trundle.tasks.task import get_task

TASKS = [name for name in names() if not get_task(name).external]
PRESETS = [(task, preset) for task in TASKS for preset in get_task(task).presets]


def flat(obs):
    parts = obs.values() if isinstance(obs, dict) else [obs]
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


def roll(env, steps, seed=0):
    random = np.random.default_rng(seed)
    results = [env.step(random.uniform(-1, 1, env.action_space.shape).astype(np.float32)) for _ in range(steps)]
    return np.array([np.column_stack([flat(obs), reward]) for obs, reward, *_ in results])


@pytest.mark.parametrize(("task", "preset"), PRESETS)
def test_check_env_gives_no_warning(task, preset):
    env = gymnasium.make(gym_id(task), preset=preset).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env)


@pytest.mark.parametrize(("task", "preset"), PRESETS)
def test_a_snapshot_brings_back_the_same_future(task, preset):
    env, other = (gymnasium.make_vec(gym_id(task), 4, preset=preset) for _ in range(2))
    obs, _ = env.reset(seed=1)
    assert obs in env.observation_space
    assert len(np.unique(flat(obs), axis=0)) > 1
    roll(env, 30)
    other.reset(seed=1)
    other.simulator.restore(env.simulator.snapshot())
    assert np.array_equal(roll(env, 60), roll(other, 60))


def test_a_snapshot_of_another_layout_keeps_only_the_count_of_episodes():
    env = gymnasium.make_vec("trundle/Waypoints-v0", 4)
    env.reset(seed=1)
    snapshot = env.simulator.snapshot() | {"counts": np.array([900, 70])}
    for other in (snapshot | {"length": np.zeros(9)}, {key: snapshot[key] for key in snapshot.keys() - {"length"}}):
        assert not env.simulator.restore(other)
        env.reset()
        assert env.simulator.episode.tolist() == [70, 71, 72, 73]


@pytest.mark.parametrize("task", TASKS)
def test_splits_and_seeds_have_other_worlds(task):
    found, starts = get_task(task), []
    for split, seed in (("train", 0), ("validation", 0), ("test", 0), ("test", 1)):
        simulator = found.simulate(found.configure(), 4, seed, split)
        simulator.start()
        starts.append(flat(simulator.obs).tobytes())
    assert len(set(starts)) == 4


@pytest.mark.parametrize("task", TASKS)
def test_bad_actions_and_settings_are_refused(task):
    env = gymnasium.make_vec(gym_id(task), 2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(env.action_space.sample())
    obs, _ = env.reset(seed=0)
    assert np.array_equal(flat(env.reset(options={"reset_mask": np.zeros(2, bool)})[0]), flat(obs))
    with pytest.raises(UserError, match="split 'val'"):
        gymnasium.make(gym_id(task), split="val")
    with pytest.raises(UserError, match="NaN or infinite"):
        env.step(np.full(env.action_space.shape, np.nan))
    with pytest.raises(UserError, match="did you mean 'weights'"):
        gymnasium.make(gym_id(task), wieghts={})


@pytest.mark.xdist_group("follow")
@pytest.mark.parametrize("sensors", ["full", "radar", "lidar", "rays"])
def test_no_entry_of_follows_observations_is_dead(sensors):
    env = gymnasium.make_vec("trundle/Follow-v0", 64, preset="field", sensors=sensors)
    env.reset(seed=0)
    seen = roll(env, 300)[..., :-1]
    assert (seen.std(axis=(0, 1)) > 0).all()
    assert all(row.astype(np.float32) in env.observation_space for row in seen)


@pytest.mark.xdist_group("follow")
def test_the_autoreset_modes():
    stand, ends = np.array([[-1, 0]], np.float32), {}
    for mode in ("NextStep", "SameStep"):
        env = gymnasium.make_vec("trundle/Follow-v0", 1, step_limit=2000, zone={"lost": 0.1}, autoreset_mode=mode)
        env.reset(seed=0)
        ends[mode] = env.step(stand), env.step(stand)
    (last, _, terminated, _, info), (first, reward, again, *_) = ends["NextStep"]
    assert (terminated[0], info["outcome"][0], reward[0], again[0]) == (True, "lost", 0, False)
    obs, *_, info = ends["SameStep"][0]
    assert np.array_equal(info["final_obs"][0], last[0])
    assert np.array_equal(obs, first)


@pytest.mark.xdist_group("follow")
def test_stable_baselines3_trains_on_the_batch():
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", trundle.make_sb3_env("follow", 8, zone={"lost": 0.9}), n_steps=64, n_epochs=1, seed=0)
    model.learn(1024)
    assert len(model.ep_info_buffer) > 0
    assert not any(model.ep_success_buffer)


@trundle.reward_term
def idling(state):
    return state.follower.speed < 0.01


@trundle.reward_term
def one_number(state):
    return 1.0


@trundle.reward_term
def not_a_number(state):
    return state.distance * np.nan


@pytest.mark.xdist_group("follow")
def test_a_users_reward_term():
    def reward(**terms):
        env = gymnasium.make_vec("trundle/Follow-v0", 2, terms=terms, weights={"table": 0})
        env.reset(seed=0)
        env.step([[-1, 0], [1, 0]])
        return env.step([[-1, 0], [1, 0]])[1].tolist()

    assert reward(idling=-2) == [-2, 0]
    mirrors = [gymnasium.make_vec("trundle/Follow-v0", 1, terms=own).metadata["mirror"] for own in ({}, {"idling": 1})]
    assert mirrors[0] and not mirrors[1]
    for name, cause in {"one_number": "shape", "not_a_number": "NaN", "absent": "--plugin"}.items():
        with pytest.raises(UserError, match=cause):
            reward(**{name: 1})
