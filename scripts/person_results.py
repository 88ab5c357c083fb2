"""Score followers of a person on test worlds, as a table: python scripts/person_results.py ../shared/data POLICY..."""

import argparse
from pathlib import Path
from typing import Any

import trundle
from trundle.core.settings import merge
from trundle.tasks.robots import JACKAL

ALONE = {"people": 0, "patience": 10, "person": {"turn_back": 0.3}, "lidar": {"beams": 200}}
ON_JACKAL = {
    "robot": JACKAL["robot"],
    "lidar": {"beams": 720, "field": JACKAL["lidar"]["field"], "mount": (0.055, 0, 0)},
}


def trials(data: Path) -> dict[str, dict[str, Any]]:
    def part(name: str, env: dict[str, Any] | None = None) -> dict[str, Any]:
        return {"suite": f"follow-bench/{name}", "env": env or {}}

    willow = {"map": str(data / "maps/ros/willow/willow-2010-02-18-0.10.yaml")}
    return {
        "Alone on set paths": part("paths"),
        "Alone in buildings": {"env": merge(ALONE, {"scenes": ["buildings"]})},
        "The same, the person stepping round it": {
            "env": merge(ALONE, {"scenes": ["buildings"], "person": {"ignore": 0}})
        },
        "Alone on the Willow map": {"env": merge(ALONE, willow)},
        "Open crowd of 10": part("crowd-10"),
        "Open crowd of 20": part("crowd-20"),
        "The same, half ignoring the robot": part("crowd-20", {"crowd": {"ignore": 0.5}}),
        "Corridor, 20": part("corridor"),
        "Crossing, 18": part("crossing"),
        "Doorway, 10": part("doorway"),
        "Clutter, 30": part("clutter"),
        "Jackal, set paths": part("paths", ON_JACKAL),
        "Jackal, open crowd of 10": part("crowd-10", ON_JACKAL),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of test material")
    parser.add_argument("policies", nargs="*", default=["pretrained:follow-person", "baseline:mppi"])
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    print("| Worlds |", *(f"`{policy}` |" for policy in options.policies))
    print("|---|" + "---|" * len(options.policies))
    for name, trial in trials(options.data).items():
        scores = (
            trundle.score(policy, task="follow", preset="person", episodes=options.episodes, **trial).to_json()
            for policy in options.policies
        )
        cells = (
            "**{success_rate:.0%}**, {mean_distance_m:.2f} m, {personal_zone_share:.0%}".format(**s) for s in scores
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
