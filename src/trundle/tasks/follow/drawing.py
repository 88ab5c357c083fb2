"""A picture of one `follow` world."""

from typing import TYPE_CHECKING

import numpy as np

from trundle.core import canvas as colours
from trundle.core.canvas import Canvas
from trundle.core.geometry import bounds, compose
from trundle.core.portable import Array
from trundle.tasks.follow import judge
from trundle.tasks.follow.state import World
from trundle.worlds import people
from trundle.worlds.scenery import draw_grid

if TYPE_CHECKING:
    from trundle.tasks.follow.simulator import FollowSimulator

_CORE: colours.Colour = (168, 216, 176)


def _view(simulator: "FollowSimulator", state: World, route: Array) -> Canvas:
    """The whole of a bordered world; otherwise the route and a margin."""
    if state.border[0] == 0.0:
        return Canvas(state.border[:2], state.border[2:])
    middle, half = (route.max(0) + route.min(0)) / 2, np.ptp(route, axis=0) / 2 + simulator.config.zone.max_d
    half = max(half[0], 1.5 * half[1]) * np.array([1, 2 / 3])
    return Canvas(middle - half, middle + half)


def _draw_sensors(canvas: Canvas, simulator: "FollowSimulator", world: int, state: World) -> None:
    config, follower, obs = simulator.config, state.follower, simulator.sensed[world]
    if config.sensors == "full":
        x, y, _ = compose((follower.x, follower.y, follower.heading), config.beams().mount)
        canvas.beams(x, y, follower.heading + simulator.angles, simulator.full.ranges[world])
        return
    sectors, beams = config.radar.sectors, len(simulator.angles)
    middles = follower.heading + np.pi * ((np.arange(sectors) + 0.5) / sectors - 0.5)
    canvas.beams(follower.x, follower.y, middles, obs[:sectors] * config.zone.max_d, colours.PLAN)
    for point in simulator.kit.history[world, : state.history_points]:
        canvas.circle(point, 0.05, colours.OTHER)
    if state.posts:
        for wall in np.split(simulator.kit.posts[world, : state.posts], 2, axis=1):
            canvas.line(wall, colours.GOAL)
    shares = obs[sectors : sectors + beams]
    if config.sensors == "lidar" and config.lidar.returns == "points":
        points = obs[sectors : sectors + beams * config.lidar.samples * 2].reshape(beams, -1, 2)
        shares = np.linalg.norm(points, axis=2).max(axis=1)
    reach = config.lidar.range if config.sensors == "lidar" else config.rays.range
    canvas.beams(follower.x, follower.y, follower.heading + simulator.angles, shares * reach)


def draw(simulator: "FollowSimulator", world: int) -> Array:
    config, state = simulator.config, simulator.state.view(np.recarray)[world]
    route, leader = simulator.live.route[world, : state.waypoints], state.leader
    trail = np.vstack([simulator.trails[world, :, : state.trail_points].T, (leader.x, leader.y)])
    canvas = _view(simulator, state, route)

    zone = trail[round(max(state.trail_m - config.zone.max_d, 0.0) / judge.SPACING) :]
    for half_width, colour in ((config.zone.dev, colours.ZONE), (config.zone.eps, _CORE)):
        canvas.line(zone, colour, round(2 * half_width * canvas.scale))
    if simulator.worlds.grid is not None:
        draw_grid(canvas, simulator.worlds.grid)
    for box in simulator.live.boxes[world, :, : state.boxes].T:
        canvas.box(box[:2], 2 * box[2:], colours.OBSTACLE)
    canvas.line(route, colours.PLAN, 2)
    canvas.line(trail, colours.OTHER, 2)
    canvas.circle(route[-1], 0.2, colours.GOAL)
    canvas.circle(route[state.waypoint], 0.1, colours.INK)
    _draw_sensors(canvas, simulator, world, state)
    for mover in range(config.movers.count):
        centre = people.place(state.movers[mover], state.frame * config.frame_s)
        canvas.circle(centre, config.movers.radius, colours.OTHER)
    canvas.circle((leader.x, leader.y), config.zone.min_d, colours.DANGER, fill=False)
    robot, follower = config.vehicle(), state.follower
    for body, size, colour in (
        (leader, (config.leader.length, config.leader.width), colours.OTHER),
        (follower, (2 * robot.half_length, 2 * robot.half_width), colours.ROBOT),
    ):
        canvas.robot(body.x, body.y, body.heading, size if all(size) else (2 * robot.radius,), colour)
        if config.bodies == "boxes":
            canvas.box((body.x, body.y), bounds(*size, body.cos, body.sin), colours.INK, fill=False)
    return canvas.image
