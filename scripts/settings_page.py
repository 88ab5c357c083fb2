"""Write docs/settings.md from the typed configs: python scripts/settings_page.py."""

import json
from pathlib import Path

from trundle import BUILT_IN_TASKS
from trundle.core.files import write_text
from trundle.core.settings import Settings, describe, is_within
from trundle.runs.config import RunConfig
from trundle.tasks.task import GymConfig, TaskConfig, get_task

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
HEAD = """# Settings and observations

Each name is a flag (`--env.sensors rays`) and a key of a config file (`sensors = "rays"` under `[env]`). Without
`env.`, a task's settings are keyword arguments of `gymnasium.make`. Lists are TOML: `--ppo.hidden [128,128]`.

`trundle train` lays a tuned recipe over these defaults; `trundle train TASK --preset NAME --help` shows the result.
This page is made by `scripts/settings_page.py`.
"""


def table(title: str, settings: Settings, prefix: str = "", skip: tuple[str, ...] = ()) -> str:
    rows = [
        f"| `{name}` | `{json.dumps(value)}` | {text} |\n".replace("`null`", "none")
        for name, value, text in describe(settings, prefix)
        if not any(is_within(name, group) for group in skip)
    ]
    return f"\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


def task_tables(name: str) -> str:
    """The default preset's settings and inputs, then what differs in each other kind of config."""
    task, kinds = get_task(name), {}
    for preset in task.presets:
        kinds.setdefault(type(config := task.configure(preset)), (preset, config))
    text, usual = "", []
    for preset, config in kinds.values():
        shared = tuple(row[0] for row in describe(config, "env.") if row in usual)
        text += table(f"{name}: what `{preset}` adds or changes" if usual else name, config, "env.", shared)
        usual = usual or list(describe(config, "env."))
        for key, layout in task.simulate(config, 1, split="test").layouts.items():
            text += f"\nThe input `{key}`, of shape {layout.shape}:\n\n{layout.table()}"
    return text


def page() -> str:
    run = RunConfig(task="follow", preset="paper-a", env=TaskConfig())
    gym = table("Any Gymnasium environment", GymConfig(id="Pendulum-v1"), "env.", ("env.pool", "env.renew_steps"))
    return "".join([HEAD, table("A run", run, skip=("env", "task", "preset")), *map(task_tables, BUILT_IN_TASKS), gym])


if __name__ == "__main__":
    write_text(PAGE, page())
