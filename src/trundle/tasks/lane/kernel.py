"""One lane episode: its start, the car's motion, how it ends, and its reward."""

import math

import numpy as np

from trundle.core.geometry import box_distance, clip, to_frame, wrap
from trundle.core.jit import borrow, device, kernel
from trundle.core.portable import Array, Record
from trundle.core.rng import STREAM, integer, uniform
from trundle.sensors.camera.render import MAX_CONES
from trundle.tasks.lane.controls import STEP_S, remember, to_command
from trundle.tasks.lane.imitation import ERRORS, draw_errors, imitate
from trundle.tasks.lane.rewards import ROW, donkey_reward, line_reward
from trundle.tasks.lane.road import RUN_OFF, add_cone, between, heading_at, length, locate, point_at, segment
from trundle.tasks.lane.truth import line_column, read_geometry

OUTCOMES = ("success", "off_course", "collision", "stalled", "timeout")
RUNNING, SUCCESS, OFF_COURSE, COLLISION, STALLED, TIMEOUT = range(6)

STALL_M, STALL_STEPS = 0.1, round(3.0 / STEP_S)
BACK_M, BACK_BY_STEPS, BACK_FOR_STEPS = 0.05, round(3.0 / STEP_S), round(1.0 / STEP_S)
BEND, STRAIGHT = 0.5, 0.1
"""Curvatures (1/m) above which the road counts as a bend, and below which as a straight."""
TRAIL = 512
_WARY_M, _BERTH_M = 1.0, 0.12  # The `cone` term reaches this far ahead, and this far beside the body.
_SUBSTEPS = 2  # At top speed the car then moves about a cone's radius between two looks for a collision.

_NUMBERS = (
    "x",  # m, the body's centre
    "y",
    "heading",  # rad, not wrapped
    "speed",  # m/s
    "steering",  # the newest command, -1..1, positive right
    "throttle",  # 0..1
    "along",  # m along the line from the road's first point, not wrapped
    "offset",  # m left of the line
    "cte",  # m right of the `donkey` reward's path
    "curvature",  # of the line here, 1/m, positive left
    "column",  # px, the line at row 110 as the reward's detector has it; NaN if none
    "progress",  # m along the line since the start
    "lap",  # m of progress that make a success
    "trim",  # this episode's car
    "delay_steps",
    "power",
    "mark",  # progress when the car last gained `STALL_M`
    "offset_sum",
    "bend_speed_sum",
    "straight_speed_sum",
)
_COUNTS = ("steps", "hit", "mark_step", "bend_steps", "straight_steps", "steps_on_line", "recovered")
CAR = np.dtype(
    [STREAM, *((name, np.float64) for name in _NUMBERS), *((name, np.int64) for name in _COUNTS), *ERRORS],
    align=True,
)


@kernel
def start(
    worlds: Array, rules: Array, cars: Array, roads: Array, courses: Array, looks: Array, geometry: Array
) -> None:
    rule = rules[0]
    for world in worlds:
        car, course = cars[world], courses[world]
        road = roads[course.road]
        _place_car(car, road, course, rule)
        _place_cones(car, road, course, rule)
        car.trim = rule.trim + uniform(car.rng, -1.0, 1.0) * rule.rough_trim
        car.delay_steps = (rule.delay_s + uniform(car.rng, 0.0, 1.0) * rule.rough_delay_s) / STEP_S
        car.power = 1.0 + uniform(car.rng, -1.0, 1.0) * rule.rough_power
        draw_errors(car)
        _sense(car, road, course, looks[world].lens, rule, geometry[world])


@device
def _either_side(stream: Array, low: float, high: float) -> float:
    return uniform(stream, low, high) * (2 * integer(stream, 0, 1) - 1)


@device
def _place_car(car: Record, road: Array, course: Record, rule: Record) -> None:
    if course.closed:
        car.lap = length(course)
        car.along = rule.start_along if rule.start_along >= 0.0 else uniform(car.rng, 0.0, car.lap)
    else:
        car.along = RUN_OFF + clip(rule.start_along, 0.0, length(course) - 2 * RUN_OFF - 1.0)
        car.lap = length(course) - RUN_OFF - car.along
    offset = _either_side(car.rng, rule.start_offset[0], rule.start_offset[1])
    askew = _either_side(car.rng, rule.start_askew[0], rule.start_askew[1])
    if uniform(car.rng, 0.0, 1.0) < rule.rough_starts:
        offset, askew = uniform(car.rng, -0.4, 0.4), math.radians(uniform(car.rng, -40.0, 40.0))
    car.offset = _on_road(road, course, car.along, offset)
    car.x, car.y = point_at(road, course, car.along, car.offset)
    car.heading = heading_at(road, course, car.along) + askew


@device
def _on_road(road: Array, course: Record, along: float, offset: float) -> float:
    index = segment(course, along)[0]
    return clip(offset, -0.8 * road[index, 3], 0.8 * road[index, 2])


@device
def _place_cones(car: Record, road: Array, course: Record, rule: Record) -> None:
    count, blocking = integer(car.rng, rule.cones[0], rule.cones[1]), rule.blocking
    more = max(0, min(rule.rough_cones, min(MAX_CONES, int(car.lap / rule.cones_apart) - 2) - count))
    count, blocking = count + more, blocking + more // 2
    apart = min(rule.cones_apart, car.lap / (count + 1))
    slack, used = car.lap - (count + 1) * apart, 0.0
    for cone in range(count):
        left = count - cone
        # Uniform draws, in order.
        used += (slack - used) * (1.0 - uniform(car.rng, 0.0, 1.0) ** (1.0 / left))
        within = rule.cones_within
        if uniform(car.rng, 0.0, 1.0) * left < blocking:
            within, blocking = min(within, rule.blocking_within), blocking - 1
        along = car.along + (cone + 1) * apart + used
        offset = _on_road(road, course, along, _either_side(car.rng, 0.0, within))
        add_cone(road, course, along, offset, rule.cone_radius)


@kernel
def step(
    first: int,
    stop: int,
    rules: Array,
    actions: Array,
    cars: Array,
    roads: Array,
    courses: Array,
    looks: Array,
    commands: Array,
    geometry: Array,
    trails: Array,
    terms: Array,
    outcomes: Array,
) -> None:
    rule = rules[0]
    actions, roads, commands = borrow(actions), borrow(roads), borrow(commands)
    geometry, trails = borrow(geometry), borrow(trails)
    for world in range(first, stop):
        if outcomes[world] != RUNNING:
            continue
        car, course = cars[world], courses[world]
        road = roads[course.road]
        car.steering, car.throttle = to_command(actions[world])
        remember(commands[world], car.steering, car.throttle)
        car.steps += 1
        car.hit = 0
        for _ in range(_SUBSTEPS):
            _move(car, commands[world], rule)
            car.hit |= _touches_cone(car, course, rule)
        along, car.offset = locate(road, course, car.along, car.x, car.y)
        car.progress += along - car.along
        car.along = along
        _sense(car, road, course, looks[world].lens, rule, geometry[world])
        _keep_score(car, trails[world])
        outcomes[world] = _judge(car, road, course, rule)
        _pay(car, outcomes[world] == OFF_COURSE or outcomes[world] == COLLISION, rule, terms[world])
        terms[world].cone = _threat(car, course, rule)


@device
def _move(car: Record, commands: Array, rule: Record) -> None:
    """A kinematic bicycle whose front tyres slide at the limit of grip, with throttle against linear drag."""
    late = int(car.delay_steps)
    older = car.delay_steps - late
    steering = commands[2 * late] * (1.0 - older) + commands[2 * late + 2] * older
    throttle = commands[2 * late + 1] * (1.0 - older) + commands[2 * late + 3] * older
    settled = rule.top_speed * car.power * max(0.0, throttle - rule.dead_band) / (1.0 - rule.dead_band)
    before = car.speed
    car.speed = settled + (before - settled) * math.exp(-rule.acceleration / rule.top_speed * STEP_S / _SUBSTEPS)
    speed = (before + car.speed) / 2.0
    curvature = -math.tan(clip(steering + car.trim, -1.0, 1.0) * rule.max_steering) / rule.wheelbase
    most = rule.grip / max(speed * speed, 1e-9)
    distance = speed * STEP_S / _SUBSTEPS
    turn = clip(curvature, -most, most) * distance
    # The rear axle rolls straight ahead, and the centre swings round it.
    cos, sin = math.cos(car.heading + turn / 2.0), math.sin(car.heading + turn / 2.0)
    car.x += distance * cos - turn * rule.wheelbase / 2.0 * sin
    car.y += distance * sin + turn * rule.wheelbase / 2.0 * cos
    car.heading += turn


@device
def _touches_cone(car: Record, course: Record, rule: Record) -> bool:
    for cone in range(course.cone_count):
        dx, dy = course.cones[cone, 0] - car.x, course.cones[cone, 1] - car.y
        reach = course.cones[cone, 2] + rule.cone_margin
        if max(abs(dx), abs(dy)) < rule.half_length + rule.half_width + reach:
            ahead, left = to_frame(dx, dy, math.cos(car.heading), math.sin(car.heading))
            if box_distance(ahead, left, rule.half_length, rule.half_width) < reach:
                return True
    return False


@device
def _sense(car: Record, road: Array, course: Record, lens: Record, rule: Record, geometry: Array) -> None:
    car.cte = -car.offset - rule.lane_offset
    turn = heading_at(road, course, car.along + 0.2) - heading_at(road, course, car.along - 0.2)
    car.curvature = wrap(turn) / 0.4
    car.column = np.rint(line_column(road, course, lens, car, float(ROW), rule.line_reach))
    if rule.imitate:
        read_geometry(road, course, lens, car, geometry)
        imitate(car, geometry, rule.geometry_noise)


@device
def _keep_score(car: Record, trail: Array) -> None:
    car.offset_sum += abs(car.offset)
    if abs(car.curvature) > BEND:
        car.bend_speed_sum += car.speed
        car.bend_steps += 1
    elif abs(car.curvature) < STRAIGHT:
        car.straight_speed_sum += car.speed
        car.straight_steps += 1
    car.steps_on_line = car.steps_on_line + 1 if abs(car.offset) <= BACK_M else 0
    if car.steps_on_line > BACK_FOR_STEPS and car.steps <= BACK_BY_STEPS + BACK_FOR_STEPS:
        car.recovered = 1
    if car.progress >= car.mark + STALL_M:
        car.mark, car.mark_step = car.progress, car.steps
    slot = int(clip(car.progress / car.lap * TRAIL + 1.0, 1.0, TRAIL - 1.0))
    trail[slot, 0], trail[slot, 1] = car.x, car.y


@device
def _judge(car: Record, road: Array, course: Record, rule: Record) -> int:
    index = segment(course, car.along)[0]
    if car.hit:
        return COLLISION
    if not -road[index, 3] <= car.offset <= road[index, 2] or (rule.donkey and abs(car.cte) > rule.max_cte):
        return OFF_COURSE
    if car.progress >= car.lap:
        return SUCCESS
    if car.steps - car.mark_step >= STALL_STEPS:
        return STALLED
    return TIMEOUT if car.steps * STEP_S * rule.min_speed >= car.lap else RUNNING


@device
def _pay(car: Record, crashed: bool, rule: Record, term: Record) -> None:
    term.offset = abs(car.offset)
    if rule.donkey:
        term.donkey = donkey_reward(car.cte, car.speed, rule.max_cte, crashed, car.hit != 0)
    elif crashed:
        term.crash = 1.0
    else:
        term.line = line_reward(car.column, car.speed)


@device
def _threat(car: Record, course: Record, rule: Record) -> float:
    """The reward term `cone`. A crash alone gives no hint of which way, or how far, to steer."""
    worst = 0.0
    for cone in range(course.cone_count):
        gap = between(course, car.along, course.cone_places[cone, 0])
        if -rule.half_length < gap < _WARY_M:
            clear = rule.half_width + course.cones[cone, 2] + _BERTH_M
            squarely = 1.0 - abs(car.offset - course.cone_places[cone, 1]) / clear
            worst = max(worst, squarely * min(1.0, 1.5 * (1.0 - gap / _WARY_M)))
    return worst
