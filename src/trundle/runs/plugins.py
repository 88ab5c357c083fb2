"""Users' own code, which runs only when they name it: never from a config, a policy or a sweep file."""

import importlib
import runpy
import sys
from pathlib import Path

from trundle.core.errors import UserError


def load_plugin(name: str) -> None:
    """Run a `.py` file, or import a module."""
    if name.lower().endswith(".py"):
        if not Path(name).is_file():
            raise UserError(f"The plugin {name} does not exist; check the path.")
        runpy.run_path(name, run_name=Path(name).stem)
        return
    if not all(map(str.isidentifier, name.split("."))):
        raise UserError(f"The plugin '{name}' is neither a .py file nor a module's name; give one of those.")
    sys.path.append(str(Path.cwd()))
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f"The module {name} cannot be imported ({error}); install it, or name a .py file.") from None
