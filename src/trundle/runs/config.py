"""The settings of a run, and how presets, files and flags resolve into them."""

import functools
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, create_model, field_validator

from trundle.core.errors import UserError
from trundle.core.settings import Layer, Settings, build, merge, read_toml
from trundle.learn.config import LearnerConfig, NetConfig
from trundle.learn.ppo.config import PPOConfig
from trundle.learn.sac.config import SACConfig
from trundle.runs.curriculum import Curriculum, Ramp
from trundle.tasks import registry
from trundle.tasks.config_files import read_config_file
from trundle.tasks.inputs import Inputs
from trundle.tasks.task import Task, TaskConfig, get_task

RECIPES = Path(__file__).with_name("recipes")
"""The built-in tasks' tuned defaults, and under `named/` the configs that `--config NAME` finds."""


class Validation(Settings):
    episodes: int = Field(200, ge=0, le=100_000)
    """Validation worlds that choose the best checkpoint. With 0, the last one is kept."""
    times: int = Field(10, ge=1, le=10_000)
    """How often the run validates and saves a checkpoint, evenly spread."""


class Report(Settings):
    episodes: int = Field(200, ge=0, le=100_000)
    """Unseen test worlds that the finished policy is scored on. With 0, no score and no report are made."""


class RunConfig(Settings):
    task: str
    """A task's name, or a Gymnasium id."""
    preset: str
    """The preset that the task's settings began from."""
    algo: Literal["ppo", "sac"] = "ppo"
    """The learner."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the first weights, the exploration and the training worlds."""
    device: str = "auto"
    """cpu, cuda, cuda:N, or auto, which takes a GPU only for networks large enough to gain by it."""
    init: str | None = None
    """A run folder, or pretrained:NAME, whose weights to start from."""
    drives: tuple[str, ...] = ()
    """For `lane`: Donkey Car tubs of your own driving, to which the trained policy is adapted."""
    env: TaskConfig
    net: NetConfig = NetConfig()
    ppo: PPOConfig = PPOConfig()
    sac: SACConfig = SACConfig()
    curriculum: Curriculum = Curriculum()
    validation: Validation = Validation()
    report: Report = Report()

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device.lower()):
            raise ValueError(f"'{device}' is no device; choose from auto, cpu, cuda, cuda:N")
        return device.lower()

    @property
    def learner(self) -> LearnerConfig:
        """The settings of the chosen learner."""
        return self.ppo if self.algo == "ppo" else self.sac

    @property
    def memory(self) -> int:
        """The size of the state that the policy carries from step to step."""
        return self.ppo.memory if self.algo == "ppo" else 0

    def ramp(self) -> Ramp:
        return Ramp(self.curriculum, self.env, self.algo, self.learner)

    def reading(self, inputs: Inputs) -> Self:
        """These settings, with a run's copies in place of the files that they name."""
        if not inputs.records:
            return self
        env = build(type(self.env), inputs.redirect(self.env.model_dump(mode="json")), prefix="env.")
        return self.model_copy(update={"env": env})


@functools.cache
def _run_config(env: type[TaskConfig]) -> type[RunConfig]:
    return create_model("RunConfig", __base__=RunConfig, env=(env, ...))


def read_config(config: str | Path | None) -> dict[str, Any]:
    """The tables of a TOML file, or of one of trundle's named configs."""
    if config is None:
        return {}
    named = {path.stem: path for path in (RECIPES / "named").glob("*.toml")}
    return read_config_file(Path(config) if Path(config).is_file() else named.get(str(config).lower(), Path(config)))


def _recipe(task: Task) -> dict[str, Any]:
    shipped = RECIPES / f"{task.name if task.name in registry.names() else 'gymnasium'}.toml"
    recipe = read_toml(shipped) if shipped.is_file() else {}
    return merge(recipe, recipe.pop("ids", {}).get(task.name, {}), task.recipe)


def resolve(*layers: Layer, stored: bool = False) -> RunConfig:
    """The task's defaults and preset, then `layers`. A top-level `steps` is the chosen learner's.

    A recipe's `own_world` table holds while the layers leave the preset's `env` as it is, rewards apart.
    A `stored` run takes no recipe: it holds every setting, or its migration gives it the newer ones.
    """
    given = merge(*layers)
    if not isinstance(given.get("task"), str):
        raise UserError(f"No task is named; choose from {', '.join(registry.names())}, or give a Gymnasium id.")
    task = get_task(given["task"])
    preset = task.preset_name(given.get("preset", "edges" if task.name == "lane" and given.get("drives") else None))
    recipe = {} if stored else _recipe(task)
    for_preset = recipe.pop("presets", {}).get(preset, {})
    algo = str(merge(recipe, for_preset, given).get("algo", "ppo")).lower()
    if isinstance(given.get("curriculum"), dict) and "start" in given["curriculum"]:  # Merging could not drop a ramp.
        for tuned in recipe, for_preset:
            tuned.get("curriculum", {}).pop("start", None)
    own_world, changes = for_preset.pop("own_world", {}), given.get("env", {})
    stack: list[Layer] = [recipe, {"env": task.presets[preset]}, for_preset]
    if isinstance(changes, dict) and changes.keys() <= {"weights", "terms"}:
        stack.append(own_world)
    for layer in layers:
        stack.append({key: value for key, value in layer.items() if key != "steps"})
        if "steps" in layer and algo in ("ppo", "sac"):
            stack.append({algo: {"steps": layer["steps"]}})
    env = merge(*stack)["env"]
    config = build(
        _run_config(task.config.variant(env if isinstance(env, dict) else {})),
        *stack,
        {"task": task.name, "preset": preset},
    )
    config.ramp()  # Checks every stage.
    return config
