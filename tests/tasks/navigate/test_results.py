"""The shipped policies and the baseline, on a few generated test worlds each."""

import pytest

import trundle


@pytest.mark.parametrize(
    ("name", "episodes", "mark"),
    [("navigate", 500, 0.98), ("navigate-fields", 500, 0.9), ("turtlebot4", 40, 0.85), ("barn", 100, 0.85)],
)
def test_pretrained_policies_arrive(name, episodes, mark):
    assert trundle.score(f"pretrained:{name}", episodes=episodes).success_rate >= mark


@pytest.mark.parametrize(("preset", "mark"), [("classic", 0.7), ("turtlebot4", 0.7)])
def test_dwa_arrives_more_often_than_not(preset, mark):
    assert trundle.score("baseline:dwa", task="navigate", preset=preset, episodes=10).success_rate >= mark
