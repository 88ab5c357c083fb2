"""Where people start and where they go, so that the floor near the robot stays as busy as it was asked to be.

They keep to a band round a stretch of the route, its *spine*. On a long route that slides along with the robot, and
those who are left behind give way to others ahead, out of the robot's sight. Or they cross a square.
"""

import math

from trundle.core import rng
from trundle.core.geometry import norm
from trundle.core.jit import device, whole
from trundle.core.portable import Array
from trundle.worlds import occupancy
from trundle.worlds.crowds import floor, steering
from trundle.worlds.crowds.floor import Around, Roadmap
from trundle.worlds.crowds.state import DECISION_S, MIX, SPINE_POINTS, SPINE_STEP, CrowdState, Person, Rules

START_GAP = 2.0
"""Metres from body to body that everyone starts from the robot."""
HIDDEN_GAP = 5.0
"""Nobody comes or goes nearer than this to the robot, even behind a wall."""
PATIENCE_S = 2.5
_SHORTEST_WALK, _LONGEST_WALK = 2.5, 12.0
_STRAYED = 1.5  # Metres outside the band.
_SLIDE = 2  # Points of the spine.
_TRIES = 30


@device
def _lay_spine(state: CrowdState, route: Array) -> None:
    x, y, ahead, count = state.origin[0], state.origin[1], state.passed, 0
    for index in range(len(route)):
        dx, dy = route[index, 0] - x, route[index, 1] - y
        length = norm(dx, dy)
        while ahead < length and count < SPINE_POINTS:
            state.spine[0, count], state.spine[1, count] = x + ahead / length * dx, y + ahead / length * dy
            ahead, count = ahead + SPINE_STEP, count + 1
        x, y, ahead = route[index, 0], route[index, 1], ahead - length
    state.more, state.points = count == SPINE_POINTS, min(count + 1, SPINE_POINTS)
    for index in range(count, SPINE_POINTS):
        state.spine[0, index], state.spine[1, index] = x, y


@device
def _off_spine(state: CrowdState, x: float, y: float) -> tuple[float, int]:
    """The distance to the spine's nearest point, and its index."""
    least, nearest = 1e18, 0
    for index in range(state.points):
        squared = (state.spine[0, index] - x) ** 2 + (state.spine[1, index] - y) ** 2
        least, nearest = (squared, index) if squared < least else (least, nearest)
    return math.sqrt(least), nearest


@device
def _bounds(state: CrowdState, rules: Rules, first: int) -> tuple[float, float, float, float]:
    """Of the square, or of the band from the spine's point `first` on."""
    if rules.crossing:
        return rules.square[0], rules.square[1], rules.square[2], rules.square[3]
    west, south, east, north = 1e18, 1e18, -1e18, -1e18
    for index in range(first, SPINE_POINTS):
        x, y = state.spine[0, index], state.spine[1, index]
        west, south, east, north = min(west, x), min(south, y), max(east, x), max(north, y)
    return west - state.band, south - state.band, east + state.band, north + state.band


@device
def _count_wanted(state: CrowdState, rules: Rules, around: Around, most: int) -> None:
    area = 0.0
    if state.density:
        west, south, east, north = _bounds(state, rules, whole(0))
        columns, rows = int(east - west) + 1, int(north - south) + 1
        wide, high = (east - west) / columns, (north - south) / rows
        for row in range(rows):
            for column in range(columns):
                x, y = west + (column + 0.5) * wide, south + (row + 0.5) * high
                if rules.crossing or _off_spine(state, x, y)[0] < state.band:
                    area += wide * high * floor.fits(around, x, y, 0.0)
    state.wanted = min(state.count + int(state.density * area + rng.uniform(state.rng, 0.0, 1.0)), most)


@device
def _draw_place(
    state: CrowdState, rules: Rules, around: Around, box: tuple[float, float, float, float], radius: float
) -> tuple[bool, float, float]:
    """Try for a place in `box` that is near the route and has room for a disc."""
    for _ in range(_TRIES):
        x, y = rng.uniform(state.rng, box[0], box[2]), rng.uniform(state.rng, box[1], box[3])
        if (rules.crossing or _off_spine(state, x, y)[0] < state.band) and floor.fits(around, x, y, radius):
            return True, x, y
    return False, 0.0, 0.0


@device
def _far_side(state: CrowdState, rules: Rules, x: float, y: float) -> tuple[float, float]:
    """A place on the edge of the square, in the half that lies across its middle from (x, y)."""
    west, south, east, north = rules.square[0], rules.square[1], rules.square[2], rules.square[3]
    middle_x, middle_y = 0.5 * (west + east), 0.5 * (south + north)
    share, side = rng.uniform(state.rng, 0.0, 1.0), rng.integer(state.rng, whole(0), whole(1))
    far_x, far_y = (west + share * (east - west), south) if side else (west, south + share * (north - south))
    if (far_x - middle_x) * (x - middle_x) + (far_y - middle_y) * (y - middle_y) > 0.0:
        return 2.0 * middle_x - far_x, 2.0 * middle_y - far_y
    return far_x, far_y


@device
def aim(person: Person, way: Array, around: Around) -> None:
    """Set their goal as far along what is left of their way as they can walk straight."""
    skipped = person.left - 1
    while skipped:
        x, y = way[person.left - 1 - skipped, 0] + 0.0, way[person.left - 1 - skipped, 1] + 0.0
        if floor.is_clear(around, person.x, person.y, x, y, person.radius + 0.05):
            break
        skipped //= 2
    person.left -= skipped
    person.goal_x, person.goal_y = way[person.left - 1, 0], way[person.left - 1, 1]
    person.nearest, person.stalled = 1e9, 0.0


@device
def send(person: Person, way: Array, state: CrowdState, rules: Rules, around: Around, roadmap: Roadmap) -> bool:
    """Give someone a new destination and the way there. If none is found, they wait and will try again.

    Someone who has run out of patience goes only to a place in plain view, which clears a jammed door.
    """
    west, south, east, north = _bounds(state, rules, whole(0))
    if _off_spine(state, person.x, person.y)[0] < _LONGEST_WALK:
        west, south = max(west, person.x - _LONGEST_WALK), max(south, person.y - _LONGEST_WALK)
        east, north = min(east, person.x + _LONGEST_WALK), min(north, person.y + _LONGEST_WALK)
    person.partner, roams = -1, rng.uniform(state.rng, 0.0, 1.0) < state.roam and person.stalled < PATIENCE_S
    for _ in range(6):
        if rules.crossing:
            x, y = _far_side(state, rules, person.x, person.y)
            found = floor.fits(around, x, y, person.radius)
        else:  # With room to pass them, so not in a doorway.
            found, x, y = _draw_place(state, rules, around, (west, south, east, north), person.radius + 0.25)
        distance = norm(x - person.x, y - person.y)
        if not found or distance < _SHORTEST_WALK:
            continue
        way[0, 0], way[0, 1], way[0, 2] = x, y, 1e9
        person.left = int(floor.is_clear(around, person.x, person.y, x, y, person.radius))
        if not person.left and roadmap.region.size and roams:
            person.left = floor.find_way(roadmap, around, person.x, person.y, way, 1.5 * distance + 4.0)
        if person.left:
            aim(person, way, around)
            return True
    person.left, person.pause, person.stalled = 0, person.pause + 1.0, 0.0
    return False


@device
def _is_hidden(state: CrowdState, rules: Rules, around: Around, x: float, y: float) -> bool:
    dx, dy = x - state.robot[0], y - state.robot[1]
    distance = norm(dx, dy)
    if distance < HIDDEN_GAP or distance > rules.sight + 1.0:
        return distance >= HIDDEN_GAP
    for aside in (-0.6 / distance, -0.3 / distance, 0.0, 0.3 / distance, 0.6 / distance):
        if occupancy.sees(around.grid, state.robot[0], state.robot[1], x - aside * dy, y + aside * dx):
            return False
    return True


@device
def _may_stand(people: Array, state: CrowdState, rules: Rules, x: float, y: float, radius: float) -> bool:
    for index in range(state.slots):
        other = people[index]
        if other.present and (other.x - x) ** 2 + (other.y - y) ** 2 < (radius + other.radius + 0.05) ** 2:
            return False
    return norm(x - state.robot[0], y - state.robot[1]) > START_GAP + rules.robot_radius + radius


@device
def _enter(person: Person, x: float, y: float, radius: float, pace: float, sees: bool, state: CrowdState) -> None:
    steering.place(person, x, y, 0.0, radius, pace, sees)
    person.steered, person.acceleration = False, state.acceleration
    person.phase, person.due = rng.uniform(state.rng, 0.0, 2.0), rng.uniform(state.rng, 0.0, DECISION_S)


@device
def bring(
    people: Array, ways: Array, state: CrowdState, rules: Rules, around: Around, roadmap: Roadmap, first: int
) -> None:
    """Add people until there are enough, in mid-stride, beside the spine from its point `first` on.

    A `first` of -1 is the start of an episode, when they may be in sight.
    """
    stream, box, missing = state.rng, _bounds(state, rules, max(first, 0)), state.wanted
    for index in range(rules.steered, state.slots):
        missing -= people[index].present
    leader = -1
    for index in range(rules.steered, len(people)):
        person = people[index]
        if person.present or missing <= 0:
            continue
        missing, radius = missing - 1, rng.uniform(stream, rules.radius[0], rules.radius[1])
        if leader >= 0:
            other, leader, partner = people[leader], -1, leader
            apart = other.radius + radius + 0.15
            x, y = other.x - apart * other.sin, other.y + apart * other.cos
            fits = floor.is_clear(around, other.x, other.y, x, y, radius) and floor.fits(around, x, y, radius)
            hidden = first < 0 or _is_hidden(state, rules, around, x, y)
            if fits and hidden and _may_stand(people, state, rules, x, y, radius):
                _enter(person, x, y, radius, other.pace, other.sees, state)
                person.partner, person.cos, person.sin = partner, other.cos, other.sin
                person.vx, person.vy, person.chosen_vx, person.chosen_vy = other.vx, other.vy, other.vx, other.vy
                state.slots = max(state.slots, index + 1)
                continue
        pace = rng.uniform(stream, rules.people_speed[0], rules.people_speed[1])
        sees = rng.uniform(stream, 0.0, 1.0) >= state.ignore
        for _ in range(_TRIES if first < 0 else 4):
            found, x, y = _draw_place(state, rules, around, box, radius)
            if not found or not _may_stand(people, state, rules, x, y, radius):
                continue
            if first >= 0 and not _is_hidden(state, rules, around, x, y):
                continue
            _enter(person, x, y, radius, pace, sees, state)
            person.present = send(person, ways[index], state, rules, around, roadmap)  # Not in a closed pocket.
            if person.present:
                distance = norm(person.goal_x - x, person.goal_y - y) + 1e-9
                person.cos, person.sin = (person.goal_x - x) / distance, (person.goal_y - y) / distance
                person.vx = person.chosen_vx = pace * person.cos
                person.vy = person.chosen_vy = pace * person.sin
                state.slots = max(state.slots, index + 1)
                leader = index if rng.uniform(stream, 0.0, 2.0 - rules.pairs) < rules.pairs else -1
                break


@device
def draw(state: CrowdState, rules: Rules, key: int, x: float, y: float) -> None:
    """Draw what holds for a whole episode, in which the robot starts at (x, y)."""
    stream = state.rng
    stream[0] = key
    toss = rng.integer(stream, whole(0), whole(1))
    state.model = toss if rules.model == MIX else rules.model
    state.count = rng.integer(stream, rules.people[0], rules.people[1])
    state.density = rng.uniform(stream, rules.density[0], rules.density[1])
    if rules.empty and rng.uniform(stream, 0.0, 1.0) < rules.empty:
        state.count, state.density = 0, 0.0
    state.ignore = rng.uniform(stream, rules.ignore[0], rules.ignore[1])
    state.acceleration = rng.uniform(stream, rules.acceleration[0], rules.acceleration[1])
    state.height = rng.uniform(stream, rules.height[0], rules.height[1])
    state.band = rng.uniform(stream, rules.band[0], rules.band[1])
    state.roam = rng.uniform(stream, rules.roam[0], rules.roam[1])
    state.robot[0], state.robot[1], state.robot[2], state.robot[3] = x, y, 0.0, 0.0
    state.origin[0], state.origin[1], state.passed, state.due, state.slots = x, y, 0.0, 0.0, rules.steered


@device
def clear(people: Array, state: CrowdState, rules: Rules, around: Around, route: Array) -> None:
    """After `draw`, leave only the steered people, and work out how many to `bring`."""
    for index in range(rules.steered, len(people)):
        people[index].present = False
    _lay_spine(state, route)
    _count_wanted(state, rules, around, len(people) - rules.steered)


@device
def keep_up(people: Array, state: CrowdState, rules: Rules, around: Around, route: Array) -> int:
    """Slide the spine after the robot, and take away whom it has left. Returns the `first` to `bring` others from."""
    nearest, first = _off_spine(state, state.robot[0], state.robot[1])[1], 0
    onward = state.more and nearest >= SPINE_POINTS // 2 - 1
    if onward or (state.passed > 0.0 and nearest < 2):
        state.passed += (_SLIDE if onward else -_SLIDE) * SPINE_STEP
        _lay_spine(state, route)
        _count_wanted(state, rules, around, len(people) - rules.steered)
        first = SPINE_POINTS - 2 * _SLIDE if onward else 0
    spare = -state.wanted
    for index in range(rules.steered, state.slots):
        spare += people[index].present
    for index in range(rules.steered, state.slots):
        person = people[index]
        if person.present:
            off, beside = _off_spine(state, person.x, person.y)
            unwanted = off > state.band + _STRAYED or (spare > 0 and beside < nearest)
            if unwanted and _is_hidden(state, rules, around, person.x, person.y):
                person.present, spare = False, spare - 1
    for index in range(rules.steered, state.slots):
        if people[index].partner >= 0 and not people[people[index].partner].present:
            people[index].partner, people[index].left = -1, 0
    return first
