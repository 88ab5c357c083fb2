"""Replay buffers against a plain list of the same transitions."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

from trundle.core.errors import UserError
from trundle.learn.sac.replay import PrioritisedReplay, Replay

NUMBER = Box(-np.inf, np.inf, (1,))


def fill(replay, steps, seed=0, ending=0.2):
    """Every observation is a different number. Returns each one's (reward, next, terminated, truncated)."""
    rng, worlds = np.random.default_rng(seed), replay.worlds
    obs, log = np.arange(1.0, worlds + 1), {}
    for _ in range(steps):
        after, reward = obs.max() + 1 + np.arange(worlds), rng.integers(10, size=worlds)
        terminated, truncated = rng.random((2, worlds)) < ending
        replay.add({"observation": obs[:, None]}, -obs[:, None], reward, {"observation": after[:, None]}, terminated)
        log |= dict(zip(obs, zip(reward, after, terminated, truncated, strict=True), strict=True))
        obs = np.where(terminated | truncated, after + worlds, after)
    return log


@given(
    kind=st.sampled_from([Replay, PrioritisedReplay]),
    worlds=st.integers(1, 4),
    capacity=st.integers(1, 90),
    steps=st.integers(1, 60),
    ahead=st.integers(1, 4),
)
def test_a_batch_holds_what_happened_across_endings_and_wrap_round(kind, worlds, capacity, steps, ahead):
    replay = kind(NUMBER, 1, capacity, worlds)
    log = fill(replay, steps, seed=capacity)
    batch = replay.batch(*replay.draw(40, np.random.default_rng(0)), gamma=0.5, steps=ahead)
    for row, first in enumerate(batch.obs["observation"][:, 0]):
        obs, total, discount = first, 0.0, 1.0
        for _ in range(ahead):
            reward, obs, terminated, truncated = log[obs]
            total, discount = total + discount * reward, 0.0 if terminated else discount / 2
            if terminated or truncated or obs not in log:
                break
        assert (batch.action[row, 0], batch.reward[row], batch.discount[row]) == (-first, total, discount)
        assert terminated or batch.next_obs["observation"][row, 0] == obs


def test_a_full_buffer_holds_the_newest_transitions():
    replay = Replay(NUMBER, 1, capacity=20, worlds=2)
    log = fill(replay, 35, ending=0)
    drawn = replay.batch(*replay.draw(1000, np.random.default_rng(0)), gamma=1).obs["observation"]
    assert len(replay) == 20
    assert set(drawn[:, 0]) == set(sorted(log)[-20:])


def test_priorities_decide_the_draws_and_the_weights():
    replay = PrioritisedReplay(NUMBER, 1, capacity=5000, exponent=0.5)  # A tree of three levels.
    fill(replay, 4500, ending=0)
    replay.prioritise(np.arange(4500), np.zeros(4500))
    replay.prioritise(np.array([7, 4400]), np.array([15.0**2, 45.0**2]))
    slots, weights = replay.draw(10_000, np.random.default_rng(0), correction=0.5)
    total = 4498 * 0.01 + 15 + 45
    # Draws are stratified, so a count is off by less than one at each end.
    assert [(slots == 7).sum(), (slots == 4400).sum()] == pytest.approx([15e4 / total, 45e4 / total], abs=2)
    assert weights.max() == 1
    assert weights[slots == 4400] == pytest.approx((0.01 / 45) ** 0.5, rel=1e-3)


def test_a_new_transition_enters_at_the_greatest_priority():
    replay = PrioritisedReplay(NUMBER, 1, capacity=10, exponent=1)
    fill(replay, 2, ending=0)
    replay.prioritise(np.array([0, 1]), np.array([2.0, 4.0]))
    replay.add({"observation": [[3.0]]}, [[0.0]], [0.0], {"observation": [[4.0]]}, [False])
    assert np.bincount(replay.draw(1000, np.random.default_rng(0))[0]) == pytest.approx([200, 400, 400], abs=2)


@pytest.mark.parametrize("kind", [Replay, PrioritisedReplay])
@pytest.mark.parametrize("space", [Box(-1, 1, (3,)), Box(0, 1, (4, 128)), Box(0, 255, (8, 8, 3), np.uint8)])
def test_memory_is_within_a_fifth_of_one_copy_of_each_transition(kind, space):
    assert kind(space, 1, 100_000, worlds=16).nbytes <= 1.2 * 100_000 * (space.sample().nbytes + 4 + 4 + 1)


def test_a_buffer_larger_than_memory_is_refused():
    with pytest.raises(UserError, match=r"replay buffer needs .* GB.*sac\.capacity"):
        Replay(NUMBER, 1, capacity=10**14)
