"""A scene: where the person walks, where the robot starts, and the bystanders who cross."""

import math
from typing import get_args

import numpy as np

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.formats import polyline
from trundle.tasks.follow.person.config import MOST_BYSTANDERS, PersonConfig, Scene
from trundle.tasks.follow.person.floors import HALF_M, Tile, make_floors
from trundle.tasks.task import Split
from trundle.worlds import shapes
from trundle.worlds.maps import load_grid
from trundle.worlds.routes import Router

SCENES = (*get_args(Scene), "map")
POINTS, LEGS, WAYPOINTS = 128, 6, 4
_PASSAGE_M = 0.5  # The clearance that routes have, at least: enough for any robot of the range.
_TRIES = 4 * MOST_BYSTANDERS
_NO_SHAPES = np.zeros((0, shapes.COLUMNS))


class Course(Record):
    """Metres, in the map's frame."""

    scene: int
    """An index into `SCENES`."""
    start: Array = array(2)
    """The robot's. The person starts at the first point of `route`."""
    length: float
    legs: int
    ends: Array = array(LEGS + 1, "i8")
    """Leg k goes from the point `ends[k]` to the point `ends[k + 1]`."""
    route: Array = array((POINTS, 2))
    shared: bool
    """Whether the shared crowd walks here, in place of `bystanders`."""
    bystanders: int
    walks: Array = array((MOST_BYSTANDERS, 1 + WAYPOINTS, 2))
    """Where each starts, then the points that they go round."""


class Maker:
    """Makes each course from a random key alone."""

    def __init__(self, config: PersonConfig, split: Split) -> None:
        self._config, self._narrow = config, split == "train"
        to_pass = config.robot.spec().reach + 0.05
        if not config.map or (split == "train" and config.variety):
            to_pass = max(to_pass, _PASSAGE_M)
        if config.map:
            self.grid, self._end = load_grid(config), math.inf
        else:
            self.grid, self._tiles, self._end = make_floors(split, 3.0 * to_pass)
        # A leg ends where there is room to let the person by.
        self._router = Router(self.grid, config.map or "of generated buildings", to_pass, to_pass + 0.5, 0.5, 6.0)

    def make(self, course: Course, key: int, scene: str | None = None, count: int | None = None) -> None:
        """Fill in `course`. The scene and the count of its bystanders are drawn unless they are given."""
        config, random = self._config, np.random.default_rng(key)
        scene = scene or ("map" if config.map else config.scenes[random.integers(len(config.scenes))])
        course.scene, course.shared, course.bystanders = SCENES.index(scene), scene in ("paths", "buildings", "map"), 0
        if scene in ("buildings", "map"):
            self._put_route(course, self._indoors(random))
            return
        tiles = self._tiles.get(scene, self._tiles["open"])
        tile = tiles[random.integers(len(tiles)) if self._narrow or scene == "clutter" else 0]
        leg, walks = _lay_out(scene, tile.width, random)
        legs = [leg + tile.middle]
        if scene == "clutter":
            legs = [self._plan(legs[0][0], legs[0][-1])]
        if scene == "paths":
            legs = [leg + tile.middle for leg in self._set_paths(random)]
        elif random.random() < config.person.turn_back:
            legs.append(_first_metres(legs[0][::-1], 6.0))
        self._put_route(course, legs)
        if not course.shared:
            wanted = int(random.integers(config.bystanders[0], config.bystanders[1] + 1)) if count is None else count
            self._put_walks(course, walks + tile.middle, wanted if count else _for_width(wanted, tile, tiles[0]))

    def _plan(self, start: Array, goal: Array) -> Array:
        if (path := self._router.plan(tuple(start), tuple(goal))) is None:
            raise UserError("The robot is too large for the generated scenes; give a map.")
        return path

    def _indoors(self, random: np.random.Generator) -> list[Array]:
        """Two legs, out of sight of each other's ends where the map allows."""
        stream, ends = random.integers(2**63, size=1, dtype=np.uint64), np.full((2, 2), math.nan)
        while not ends[0, 1] < self._end:
            ends[:] = math.nan
            if not self._router.draw_ends(ends, (5.0, 12.0), stream, _NO_SHAPES, True):
                raise UserError(f"The map {self._config.map} has no two roomy places 5 m apart; give a larger one.")
        first = self._plan(*ends)
        if random.random() < self._config.person.turn_back:
            return [first, first[::-1]]
        ends = np.array([ends[1], (math.nan, math.nan)])
        found = self._router.draw_ends(ends, (4.0, 10.0), stream, _NO_SHAPES, False)
        return [first, self._plan(*ends)] if found else [first]

    def _set_paths(self, random: np.random.Generator) -> list[Array]:
        """Straight legs and arcs on an open floor, with any corner between them."""
        legs, place, heading = list[Array](), np.zeros(2), 0.0
        while len(legs) < LEGS - 1:
            back = random.random() < self._config.person.turn_back
            turn = math.pi if back else random.uniform(-2.4, 2.4)
            length, bend = (
                random.uniform(3.0 if legs else 5.0, 8.0),
                random.uniform(-0.7, 0.7) * (random.random() < 0.3),
            )
            headings = heading + turn + bend * length * np.linspace(0.0, 1.0, 12 if bend else 1)
            steps = np.column_stack([np.cos(headings), np.sin(headings)]) * length / len(headings)
            leg = np.vstack([place, place + steps.cumsum(axis=0)])
            if np.abs(leg).max() < HALF_M + 4.0 * back:
                legs, place, heading = [*legs, leg], leg[-1], headings[-1]
        return legs

    def _put_route(self, course: Course, legs: list[Array]) -> None:
        """The robot takes the first leg's start, and the person starts the set distance along it."""
        course.start, behind = legs[0][0], _first_metres(legs[0], self._config.distance)
        legs[0] = np.vstack([behind[-1], legs[0][len(behind) - 1 :]])
        route = np.vstack([legs[0][0], *(leg[1:] for leg in legs)])[:POINTS]
        ends = np.unique(np.minimum(np.cumsum([0, *(len(leg) - 1 for leg in legs)]), POINTS - 1))
        course.route[: len(route)], course.ends[: len(ends)] = route, ends
        course.legs, course.length = len(ends) - 1, polyline.length(route)

    def _put_walks(self, course: Course, walks: Array, count: int) -> None:
        """Keep the first of `walks` that start in free space, clear of each other and of the robot and its person."""
        cells = ((walks - (self.grid.x, self.grid.y)) / self.grid.resolution).astype(int)
        free = (self.grid.clearance[cells[..., 1], cells[..., 0]] > 0.35).all(axis=1)
        starts = walks[:, 0] @ (1, 1j)
        for taken in course.start, course.route[0]:
            free &= np.abs(starts - complex(*taken)) > 1.5
        while course.bystanders < count and free.any():
            course.walks[course.bystanders] = walks[first := free.argmax()]
            free &= np.abs(starts - starts[first]) > 0.7
            course.bystanders += 1


def _for_width(count: int, tile: Tile, widest: Tile) -> int:
    return round(count * (tile.width / widest.width) ** 2) if widest.width else count


def _first_metres(path: Array, metres: float) -> Array:
    along = np.r_[0.0, polyline.steps(path).cumsum()]
    metres = min(metres, 0.9 * along[-1])
    return np.vstack([path[along < metres], [np.interp(metres, along, axis) for axis in path.T]])


def _lay_out(scene: str, width: float, random: np.random.Generator) -> tuple[Array, Array]:
    """From a tile's middle: the person's way, and (n, 5, 2) walks that bystanders might take."""

    def within(x: float, y: float, ahead: float = 0.0) -> Array:
        return random.uniform((ahead - x, -y), (ahead + x, y), (_TRIES, 2))

    def turned(points: Array, quarters: Array) -> Array:
        return np.ascontiguousarray(points @ (1, 1j) * 1j**quarters).view(float).reshape(-1, 2)

    side, half = random.choice([-1.0, 1.0], (_TRIES, 1)), width / 2 - 0.5
    way = np.array([(-8.5, 0.0), (8.5, 0.0)])
    if scene == "circle":
        radius, angles = random.uniform(5.0, 7.0), random.uniform(0.0, math.tau, (_TRIES, 1))
        start = home = radius * np.hstack([np.cos(angles), np.sin(angles)]) + within(0.5, 0.5)
        way, via, end = np.array([(-radius - 1.5, 0.0), (radius, 0.0)]), -start, -start
    elif scene in ("along", "corridor"):
        start = within(HALF_M, half if width else 3.0)
        home, end = (start * (0, 1) + within(0.5, 0.0) + sign * side * (HALF_M, 0) for sign in (-1, 1))
        via = end
    elif scene == "across":
        start = within(6.0, 6.0)
        home, end = (start * (1, 0) + within(0.5, 0.5) + sign * side * (0, 6.0) for sign in (-1, 1))
        via = end
    elif scene == "crossing":
        arms, turns = random.integers(4, size=_TRIES), random.integers(1, 4, size=_TRIES)
        start = home = turned(within(4.0, half, 6.0), arms)
        via, end = within(0.6 * half, 0.6 * half), turned(within(1.0, half, 9.0), arms + turns)
        way = np.vstack([way[0], (0.0, 0.0), turned(way[1:], random.integers(-1, 2, size=1))])
    elif scene == "doorway":
        start = home = side * within(3.5, 4.0, 5.0)
        via, end = within(0.0, max(half - 0.3, 0.0)), -side * within(1.5, 4.0, 6.0)
        way = np.array([(-7.0, random.uniform(-3.0, 3.0)), (-0.8, 0.0), (0.8, 0.0), (7.0, random.uniform(-3.0, 3.0))])
    else:
        reach = 0.9 * HALF_M if scene == "clutter" else 6.0
        start, via, end = within(reach, reach), within(reach, reach), within(reach, reach)
        way, home = np.array([(-reach - 1.5, 0.0), (reach + 1.5, 0.0)]) + within(0.0, 0.7 * reach)[:2], start
    return way, np.stack([start, via, end, via if width else end, home], axis=1)
