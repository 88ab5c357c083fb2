"""A suite from recorded crowds: the robot drives between the ends of one person's walk, at another time."""

import math
import warnings
from pathlib import Path

import numpy as np

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.formats.routes import read_routes
from trundle.tasks.navigate.courses import Course
from trundle.worlds.crowds.config import MOST_PEOPLE
from trundle.worlds.crowds.recorded import Walks

EPISODES = 75
"""From each recording."""
_SHORTEST_M, _CLEAR_START_M = 6.0, 2.5
_COMPANY = 3  # The fewest people that there are at an episode's start, unless the recording never has as many.
_FASTEST_WALK = 2.2
_APART_S = 1e4  # Between recordings, on the suite's one clock.
_MOST_WALKERS = 20_000


def read_crowds(files: list[Path]) -> tuple[list[str], list[Course]]:
    """The names and courses of the episodes."""
    planned: list[tuple[Array, float]] = []
    everyone: list[Array] = []
    names, clock = [], 0.0
    for file in files:
        tracks = _read_tracks(file, clock)
        speeds = np.concatenate([_speeds(track) for track in tracks])
        if (speeds > 0.2).any() and (pace := np.median(speeds[speeds > 0.2])) > _FASTEST_WALK:
            fault = f"The people of {file} move at {pace:.2f} m/s, which is no walk"
            if len(files) == 1:
                raise UserError(f"{fault}; check its units, or begin it with a line such as `# framerate: 15 fps`.")
            warnings.warn(f"{fault}, so it is left out.", stacklevel=2)
            continue
        episodes = _plan(tracks, file)
        names += [f"{file.stem} at {time - clock:.1f} s" for _, time in episodes]
        planned, everyone = planned + episodes, everyone + tracks
        clock = max(track[-1, 0] for track in tracks) + _APART_S
    if not everyone:
        raise UserError(f"No recording in {files[0].parent} is of people who walk; check their units and frame rates.")
    walks = Walks.of(everyone)
    if walks.most_at_once > MOST_PEOPLE:
        raise UserError(f"The recorded crowd has over {MOST_PEOPLE} people at once; cut it down to a smaller area.")
    return names, [
        Course(
            (*ends[0], math.atan2(*(ends[1] - ends[0])[::-1])), tuple(ends[1]), path=ends, walks=walks, walks_at=time
        )
        for ends, time in planned
    ]


def _read_tracks(file: Path, clock: float) -> list[Array]:
    """Each person's (n, 3) seconds from `clock`, x and y, in metres from the middle of the scene."""
    routes = [route for route in read_routes(file) if len(route.points) > 1]
    if not routes[0].walked or routes[0].times is None:
        raise UserError(
            f"The suite {file} is of no known kind; give BARN's worlds, a MovingAI .scen file, or a recorded crowd "
            "with a time or frame, a person, x and y in each row."
        )
    if len(routes) > _MOST_WALKERS:
        raise UserError(f"The recorded crowd {file} has over {_MOST_WALKERS:,} people; cut it shorter.")
    origin = (min(route.start for route in routes) - clock, *np.vstack([route.points for route in routes]).mean(axis=0))
    return [np.column_stack([np.add(route.times, route.start), route.points]) - origin for route in routes]  # type: ignore[arg-type]


def _speeds(track: Array) -> Array:
    steps = np.diff(track, axis=0)
    return np.hypot(steps[:, 1], steps[:, 2]) / np.maximum(steps[:, 0], 1e-9)


def _plan(tracks: list[Array], file: Path) -> list[tuple[Array, float]]:
    """Each episode's start and goal, (2, 2), and its time. The ends lie a little inside the edge of the picture."""
    walks = [track[[len(track) // 10, -1 - len(track) // 10], 1:] for track in tracks]
    walks = [ends for ends in walks if math.dist(*ends) >= _SHORTEST_M]
    if not walks:
        raise UserError(f"Nobody in {file} gets {_SHORTEST_M:g} m from where they began; record a larger area.")
    spans, random = np.array([track[[0, -1], 0] for track in tracks]), np.random.default_rng(0)
    times = random.uniform(spans.min(), max(spans.max() - 10.0, spans.min()), 40 * EPISODES)
    present = [np.flatnonzero((spans[:, 0] <= time) & (time <= spans[:, 1])) for time in times]
    company, episodes = min(_COMPANY, max(map(len, present))), []
    for time, there in zip(times, present, strict=True):
        ends = walks[random.integers(len(walks))]
        places = ([np.interp(time, tracks[one][:, 0], tracks[one][:, axis]) for axis in (1, 2)] for one in there)
        if len(there) >= company and all(math.dist(place, ends[0]) > _CLEAR_START_M for place in places):
            episodes.append((ends, float(time)))
        if len(episodes) == EPISODES:
            break
    if not episodes:
        raise UserError(f"The crowd in {file} never leaves the robot {_CLEAR_START_M:g} m to start in; use another.")
    return episodes
