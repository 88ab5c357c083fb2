"""A robot's install runs the pilots alone: it lacks most dependencies, and may be on Python 3.10."""

import sys

from trundle.core.errors import UserError


def incomplete(error: ImportError) -> UserError:
    """What to tell a user who asks such an install for more."""
    if sys.version_info < (3, 11):
        return UserError("On Python 3.10 trundle only runs pilots; use 3.11 or later to train, score or simulate.")
    return UserError(f"This needs more than a robot's install ({error}); install trundle without --no-deps.")
