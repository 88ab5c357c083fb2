"""A picture of one world."""

from typing import TYPE_CHECKING

import numpy as np

from trundle.core import canvas
from trundle.core.canvas import Canvas
from trundle.core.portable import Array
from trundle.tasks.follow.senses import TRACK_POINTS
from trundle.worlds.scenery import draw_grid

if TYPE_CHECKING:
    from trundle.tasks.follow.person.simulator import PersonSimulator


def draw(simulator: "PersonSimulator", world: int) -> Array:
    """The person is green, and those who ignore the robot are filled. Lines are the tracked velocities."""
    state = simulator.state[world]
    course, tracks, memory = state.course, state.tracker.tracks, state.memory
    route = np.vstack([course.start, course.route[: course.ends[course.legs] + 1]])
    middle, half = (route.min(axis=0) + route.max(axis=0)) / 2, np.ptp(route, axis=0).max() / 2 + 3.0
    picture = Canvas(middle - half, middle + half, 720)
    draw_grid(picture, simulator.maker.grid)
    picture.line(route, canvas.PLAN, 2)
    recent = np.arange(max(memory.points - 24, 0), memory.points) % TRACK_POINTS
    picture.line(memory.track[recent], canvas.GOAL, 2)
    for row, person in enumerate(simulator.crowds.people[world]):
        if person.present:
            colour = canvas.OTHER if row else canvas.GOAL
            picture.circle((person.x, person.y), person.radius, colour, fill=not (row and person.sees))
    for slot in np.flatnonzero(tracks.id):
        place = np.array([tracks.x[slot], tracks.y[slot]])
        picture.line([place, place + 0.6 * np.array([tracks.vx[slot], tracks.vy[slot]])], canvas.INK)
    robot = simulator.rig.models[simulator.rig.states[world].model].robot
    size = (2 * robot.radius,) if robot.radius else (2 * robot.half_length, 2 * robot.half_width)
    crashed = simulator.outcome_name(world) == "collision"
    picture.robot(state.x, state.y, state.heading, size, canvas.DANGER if crashed else canvas.ROBOT)
    return picture.image
