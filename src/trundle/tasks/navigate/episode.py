"""What both vehicles share in a step: the world's record, people, reward terms and endings."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core import rng
from trundle.core.geometry import norm
from trundle.core.jit import borrow, device
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.robots.motion import Body
from trundle.tasks.navigate.courses import CourseRecord
from trundle.tasks.navigate.senses import ahead
from trundle.worlds import people, shapes
from trundle.worlds.occupancy import Grid

OUTCOMES = ("success", "collision", "timeout", "strayed")
RUNNING, SUCCESS, COLLISION, TIMEOUT, STRAYED = range(5)

TRAIL_POINTS = 256
_COMFORT = 0.25


class World(Body):
    """For either vehicle. Metres, radians and seconds, in the world frame."""

    goal: Array = array(2)
    distance: float
    """To the goal, in a straight line."""
    gap: float
    """Metres that the nearest beam has to spare before a collision."""
    driven: float
    action: Array = array(2, "f4")
    steps: int
    limit: int
    at: float
    """The place on the global path, as `senses.track` gives it."""
    late: Array = array(3)
    """x, y and `driven` when three quarters of the time had gone."""
    rng: Array = array(1, "u8")


class Params(Record):
    dt: float
    max_steps: int
    steps_per_metre: float
    goal_radius: float
    lookahead: float
    people_speed: float
    crawl: float
    reach: float
    stray: float


class Terms(Record):
    """As in `config.NavigateWeights`."""

    progress: float
    success: float
    collision: float
    step: float
    closeness: float
    jerk: float
    idle: float


class Scene(NamedTuple):
    """What every world of a batch has in common."""

    grid: Grid
    shared: Array
    """Obstacles, as in `worlds.shapes`."""
    beams: Array
    """A `rays.fan`."""


@device
def begin(world: World, course: CourseRecord, key: int, params: Params) -> None:
    world.rng[0] = key
    world.x, world.y, world.heading = course.start[0], course.start[1], course.start[2]
    if math.isnan(world.heading):
        world.heading = rng.uniform(world.rng, -math.pi, math.pi)
    world.goal[0], world.goal[1] = course.goal[0], course.goal[1]
    world.distance = norm(world.goal[0] - world.x, world.goal[1] - world.y)
    world.speed = world.turn_rate = world.driven = world.at = 0.0
    world.action[0] = world.action[1] = 0.0
    world.late[0], world.late[1], world.late[2] = world.x, world.y, 0.0
    world.steps, world.limit = 0, params.max_steps + int(params.steps_per_metre * course.length)


@device
def note_action(world: World, action: Array, term: Terms) -> None:
    term.step = 1.0
    term.jerk = (action[0] - world.action[0]) ** 2 + (action[1] - world.action[1]) ** 2
    world.action[0], world.action[1] = action[0], action[1]
    world.steps += 1


@device
def finish_step(
    world: World, path: Array, moved_from: tuple[float, float], crashed: bool, params: Params, term: Terms
) -> int:
    """After a move: write the reward terms, and return the outcome."""
    aim_x, aim_y = ahead(path, world.at, params.lookahead / 3.0)
    term.progress = norm(aim_x - moved_from[0], aim_y - moved_from[1]) - norm(aim_x - world.x, aim_y - world.y)
    term.closeness = min(max(1.0 - world.gap / _COMFORT, 0.0), 1.0) ** 2
    term.idle = min(max(1.0 - world.speed / params.crawl, 0.0), 1.0)
    world.distance = norm(world.goal[0] - world.x, world.goal[1] - world.y)
    if world.steps == 3 * world.limit // 4:
        world.late[0], world.late[1], world.late[2] = world.x, world.y, world.driven
    if crashed:
        term.collision = 1.0
        return COLLISION
    if world.distance < params.goal_radius:
        term.success = 1.0
        return SUCCESS
    return STRAYED if world.distance > params.stray else TIMEOUT if world.steps >= world.limit else RUNNING


@device
def mark_trail(world: World, trail: Array) -> None:
    stride = world.limit // TRAIL_POINTS + 1
    if world.steps % stride == 0:
        trail[world.steps // stride, 0], trail[world.steps // stride, 1] = world.x, world.y


@device
def move_people(world: World, scene: Scene, parts: Array, walks: Array, params: Params) -> None:
    """The first rows of `parts` are the people's discs."""
    around, robot, time = (
        (scene.grid, scene.shared, parts[len(walks) :]),
        (world.x, world.y, params.reach),
        world.steps * params.dt,
    )
    for person in range(len(walks)):
        people.wander(walks[person], around, robot, params.people_speed, time, params.dt, world.rng)
        shapes.put_circle(parts, person, walks[person, 0], walks[person, 1], people.RADIUS, -1 - person)


class Batch(NamedTuple):
    """The arrays of all worlds, each with one row for a world."""

    state: Array
    courses: Array
    paths: Array
    parts: Array
    flows: Array
    """These four are as in `courses.Courses`."""
    walks: Array
    trails: Array
    """(worlds, TRAIL_POINTS, 2) places passed, at even steps."""
    ranges: Array
    """(worlds, beams) float32: the last scan as the robot got it, in metres. A miss is the full range."""


@device
def borrowed(batch: Batch, scene: Scene) -> tuple[Batch, Scene]:
    """The same arrays without reference counts, which would cost as much as the step itself."""
    state, courses, paths, parts, flows, walks, trails, ranges = batch
    room, clearance, resolution, x, y, cos, sin = scene.grid
    grid = Grid(borrow(room), borrow(clearance), resolution, x, y, cos, sin)
    held = borrow(courses), borrow(paths), borrow(parts), borrow(flows)
    batch = Batch(borrow(state), *held, borrow(walks), borrow(trails), borrow(ranges))
    return batch, Scene(grid, borrow(scene.shared), borrow(scene.beams))


def make_batch(state: Array, courses: tuple[Array, Array, Array, Array], walkers: int, beams: int) -> Batch:
    count = len(state)
    walks, trails = np.zeros((count, walkers, 6)), np.zeros((count, TRAIL_POINTS, 2))
    return Batch(state, *courses, walks, trails, np.zeros((count, beams), np.float32))
