"""Several policies joined to the very same episodes."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trundle.core.errors import UserError
from trundle.core.settings import flatten, is_within, merge, nest
from trundle.deploy.policy import Policy
from trundle.evaluate.trial import Trial, assemble, is_baseline, refuse_unused_by_all

_SHOWN = 4
_ROUNDS = 3
"""Of taking over settings: some bring other defaults with them, as a map does."""


def prepare_alike(policies: Sequence[str | Path], **options: Any) -> list[Trial]:
    """A trial for each, in the world and on the robot of the first that is no baseline. `options` are `prepare`'s.

    A network keeps its own `observation_settings`, and a baseline its own `baseline_settings`.
    """
    first = next((index for index, policy in enumerate(policies) if not is_baseline(policy)), 0)
    lead = assemble(policies[first], **options)
    trials = [lead if index == first else _beside(lead, policy, options) for index, policy in enumerate(policies)]
    refuse_unused_by_all(trials, options.get("env") or {})
    return trials


def _beside(lead: Trial, policy: str | Path, options: dict[str, Any]) -> Trial:
    if is_baseline(policy):
        options = options | {"task": lead.task.name, "preset": lead.preset}
    trial = assemble(policy, **options)
    if trial.task.name != lead.task.name:
        raise UserError(
            f"{lead.name} is for {lead.task.name} and {trial.name} for {trial.task.name}; compare one task."
        )
    if isinstance(trial.policy, Policy):
        _check_network(lead, trial)
    for _ in range(_ROUNDS):
        if not (others := _differences(lead, trial)):
            return trial
        options = options | {"env": merge(options.get("env") or {}, nest(others))}
        trial = assemble(policy, **options)
    raise UserError(f"{trial.name} cannot be given the world of {lead.name} ({_listed(lead, trial, others)}).")


def _check_network(lead: Trial, trial: Trial) -> None:
    """Another world is a fair test of a policy. Another robot is not."""
    if type(trial.config) is not type(lead.config):
        raise UserError(f"{lead.name} and {trial.name} drive different kinds of vehicle; score each with `eval`.")
    others = _differences(lead, trial)
    if robot := [name for name in others if any(is_within(name, group) for group in lead.config.robot_settings)]:
        raise UserError(
            f"{lead.name} and {trial.name} trained on different robots ({_listed(lead, trial, robot)}); give both "
            f"the same with flags such as --env.{robot[0]}, or with --config."
        )
    if world := [name for name in others if not is_within(name, "weights")]:
        warnings.warn(
            f"{lead.name} and {trial.name} trained in different worlds ({_listed(lead, trial, world)}), and meet in "
            f"that of {lead.name}.",
            stacklevel=1,
        )


def _values(trial: Trial) -> dict[str, Any]:
    return flatten(trial.config.model_dump(mode="json"))


def _differences(lead: Trial, trial: Trial) -> dict[str, Any]:
    """The lead's values of the settings that both must share, where they are not yet shared."""
    config, theirs = lead.config, _values(trial)
    free = ["pool", "renew_steps", *config.training_settings, *config.baseline_settings.values(), *config.unused()]
    if isinstance(trial.policy, Policy):
        free += config.observation_settings
    return {
        name: value
        for name, value in _values(lead).items()
        if (name not in theirs or theirs[name] != value) and not any(is_within(name, group) for group in free)
    }


def _listed(lead: Trial, trial: Trial, names: Any) -> str:
    sides, names = (_values(lead), _values(trial)), list(names)
    pairs = (
        f"env.{name} is {' and '.join(json.dumps(side.get(name))[:60] for side in sides)}" for name in names[:_SHOWN]
    )
    return "; ".join(pairs) + (f"; {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")
