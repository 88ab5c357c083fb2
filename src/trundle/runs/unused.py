"""A setting that a user gives, and that would have no effect on the run, is an error."""

from collections.abc import Collection, Sequence
from contextlib import closing

from trundle.core.settings import Layer, flatten, is_within, refuse_unused
from trundle.learn.spaces import choices
from trundle.runs.config import RunConfig
from trundle.tasks.protocols import mirror_of
from trundle.tasks.task import get_task

_LEARNERS = ("ppo", "sac")
_EVERY_KEY = RunConfig.model_fields.keys() - {"init", "curriculum", "drives"}


def check_effect(*runs: tuple[RunConfig, Sequence[Layer]], known: RunConfig | None = None) -> None:
    """Refuse a setting that acts in none of these runs, each with the layers that it was resolved from.

    What only repeats the settings of a `known` run passes, so that the command which began a run resumes it.
    """
    stored = flatten(known.model_dump(mode="json")) if known else {}
    unused: dict[str, str] = {}
    acting: set[str] = set()
    for config, layers in runs:
        given: dict[str, object] = {}
        for layer in layers:
            settings = {} if layer.keys() >= _EVERY_KEY else flatten(layer)  # A run's own config holds them all.
            if layer.keys() >= {*_LEARNERS}:  # A table for each learner leaves the choice to `algo`.
                settings = {name: value for name, value in settings.items() if not is_within(name, _other(config))}
            given |= {name: value for name, value in settings.items() if name not in stored or stored[name] != value}
        reasons = _unused(config) | ({} if known else _unused_in_task(config, given.keys() - acting))
        for name in given:
            if reason := next((text for group, text in reasons.items() if is_within(name, group)), None):
                unused[name] = reason
            else:
                acting.add(name)
    refuse_unused({name: None for name in unused if name not in acting}, unused)


def _other(config: RunConfig) -> str:
    return _LEARNERS[config.algo == "ppo"]


def _unused(config: RunConfig) -> dict[str, str]:
    unused = {_other(config): f"the learner is {config.algo}, not {_other(config)} (--algo chooses)"}
    unused |= {f"env.{name}": reason for name, reason in config.env.unused().items()}
    unused |= config.curriculum.unused() | config.ramp().unused()
    if config.sac.replay == "uniform":
        unused |= dict.fromkeys(("sac.priority_exponent", "sac.priority_correction"), "sac.replay is uniform")
    if not config.ppo.memory:
        unused["ppo.sequence"] = "ppo.memory is 0"
    if config.ppo.state_std:
        unused["ppo.log_std"] = "ppo.state_std has the actor give the noise"
    return unused


def _unused_in_task(config: RunConfig, given: Collection[str]) -> dict[str, str]:
    """What depends on the task's spaces, which take a simulator to learn."""
    mirror = "ppo.mirror" in given and config.algo == "ppo" and config.ppo.mirror
    noise = get_task(config.task).external and not {"ppo.log_std", "ppo.state_std"}.isdisjoint(given)
    if not (mirror or noise or "net.normalise" in given or ("net.encoder" in given and config.net.encoder != "mlp")):
        return {}
    from trundle.learn.models.networks import Inputs

    with closing(get_task(config.task).simulate(config.env, 1, split="test")) as simulator:
        unused = Inputs(simulator.observation_space, config.net).unused()
        if choices(simulator.action_space):
            unused |= dict.fromkeys(("ppo.log_std", "ppo.state_std"), f"{config.task} has discrete actions")
        if mirror and config.env.terms:
            unused["ppo.mirror"] = "a reward term of your own may tell left from right"
        elif mirror and not mirror_of(simulator):
            unused["ppo.mirror"] = f"{config.task} has no mirror image under these settings"
    return unused
