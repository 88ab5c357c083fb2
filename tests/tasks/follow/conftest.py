import pytest

from trundle.tasks.follow.given import Episode
from trundle.tasks.task import Suite, get_task

TASK = get_task("follow")


@pytest.fixture
def batch():
    """A started batch of generated worlds."""

    def make(worlds=32, preset=None, split="validation", seed=0, **settings):
        simulator = TASK.simulate(TASK.configure(preset, settings), worlds, seed, split)
        simulator.start()
        return simulator

    return make


@pytest.fixture
def scene():
    """One started world. By default the leader drives east along y = 10 at a steady 0.5 m/s, 10 frames a step."""

    def make(follower=(3, 10, 0), leader=(5, 10, 0), route=((12, 10),), boxes=(), speed=1.0, driving=None, **settings):
        episode = Episode(name="scene", boxes=boxes, leader=leader, follower=follower, route=route)
        config = TASK.configure(
            None, {"frames": (10, 10), "leader": driving or {"schedule": [(0, speed, speed)]}}, settings
        )
        simulator = TASK.simulate(config, 1, 0, "test", Suite(["scene"], [episode]))
        simulator.start()
        return simulator

    return make
