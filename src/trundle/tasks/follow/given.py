"""Episodes that a user gives: a suite file, or the pieces of a recorded route."""

import math
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from trundle.core.errors import UserError
from trundle.core.files import read_text
from trundle.core.portable import Array
from trundle.formats import polyline
from trundle.formats.routes import Route, read_routes
from trundle.tasks.follow.config import FollowConfig, Size
from trundle.tasks.follow.leader import TIMED, WAYPOINT_S
from trundle.tasks.follow.state import Layouts, empty_layouts
from trundle.tasks.task import Suite

MAX_PIECES = 20_000
_SPACING_M = 0.2
_MAX_WALK_S = 500_000
_WALK_SHARE = 0.8  # Of the time limit. The rest lets the follower close up.
_MAX_SLOTS = 50_000_000  # Boxes and waypoints, with every episode as large as the largest.

Number = Annotated[float, Field(ge=-1e4, le=1e4)]
Side = Annotated[float, Field(gt=0, le=1e4)]


class Episode(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    name: str
    boxes: list[tuple[Number, Number, Side, Side]] = Field(max_length=10_000)
    """Centre x and y, width, height."""
    leader: tuple[Number, Number, Number]
    follower: tuple[Number, Number, Number]
    route: list[tuple[Number, Number]] = Field(min_length=1, max_length=100_000)


class _Walk(Episode):
    """A pedestrian's, whose waypoints are `WAYPOINT_S` apart in time."""


class _SuiteFile(BaseModel):
    format: Literal["trundle-suite/1"]
    task: Annotated[Literal["follow"], BeforeValidator(lambda name: str(name).strip().lower())]
    size_m: tuple[Size, Size]
    time_limit_s: float = Field(gt=0, le=3600)
    episodes: list[Episode] = Field(min_length=1, max_length=MAX_PIECES)


def read_suite(path: Path) -> Suite:
    try:
        found = _SuiteFile.model_validate_json(read_text(path, "suite", limit_mb=100))
    except ValidationError as failure:
        error = failure.errors()[0]
        if error["type"] == "json_invalid":
            raise UserError(f"The suite {path} is cut off or is not JSON ({error['ctx']['error']}); mend it.") from None
        if error["loc"] == ("format",) and str(error["input"]).startswith("trundle-suite/"):
            raise UserError(f"The suite {path} has the format {error['input'][:40]}; upgrade trundle.") from None
        place = ".".join(map(str, error["loc"])) or "its top"
        raise UserError(f"The suite {path} is no suite for follow: mend {place} ({error['msg']}).") from None
    arena = {"size": found.size_m, "cell": max(*found.size_m, 200) / 1000}  # A suite's routes need no grid.
    settings = {"time_limit": found.time_limit_s, "arena": arena, "route": None, "step_limit": None}
    return Suite([episode.name for episode in found.episodes], found.episodes, settings)


def _check_inside(episode: Episode, size: tuple[float, float]) -> None:
    """Or a suite in other units, or round another origin, would score as the policy's failures."""
    points = np.array([episode.leader[:2], episode.follower[:2], *episode.route])
    for x, y in points[((points < 0) | (points > size)).any(axis=1)][:1]:
        raise UserError(
            f"Episode {episode.name[:60]!r} of the suite has a start or a waypoint at ({x:g}, {y:g}), outside its "
            f"{size[0]:g} x {size[1]:g} m; give metres from the world's corner, or raise size_m."
        )


def _stand(body: Any, x: float, y: float, heading: float) -> None:
    body["x"], body["y"], body["heading"], body["cos"], body["sin"] = (
        x,
        y,
        heading,
        math.cos(heading),
        math.sin(heading),
    )


def lay_out(episodes: list[Episode], origin: Array, size: tuple[float, float] | None) -> Layouts:
    """The episodes with `origin` moved to (0, 0), in a world of this size or with no border."""
    most = max(len(episode.boxes) for episode in episodes), max(len(episode.route) for episode in episodes)
    if len(episodes) * sum(most) > _MAX_SLOTS:
        raise UserError(
            f"{len(episodes):,} episodes of up to {sum(most):,} boxes and waypoints are too many; split them."
        )
    layouts = empty_layouts(len(episodes), *most)
    for episode, world, boxes, route in zip(episodes, *layouts, strict=True):
        if size is not None:
            _check_inside(episode, size)
        world["boxes"], world["waypoints"] = len(episode.boxes), len(episode.route)
        world["phase"] = TIMED if isinstance(episode, _Walk) else 0
        world["border"] = (-1e6, -1e6, 1e6, 1e6) if size is None else (0, 0, *size)
        boxes[:, : len(episode.boxes)] = ((np.reshape(episode.boxes, (-1, 4)) - (*origin, 0, 0)) * (1, 1, 0.5, 0.5)).T
        route[: len(episode.route)] = episode.route - origin
        _stand(world["leader"], *(episode.leader - np.append(origin, 0)))
        _stand(world["follower"], *(episode.follower - np.append(origin, 0)))
    return layouts


def _pieces(points: Array, longest: float) -> list[Array]:
    """Equal pieces of a line, with points evenly spaced. The jitter of a standing robot is left out first."""
    kept = [points[0].tolist()]
    for point in points[1:].tolist():
        if math.dist(point, kept[-1]) >= _SPACING_M / 2:
            kept.append(point)
    along = np.append(0.0, np.cumsum(polyline.steps(np.array(kept))))
    if along[-1] > longest * MAX_PIECES:
        raise UserError(f"The route is {along[-1] / 1000:,.0f} km long, over {MAX_PIECES:,} pieces; is it in metres?")
    cuts = np.linspace(0, along[-1], math.ceil(along[-1] / longest) + 1)
    marks = (np.linspace(low, high, math.ceil((high - low) / _SPACING_M) + 1) for low, high in pairwise(cuts))
    return [np.stack([np.interp(at, along, axis) for axis in np.transpose(kept)], axis=1) for at in marks]


def _timed_pieces(route: Route, config: FollowConfig) -> list[Array]:
    """Pieces of a walk, with a point every `WAYPOINT_S`. Each fits in an episode's time and in its trail."""
    assert route.times is not None
    times = np.arange(math.ceil(route.times[-1] / WAYPOINT_S - 1e-6) + 1) * WAYPOINT_S
    points = np.stack([np.interp(times, route.times, axis) for axis in route.points.T], axis=1)
    longest = min(config.piece_m, config.seconds * config.leader.max_speed)
    used = np.append(0.0, np.maximum(polyline.steps(points) / longest, WAYPOINT_S / (_WALK_SHARE * config.seconds)))
    if (total := used.sum()) > MAX_PIECES:
        raise UserError(f"The route {config.route} has over {MAX_PIECES:,} pieces; is it in metres and seconds?")
    cuts = np.searchsorted(used.cumsum(), np.linspace(0, total, math.ceil(total) + 1)).clip(max=len(points) - 1)
    return [points[low : high + 1] for low, high in pairwise(cuts)]


def _check_pace(walks: list[Route], config: FollowConfig) -> None:
    seconds = np.array([walk.times[-1] for walk in walks if walk.times is not None])
    if seconds.sum() > _MAX_WALK_S:
        raise UserError(
            f"The people of {config.route} walk for {seconds.sum():,.0f} s, over the limit of {_MAX_WALK_S:,}; "
            "use a part of it, or name the time's unit, as in `time_ms`."
        )
    pace = sum(walk.length_m for walk in walks) / seconds.sum()
    if pace > (top := config.vehicle().max_speed):
        warnings.warn(
            f"The people of {config.route} walk at {pace:.2f} m/s on average, and will leave behind a follower of "
            f"{top:g} m/s; raise its max_speed, as in env.follower.max_speed.",
            stacklevel=2,
        )


def _is_walk(route: Route) -> bool:
    return route.walked and route.times is not None and route.times[-1] > 0


def recorded_episodes(config: FollowConfig, origin: Array | None) -> list[Episode]:
    """The pieces of `config.route`, from `origin` or else each from its own start.

    The follower stands at a piece's start, and the leader at the first point a middling `start_gap` away.
    Pedestrians keep their recorded timing. Any other route is driven at the leader's own speed.
    """
    assert config.route is not None
    episodes: list[Episode] = []
    routes = read_routes(config.route, config.route_topic)
    if walks := list(filter(_is_walk, routes)):
        _check_pace(walks, config)
    for route in routes:
        kind = _Walk if _is_walk(route) else Episode
        for piece in _timed_pieces(route, config) if kind is _Walk else _pieces(route.points, config.piece_m):
            piece = piece - (piece[0] if origin is None else origin)
            away = np.flatnonzero(np.linalg.norm(piece - piece[0], axis=1)[:-1] >= sum(config.start_gap) / 2)
            if len(away):
                start, ahead = away[0], piece[min(away[0] + 3, len(piece) - 1)]
                follower, leader = (
                    (*here, math.atan2(*(there - here)[::-1]))
                    for here, there in ((piece[0], piece[start]), (piece[start], ahead))
                )
                fields: dict[str, Any] = {"boxes": [], "leader": leader, "follower": follower, "route": piece[start:]}
                episodes.append(kind.model_construct(name=str(len(episodes)), **fields))
        if len(episodes) > MAX_PIECES:
            raise UserError(f"The route {config.route} has over {MAX_PIECES:,} pieces; use a part of it.")
    if not episodes:
        raise UserError(
            f"The route {config.route} never gets {sum(config.start_gap) / 2:g} m from its start, so the leader has "
            "nowhere to go; give a longer one, in metres."
        )
    return episodes
