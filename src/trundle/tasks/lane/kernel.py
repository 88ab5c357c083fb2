"""One lane episode: its start, the car's motion, how it ends, and its reward."""

import math
from typing import Any

import numpy as np

from trundle.core.geometry import box_distance, clip, to_frame, wrap
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.core.rng import integer, uniform
from trundle.sensors.camera.appearance import Appearance
from trundle.sensors.camera.features import ROW
from trundle.sensors.camera.truth import add_noise, draw_errors, line_column, misread, true_features
from trundle.tasks.lane.car import draw_car, move
from trundle.tasks.lane.controls import STEP_S, remember, to_command
from trundle.tasks.lane.rewards import donkey_reward, line_reward
from trundle.tasks.lane.state import CarState, Params
from trundle.worlds.tracks import road as track
from trundle.worlds.tracks.road import MAX_CONES, RUN_OFF, Course, heading_at, length, segment

OUTCOMES = ("success", "off_course", "collision", "stalled", "timeout")
RUNNING, SUCCESS, OFF_COURSE, COLLISION, STALLED, TIMEOUT = range(6)

STALL_M, STALL_STEPS = 0.1, round(3.0 / STEP_S)
BACK_M, BACK_BY_STEPS, BACK_FOR_STEPS = 0.05, round(3.0 / STEP_S), round(1.0 / STEP_S)
BEND, STRAIGHT = 0.5, 0.1
"""Curvatures (1/m) above which the road counts as a bend, and below which as a straight."""
TRAIL = 512
_WARY_M, _BERTH_M = 1.0, 0.12  # The `cone` term reaches this far ahead, and this far beside the body.
_CRUISE = 0.65
_SUBSTEPS = 2  # At top speed the car then moves about a cone's radius between two checks for a collision.

Batch = tuple[Array, Array, Array, Array, Array, Array, Array]


@kernel
def start(worlds: Array, packed: Array, batch: Batch) -> None:
    cars, roads, courses, appearances, commands, geometry, trails = batch
    params: Params = packed[0]
    for world in worlds:
        car: CarState = cars[world]
        course: Course = courses[world]
        road = roads[course.road]
        _place_car(car, road, course, params)
        _place_cones(car, road, course, params)
        draw_car(car, params)
        commands[world], trails[world] = 0.0, np.nan
        trails[world, 0, 0], trails[world, 0, 1] = car.x, car.y
        draw_errors(car, params.randomisation.misreading)
        _sense(car, road, course, appearances[world], params, geometry[world])


@device
def _either_side(rng: Array, low: float, high: float) -> float:
    return uniform(rng, low, high) * (2 * integer(rng, 0, 1) - 1)


@device
def _place_car(car: CarState, road: Array, course: Course, params: Params) -> None:
    if course.closed:
        car.lap = length(course)
        car.along = params.start_along if params.start_along >= 0.0 else uniform(car.rng, 0.0, car.lap)
    else:
        car.along = RUN_OFF + clip(params.start_along, 0.0, length(course) - 2 * RUN_OFF - 1.0)
        car.lap = length(course) - RUN_OFF - car.along
    offset = _either_side(car.rng, params.start_offset[0], params.start_offset[1])
    askew = math.radians(_either_side(car.rng, params.start_askew_deg[0], params.start_askew_deg[1]))
    if uniform(car.rng, 0.0, 1.0) < params.randomisation.starts:
        offset, askew = uniform(car.rng, -0.4, 0.4), math.radians(uniform(car.rng, -40.0, 40.0))
    car.offset = _on_road(road, course, car.along, offset)
    car.x, car.y = track.point_at(road, course, car.along, car.offset)
    car.heading = heading_at(road, course, car.along) + askew


@device
def _on_road(road: Array, course: Course, along: float, offset: float) -> float:
    index = segment(course, along)[0]
    return clip(offset, -0.8 * road[index, 3], 0.8 * road[index, 2])


@device
def _place_cones(car: CarState, road: Array, course: Course, params: Params) -> None:
    count, blocking = integer(car.rng, params.cones_count[0], params.cones_count[1]), params.cones_blocking
    more = max(0, min(params.randomisation.cones, min(MAX_CONES, int(car.lap / params.cones_apart) - 2) - count))
    count, blocking = count + more, blocking + more // 2
    apart = min(params.cones_apart, car.lap / (count + 1))
    slack, used = car.lap - (count + 1) * apart, 0.0
    for cone in range(count):
        left = count - cone
        # Uniform draws, in order.
        used += (slack - used) * (1.0 - uniform(car.rng, 0.0, 1.0) ** (1.0 / left))
        within = params.cones_within
        if uniform(car.rng, 0.0, 1.0) * left < blocking:
            within, blocking = min(within, params.cones_blocking_within), blocking - 1
        along = car.along + (cone + 1) * apart + used
        offset = _on_road(road, course, along, _either_side(car.rng, 0.0, within))
        track.add_cone(road, course, along, offset, params.cones_radius)


@kernel
def step(first: int, stop: int, packed: Array, batch: Batch, actions: Array, terms: Array, outcomes: Array) -> None:
    cars, roads, courses, appearances, commands, geometry, trails = batch
    params: Params = packed[0]
    for world in range(first, stop):
        if outcomes[world] != RUNNING:
            continue
        car: CarState = cars[world]
        course: Course = courses[world]
        road = roads[course.road]
        before = car.steering, car.along
        car.steering, car.throttle = to_command(actions[world])
        remember(commands[world], car.steering, car.throttle)
        car.steps += 1
        car.hit = 0
        for _ in range(_SUBSTEPS):
            if params.moves:
                move(car, commands[world], params, STEP_S / _SUBSTEPS)
            car.hit |= _touches_cone(car, course, params)
        car.along, car.offset = track.locate(road, course, car.along, car.x, car.y)
        car.progress += car.along - before[1]
        car.steering_change_sum += abs(car.steering - before[0])
        car.stale = car.dropped > 0.0 and uniform(car.rng, 0.0, 1.0) < car.dropped
        _sense(car, road, course, appearances[world], params, geometry[world])
        _keep_score(car, trails[world])
        outcomes[world] = _judge(car, road, course, appearances[world], params)
        term = terms[world]
        term.steering_change, term.speed = (car.steering - before[0]) ** 2, (car.along - before[1]) / STEP_S
        term.throttle = (car.throttle - _CRUISE) ** 2
        _pay(car, course, outcomes[world] == OFF_COURSE or outcomes[world] == COLLISION, params, term)


@device
def _touches_cone(car: CarState, course: Course, params: Params) -> bool:
    for cone in range(course.cone_count):
        dx, dy = course.cones[cone, 0] - car.x, course.cones[cone, 1] - car.y
        reach = course.cones[cone, 2] + params.randomisation.cone_margin
        if max(abs(dx), abs(dy)) < (params.car.length + params.car.width) / 2 + reach:
            ahead, left = to_frame(dx, dy, math.cos(car.heading), math.sin(car.heading))
            if box_distance(ahead, left, params.car.length / 2, params.car.width / 2) < reach:
                return True
    return False


@device
def _sense(car: CarState, road: Array, course: Course, appearance: Appearance, params: Params, geometry: Array) -> None:
    car.cte = -car.offset - params.lane_offset
    turn = heading_at(road, course, car.along + 0.2) - heading_at(road, course, car.along - 0.2)
    car.curvature = wrap(turn) / 0.4
    car.column = np.rint(line_column(road, course, appearance.lens, car, float(ROW), params.line_reach))
    if params.true_features and not car.stale:
        true_features(road, course, appearance.lens, car, geometry)
        if params.randomisation.misreading > 0.0:
            misread(car, geometry, params.randomisation.misreading)
        add_noise(car, geometry, params.geometry_noise)


@device
def _keep_score(car: CarState, trail: Array) -> None:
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
def _judge(car: CarState, road: Array, course: Course, appearance: Appearance, params: Params) -> int:
    index = segment(course, car.along)[0]
    flank = car.offset + math.copysign(params.car.width / 2, car.offset)
    if car.hit or (appearance.wall_height > 0 and not -road[index, 3] <= flank <= road[index, 2]):
        return COLLISION
    if not -road[index, 3] <= car.offset <= road[index, 2] or (params.donkey_reward and abs(car.cte) > params.max_cte):
        return OFF_COURSE
    if car.progress >= car.lap:
        return SUCCESS
    if car.steps - car.mark_step >= STALL_STEPS:
        return STALLED
    return TIMEOUT if car.steps * STEP_S * params.min_speed >= car.lap else RUNNING


@device
def _pay(car: CarState, course: Course, crashed: bool, params: Params, term: Any) -> None:
    term.offset, term.cone = abs(car.offset), _threat(car, course, params)
    if params.donkey_reward:
        term.donkey = donkey_reward(car.cte, car.speed, params.max_cte, crashed, car.hit != 0)
    elif crashed:
        term.crash = 1.0
    else:
        term.line = line_reward(car.column, car.speed)


@device
def _threat(car: CarState, course: Course, params: Params) -> float:
    """The reward term `cone`. A crash alone gives no hint of which way, or how far, to steer."""
    worst = 0.0
    for cone in range(course.cone_count):
        gap = track.between(course, car.along, course.cone_places[cone, 0])
        if -params.car.length / 2 < gap < _WARY_M:
            clear = params.car.width / 2 + course.cones[cone, 2] + _BERTH_M
            squarely = 1.0 - abs(car.offset - course.cone_places[cone, 1]) / clear
            worst = max(worst, squarely * min(1.0, 1.5 * (1.0 - gap / _WARY_M)))
    return worst
