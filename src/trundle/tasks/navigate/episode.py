"""What both vehicles share in a step: the world's record, reward terms and endings."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core import rng
from trundle.core.geometry import clip, norm
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.robots.motion import Body
from trundle.tasks.navigate.courses import CourseRecord
from trundle.tasks.navigate.senses import ahead
from trundle.worlds.crowds import bodies
from trundle.worlds.occupancy import Grid

OUTCOMES = ("success", "collision", "timeout", "strayed")
RUNNING, SUCCESS, COLLISION, TIMEOUT, STRAYED = range(5)

TRAIL_POINTS = 256
_COMFORT = 0.25
_PERSONAL_M, _FORESEEN_S = 0.5, 1.0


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
    least_person: float
    """The least gap so far between its body and a person's."""
    closing: float
    """If it has touched a person, the speed at which it was moving toward them."""
    motion: Array = array(4)
    """The last step's velocity and acceleration."""
    jerks: float
    turn_changes: float
    """Sums over the steps, of m/s³ and of shares of the turn command's range."""
    rng: Array = array(1, "u8")


class Params(Record):
    dt: float
    max_steps: int
    steps_per_metre: float
    goal_radius: float
    lookahead: float
    crawl: float
    stray: float
    fence: float
    """The robot has also strayed if its y is farther than this from 0."""


class Terms(Record):
    """As in `config.NavigateWeights`."""

    progress: float
    success: float
    collision: float
    step: float
    closeness: float
    jerk: float
    idle: float
    detour: float
    guard: float
    crowding: float
    ramming: float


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
    world.least_person, world.closing, world.jerks, world.turn_changes = 1e9, 0.0, 0.0, 0.0
    world.motion[0] = world.motion[1] = world.motion[2] = world.motion[3] = 0.0
    world.late[0], world.late[1], world.late[2] = world.x, world.y, 0.0
    world.steps, world.limit = 0, params.max_steps + int(params.steps_per_metre * course.length)


@device
def note_action(world: World, action: Array, term: Terms) -> None:
    term.step = 1.0
    term.jerk = (action[0] - world.action[0]) ** 2 + (action[1] - world.action[1]) ** 2
    world.turn_changes += 0.5 * abs(action[1] - world.action[1])
    world.action[0], world.action[1] = action[0], action[1]
    world.steps += 1


@device
def _note_motion(world: World, moved_from: tuple[float, float], dt: float) -> None:
    last, vx, vy = world.motion, (world.x - moved_from[0]) / dt, (world.y - moved_from[1]) / dt
    ax, ay = (vx - last[0]) / dt, (vy - last[1]) / dt
    world.jerks += norm(ax - last[2], ay - last[3]) / dt
    last[0], last[1], last[2], last[3] = vx, vy, ax, ay


@device
def meet(world: World, people: Array, pose: bodies.Pose, body: bodies.Body, ago: float) -> float:
    """Note and return the gap to the nearest person, as they were `ago` seconds back."""
    gap, nearest = bodies.gap(people, pose, body, ago)
    world.least_person = min(world.least_person, gap)
    if gap <= 0.0:
        world.closing = bodies.closing(people[nearest], pose, body, world.speed, world.turn_rate, ago)
    return gap


@device
def crowding(world: World, people: Array, radius: float) -> float:
    """The reward term, for a body taken as a disc."""
    most = 0.0
    for index in range(len(people)):
        person = people[index]
        if person.present:
            x, y = person.x - world.x, person.y - world.y
            vx, vy = person.vx - world.speed * world.cos, person.vy - world.speed * world.sin
            when = clip(-(x * vx + y * vy) / (vx * vx + vy * vy + 1e-9), 0.0, _FORESEEN_S)
            gap = norm(x + when * vx, y + when * vy) - person.radius - radius
            most = max(most, min(1.0 - gap / _PERSONAL_M, 1.0) * (1.0 - 0.5 * when / _FORESEEN_S))
    return most * most


@device
def finish_step(
    world: World, path: Array, moved_from: tuple[float, float], crashed: bool, params: Params, term: Terms
) -> int:
    """After a move: write the reward terms, and return the outcome."""
    aim_x, aim_y = ahead(path, world.at, params.lookahead / 3.0)
    term.progress = norm(aim_x - moved_from[0], aim_y - moved_from[1]) - norm(aim_x - world.x, aim_y - world.y)
    term.closeness = min(max(1.0 - world.gap / _COMFORT, 0.0), 1.0) ** 2
    term.idle = min(max(1.0 - world.speed / params.crawl, 0.0), 1.0)
    if len(path) > 1:
        on_x, on_y = ahead(path, world.at, 0.0)
        term.detour = clip(0.5 * (norm(on_x - world.x, on_y - world.y) - 1.0), 0.0, 1.0)
    world.distance = norm(world.goal[0] - world.x, world.goal[1] - world.y)
    if world.steps == 3 * world.limit // 4:
        world.late[0], world.late[1], world.late[2] = world.x, world.y, world.driven
    if crashed:
        term.collision = 1.0
        return COLLISION
    _note_motion(world, moved_from, params.dt)
    if world.distance < params.goal_radius:
        term.success = 1.0
        return SUCCESS
    strayed = world.distance > params.stray or abs(world.y) > params.fence
    return STRAYED if strayed else TIMEOUT if world.steps >= world.limit else RUNNING


@device
def mark_trail(world: World, trail: Array) -> None:
    stride = world.limit // TRAIL_POINTS + 1
    if world.steps % stride == 0:
        trail[world.steps // stride, 0], trail[world.steps // stride, 1] = world.x, world.y


class Batch(NamedTuple):
    """The arrays of all worlds, each with one row for a world."""

    state: Array
    courses: Array
    paths: Array
    parts: Array
    flows: Array
    """These four are as in `courses.Courses`."""
    people: Array
    """(worlds, n) `Person`. The first 2 n rows of `parts` are what the lidar sees of them."""
    trails: Array
    """(worlds, TRAIL_POINTS, 2) places passed, at even steps."""
    ranges: Array
    """(worlds, beams) float32: the last scan as the robot got it, in metres. A miss is the full range."""


def make_batch(state: Array, courses: tuple[Array, Array, Array, Array], people: Array, beams: int) -> Batch:
    count = len(state)
    trails = np.zeros((count, TRAIL_POINTS, 2))
    return Batch(state, *courses, people, trails, np.zeros((count, beams), np.float32))
