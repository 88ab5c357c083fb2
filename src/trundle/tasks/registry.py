"""Which tasks there are, and where each is defined. Nothing is imported until a task is asked for."""

import importlib.metadata
import pkgutil
import re
import traceback
from typing import Any

from trundle.core.errors import UserError
from trundle.core.garbage import uncollected

GROUP = "trundle.tasks"
"""The entry points by which other packages add tasks: `NAME = "module:TASK"`."""

_locations: dict[str, set[str]] = {}


def register(name: str, location: str) -> None:
    """`location` is "module:attribute" of a `Task`."""
    _locations.setdefault(name.lower(), set()).add(location)


def register_installed() -> None:
    for entry in sorted(importlib.metadata.entry_points(group=GROUP), key=lambda entry: entry.name):
        register(entry.name, entry.value)


def names() -> list[str]:
    return list(_locations)


def gym_id(name: str) -> str:
    """`trundle/TightParking-v0` for `tight-parking`."""
    words = re.split(r"[\W_]+", name)
    return f"trundle/{''.join(word.capitalize() for word in words)}-v0"


def load(name: str) -> Any:
    location, *others = sorted(_locations[name])
    if others:
        raise UserError(f"Two packages define the task {name} ({location} and {others[0]}); uninstall or rename one.")
    return resolve(name, location)


@uncollected()
def resolve(name: str, location: str) -> Any:
    """The part of task `name` that lies at "module:attribute"."""
    try:
        return pkgutil.resolve_name(location)
    except Exception as error:  # Importing another package's code can raise any error.
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f", in {place.filename} line {place.lineno}" if place.name == "<module>" else ""
        raise UserError(
            f"The task {name} cannot load {location} ({type(error).__name__}: {error}{where}); mend its package."
        ) from error
