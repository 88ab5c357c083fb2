from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


KERNELS = {
    "follow": ("follow", "test_cli"),
    "navigate": ("navigate", "occupancy", "shapes", "dwa", "mppi", "crowds", "ros2"),
    "lane": ("lane", "donkey", "camera", "detect"),
    "waypoints": ("waypoints", "compat", "runs/"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep a task's tests in one process, so that two do not compile its kernels at once."""
    for item in items:
        groups = (task for task, words in KERNELS.items() if any(word in item.nodeid for word in words))
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(next(groups, item.path.stem)))


@pytest.fixture(scope="session")
def shared_data():
    """Test material that is kept beside the checkout and is no part of it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the `trundle` command in this process."""
    from trundle.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code or 0, out=out, err=err)

    return run
