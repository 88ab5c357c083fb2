"""What a task is, and how one is found by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from trundle.core.errors import UserError, unknown
from trundle.core.portable import Array
from trundle.core.settings import Layer, Settings, build, flatten, is_within, merge, nest
from trundle.tasks import registry

if TYPE_CHECKING:
    from trundle.tasks.simulator import Simulator

MAX_WORLDS = 1 << 17

Split = Literal["train", "validation", "test"]
Driver = Callable[["Simulator[Any]"], Array]
"""Gives every world of a simulator its next action: (num_worlds, actions) float32."""


class TaskConfig(Settings):
    """The settings that every task has. A task adds its own, and narrows `weights` to its reward terms."""

    weights: Settings = Settings()
    terms: dict[str, float] = Field(default_factory=dict)
    """Weights of your own reward terms, by the name of a function marked `@trundle.reward_term`."""
    pool: int = Field(2048, ge=1, le=1_000_000)
    """Worlds kept ready for training resets."""
    renew_steps: int = Field(4096, ge=1)
    """Steps, over all worlds, after which the oldest world of the pool gives way to a new one."""

    robot_settings: ClassVar[tuple[str, ...]] = ()
    """The settings and groups that describe the robot and its sensors, which a policy depends on."""
    observation_settings: ClassVar[tuple[str, ...]] = ()
    """Those that change only what a policy is shown, so that policies which `compare` meets may differ in them."""
    baseline_settings: ClassVar[Mapping[str, str]] = {}
    """For a baseline, a setting or group that it reads even where the task does not."""
    training_settings: ClassVar[tuple[str, ...]] = ()
    """Those that act in training alone, so that scoring refuses them."""

    @classmethod
    def variant(cls, given: Layer) -> type["TaskConfig"]:
        """The class that takes these settings, for a task whose kinds of robot have settings of their own."""
        return cls

    def unused(self) -> dict[str, str]:
        """The settings and groups that have no effect beside the others, each with a clause that says why.

        A user who gives one gets an error. A stored run or policy holds them all, and is not checked.
        """
        return {}

    def departures(self, base: "TaskConfig") -> dict[str, Any]:
        """The settings that have an effect and are not those of `base`, as nested tables."""
        usual, unused = flatten(base.model_dump(mode="json")), self.unused()
        changed = flatten(self.model_dump(mode="json")).items()
        acting = ((name, value) for name, value in changed if not any(is_within(name, group) for group in unused))
        return nest({name: value for name, value in acting if value != usual.get(name)})


@dataclass(frozen=True)
class Suite:
    """Fixed episodes, read from a file."""

    names: list[str]
    episodes: list[Any]
    """One for each name, in whatever form the task's simulator takes."""
    settings: Layer = field(default_factory=dict)
    """Task settings that the suite's rules fix, such as the time limit."""


@dataclass(frozen=True)
class Task:
    """What the registry holds. Heavy parts are named as "module:attribute", so `--help` loads no Numba."""

    name: str
    config: type[TaskConfig]
    presets: Mapping[str, Layer]
    """Settings laid over the defaults. The first is the default preset."""
    simulator: str | Callable[[Any], str]
    """The `Simulator` subclass, or a function that chooses it from the config."""
    baselines: Mapping[str, str] = field(default_factory=dict)
    """Functions that take a simulator and return a `Driver` for it."""
    recipe: Layer = field(default_factory=dict)
    """Training's defaults, as a config file's tables. Those under "presets" and a preset's name are for it alone."""
    external: bool = False
    """Whether another program or library does the simulating."""

    def preset_name(self, preset: str | None) -> str:
        name = next(iter(self.presets)) if preset is None else str(preset).lower()
        if name not in self.presets:
            raise unknown(f"{self.name} preset", preset, self.presets)
        return name

    def configure(self, preset: str | None = None, *layers: Layer, prefix: str = "") -> Any:
        """The task's config: a preset with `layers` over it."""
        given = merge(self.presets[self.preset_name(preset)], *layers)
        return build(self.config.variant(given), given, prefix=prefix)

    def simulator_class(self, config: TaskConfig) -> "type[Simulator[Any]]":
        return registry.resolve(
            self.name, self.simulator if isinstance(self.simulator, str) else self.simulator(config)
        )

    def baseline(self, name: str) -> Callable[["Simulator[Any]"], Driver]:
        return registry.resolve(self.name, self.baselines[name])

    def simulate(
        self,
        config: TaskConfig,
        num_worlds: int,
        seed: int = 0,
        split: Split = "train",
        suite: Suite | None = None,
    ) -> "Simulator[Any]":
        if not 1 <= num_worlds <= MAX_WORLDS:
            raise UserError(f"A batch cannot have {num_worlds:,} worlds; ask for 1 to {MAX_WORLDS:,}.")
        return self.simulator_class(config)(config, num_worlds, seed, split, suite)


class GymConfig(TaskConfig):
    """Any Gymnasium environment with Box or Discrete actions."""

    id: str
    """The id that `gymnasium.make` gets."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for `gymnasium.make`."""
    processes: int | None = Field(None, ge=1, le=1024)
    """That step the training worlds; no result depends on it. Unset: one for each thread and 4 worlds, or 1 for an
    environment that is registered by its class and not as "module:Class"."""

    training_settings = ("processes",)

    def unused(self) -> dict[str, str]:
        reason = f"{self.id} makes its own worlds"
        return dict.fromkeys(("pool", "renew_steps"), reason)


def get_task(name: str) -> Task:
    """A registered task, by name or Gymnasium id, or any other registered Gymnasium environment."""
    for known in registry.names():
        if name.lower() in (known, registry.gym_id(known).lower()):
            task = registry.load(known)
            if not isinstance(task, Task) or task.name != known:
                raise UserError(f"The entry point {known} leads to no Task named '{known}'; mend its package.")
            return task
    import gymnasium

    # A name may come from a stored file, so "module:Env-v0" is never imported here.
    if name not in gymnasium.registry:
        problem = str(unknown("task", name, registry.names()))[:-1]
        raise UserError(
            f"{problem}, install the package that defines it, or give a Gymnasium id (--plugin imports the module "
            "that registers it)."
        )
    return Task(name, GymConfig, {"default": {"id": name}}, "trundle.tasks.foreign:GymSimulator", external=True)
