"""The paper's radar, lidar and rays, and the history and corridor that they read."""

import math
from typing import NamedTuple

import numpy as np

from trundle.core import layout
from trundle.core.geometry import FAR, norm, ray_segment, to_frame
from trundle.core.jit import device, inline, kernel, prefetch, whole
from trundle.core.lanes import WIDTH, lanes, local, pick, spread
from trundle.core.layout import Layout, Part
from trundle.core.portable import Array
from trundle.sensors.rays import fan
from trundle.tasks.follow import scene
from trundle.tasks.follow.config import FollowConfig
from trundle.tasks.follow.state import BUSY_BYTES, Layouts, Params, World
from trundle.worlds.occupancy import Grid


class Kit(NamedTuple):
    """One sensor set for a batch."""

    history: Array
    """(worlds, most points, 2) float64 positions of the leader, oldest first."""
    posts: Array
    """(worlds, most pairs, 4) float32: x and y of the left post and of the right. Empty without rays."""
    edges: Array
    """A `fan` of the borders of the radar's sectors."""
    fan: Array
    """The lidar's beams or the rays, padded to whole vectors."""
    beams: int
    """Of `fan`, before padding; 0 for the radar alone."""


def beam_angles(config: FollowConfig) -> Array:
    """Radians from the heading, right to left, for the paper's sensors."""
    if config.sensors == "lidar":
        return np.linspace(-0.5, 0.5, config.lidar.beams) * config.lidar.field * (config.lidar.beams > 1)
    left = [config.rays.spread] + [math.pi / 2] * config.rays.sides + [math.radians(150)] * config.rays.rear
    return np.array([*(-angle for angle in reversed(left)), 0.0, *left] if config.sensors == "rays" else [])


def make_kit(config: FollowConfig, worlds: int) -> Kit:
    readings = config.step_limit or math.ceil(config.seconds / config.frame_s / config.frames[0])
    appends, angles = readings // config.radar.every + 2, beam_angles(config)
    return Kit(
        np.zeros((worlds, min(2 * appends, config.radar.history), 2)),
        np.zeros((worlds, appends * (config.sensors == "rays"), 4), np.float32),
        fan(np.linspace(-math.pi / 2, math.pi / 2, config.radar.sectors + 1)),
        fan(np.pad(angles, (0, -len(angles) % WIDTH))),
        len(angles),
    )


def make_layout(config: FollowConfig) -> Layout:
    beams, points = len(beam_angles(config)), config.lidar.returns == "points"
    bounds = (-1.0 if points else 0.0, 1.0)
    radar = layout.fan(
        "radar", config.radar.sectors, "The nearest of the leader's past positions, over `max_d`", bounds
    )
    if config.sensors == "lidar" and points:
        order = np.arange(beams * config.lidar.samples * 2).reshape(beams, -1)[::-1].ravel().tolist()
        return Layout(radar, Part("points", len(order), "Each free sample's x and y", range(1, len(order), 2), order))
    return Layout(radar, layout.fan("beams", beams, "Each beam's length, over its range", bounds))


@device
def _append(world: World, history: Array, x: float, y: float) -> None:
    if world.history_points == len(history):
        world.history_points -= 1
        for point in range(world.history_points):
            history[point, 0], history[point, 1] = history[point + 1, 0], history[point + 1, 1]
    history[world.history_points, 0], history[world.history_points, 1] = x, y
    world.history_points += 1


@inline
def _record(world: World, history: Array, posts: Array, params: Params) -> None:
    """Keep the history and the corridor up to date."""
    follower, x, y = world.follower, world.sighting[0], world.sighting[1]
    if world.readings % params.radar.every == 0:
        last = world.history_points - 1
        if not world.seen or (last >= 0 and history[last, 0] == x and history[last, 1] == y):
            return
        if last < 0:
            _append(world, history, follower.x, follower.y)
        from_x, from_y = history[world.history_points - 1, 0], history[world.history_points - 1, 1]
        _append(world, history, x, y)
        if world.posts < len(posts):
            scale = params.zone.dev / (norm(x - from_x, y - from_y) + 1e-12)
            left_x, left_y, pair = (from_y - y) * scale, (x - from_x) * scale, posts[world.posts]
            pair[0], pair[1], pair[2], pair[3] = from_x + left_x, from_y + left_y, from_x - left_x, from_y - left_y
            world.posts += 1
    world.readings += 1
    kept, from_x, from_y, forget = np.uint64(0), follower.x, follower.y, params.radar.forget**2
    for point in range(np.uint64(world.history_points)):
        history[kept, 0], history[kept, 1] = x, y = history[point, 0], history[point, 1]
        kept += np.uint64((x - from_x) ** 2 + (y - from_y) ** 2 > forget)
    world.history_points = whole(kept)


@inline
def _radar(world: World, history: Array, edges: Array, params: Params, out: Array) -> None:
    follower, right, left = world.follower, (edges[0], edges[1]), (edges[0, 1:], edges[1, 1:])
    for at in lanes(params.radar.sectors):
        least = spread(FAR)
        for point in range(
            np.uint64(max(world.history_points - params.radar.points, 0)), np.uint64(world.history_points)
        ):
            x, y = to_frame(history[point, 0] - follower.x, history[point, 1] - follower.y, follower.cos, follower.sin)
            inside = (y * right[0][at] >= x * right[1][at]) & (y * left[0][at] < x * left[1][at])
            least = np.minimum(least, pick(inside, x * x + y * y, FAR))
        out[at] = pick(least < FAR, np.minimum(np.sqrt(least) / params.zone.max_d, 1.0), 0.0)


@device
def _rays(world: World, posts: Array, rays: Array, count: int, reach: float, ranges: Array, out: Array) -> None:
    """Stop `ranges` at the corridor's walls, and write them scaled."""
    follower = world.follower
    for side in (0, 2):
        for pair in range(1, world.posts):
            ax, ay = posts[pair - 1, side] - follower.x, posts[pair - 1, side + 1] - follower.y
            bx, by = posts[pair, side] - follower.x, posts[pair, side + 1] - follower.y
            if max(abs(ax + bx) - abs(ax - bx), abs(ay + by) - abs(ay - by)) < 2.0 * reach:
                ax, ay = to_frame(ax, ay, follower.cos, follower.sin)
                bx, by = to_frame(bx, by, follower.cos, follower.sin)
                for ray in range(count):
                    ranges[ray] = min(ranges[ray], ray_segment(rays[0, ray], rays[1, ray], ax, ay, bx, by))
    for ray in range(count):
        out[ray] = ranges[ray] / reach if world.posts >= 2 else 1.0


@inline
def _lidar(beams: Array, count: int, params: Params, ranges: Array, out: Array) -> None:
    samples, scale = params.lidar.samples, np.float32(1.0 / params.lidar.range)
    if params.lidar_points:
        for beam in range(count):
            for sample in range(samples):
                share, at = (sample + 1) / samples, 2 * (beam * samples + sample)
                share *= share <= ranges[beam] * scale + 1e-6
                out[at], out[at + 1] = share * beams[0, beam], share * beams[1, beam]
        return
    for at in lanes(count):
        share = ranges[at] * scale
        out[at] = np.minimum(share if params.lidar_exact else -np.floor(-share * samples) / samples, 1)


@kernel
def read(
    first: int, stop: int, worlds: Array, live: Layouts, grid: Grid | None, rules: Array, kit: Kit, obs: Array
) -> None:
    """Write the `obs` of `worlds[first:stop]`: the radar, then the lidar or the rays."""
    boxes, histories, posts = live.boxes, kit.history, kit.posts
    state, beams, edges, params = live.state, kit.fan, kit.edges, rules[0]
    inverses, ranges = local((2, beams.shape[1]), np.float32), local(beams.shape[1], np.float32)
    has_rays = posts.shape[1] > 0
    reach = params.rays.range if has_rays else params.lidar.range
    for at in range(first, stop):
        index, later = worlds[at], worlds[min(at + 1, stop - 1)]
        prefetch(state, later, BUSY_BYTES)
        prefetch(histories[later], 0, 256)
        world, out = state[index], obs[index]
        _record(world, histories[index], posts[index], params)
        _radar(world, histories[index], edges, params, out)
        if kit.beams:
            scene.scan(world, boxes[index], grid, params, scene.centre(world), beams, reach, inverses, ranges)
            if has_rays:
                _rays(world, posts[index], beams, kit.beams, reach, ranges, out[params.radar.sectors :])
            else:
                _lidar(beams, kit.beams, params, ranges, out[params.radar.sectors :])
