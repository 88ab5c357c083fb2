"""Lane and donkey settings that would have no effect are refused, and those that act are not."""

from pathlib import Path

import gymnasium
import pytest

from trundle.core.errors import UserError
from trundle.core.settings import flatten, is_within, nest, refuse_unused
from trundle.sensors.camera.features import FEATURES
from trundle.tasks.task import get_task

# A setting, a value, what leaves it idle, and what makes it act.
CASES = {
    "lane": [
        ("scale", 2, {}, {"track": "mine.csv"}),
        ("loops.length", [20, 30], {"track": "generated_track"}, {}),
        ("loops.sharp_radius", [0.8, 0.9], {}, {"loops.sharp_bends": 1}),
        ("cones.radius", 0.1, {}, {"roughen.cones": 2}),
        ("cones.blocking_within", 0.2, {"cones.count": 3, "cones.blocking": 0}, {"cones.count": 3}),
        ("weights.cone", -1, {}, {"cones.count": [0, 2]}),
        ("geometry_noise", 2, {}, {"observation": "geometry"}),
        ("hough.votes", 5, {"observation": "geometry"}, {"observation": "geometry", "detector": "hough"}),
        ("detector", "learned", {"reward": "donkey"}, {}),
        ("weights.crash", -5, {"reward": "donkey"}, {}),
        *((name, 0.5, {}, {"reward": "donkey"}) for name in ("max_cte", "lane_offset", "weights.donkey")),
    ],
    "donkey": [
        ("hough.votes", 5, {}, {"detector": "hough"}),
        ("perception", "mine.onnx", {"observation": "pixels", "detector": "hough"}, {"detector": "hough"}),
        ("detector", "hough", {"reward": "donkey"}, {}),
    ],
}


@pytest.mark.parametrize(
    ("task", "name", "value", "idle", "acting"), [(task, *case) for task in CASES for case in CASES[task]]
)
def test_a_setting_is_refused_only_where_it_is_idle(task, name, value, idle, acting):
    def check(others):
        given = nest({name: value, **others})
        refuse_unused(given, get_task(task).configure(None, given).unused())

    check(acting)
    with pytest.raises(UserError, match=f"{name} would have no effect"):
        check(idle)


@pytest.mark.parametrize("task", CASES)
def test_every_setting_at_once_is_still_a_config(task):
    """As a stored run or policy holds them."""
    config = get_task(task).configure()
    stored = config.model_dump(mode="json")
    assert get_task(task).configure(None, stored) == config
    assert all(any(is_within(name, group) for name in flatten(stored)) for group in config.unused())


def test_the_unity_environment_refuses_before_it_connects():
    with pytest.raises(UserError, match=r"hough\.votes would have no effect"):
        gymnasium.make("trundle/Donkey-v0", hough={"votes": 5})


@pytest.mark.parametrize("task", ["lane", "waypoints"])
def test_the_robot_settings_are_the_task_s_own(task):
    config = get_task(task).config
    assert set(config.robot_settings) <= config.model_fields.keys()


def test_the_manual_has_the_layout_s_table():
    assert FEATURES.table() in (Path(__file__).parents[2] / "docs" / "lane.md").read_text(encoding="utf-8")
