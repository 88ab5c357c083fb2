import numpy as np
import pytest
from PIL import Image

from trundle.tasks.navigate.config import TASK


@pytest.fixture
def started():
    """A batch of test worlds at their starts."""

    def start(preset="classic", worlds=1, split="test", **settings):
        simulator = TASK.simulate(TASK.configure(preset, settings), worlds, split=split)
        simulator.start()
        return simulator

    return start


@pytest.fixture
def save_map(tmp_path):
    """Save (rows, columns) grey levels, row 0 at the bottom, as a ROS map of 0.1 m cells."""

    def save(grey, origin=(0, 0, 0), free_thresh=0.196):
        Image.fromarray(np.asarray(grey, np.uint8)[::-1]).save(tmp_path / "map.png")
        keys = {"image": "map.png", "resolution": 0.1, "origin": list(origin), "negate": 0}
        keys |= {"occupied_thresh": 0.65, "free_thresh": free_thresh}
        (tmp_path / "map.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
        return tmp_path / "map.yaml"

    return save


@pytest.fixture
def rooms():
    """12 x 8 m: a wall at x = 6 with a door from y = 6 to 7, and a sealed room in the corner at the origin."""
    grey = np.full((80, 120), 254)
    grey[:60, 60] = grey[70:, 60] = grey[20, :21] = grey[:21, 20] = 0
    return grey
