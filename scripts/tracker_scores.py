"""Score the people tracker by CLEAR MOT on the recordings of Leigh, Pineau, Olmedo and Zhang (ICRA 2015).

    python scripts/tracker_scores.py ../shared/data/people

Each NAME.bag with a NAME.csv of time, id, x and y is scored against it. For the others, it counts scans with a person.
"""

import argparse
import csv
import math
import time
from pathlib import Path

import numpy as np

from trundle.deploy.track_bag import track_bag

MATCH_M = 0.75


def clear_mot(scans, labels):
    """`scans` and `labels` hold {id: (x, y)} for each scan. A match is kept for as long as it holds."""
    last, errors, switches = {}, [], 0
    for found, truth in zip(scans, labels, strict=True):
        pairs = [(math.dist(at, found[track]), label, track) for label, at in truth.items() for track in found]
        used_labels, used_tracks = set(), set()
        for off, label, track in sorted(pairs, key=lambda pair: (last.get(pair[1]) != pair[2], pair[0])):
            if off <= MATCH_M and label not in used_labels and track not in used_tracks:
                used_labels.add(label)
                used_tracks.add(track)
                switches += last.get(label, track) != track
                last[label] = track
                errors.append(off)
    return len(errors), sum(map(len, labels)), switches, float(np.mean(errors or math.nan))


def read_labels(path, stamps):
    """None unless the file gives ids."""
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.get("id")]
    labels = [{} for _ in stamps]
    for row in rows:
        labels[np.abs(stamps - float(row["time"])).argmin()][row["id"]] = float(row["x"]), float(row["y"])
    return labels if rows else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for bag in sorted(parser.parse_args().folder.glob("*.bag")):
        started = time.process_time()
        entries = [(entry.stamp, {one.id: (one.x, one.y) for one in entry.people}) for entry in track_bag(bag)]
        each = 1e3 * (time.process_time() - started) / len(entries)
        stamps, scans = zip(*entries, strict=True)
        share = np.mean([bool(found) for found in scans])
        print(f"{bag.name}: a person in {share:.1%} of {len(scans)} scans, {each:.1f} ms each")
        if bag.with_suffix(".csv").exists() and (labels := read_labels(bag.with_suffix(".csv"), np.array(stamps))):
            matched, total, switches, error = clear_mot(scans, labels)
            print(f"  recall {matched / total:.1%} ({matched} of {total}), {switches} id switches, error {error:.3f} m")


if __name__ == "__main__":
    main()
