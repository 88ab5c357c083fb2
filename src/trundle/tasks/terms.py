"""Users' own reward terms. A config holds only their names, so loading one never runs code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trundle.core.errors import UserError
from trundle.core.portable import Array

Term = Callable[[Any], Any]

_terms: dict[str, Term] = {}


def reward_term(function: Term) -> Term:
    """Offer `function` as a reward term under its own name; `--env.terms.NAME WEIGHT` switches it on.

    It gets the batch's state after each step, as a read-only record array, and returns one number a world.
    """
    _terms[function.__name__] = function
    return function


def find_term(name: str) -> Term:
    if name not in _terms:
        raise UserError(
            f"The reward term '{name}' is not defined; pass --plugin with the Python file that marks it "
            "with @trundle.reward_term."
        )
    return _terms[name]


def compute_term(term: Term, state: Array) -> Array:
    """(num_worlds,) values of a user's term, checked."""
    view = state.view(np.recarray)
    view.flags.writeable = False
    name = term.__name__
    try:
        values = np.asarray(term(view), dtype=np.float32)
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(
            f"The reward term '{name}' failed ({error}); the state has {', '.join(state.dtype.names or ())}."
        ) from error
    if values.shape != state.shape:
        raise UserError(
            f"The reward term '{name}' returned shape {values.shape}; return one number a world, {state.shape}."
        )
    if not np.isfinite(values).all():
        raise UserError(f"The reward term '{name}' returned NaN or infinity; make it finite in every state.")
    return values
