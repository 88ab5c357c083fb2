"""Score every shipped policy and baseline on test worlds, and write the table into docs/results.md."""

import argparse
import re
import warnings
from pathlib import Path
from typing import Any

import trundle
from trundle.core.files import write_text

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
BEGIN, END = "<!-- scores -->", "<!-- /scores -->"
FIGURES = {"barn_score": "score {:.3f}", "mean_time_s": "{:.1f} s", "mean_length_m": "{:.2f} m"}
MAPS = {
    "Nav2 depot": "nav2_depot/depot.yaml",
    "Nav2 warehouse": "nav2_warehouse/warehouse.yaml",
    "AWS small house": "aws_small_house/map.yaml",
    "Willow Garage": "willow/willow-2010-02-18-0.10.yaml",
}


def trials(data: Path) -> list[tuple[str, str, str, dict[str, Any]]]:
    """The task, the worlds' name, the shipped policy, and `trundle.score`'s options."""
    on_maps = [(name, {"env": {"map": str(data / "maps/ros" / file)}}) for name, file in MAPS.items()]
    return [
        ("follow", "`one-goal.json`", "follow", {"suite": data / "follow/one-goal.json"}),
        ("follow", "`three-goals.json`", "follow", {"suite": data / "follow/three-goals.json"}),
        (
            "follow",
            "the same in 200 s",
            "follow",
            {"suite": data / "follow/three-goals.json", "env": {"time_limit": 200}},
        ),
        ("follow", "`field`", "follow-field", {"preset": "field", "episodes": 200}),
        ("navigate", "`classic`", "navigate", {"episodes": 500}),
        ("navigate", "`fields`", "navigate-fields", {"preset": "fields", "episodes": 500}),
        *(("navigate", name, "turtlebot4", options) for name, options in on_maps),
        ("navigate", "BARN", "barn", {"preset": "barn", "suite": data / "maps/barn/worlds.npz"}),
        ("waypoints", "`classic`", "waypoints", {"episodes": 500}),
        ("lane", "`simple`", "lane", {}),
    ]


def cell(score: dict[str, Any]) -> str:
    figures = [text.format(score[name]) for name, text in FIGURES.items() if score.get(name)][:1]
    collisions = [f"{score['outcomes']['collision']} collide"] if "collision" in score["outcomes"] else []
    return "; ".join([f"**{score['success_rate']:.1%}**", *collisions, *figures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of test material")
    baselines = {"follow": ("pursuit", "dwa"), "navigate": ("dwa",), "waypoints": ("shortest",), "lane": ()}
    lines = ["| Task | Worlds | Episodes | `pretrained:` | Its score | Baselines |", "|---|---|---|---|---|---|"]
    warnings.simplefilter("ignore")
    for task, worlds, policy, options in trials(parser.parse_args().data):
        own = trundle.score(f"pretrained:{policy}", **options).to_json()
        names = (*baselines[task], "mppi") if policy in ("turtlebot4", "barn") else baselines[task]
        others = (
            f"`{name}` {cell(trundle.score(f'baseline:{name}', task=task, **options).to_json())}" for name in names
        )
        lines.append(f"| `{task}` | {worlds} | {own['episodes']} | `{policy}` | {cell(own)} | {'<br>'.join(others)} |")
        print(lines[-1], flush=True)
    table = "\n".join([BEGIN, *lines, END])
    write_text(PAGE, re.sub(f"(?s){BEGIN}.*{END}", table, PAGE.read_text(encoding="utf-8")))


if __name__ == "__main__":
    main()
