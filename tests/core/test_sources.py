"""The kernels' cache follows edits in any package."""

import os
import subprocess
import sys

import pytest

from trundle.core.sources import digest


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize("folder", ["project", "site-packages"])
@pytest.mark.parametrize(
    ("line", "noticed"),
    [
        ("from mine.parts.leaf import GAIN", True),
        ("from mine.parts import leaf", True),
        ("import mine.parts.leaf as leaf", True),
        ("from .parts.leaf import GAIN", True),
        ("from . import middle", True),
        ("from mine.again import GAIN", True),
        ("try:\n    from .parts import leaf\nexcept ImportError:\n    pass", True),
        ("if TYPE_CHECKING:\n    from .parts import leaf", False),
        ("def draw():\n    from .parts import leaf", False),
        ("import math, numpy, absent.module", False),
    ],
)
def test_an_edit_counts_if_a_kernel_can_reach_it(tmp_path, monkeypatch, folder, line, noticed):
    monkeypatch.syspath_prepend(root := tmp_path / folder)
    files = {"__init__.py": "", "kernels.py": line, "parts/leaf.py": "GAIN = 1"}
    files |= {"middle.py": "from .parts.leaf import *", "again/__init__.py": "from ..parts.leaf import GAIN"}
    write(root / "mine", files)
    before = digest(root / "mine/kernels.py")
    write(root / "mine", {"parts/leaf.py": "GAIN = 2"})
    assert (digest(root / "mine/kernels.py") != before) == noticed


def test_installing_a_library_again_counts(tmp_path, monkeypatch):
    write(tmp_path, {"site-packages/library/__init__.py": "", "kernels.py": "from library import GAIN"})
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    before = digest(tmp_path / "kernels.py")
    os.utime(tmp_path / "site-packages/library/__init__.py", (0, 0))
    assert digest(tmp_path / "kernels.py") != before


def test_a_cached_kernel_follows_its_callee_in_a_module_beside_it(tmp_path):
    def run(gain):
        callee = f"from trundle.core.jit import device\n@device\ndef scale(x): return {gain} * x"
        script = "from trundle.core.jit import kernel\nfrom callee import scale\n@kernel\ndef f(x): return scale(x)\n"
        write(tmp_path, {"callee.py": callee})
        if not (tmp_path / "script.py").exists():
            write(tmp_path, {"script.py": script + "print(f(1), len(f.stats.cache_hits))"})
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", tmp_path / "script.py"], env=environment).split()

    assert [run(2), run(3), run(3)] == [[b"2", b"0"], [b"3", b"0"], [b"3", b"1"]]
