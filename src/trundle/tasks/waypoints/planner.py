"""The shortest route by a visibility graph, and a path of n points that comes close to it."""

import math

import numpy as np
import shapely

from trundle.core.errors import UserError
from trundle.core.geometry import clip, norm
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.core.rng import integer, keys, uniform
from trundle.tasks.waypoints.paths import Scene, count_touches, measure, touches
from trundle.worlds.obstacles import Obstacles

MAX_CORNERS = 10_000
_GAP = 1e-4
"""Metres between an obstacle and the graph's nodes, so that an edge along its side does not touch it."""


def corners(obstacles: Obstacles, margin: float, bounds: Array) -> Array:
    """(n, 3, 2): each corner of the grown obstacles that lies in `bounds`, then its two neighbours."""
    # Shapely puts the corners of a rounded outline on the true curve, so their chords would cut it.
    grown = [
        shapely.Point(x, y).buffer((radius + margin) / math.cos(math.pi / 64) + _GAP)
        for x, y, radius in obstacles.circles
    ]
    for outline in obstacles.outlines():
        rounded = outline.buffer(1.02 * margin) if margin else outline
        grown.append(rounded.buffer(_GAP, join_style="mitre", cap_style="square"))
    rings = [np.array(ring.coords[:-1]) for ring in shapely.get_rings(shapely.get_parts(shapely.union_all(grown)))]
    triples = [np.stack([ring, np.roll(ring, 1, 0), np.roll(ring, -1, 0)], axis=1) for ring in rings]
    nodes = np.concatenate([np.zeros((0, 3, 2)), *triples])
    nodes = nodes[((nodes[:, 0] >= bounds[:2]) & (nodes[:, 0] <= bounds[2:])).all(axis=1)]
    if len(nodes) > MAX_CORNERS:
        raise UserError(
            f"The obstacles have {len(nodes):,} corners, a circle counting as 64, and waypoints takes "
            f"{MAX_CORNERS:,}; simplify them or use a map."
        )
    return nodes


@device
def _grazes(nodes: Array, node: int, dx: float, dy: float) -> bool:
    """Whether a line through a corner has both its neighbours on one side, as a shortest route does."""
    first = dx * (nodes[node, 1, 1] - nodes[node, 0, 1]) - dy * (nodes[node, 1, 0] - nodes[node, 0, 0])
    second = dx * (nodes[node, 2, 1] - nodes[node, 0, 1]) - dy * (nodes[node, 2, 0] - nodes[node, 0, 0])
    return first * second >= -1e-12


@kernel
def _search(scene: Scene, nodes: Array, costs: Array, parents: Array, closed: Array) -> None:
    """A* from the first node to the last. An edge is looked at only if it would shorten a route."""
    node, goal = 0, len(nodes) - 1
    while 0 <= node < goal:
        closed[node] = True
        x, y, best, least = nodes[node, 0, 0], nodes[node, 0, 1], -1, np.inf
        for other in range(len(nodes)):
            if closed[other]:
                continue
            far_x, far_y = nodes[other, 0, 0], nodes[other, 0, 1]
            dx, dy = far_x - x, far_y - y
            cost = costs[node] + norm(dx, dy)
            useful = cost < costs[other] - 1e-9 and _grazes(nodes, node, dx, dy) and _grazes(nodes, other, dx, dy)
            if useful and not touches(scene, x, y, far_x, far_y):
                costs[other], parents[other] = cost, node
            estimate = costs[other] + norm(nodes[goal, 0, 0] - far_x, nodes[goal, 0, 1] - far_y)
            if estimate < least:
                best, least = other, estimate
        node = best


def shortest_route(scene: Scene, start: Array, goal: Array, between: Array) -> Array | None:
    """(points, 2) from `start` to `goal` by way of any of the nodes `between`, which are as in `corners`."""
    nodes = np.concatenate([np.tile(start, (1, 3, 1)), between, np.tile(goal, (1, 3, 1))])
    costs, parents = np.full(len(nodes), np.inf), np.full(len(nodes), -1)
    costs[0] = 0.0
    _search(scene, nodes, costs, parents, np.zeros(len(nodes), bool))
    order = [len(nodes) - 1]
    while order[-1] > 0:
        order.append(parents[order[-1]])
    return nodes[order[::-1], 0] if order[-1] == 0 else None


def _with_points(route: Array, points: int) -> Array:
    """Drop the corners that matter least, or halve the longest segments, until `points` lie between the ends."""
    while len(route) != points + 2:
        segments = np.hypot(*np.diff(route, axis=0).T)
        if len(route) > points + 2:
            saved = segments[:-1] + segments[1:] - np.hypot(*(route[2:] - route[:-2]).T)
            route = np.delete(route, 1 + saved.argmin(), axis=0)
        else:
            longest = segments.argmax()
            route = np.insert(route, longest + 1, route[longest : longest + 2].mean(axis=0), axis=0)
    return route


@kernel
def _polish(scene: Scene, path: Array, trial: Array, bounds: Array, max_turn: float, rng: Array) -> bool:
    """Nudge runs of points at random, keeping what shortens or mends `path`. Returns whether it ends valid."""
    scale, points = measure(path, max_turn)[0], len(path) - 2
    cost, touched, sharp = np.inf, count_touches(scene, path), 1
    tries = min(10_000 * points, 200_000)
    for attempt in range(tries):
        first = integer(rng, 1, points)
        stop = min(first + integer(rng, 1, 3), points + 1)
        reach = scale * 10.0 ** uniform(rng, -4.5, -0.5)
        for axis in range(2):
            shift = uniform(rng, -reach, reach)
            for point in range(first, stop):
                trial[point, axis] = clip(path[point, axis] + shift, bounds[axis], bounds[axis + 2])
        length, _, new_sharp, excess = measure(trial, max_turn)
        new_cost = length + scale * (excess + 0.1 * (new_sharp > 0))
        allowed = cost + 1e-3 * scale * (1.0 - attempt / tries) ** 4  # Early on, small losses get it out of ruts.
        new_touched = touched
        if touched or new_cost < allowed:
            moved = slice(first - 1, stop + 1)
            new_touched += count_touches(scene, trial[moved]) - count_touches(scene, path[moved])
        source, target = path, trial
        if new_touched < touched or (new_touched == touched and new_cost < allowed):
            source, target, cost, touched, sharp = trial, path, new_cost, new_touched, new_sharp
        for point in range(first, stop):
            target[point, 0], target[point, 1] = source[point, 0], source[point, 1]
    return touched == 0 and sharp == 0


def fit(scene: Scene, route: Array, points: int, bounds: Array, max_turn: float) -> tuple[Array, bool]:
    """A short path near `route` with `points` between its ends, and whether it is free of touches and sharp turns."""
    for attempt in range(5):
        path = _with_points(route, points).copy()
        path[1:-1] = path[1:-1].clip(bounds[:2], bounds[2:])
        if valid := _polish(scene, path, path.copy(), bounds, max_turn, keys(attempt)):
            break
    return path, valid
