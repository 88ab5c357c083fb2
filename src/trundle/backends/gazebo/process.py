"""Finding Gazebo's Python, and running `worker` in it."""

import contextlib
import json
import os
import select
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from trundle.backends.gazebo import worker
from trundle.core.errors import UserError

VARIABLE = "TRUNDLE_GAZEBO"
_PACKAGES = "python=3.11 gz-sim=10 gz-math-python gz-msgs-python gz-transport-python sdformat-python"
_INSTALL = f"run `micromamba create -p DIR -c conda-forge {_PACKAGES}` and set {VARIABLE}=DIR."
_REPLY_WAIT_S = 300.0
_KEPT = ("PATH", "LANG", "TMPDIR")


def find_gazebo() -> Path:
    """The environment that holds Gazebo and its Python: the one named by `VARIABLE`, or that of `gz` on the PATH."""
    if named := os.environ.get(VARIABLE):
        prefix = Path(named).expanduser().absolute()
    elif program := shutil.which("gz"):
        prefix = Path(program).resolve().parents[1]
    else:
        raise UserError(f"Gazebo is not installed; {_INSTALL}")
    if not (prefix / "bin/python3").is_file():
        raise UserError(f"{prefix} holds no Python with Gazebo; {_INSTALL}")
    return prefix


def _environment(prefix: Path, folder: Path) -> dict[str, str]:
    """Little is inherited: our own PYTHONPATH, or a GZ_RELAY meant for another simulation, must not reach it."""
    return {name: os.environ[name] for name in _KEPT if name in os.environ} | {
        "GZ_IP": "127.0.0.1",
        "GZ_PARTITION": folder.name,  # Without a namespace, runs at the same time must not hear each other.
        "HOME": str(folder),  # For its logs.
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),  # Mesa's compiled shaders.
        "OGRE2_RESOURCE_PATH": str(prefix / "lib/OGRE-Next"),
        "EGL_PLATFORM": "surfaceless",
        "LIBGL_ALWAYS_SOFTWARE": "1",
        "LP_NUM_THREADS": "0",
    }


class Process:
    """Gazebo with one world loaded. Its log goes beside the world's file."""

    def __init__(self, world: Path, script: ModuleType, *arguments: float) -> None:
        self._prefix, self._log = find_gazebo(), world.with_name("gazebo.log")
        with self._log.open("w") as log:
            self._child = subprocess.Popen(
                [self._prefix / "bin/python3", "-I", str(script.__file__), world, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=world.parent,
                env=_environment(self._prefix, world.parent),
            )

    def step(self, rates: Sequence[Sequence[float]]) -> dict[str, Any]:
        """One physics step for each row of commands. The script describes them, and the answer."""
        assert self._child.stdin and self._child.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(rates), file=self._child.stdin, flush=True)
        if select.select([self._child.stdout], [], [], _REPLY_WAIT_S)[0] and (line := self._child.stdout.readline()):
            return json.loads(line)
        self.close()
        if self._child.returncode == worker.NO_BINDINGS:
            raise UserError(f"{self._prefix} holds no Python with Gazebo; {_INSTALL}")
        said = " ".join(self._log.read_text(errors="replace").split())[-400:]
        raise UserError(
            f"Gazebo stopped answering (status {self._child.returncode}); check that Mesa's EGL (libegl-mesa0) is "
            f"installed. It said: {said or 'nothing'}"
        )

    def close(self) -> None:
        self._child.kill()
        with contextlib.suppress(BrokenPipeError), self._child:  # Closes the pipes, and waits.
            pass
