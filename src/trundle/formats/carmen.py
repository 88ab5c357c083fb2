"""CARMEN logs, the text format of the Radish data sets: a message on each line, named by its first word."""

import math
import warnings
from collections.abc import Sequence
from itertools import islice

import numpy as np

from trundle.core.errors import UserError
from trundle.formats.polyline import check_coordinates

# Where the robot's x stands in each message that has a pose, best first. y follows it, and the last three
# words of any message are its time, the host and the logger's time.
_X = {"ODOM": 1, "FLASER": -9, "RLASER": -9, "ROBOTLASER1": -11, "ROBOTLASER2": -11, "TRUEPOS": 1}
_OTHERS = ("PARAM", "SYNC", "RAWLASER1", "RAWLASER2")


def is_carmen(lines: Sequence[str]) -> bool:
    starts = (line.split(None, 1)[0].upper() for line in lines if line.strip() and line[0] != "#")
    return sum(word in _X or word in _OTHERS for word in islice(starts, 20)) >= 2


def read_poses(lines: Sequence[str], source: str) -> tuple[np.ndarray, np.ndarray]:
    """(poses, 2) metres and (poses,) seconds. Only one kind of message is read, as the others repeat it."""
    found: dict[str, list[int]] = {name: [] for name in _X}
    last = 0
    for last, line in ((number, line) for number, line in enumerate(lines, 1) if line.strip()):
        if (name := line.split(None, 1)[0].upper()) in found:
            found[name].append(last)
    if (name := next((name for name in found if len(found[name]) >= 2), "")) == "":
        raise UserError(f"The {source} is a CARMEN log with no two poses; give one with ODOM or FLASER lines.")
    rows = []
    for number in found[name]:
        try:
            rows.append(_pose(name, lines[number - 1].split()))
        except (ValueError, IndexError):
            if number != last:
                raise UserError(f"Line {number} of the {source} is no whole {name} message; remove it.") from None
            warnings.warn(f"The {source} is cut off in its last line, which is left out.", stacklevel=2)
    table = np.array(rows)
    check_coordinates(table[:, :2], lambda row: f"Line {found[name][row]} of the {source}")
    return table[:, :2], table[:, 2 if np.ptp(table[:, 2]) else 3]  # Converted logs may have only the logger's.


def _pose(name: str, words: list[str]) -> list[float]:
    size = 10
    if name in ("FLASER", "RLASER"):
        size = int(words[1]) + 11
    elif name.startswith("ROBOTLASER"):
        ranges = int(words[8])
        size = ranges + int(words[9 + ranges]) + 24
    pose = [float(words[index]) for index in (_X[name], _X[name] + 1, -3, -1)]
    if len(words) != size or not math.isfinite(pose[2] + pose[3]):
        raise ValueError(name)
    return pose
