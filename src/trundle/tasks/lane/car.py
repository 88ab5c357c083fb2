"""The car: its servo, its ESC and its motion."""

import math

from trundle.core.geometry import clip
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.core.rng import uniform
from trundle.tasks.lane.controls import STEP_S, recall
from trundle.tasks.lane.state import CarState, Params


@device
def _up_to(rng: Array, most: float) -> float:
    """Draws nothing for a setting that is off, so that a seed keeps its episodes."""
    return uniform(rng, 0.0, most) if most > 0.0 else 0.0


@device
def draw_car(car: CarState, params: Params) -> None:
    """This episode's."""
    usual, more, rng = params.car, params.randomisation, car.rng
    car.trim = usual.steering_trim + uniform(rng, -1.0, 1.0) * more.steering_trim
    car.delay_steps = (usual.delay_s + uniform(rng, 0.0, 1.0) * more.delay_s) / STEP_S
    car.power = 1.0 + uniform(rng, -1.0, 1.0) * more.power
    gain = 1.0 - more.steering_gain / 2 + _up_to(rng, 2.5 * more.steering_gain)
    car.max_steering = min(params.max_steering * gain, math.radians(60))
    car.servo_s = usual.servo_s + _up_to(rng, more.servo_s)
    car.steering_play = usual.steering_play + _up_to(rng, more.steering_play)
    car.throttle_scale = 1.0 - _up_to(rng, more.throttle_cut)
    car.throttle_lag_s = usual.throttle_lag_s + _up_to(rng, more.throttle_lag_s)
    car.dead_band = usual.dead_band + (1.0 - usual.dead_band) * _up_to(rng, more.dead_band)
    car.dropped = params.camera_dropped + _up_to(rng, more.dropped)


@device
def actuate(car: CarState, commands: Array, seconds: float) -> tuple[float, float]:
    """Let servo and ESC follow the late commands. Gives the wheels' angle (rad, left) and the motor's share."""
    steering, throttle = recall(commands, car.delay_steps)
    gap, reach = steering - car.wheels, 2.0 * seconds / max(car.servo_s, 1e-9)
    car.wheels += clip(gap - clip(gap, -car.steering_play, car.steering_play), -reach, reach)
    throttle *= car.throttle_scale
    car.motor = throttle + (car.motor - throttle) * math.exp(-seconds / max(car.throttle_lag_s, 1e-9))
    angle = -clip(car.wheels + car.trim, -1.0, 1.0) * car.max_steering
    return angle, car.power * max(0.0, car.motor - car.dead_band) / (1.0 - car.dead_band)


@device
def move(car: CarState, commands: Array, params: Params, seconds: float) -> None:
    """A kinematic bicycle whose front tyres slide at the limit of grip, with throttle against linear drag."""
    angle, drive = actuate(car, commands, seconds)
    top_speed, before = params.car.top_speed, car.speed
    car.speed = top_speed * drive + (before - top_speed * drive) * math.exp(
        -params.car.acceleration / top_speed * seconds
    )
    speed = (before + car.speed) / 2.0
    most, distance = params.car.grip / max(speed * speed, 1e-9), speed * seconds
    turn = clip(math.tan(angle) / params.car.wheelbase, -most, most) * distance
    # The rear axle rolls straight ahead, and the centre swings round it.
    cos, sin = math.cos(car.heading + turn / 2.0), math.sin(car.heading + turn / 2.0)
    car.x += distance * cos - turn * params.car.wheelbase / 2.0 * sin
    car.y += distance * sin + turn * params.car.wheelbase / 2.0 * cos
    car.heading += turn
