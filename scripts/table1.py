"""Turn the result of sweeps/table1.toml into the manual's table, beside the published numbers."""

import argparse
import csv
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

PUBLISHED = {
    "paper-a": {"radar": 42, "lidar": 36, "rays": 62},
    "paper-b": {"radar": 35, "lidar": 41, "rays": 77},
    "paper-c": {"radar": 24, "lidar": 30, "rays": 35},
}
"""Routes passed of 100 in Table 1 of Gryaznov et al. (2022), doi 10.56304/S2304487X22020055."""
SUITES = ("one-goal", "three-goals")
BEGIN, END = "<!-- table1 -->", "<!-- /table1 -->"


def table(rows: list[dict[str, str]]) -> str:
    """Markdown, from the rows of the sweep's runs.csv."""
    if unfinished := sorted({row["run"] for row in rows if row["status"] != "finished"}):
        sys.exit(f"{', '.join(unfinished)} did not finish; run the sweep again.")
    scores: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for row in rows:
        if row["test"] in SUITES:
            scores[row["preset"], row["env.sensors"], row["test"]].append(100 * float(row["success_rate"]))
    cells = [(preset, sensors) for preset, by_sensors in PUBLISHED.items() for sensors in by_sensors]
    if missing := [cell for cell in cells if not all(scores[(*cell, suite)] for suite in SUITES)]:
        sys.exit(f"No run has finished for {missing}; run the sweep again.")

    lines = ["| Trained on | Sensors | The paper | " + " | ".join(f"`{suite}.json`" for suite in SUITES) + " |"]
    lines.append("|---|---|---|---|---|")
    for preset, sensors in cells:
        figures = [scores[preset, sensors, suite] for suite in SUITES]
        shown = [f"**{mean(seeds):.1f}** ({', '.join(f'{one:.0f}' for one in seeds)})" for seeds in figures]
        lines.append(f"| `{preset}` | `{sensors}` | {PUBLISHED[preset][sensors]} | {' | '.join(shown)} |")

    ahead = sum(mean(scores[preset, sensors, SUITES[0]]) > PUBLISHED[preset][sensors] for preset, sensors in cells)
    cpu_s = {row["run"]: float(row["cpu_s"]) for row in rows if row["cpu_s"]}
    lines += [
        "",
        f"Routes passed of 100: the mean, then each seed. On `{SUITES[0]}.json`, {ahead} of the {len(cells)} means are",
        f"above the paper's. The {len(cpu_s)} runs trained for {sum(cpu_s.values()) / 60:.0f} CPU-minutes in all.",
        "The paper finds that rays beat both radar and lidar. Of the three training worlds, that holds:",
        "",
    ]
    for suite in SUITES:
        rivals = [[scores[preset, name, suite] for name in ("rays", "radar", "lidar")] for preset in PUBLISHED]
        by_mean = sum(mean(rays) > max(mean(radar), mean(lidar)) for rays, radar, lidar in rivals)
        always = sum(min(rays) > max(radar + lidar) for rays, radar, lidar in rivals)
        lines.append(f"- on `{suite}.json`, in {by_mean} by the mean, and in {always} for every pair of seeds.")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", nargs="?", type=Path, default=Path("runs/table1"), help="the sweep's folder")
    parser.add_argument("--into", type=Path, metavar="PAGE.md", help=f"rewrite what lies between {BEGIN} and {END}")
    args = parser.parse_args()
    with (args.sweep / "runs.csv").open(encoding="utf-8", newline="") as file:
        text = table(list(csv.DictReader(file)))
    print(text)
    if args.into:
        page, count = re.subn(f"(?s){BEGIN}.*{END}", f"{BEGIN}\n{text}\n{END}", args.into.read_text(encoding="utf-8"))
        if not count:
            sys.exit(f"{args.into} has no {BEGIN} and {END}; add them where the table belongs.")
        args.into.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
