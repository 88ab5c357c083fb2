"""Score drivers of the Jackal on the same test worlds, and print the manual's table with a column for each."""

import argparse
import warnings
from pathlib import Path
from typing import Any

import trundle

DRIVERS = ("pretrained:jackal", "baseline:dwa", "baseline:mppi", "baseline:mppi-predict")
MAPS = {"Willow": "willow/willow-2010-02-18-0.10.yaml", "Depot": "nav2_depot/depot.yaml"}


def trials(data: Path) -> dict[str, dict[str, Any]]:
    """`trundle.score`'s options for each row."""
    rows: dict[str, dict[str, Any]] = {}
    for name, file in MAPS.items():
        place = {"map": str(data / "maps/ros" / file), "max_distance": 30}
        rows[f"{name}, clutter"] = {"env": place}
        rows[f"{name}, people"] = {"env": place | {"crowd": {"density": 0.1, "model": "orca"}}}
    for name, model in (("`crossing`", "orca"), ("`crossing`, social force", "social")):
        rows[name] = {"preset": "crossing", "env": {"crowd": {"model": model}}}
    rows["`crossing`, delay 0.1 s"] = {
        "preset": "crossing",
        "env": {"crowd": {"model": "orca"}, "robot": {"delay": 0.1}},
    }
    return rows | {"ETH/UCY": {"suite": data / "routes/eth_ucy"}}


def cell(score: dict[str, Any]) -> str:
    hit = score["circumstances"]
    people = f" ({hit.get('person', 0)} + {hit.get('walked into', 0)})" if "mean_least_person_m" in score else ""
    return (
        f"**{score['success_rate']:.1%}**{people}, {score['mean_time_s'] or 0:.1f} s, {score['mean_turn_change']:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of test material")
    parser.add_argument("drivers", nargs="*", default=DRIVERS)
    parser.add_argument("--episodes", type=int, default=300)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Worlds |", *(f"`{name}` |" for name in args.drivers))
    print("|---" * (1 + len(args.drivers)) + "|")
    for name, options in trials(args.data).items():
        options = {"task": "navigate", "preset": "jackal", "episodes": args.episodes} | options
        cells = (cell(trundle.score(driver, **options).to_json()) for driver in args.drivers)
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
