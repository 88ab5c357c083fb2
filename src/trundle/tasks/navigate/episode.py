"""What both vehicles share in a step: the world's record, sensing, people, reward terms and endings."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core import rng
from trundle.core.geometry import norm
from trundle.core.jit import borrow, device
from trundle.core.portable import Array, Record
from trundle.tasks.navigate.senses import ahead
from trundle.worlds import occupancy, shapes
from trundle.worlds.occupancy import Grid

OUTCOMES = ("success", "collision", "timeout", "strayed")
RUNNING, SUCCESS, COLLISION, TIMEOUT, STRAYED = range(5)

TRAIL_POINTS = 256
PERSON_RADIUS = 0.25
_CROWD_RADIUS = 8.0
_COMFORT = 0.25

FIELDS = [
    ("x", "f8"),
    ("y", "f8"),
    ("heading", "f8"),
    ("speed", "f8"),
    ("turn_rate", "f8"),
    ("goal", "f8", 2),
    ("distance", "f8"),  # To the goal, in a straight line.
    ("gap", "f8"),  # Metres that the nearest beam has to spare before a collision.
    ("driven", "f8"),
    ("action", "f4", 2),
    ("steps", "i8"),
    ("limit", "i8"),
    ("at", "f8"),  # The place on the global path, as `senses.track` gives it.
    ("late", "f8", 3),  # x, y and `driven` when three quarters of the time had gone.
    rng.STREAM,
]
"""Of a world's record, for either vehicle. Metres, radians and seconds, in the world frame."""


class Scene(NamedTuple):
    """What every world of a batch has in common."""

    grid: Grid
    shared: Array
    """Obstacles, as in `worlds.shapes`."""
    beams: Array
    """A `shapes.fan`."""


@device
def begin(world: Record, course: Record, key: int, rule: Record) -> None:
    world.rng[0] = key
    world.x, world.y, world.heading = course.start[0], course.start[1], course.start[2]
    if math.isnan(world.heading):
        world.heading = rng.uniform(world.rng, -math.pi, math.pi)
    world.goal[0], world.goal[1] = course.goal[0], course.goal[1]
    world.distance = norm(world.goal[0] - world.x, world.goal[1] - world.y)
    world.speed = world.turn_rate = world.driven = world.at = 0.0
    world.action[0] = world.action[1] = 0.0
    world.late[0], world.late[1], world.late[2] = world.x, world.y, 0.0
    world.steps, world.limit = 0, rule.max_steps + int(rule.steps_per_metre * course.length)


@device
def scan(scene: Scene, parts: Array, x: float, y: float, heading: float, reach: float, ranges: Array) -> None:
    """Exact ranges: `reach` for a miss, and all 0 from inside an obstacle."""
    for beam in range(len(ranges)):
        ranges[beam] = reach
    inside = shapes.scan(scene.shared, x, y, heading, scene.beams, reach, ranges)
    if shapes.scan(parts, x, y, heading, scene.beams, reach, ranges) or inside:
        ranges[:] = 0.0
    elif scene.grid.room.size:
        occupancy.scan(scene.grid, x, y, heading, scene.beams, ranges)


@device
def note_action(world: Record, action: Array, term: Record) -> None:
    term.step = 1.0
    term.jerk = (action[0] - world.action[0]) ** 2 + (action[1] - world.action[1]) ** 2
    world.action[0], world.action[1] = action[0], action[1]
    world.steps += 1


@device
def finish_step(
    world: Record, path: Array, moved_from: tuple[float, float], crashed: bool, rule: Record, term: Record
) -> int:
    """After a move: write the reward terms, and return the outcome."""
    aim_x, aim_y = ahead(path, world.at, rule.lookahead / 3.0)
    term.progress = norm(aim_x - moved_from[0], aim_y - moved_from[1]) - norm(aim_x - world.x, aim_y - world.y)
    term.closeness = min(max(1.0 - world.gap / _COMFORT, 0.0), 1.0) ** 2
    term.idle = min(max(1.0 - world.speed / rule.crawl, 0.0), 1.0)
    world.distance = norm(world.goal[0] - world.x, world.goal[1] - world.y)
    if world.steps == 3 * world.limit // 4:
        world.late[0], world.late[1], world.late[2] = world.x, world.y, world.driven
    if crashed:
        term.collision = 1.0
        return COLLISION
    if world.distance < rule.goal_radius:
        term.success = 1.0
        return SUCCESS
    return STRAYED if world.distance > rule.stray else TIMEOUT if world.steps >= world.limit else RUNNING


@device
def mark_trail(world: Record, trail: Array) -> None:
    stride = world.limit // TRAIL_POINTS + 1
    if world.steps % stride == 0:
        trail[world.steps // stride, 0], trail[world.steps // stride, 1] = world.x, world.y


@device
def _room(scene: Scene, obstacles: Array, x: float, y: float) -> float:
    room = min(shapes.clearance(scene.shared, x, y), shapes.clearance(obstacles, x, y))
    return min(room, occupancy.clearance(scene.grid, x, y)) - PERSON_RADIUS


@device
def move_people(world: Record, scene: Scene, parts: Array, walks: Array, rule: Record) -> None:
    """People wander, and turn away from walls and from the robot. `walks` is (people, 2): heading, speed.

    One left far behind, as all are at the start, reappears near the robot. They pass through each other.
    """
    obstacles = parts[len(walks) :]
    for person in range(len(walks)):
        x, y = parts[person, shapes.X], parts[person, shapes.Y]
        distance = norm(x - world.x, y - world.y)
        if world.steps == 0 or distance > _CROWD_RADIUS + rule.reach:
            x = y = 1e9
            for _ in range(20):
                distance = rule.reach + rng.uniform(world.rng, 3.0 if world.steps else 1.0, _CROWD_RADIUS)
                angle = rng.uniform(world.rng, -math.pi, math.pi)
                new_x, new_y = world.x + distance * math.cos(angle), world.y + distance * math.sin(angle)
                if _room(scene, obstacles, new_x, new_y) > 0.0:
                    x, y = new_x, new_y
                    break
            walks[person, 0] = rng.uniform(world.rng, -math.pi, math.pi)
            walks[person, 1] = rng.uniform(world.rng, 1.0 / 3.0, 1.0) * rule.people_speed
        else:
            walks[person, 0] += rng.uniform(world.rng, -1.0, 1.0) * math.sqrt(0.5 * rule.dt)
            stride = walks[person, 1] * rule.dt
            new_x, new_y = x + stride * math.cos(walks[person, 0]), y + stride * math.sin(walks[person, 0])
            polite = norm(new_x - world.x, new_y - world.y) > min(distance, rule.reach + 3.0 * PERSON_RADIUS)
            if polite and _room(scene, obstacles, new_x, new_y) > max(0.5 * stride - PERSON_RADIUS, 0.0):
                x, y = new_x, new_y
            else:
                walks[person, 0] = rng.uniform(world.rng, -math.pi, math.pi)
        shapes.put_circle(parts, person, x, y, PERSON_RADIUS, -1 - person)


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


def make_batch(state: Array, courses: tuple[Array, Array, Array, Array], people: int, beams: int) -> Batch:
    count = len(state)
    walks, trails = np.zeros((count, people, 2)), np.zeros((count, TRAIL_POINTS, 2))
    return Batch(state, *courses, walks, trails, np.zeros((count, beams), np.float32))
