"""Write docs/settings.md from the typed configs: python scripts/settings_page.py."""

import json
from pathlib import Path

from trundle import BUILT_IN_TASKS
from trundle.core.files import write_text
from trundle.core.settings import Settings, describe
from trundle.runs.config import RunConfig
from trundle.tasks.task import GymConfig, TaskConfig, get_task

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
HEAD = """# Settings

Each name is a flag (`--env.sensors rays`) and a key of a config file (`sensors = "rays"` under `[env]`). Without
`env.`, a task's settings are keyword arguments of `gymnasium.make`. Lists are TOML: `--ppo.hidden [128,128]`.

`trundle train` lays a tuned recipe over these defaults; `trundle train TASK --preset NAME --help` shows the result.
This page is made by `scripts/settings_page.py`.
"""


def table(title: str, settings: Settings, prefix: str = "", skip: tuple[str, ...] = ()) -> str:
    rows = [
        f"| `{name}` | `{json.dumps(value)}` | {text} |\n".replace("`null`", "none")
        for name, value, text in describe(settings, prefix)
        if not name.startswith(skip)
    ]
    return f"\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


def task_tables(name: str) -> list[str]:
    """One for each kind of config that the task's presets have, with the values of the first such preset."""
    task, kinds = get_task(name), {}
    for preset in task.presets:
        kinds.setdefault(type(task.configure(preset)), []).append(preset)
    return [
        table(f"{name}: {', '.join(presets)}" if len(kinds) > 1 else name, task.configure(presets[0]), "env.")
        for presets in kinds.values()
    ]


def page() -> str:
    run = RunConfig(task="follow", preset="paper-a", env=TaskConfig())
    parts = [HEAD, table("A run", run, skip=("env.", "task", "preset"))]
    parts += [text for task in BUILT_IN_TASKS for text in task_tables(task)]
    return "".join(
        [*parts, table("Any Gymnasium environment", GymConfig(id="Pendulum-v1"), "env.", ("env.pool", "env.re"))]
    )


if __name__ == "__main__":
    write_text(PAGE, page())
