"""How a simulated robot's lidar and odometry go wrong. Each episode draws its own sizes of error."""

import math

import numpy as np

from trundle.core import rng
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.robots.spec import UNIT_SPREAD, RobotSpec
from trundle.sensors.spec import LidarSpec

f32 = np.float32
_POSE_MEMORY_S = 3.0


class Noise(Record):
    odometry: float
    pose: float
    range: float
    dropout: float
    pose_error: Array = array(3)


@device
def draw(noise: Noise, robot: RobotSpec, lidar: LidarSpec, stream: Array) -> None:
    noise.odometry = rng.uniform(stream, robot.odometry_noise[0], robot.odometry_noise[1])
    noise.pose = rng.uniform(stream, robot.pose_noise[0], robot.pose_noise[1])
    noise.range = rng.uniform(stream, lidar.noise[0], lidar.noise[1])
    noise.dropout = rng.uniform(stream, lidar.dropout[0], lidar.dropout[1])


@device
def spoil_ranges(noise: Noise, lidar: LidarSpec, stream: Array, ranges: Array) -> None:
    dropout, spread, key = f32(noise.dropout), f32(UNIT_SPREAD * noise.range), rng.take(stream, len(ranges))
    least, full, scale = f32(lidar.min_range), f32(lidar.max_range), f32(2.0 / (1.0 - noise.dropout))
    for beam in range(len(ranges)):
        sample = rng.nth(key, beam)  # One draw serves both: what is over `dropout` is uniform too.
        noisy = ranges[beam] + spread * (scale * (sample - dropout) - f32(1))
        ranges[beam] = min(max(noisy, least), full) if (ranges[beam] < full) & (sample >= dropout) else full


@device
def spoil_odometry(noise: Noise, robot: RobotSpec, stream: Array, dt: float, odometry: Array) -> None:
    """`odometry` is x, y, heading, m/s and rad/s, read `dt` seconds after the last; 0 for an episode's first."""
    keep = math.exp(-dt / _POSE_MEMORY_S) if dt else 0.0
    for axis in range(3):
        fresh = noise.pose * math.sqrt(1.0 - keep * keep) * rng.uniform(stream, -UNIT_SPREAD, UNIT_SPREAD)
        noise.pose_error[axis] = keep * noise.pose_error[axis] + fresh
        odometry[axis] += noise.pose_error[axis]
    spread = UNIT_SPREAD * noise.odometry
    odometry[3] += robot.max_speed * rng.uniform(stream, -spread, spread)
    odometry[4] += robot.max_turn * rng.uniform(stream, -spread, spread)


@device
def count_wheels(noise: Noise, stream: Array, moved: tuple[float, float, float]) -> tuple[float, float, float]:
    """A step's x, y and turn, as the wheels count them."""
    spread = UNIT_SPREAD * noise.odometry
    run, turn = 1.0 + rng.uniform(stream, -spread, spread), 1.0 + rng.uniform(stream, -spread, spread)
    return run * moved[0], run * moved[1], turn * moved[2]
