"""What the person and the bystanders do: their legs, halts and turns. The shared crowd does the walking."""

import math

from trundle.core import rng
from trundle.core.geometry import norm
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.tasks.follow.person.config import MOST_BYSTANDERS
from trundle.tasks.follow.person.scenes import WAYPOINTS
from trundle.tasks.follow.person.state import STEERED, Rules, World
from trundle.worlds.crowds import steering
from trundle.worlds.crowds.state import CrowdState, Person

_OF_TOP_SPEED = 0.85
_HALT_S = (1.0, 4.0)
_REACHED_M = 0.9


@device
def _set_off(world: World, person: Person, rules: Rules, top_speed: float) -> None:
    speeds, most = rules.speed, _OF_TOP_SPEED * top_speed
    person.pace, person.at = rng.uniform(world.rng, min(speeds[0], most), min(speeds[1], most)), 0.0
    world.rests = rng.uniform(world.rng, 0.0, 1.0) < 0.5 or world.leg == world.course.legs - 1


@device
def begin(world: World, people: Array, crowd: CrowdState, rules: Rules, top_speed: float) -> None:
    """After the shared crowd has been placed, put these people in, and take it out of a scene that is not its own."""
    course, stream, route = world.course, world.rng, world.course.route
    heading = math.atan2(route[1, 1] - route[0, 1], route[1, 0] - route[0, 0])
    radius, sees = rng.uniform(stream, rules.radius[0], rules.radius[1]), rng.uniform(stream, 0.0, 1.0)
    steering.place(people[0], route[0, 0], route[0, 1], heading, radius, 0.0, sees >= rules.ignore)
    world.leg, world.finished, people[0].pause = 0, 0.0, rng.uniform(stream, 0.0, 0.7)
    _set_off(world, people[0], rules, top_speed)
    slowest = min(rules.speed[0], _OF_TOP_SPEED * top_speed)
    world.limit = int((2.0 * course.length / slowest + 60.0) / rules.dt)
    for index in range(min(course.bystanders, MOST_BYSTANDERS)):
        x, y = course.walks[index, 0, 0], course.walks[index, 0, 1]
        radius, sees = rng.uniform(stream, rules.radius[0], rules.radius[1]), rng.uniform(stream, 0.0, 1.0)
        pace = rng.uniform(stream, rules.people_speed[0], rules.people_speed[1])
        steering.place(people[1 + index], x, y, 0.0, radius, pace, sees >= crowd.ignore)
        people[1 + index].due, world.waypoints[index] = rules.dt * (index % 2), 0
    if not course.shared:
        crowd.count, crowd.wanted, crowd.density, crowd.slots = 0, 0, 0.0, 1 + course.bystanders
        for index in range(STEERED, len(people)):
            people[index].present = False


@device
def steer(world: World, people: Array, rules: Rules, top_speed: float) -> None:
    """Set the goals for the next step."""
    course, person, stream = world.course, people[0], world.rng
    if world.leg == course.legs:
        world.finished += rules.dt
    else:
        leg = course.route[course.ends[world.leg] : course.ends[world.leg + 1] + 1]
        steering.follow(person, leg)
        near = norm(leg[-1, 0] - person.x, leg[-1, 1] - person.y) < rules.goal_radius
        if person.at >= len(leg) - 1 and (near or not world.rests):
            world.leg, person.pause = world.leg + 1, world.rests * rng.uniform(stream, 0.3, _HALT_S[1])
            if world.leg < course.legs:
                _set_off(world, person, rules, top_speed)
        elif rng.uniform(stream, 0.0, 60.0) < rules.stops * rules.dt:
            person.pause = rng.uniform(stream, _HALT_S[0], _HALT_S[1])
    for index in range(course.bystanders):
        person, at = people[1 + index], 1 + world.waypoints[index]
        x, y = course.walks[index, at, 0], course.walks[index, at, 1]
        steering.head_for(person, x, y)
        if norm(x - person.x, y - person.y) < _REACHED_M:
            world.waypoints[index] = at % WAYPOINTS
