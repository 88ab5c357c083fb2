"""The error that a user can mend."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Bad input. The message is one sentence that names the cause and the fix."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> UserError:
    """The error for a name that is not among `choices`: it suggests the nearest and lists them all."""
    choices, name = list(choices), str(name)[:200]
    if not choices:
        return UserError(f"Unknown {kind} '{name}'; there is none to choose from here, so leave it out.")
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f" (did you mean '{nearest[0]}'?)" if nearest else ""
    return UserError(f"Unknown {kind} '{name}'{hint}; choose from {', '.join(choices)}.")
